"""The sequence signal: the lift that the next-item network (`model/sequence/`) gives an item.

It is the product of the user's query and the item's embedding. It is 0 for an item that has no embedding, and for all
items if the model has no network. The first stage uses it too, so the network is also a source of candidates.
"""

import numpy as np

from recsys_stream.model.sequence.network import place_of
from recsys_stream.model.sequence.pooling import RANK, WIDTH
from recsys_stream.numerics.jit import borrowing
from recsys_stream.numerics.prefetch import fetch_row
from recsys_stream.numerics.simd import dot, load
from recsys_stream.ranking.signals.signal import Signal, SignalInputs, SignalRows
from recsys_stream.schema.arrays import Floats

# An item's embedding is prefetched this many items before it is read, as in the taste signals.
_PREFETCH_DISTANCE = 8


@borrowing
def _sequence(inputs: SignalInputs, row: SignalRows, signals: Floats) -> None:
    items = inputs.items
    places, vectors = inputs.embeddings
    lifts = signals[row.sequence]
    if not len(inputs.sequence_query):
        lifts[:] = 0
        return
    query = load(inputs.sequence_query, 0, WIDTH)
    for n in range(len(items)):
        upcoming = items[min(n + _PREFETCH_DISTANCE, len(items) - 1)]
        fetch_row(vectors, np.int64(place_of(upcoming, places)))
        lifts[n] = dot(query, load(vectors, place_of(items[n], places) * RANK, WIDTH))


# An explanation gives all of this signal's share to the history's rows, so nothing is left for its part.
SEQUENCE = Signal("sequence", _sequence, part="taste_prior", weight=0.4, first_stage_weight=0.6)
