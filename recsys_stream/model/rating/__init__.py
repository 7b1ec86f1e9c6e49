"""The rating head: r̂ = μ + α_u + β_i + p_u·q_i."""

from recsys_stream.model.rating.fit import fit_rating_head
from recsys_stream.model.rating.head import RatingHead

__all__ = ["RatingHead", "fit_rating_head"]
