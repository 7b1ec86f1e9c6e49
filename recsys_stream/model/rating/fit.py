"""Train the rating head: by plain ALS if the parameters give a λ, and otherwise by ALS that tunes itself."""

from dataclasses import replace

import numpy as np

from recsys_stream.model.rating.head import RatingHead, rated
from recsys_stream.model.rating.plain import fit_plain
from recsys_stream.model.rating.tuned import fit_tuned
from recsys_stream.numerics.blocks import ONE_BLOCK, Blocks
from recsys_stream.params.rating import RatingParams
from recsys_stream.schema.arrays import Floats
from recsys_stream.schema.interactions import Interactions
from recsys_stream.schema.progress import Progress, silent


def fit_rating_head(
    data: Interactions,
    n_items: int,
    params: RatingParams,
    seed: int,
    progress: Progress = silent,
    initial_factors: Floats | None = None,
    blocks: Blocks = ONE_BLOCK,
) -> RatingHead:
    """Train the head on the rows that have a rating. With none, it is `RatingHead.untrained`.

    `initial_factors` are the item factors from which plain ALS starts. On a cluster, `data` is one of the `blocks` of
    users, and each gets the same head.
    """
    data = rated(data)
    if not blocks.sum(len(data)):
        return RatingHead.untrained(n_items, params.factors)
    blank = _blank(data, n_items, params.factors, blocks)
    if params.regularisation is None:
        return fit_tuned(data, blank, params, seed, progress, blocks)
    return fit_plain(data, blank, params, seed, progress, initial_factors, blocks)


def _blank(data: Interactions, n_items: int, rank: int, blocks: Blocks) -> RatingHead:
    """The head with the ratings' totals and nothing learned."""
    mean = blocks.mean(data.ratings)
    counts = blocks.sum(np.bincount(data.items, minlength=n_items))
    return replace(
        RatingHead.untrained(n_items, rank),
        mean=mean,
        spread=blocks.mean((data.ratings - np.float64(mean)) ** 2) ** 0.5,
        counts=counts,
        sums=blocks.sum(np.bincount(data.items, data.ratings, n_items).astype(np.float64)),
        mean_shrinkage=float(counts.sum()),
    )
