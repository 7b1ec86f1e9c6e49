"""Reserve candidate places for cold items: those that are new to the model, and have factors from their metadata.

The first stage leans on popularity, so an item with no events would never be a candidate. A few places go to the cold
items that match the user's taste best. A penalty in the second stage keeps a large batch of them from flooding lists.
"""

from functools import lru_cache

import numpy as np

from recsys_stream.numerics.jit import inline, kernel
from recsys_stream.numerics.kernel_tables import KernelTables
from recsys_stream.numerics.topk import select_k
from recsys_stream.ranking.signals.tables import LiveTables, is_trained
from recsys_stream.schema.arrays import Floats, Ints
from recsys_stream.state.statistics.trends import COUNT

# The candidate places for cold items, and the taste score that one needs, in standard deviations. Both are judgements.
_RESERVED = 8
_LEAST_TASTE = 1.0
# Far more than any first-stage score, so that it makes an item a candidate for certain.
_PROMOTION = np.float32(1e3)


@inline
def promote_cold_items(scores: Floats, taste_weight: np.float32, cold_columns: Ints, order: Ints) -> None:
    """Raise the best of the `cold_columns` above all others, in one user's scores[column].

    A cold item has no embedding, so its score is `taste_weight` times its taste score. order[column] breaks ties.
    """
    cold_scores = np.empty(len(cold_columns), np.float32)
    cold_order = np.empty(len(cold_columns), np.int32)
    for n in range(len(cold_columns)):
        column = np.uint32(cold_columns[n])
        cold_scores[n] = scores[column] if scores[column] > taste_weight * _LEAST_TASTE else -np.inf
        cold_order[n] = order[column]
    for best in select_k(cold_scores, min(_RESERVED, len(cold_scores)), cold_order):
        scores[cold_columns[best]] += _PROMOTION


@lru_cache(maxsize=16)  # Each batch of events asks, and the number seldom changes.
def crowding_penalty(n_cold_items: int) -> np.float32:
    """What an item with no events loses from its blended score, in a catalogue with this many cold items.

    A blended score is the logarithm of a chance of being chosen. Adding products to a catalogue does not make people
    choose more new ones, so past the reserved number they share one chance.
    """
    return np.float32(np.log(max(n_cold_items / _RESERVED, 1)))


@kernel
def penalise_eventless(live: KernelTables[LiveTables], penalty: np.float32, items: Ints, scores: Floats) -> None:
    """Subtract `penalty` from the scores of the cold items that have no events. Both arrays are [user, candidate]."""
    trends = live.tables.trends
    factors = live.tables.factors
    for user in range(len(items)):
        for n in range(items.shape[1]):
            item = np.uint32(items[user, n])
            if not is_trained(factors, item) and trends.tallies[COUNT, item] == 0:
                scores[user, n] -= penalty
