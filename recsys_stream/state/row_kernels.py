"""What a history's rows say: how much the user cared for each item, and where in the history it stands."""

import numpy as np

from recsys_stream.numerics.jit import inline, kernel
from recsys_stream.schema.arrays import Bytes, Floats, Ints, Longs, Mask
from recsys_stream.schema.event import Kind

RATED = 1 << Kind.RATING
_PURCHASED = 1 << Kind.PURCHASE

# Places on the rating scale, from 0 to 1. Two stars of five are below the first, and four stars reach the second.
_INDIFFERENT = 0.35
_LIKED = 0.75


@inline
def rating_in(kinds: int, rating: float) -> float:
    return rating if kinds & RATED else np.nan


@inline
def weigh(implicit: float, rating: float, low: float, high: float) -> float:
    """A row's weight, from its heaviest other event and its rating (NaN for none). Negative means disliked."""
    if implicit < 0 or np.isnan(rating):
        return implicit
    place = max(rating - low, 0.0) / (high - low) if high > low else 1.0
    # A sum of three parts, as a branch on a rating is seldom foreseen.
    rise = min(max(place - _INDIFFERENT, 0.0) / (_LIKED - _INDIFFERENT), 1.0)
    return min(place / _INDIFFERENT - 1, 0.0) + rise + (place >= _LIKED) * max(implicit - 1.0, 0.0)


@kernel
def weigh_rows(kinds: Bytes, ratings: Floats, by_kinds: Floats, low: float, high: float, unit: float) -> Floats:
    weights = np.empty(len(kinds), np.float32)
    for row in range(len(kinds)):
        weights[row] = weigh(by_kinds[kinds[row]], rating_in(kinds[row], ratings[row]), low, high) / unit
    return weights


@kernel
def mark_seen(items: Ints, kinds: Bytes, weights: Floats, repeat_purchases: bool, seen: Mask) -> int:
    """Mark the rows that keep their item out of the user's list. Returns one more than the largest item."""
    n_items = 0
    for row in range(len(items)):
        seen[row] = not (repeat_purchases and kinds[row] & _PURCHASED) or weights[row] < 0
        n_items = max(n_items, items[row] + 1)
    return n_items


@kernel
def rated_rows(
    starts: Longs, items: Ints, kinds: Bytes, ratings: Floats, mean: float, n_known: int
) -> tuple[Longs, Ints, Floats]:
    """The starts, items and ratings less `mean` of the rows that have a rating. Unknown items become `n_known`."""
    firsts = np.empty(len(starts), np.int64)
    count = np.uint64(0)
    columns = np.empty(starts[-1] - starts[0], np.int32)
    targets = np.empty(starts[-1] - starts[0], np.float32)
    firsts[0] = 0
    for user in range(len(starts) - 1):
        for row in range(np.uint64(starts[user]), np.uint64(starts[user + 1])):
            columns[count] = items[row] if 0 <= items[row] < n_known else n_known
            targets[count] = ratings[row] - np.float32(mean)
            count += np.uint64(kinds[row] & RATED != 0)
        firsts[user + 1] = count
    return firsts, columns[:count], targets[:count]


@kernel
def depths_of(starts: Longs, times: Longs) -> Floats:
    """How many rows come before each row in its history. Rows of one time have no order, so they share the mean."""
    depths = np.empty(len(times), np.float32)
    for user in range(len(starts) - 1):
        first = starts[user]
        for end in range(first + 1, starts[user + 1] + 1):
            if end == starts[user + 1] or times[np.uint64(end)] != times[np.uint64(first)]:
                for row in range(np.uint64(first), np.uint64(end)):
                    depths[row] = (first + end - 1) / 2 - starts[user]
                first = end
    return depths
