"""Live biases: how the ratings that are newer than the model move its mean and its item biases, between retrains.

Let item i have had n ratings with the sum s at training, and have gained Δn and Δs since. With κ for `item_shrinkage`:

    expected_i = (s + κ (μ + β_i)) / (n + κ)
    surprise_i = Δs - Δn expected_i
    Δμ   = Σ surprise_i / (Σ n + max(0, Σ Δn))
    Δβ_i = (surprise_i - Δn Δμ) / (κ + n + Δn)

An item's bias thus moves as its shrunk average does, which stays bounded however many ratings are added or withdrawn.
"""

from dataclasses import dataclass, replace

import numpy as np

from recsys_stream.model.rating.head import RatingHead
from recsys_stream.schema.arrays import Doubles, Floats, Ints, Longs, Records
from recsys_stream.schema.interactions import Interactions
from recsys_stream.schema.scale import Scale


@dataclass(frozen=True)
class LiveBiases:
    """The global mean and each item's bias, as they are now."""

    mean: float
    items: Floats
    informed: bool = True
    """False while neither the head nor the stream has a rating, so that `mean` says nothing."""


def live_biases(head: RatingHead, counts: Longs, sums: Doubles) -> LiveBiases:
    """The head's mean and item biases, moved by what each item's live count and sum of ratings have gained."""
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
    mean_change = float(surprise.sum()) / evidence if evidence else 0.0
    bias_changes = (surprise - added * mean_change) / (head.item_shrinkage + counts)
    return LiveBiases(head.mean + mean_change, (biases + bias_changes).astype(np.float32), informed=evidence > 0)


def predict(
    head: RatingHead,
    live: LiveBiases,
    data: Interactions,
    users: Ints,
    items: Ints,
    times: Longs | None,
    scale: Scale | None,
) -> Doubles:
    """Predict each user's rating of the item beside them, within `scale` if there is one.

    `users` are positions in `data`, and the item -1 is any unknown one. Without `times` there are no time biases.
    """
    mean = live.mean
    if not live.informed and scale is not None:
        mean = (scale.low + scale.high) / 2
    if not head.trained:
        # A user's bias is then the shrunk mean of their residuals from the live values.
        head = replace(RatingHead.untrained(len(live.items)), mean=mean, item_biases=live.items)
    ratings = mean + head.personal_terms(data, users, items, times)
    known = (items >= 0) & (items < len(live.items))
    ratings[known] += live.items[items[known]]
    ratings[~known] += head.unrated_bias
    return ratings if scale is None else ratings.clip(scale.low, scale.high)


def _padded(column: Records, size: int, value: float = 0) -> Records:
    """`column`, filled with `value` up to `size` entries."""
    if len(column) == size:
        return column
    return np.append(column, np.full(size - len(column), value, column.dtype))
