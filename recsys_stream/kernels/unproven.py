"""A chance for the items that only the catalogue has described to the model."""

import numpy as np

from recsys_stream.kernels.jit import borrowing, inline
from recsys_stream.kernels.signals import AGE, UNKNOWN, YOUTH
from recsys_stream.kernels.topk import select_k
from recsys_stream.kernels.trends import COUNT, Trends
from recsys_stream.schema.arrays import Floats, Ints

# The candidates kept for such items, and the standard score that they need.
_RESERVED, _LEAST_TASTE = 8, 1.0
_HEAD_START = np.float32(1e4)


@inline
def promote(scores: Floats, columns: Ints, order: Ints) -> None:
    """Make candidates of those of these columns that suit the user best, for which they lack the popularity."""
    own, ties = np.empty(len(columns), np.float32), np.empty(len(columns), np.int32)
    for n in range(len(columns)):
        column = np.uint32(columns[n])
        own[n], ties[n] = scores[column] if scores[column] > _LEAST_TASTE else -np.inf, order[column]
    for best in select_k(own, min(_RESERVED, len(own)), ties):
        scores[columns[best]] += _HEAD_START


@borrowing
def temper(trends: Trends, items: Ints, signals: Floats) -> None:
    """The blend learns novelty from items that users have begun to choose. One that nobody has counts as old."""
    for n in range(len(items)):
        if not trends.tallies[COUNT, items[n]]:
            signals[AGE, n], signals[YOUTH, n], signals[UNKNOWN, n] = 1, 0, 0
