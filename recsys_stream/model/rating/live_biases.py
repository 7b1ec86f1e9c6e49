"""Live biases: how the ratings since the model's snapshot move its predictions."""

from dataclasses import dataclass, replace

import numpy as np

from recsys_stream.model.rating import RatingHead
from recsys_stream.schema.arrays import Doubles, Floats, Ints, Longs, Records
from recsys_stream.schema.interactions import Interactions
from recsys_stream.schema.scale import Scale


@dataclass(frozen=True)
class LiveBiases:
    """The global mean and each item's bias. `informed` is false while neither the head nor the stream has a rating."""

    mean: float
    items: Floats
    informed: bool = True


def live_biases(head: RatingHead, counts: Longs, sums: Doubles) -> LiveBiases:
    """The head's biases, moved by the residuals of what the live totals have gained over the head's.

    A residual is measured from the item's shrunk average at the snapshot. An item's bias thus moves as its shrunk
    average does, which stays bounded however many ratings are added or withdrawn.
    """
    size = max(len(counts), len(head.counts))
    biases = _padded(head.item_biases, size, head.unrated_bias)
    if not head.biased:
        return LiveBiases(head.mean, biases)
    old_counts = _padded(head.counts, size)
    old_sums = _padded(head.sums, size)
    counts = _padded(counts, size)
    expected = (old_sums + head.item_shrinkage * (biases + np.float64(head.mean))) / (old_counts + head.item_shrinkage)
    added = counts - old_counts
    surprise = _padded(sums, size) - old_sums - added * expected
    evidence = head.mean_shrinkage + max(int(added.sum()), 0)
    shift = float(surprise.sum()) / evidence if evidence else 0.0
    moved = (surprise - added * shift) / (head.item_shrinkage + counts)
    return LiveBiases(head.mean + shift, (biases + moved).astype(np.float32), evidence > 0)


def predict(
    head: RatingHead,
    live: LiveBiases,
    data: Interactions,
    users: Ints,
    items: Ints,
    times: Longs | None,
    scale: Scale | None,
) -> Doubles:
    """The rating of each of `items` by the matching one of `users`, who are positions in `data`. Item -1 is unknown."""
    mean = live.mean if live.informed or scale is None else (scale.low + scale.high) / 2
    if not head.trained:
        head = replace(RatingHead.untrained(len(live.items)), mean=mean, item_biases=live.items)
    ratings = mean + head.personal(data, users, items, times)
    known = (items >= 0) & (items < len(live.items))
    ratings[known] += live.items[items[known]]
    ratings[~known] += head.unrated_bias
    return ratings if scale is None else ratings.clip(scale.low, scale.high)


def _padded(column: Records, size: int, value: float = 0) -> Records:
    return column if len(column) == size else np.append(column, np.full(size - len(column), value, column.dtype))
