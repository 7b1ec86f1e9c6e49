"""A chance for the items that only the catalogue has described to the model."""

import numpy as np

from recsys_stream.numerics.jit import borrowing, inline, kernel
from recsys_stream.numerics.topk import select_k
from recsys_stream.ranking.signals.items import AGE, UNKNOWN, YOUTH, Live, is_trained
from recsys_stream.schema.arrays import Floats, Ints
from recsys_stream.state.statistics.trends import COUNT, Trends

# The candidates kept for such items, and the standard score that they need.
_RESERVED = 8
_LEAST_TASTE = 1.0
_HEAD_START = np.float32(1e4)


@inline
def promote(scores: Floats, columns: Ints, order: Ints) -> None:
    """Make candidates of those of these columns that suit the user best, for which they lack the popularity."""
    own = np.empty(len(columns), np.float32)
    ties = np.empty(len(columns), np.int32)
    for n in range(len(columns)):
        column = np.uint32(columns[n])
        own[n] = scores[column] if scores[column] > _LEAST_TASTE else -np.inf
        ties[n] = order[column]
    for best in select_k(own, min(_RESERVED, len(own)), ties):
        scores[columns[best]] += _HEAD_START


@borrowing
def mask_novelty(trends: Trends, items: Ints, signals: Floats) -> None:
    """The blend learns novelty from items that users have begun to choose. One that nobody has counts as old."""
    for n in range(len(items)):
        if not trends.tallies[COUNT, items[n]]:
            signals[AGE, n] = 1
            signals[YOUTH, n] = 0
            signals[UNKNOWN, n] = 0


def crowding_penalty(n_described: int) -> np.float32:
    """What an item with no events loses from its blended score, where `n_described` items are new to the model.

    A blended score is the logarithm of a chance of being chosen. Adding products to a catalogue does not make people
    choose more new ones, so past the reserved number they share one chance.
    """
    return np.float32(np.log(max(n_described / _RESERVED, 1)))


@kernel
def penalise_eventless(live: Live, penalty: np.float32, items: Ints, scores: Floats) -> None:
    """Take `penalty` from the scores of the items that have no events. Both arrays are [user, candidate]."""
    trends, factors = live.tables
    for user in range(len(items)):
        for n in range(items.shape[1]):
            item = np.uint32(items[user, n])
            if not is_trained(factors, item) and not trends.tallies[COUNT, item]:
                scores[user, n] -= penalty
