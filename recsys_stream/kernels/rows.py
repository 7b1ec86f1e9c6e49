"""What a history's rows say: how much the user cared for each item, and where in the history it stands."""

import numpy as np

from recsys_stream.kernels.jit import inline, kernel
from recsys_stream.schema.arrays import Bytes, Floats, Longs
from recsys_stream.schema.event import SECOND, Kind

RATED = 1 << Kind.RATING
SESSION_GAP = 1800 * SECOND

# Places on the rating scale, from 0 to 1. Two stars of five are below the first, and four stars reach the second.
_INDIFFERENT, _LIKED = 0.35, 0.75


@inline
def rating_in(kinds: int, rating: float) -> float:
    return rating if kinds & RATED else np.nan


@inline
def weigh(implicit: float, rating: float, low: float, high: float) -> float:
    """A row's weight, from its heaviest other event and its rating (NaN for none). Negative means disliked."""
    if implicit < 0 or np.isnan(rating):
        return implicit
    place = max(rating - low, 0.0) / (high - low) if high > low else 1.0
    if place < _INDIFFERENT:
        return place / _INDIFFERENT - 1
    if place < _LIKED:
        return (place - _INDIFFERENT) / (_LIKED - _INDIFFERENT)
    return max(implicit, 1.0)


@kernel
def weigh_rows(kinds: Bytes, ratings: Floats, by_kinds: Floats, low: float, high: float, unit: float) -> Floats:
    weights = np.empty(len(kinds), np.float32)
    for row in range(len(kinds)):
        weights[row] = weigh(by_kinds[kinds[row]], rating_in(kinds[row], ratings[row]), low, high) / unit
    return weights


@kernel
def positions(starts: Longs, times: Longs) -> tuple[Floats, Floats]:
    """How many rows come before each row, in its history and in its session. Rows of one time share the mean."""
    depths, streaks = np.empty(len(times), np.float32), np.empty(len(times), np.float32)
    for user in range(len(starts) - 1):
        first = session = starts[user]
        while first < starts[user + 1]:
            end = first + 1
            while end < starts[user + 1] and times[end] == times[first]:
                end += 1
            if first > session and times[first] - times[first - 1] > SESSION_GAP:
                session = first
            middle = (first + end - 1) / 2
            for row in range(first, end):
                depths[row], streaks[row] = middle - starts[user], middle - session
            first = end
    return depths, streaks
