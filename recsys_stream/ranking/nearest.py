"""The vectors nearest to a given one: similar items and similar users in the latent space."""

from typing import Literal, get_args

import numpy as np

from recsys_stream.errors import InputError
from recsys_stream.numerics.topk import top_k
from recsys_stream.schema.arrays import Floats, Ints, Mask

Metric = Literal["cosine", "distance"]


def nearest(
    vectors: Floats, query: Floats, k: int, metric: Metric, order: Ints, allowed: Mask | None = None
) -> tuple[Ints, Floats]:
    """The at most k `allowed` rows nearest to `query`, nearest first, with their cosines or squared distances.

    Ties go to the smaller `order[row]`. A vector of zeros has no direction, so no cosine with anything.
    """
    if metric not in get_args(Metric):
        raise InputError(f"metric {metric!r} is not one of {', '.join(get_args(Metric))}")
    if metric == "distance":
        gaps = vectors - query
        closeness = -np.einsum("nk,nk->n", gaps, gaps)
    else:
        lengths = np.sqrt(np.einsum("nk,nk->n", vectors, vectors)) * np.linalg.norm(query)
        cosines = vectors @ query / np.where(lengths > 0, lengths, 1)
        closeness = np.where(lengths > 0, cosines.clip(-1, 1), -np.inf)
    scores = np.asarray(closeness if allowed is None else np.where(allowed, closeness, -np.inf), np.float32)
    rows = top_k(scores, min(k, len(scores)), order)
    return rows, np.abs(scores[rows]) if metric == "distance" else scores[rows]
