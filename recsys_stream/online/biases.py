"""Live biases, and the ratings that they predict."""

from dataclasses import dataclass, replace

import numpy as np

from recsys_stream.model.rating import RatingHead
from recsys_stream.schema.arrays import Doubles, Floats, Ints, Longs
from recsys_stream.schema.interactions import Interactions
from recsys_stream.schema.scale import Scale


@dataclass(frozen=True)
class LiveBiases:
    mean: float
    items: Floats


def live_biases(head: RatingHead, counts: Longs, sums: Doubles) -> LiveBiases:
    size = max(len(counts), len(head.counts))
    old_counts, old_sums, biases, counts, sums = (
        np.pad(column, (0, size - len(column))) for column in (head.counts, head.sums, head.item_biases, counts, sums)
    )
    added, gained = counts - old_counts, sums - old_sums
    mean = head.mean + float((gained - added * (head.mean + biases)).sum() / max(1, counts.sum()))
    moved = (gained - added * (mean + biases)) / (head.item_shrinkage + counts)
    return LiveBiases(mean, (biases + moved).astype(np.float32))


def predict(
    head: RatingHead,
    live: LiveBiases,
    data: Interactions,
    users: Ints,
    items: Ints,
    times: Longs | None,
    scale: Scale | None,
) -> Doubles:
    vectors = (head if head.counts.any() else replace(head, mean=live.mean)).fold_in(data)[users]
    ratings = live.mean + vectors[:, -1].astype(np.float64)
    known = (items >= 0) & (items < len(live.items))
    ratings[known] += live.items[items[known]]
    known = (items >= 0) & (items < len(head.item_factors))
    ratings[known] += np.einsum("nk,nk->n", vectors[known, :-1], head.item_factors[items[known]])
    return ratings if scale is None else ratings.clip(scale.low, scale.high)
