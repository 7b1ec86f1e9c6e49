"""The trained next-item network.

With x the pools of `pooling.py`, one gated hidden layer (ReGLU: Shazeer, "GLU Variants Improve Transformer", 2020) and
a skip connection make a *query*:

    query = (max(x A, 0) ⊙ x B) C + x S
    lift(item) = query · embedding(item) ≈ ln(P(item is next | history) / P(item is next))

So the network leaves popularity to the live statistics. A lift of 0 says nothing, and is what an empty history or an
item without an embedding gets. Like a fold-in, a query follows from the history and the model, and needs no state.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from recsys_stream.model.sequence.pooling import N_POOLS, RANK, WINDOW, pooled, pooling_of, read_sequences
from recsys_stream.numerics.gemm import TILE, PanelMatrix, panel_matrix, products
from recsys_stream.numerics.jit import borrowing, kernel
from recsys_stream.numerics.kernel_tables import KernelTables, hold
from recsys_stream.numerics.simd import aligned
from recsys_stream.schema.arrays import Doubles, Floats, Ints, Longs, Records
from recsys_stream.schema.interactions import Interactions
from recsys_stream.state.weights import Weighting

HIDDEN = 128
"""The hidden units. On the validation items of MovieLens 1M, 128 gated ones did as well as 256 plain ones."""
SKIP = 2 * HIDDEN
"""The first column of S in the first layer."""


class Embeddings(NamedTuple):
    """The items' embeddings, as kernels read them."""

    places: Ints
    """[item]: the item's row of `vectors`, or 0 if it has none. Items past its end have none."""
    vectors: Floats
    """[place, RANK]. Row 0 is zeros."""


NO_EMBEDDINGS = Embeddings(np.zeros(0, np.int32), np.zeros((1, RANK), np.float32))


class QueryTables(NamedTuple):
    """What `sequence_queries` reads."""

    weighting: tuple[Floats, float, float, float]
    embeddings: Embeddings
    first_layer: PanelMatrix
    second_layer: PanelMatrix


@dataclass(frozen=True)
class SequenceNetwork:
    """The weights of the equation above."""

    items: Ints
    """The items that have an embedding, in ascending order."""
    vectors: Floats
    """[1 + len(items), RANK]: zeros, and then their embeddings."""
    first_layer: Floats
    """[N_POOLS · RANK, 2 · HIDDEN + RANK]: A, B and S, side by side."""
    second_layer: Floats
    """[HIDDEN, RANK]: C"""

    @classmethod
    def of_zeros(cls, n_items: int) -> "SequenceNetwork":
        """A network over the first items whose lifts are all 0."""
        return cls(
            items=np.arange(n_items, dtype=np.int32),
            vectors=np.zeros((1 + n_items, RANK), np.float32),
            first_layer=np.zeros((N_POOLS * RANK, SKIP + RANK), np.float32),
            second_layer=np.zeros((HIDDEN, RANK), np.float32),
        )

    @cached_property
    def embeddings(self) -> Embeddings:
        """The embeddings by item number."""
        places = np.zeros(self.items.max(initial=-1) + 1, np.int32)
        places[self.items] = np.arange(1, len(self.vectors))
        return Embeddings(places, aligned(self.vectors))

    def tables(self, weighting: Weighting) -> KernelTables[QueryTables]:
        """The network in the form that `sequence_queries` takes."""
        first_layer = panel_matrix(self.first_layer.T)
        second_layer = panel_matrix(self.second_layer.T)
        return hold(QueryTables(weighting.tables, self.embeddings, first_layer, second_layer))

    def contributions(self, data: Interactions, weights: Floats, weighting: Weighting, items: Ints) -> Doubles:
        """For one user, each history row's share of each item's lift: [items, rows]. The shares sum to the lift.

        A hidden unit is a product of two sums over the events. Each of the two is credited with half of it, which is
        what integrated gradients give (Sundararajan, Taly and Yan, 2017).
        """
        events = read_sequences(
            data.event_starts, data.events, data.event_rows, data.starts, weights, weighting.tables, WINDOW
        )
        first = events.starts[0]
        pooling = pooling_of(events.weights, events.times, events.starts[:-1], events.starts[1:])
        n_entries = pooling.starts[-1]
        shares = np.zeros((len(events.items) - first, N_POOLS))
        pools = np.repeat(np.arange(N_POOLS), np.diff(pooling.starts))
        shares[pooling.events[:n_entries] - first, pools] = pooling.shares[:n_entries]
        vectors = self.vectors[places_of(events.items, first, self.embeddings.places)[first:]]
        inputs = (shares[:, :, None] * vectors[:, None]).reshape(len(shares), N_POOLS * RANK)

        gates, values, skipped = np.split(inputs @ self.first_layer, [HIDDEN, SKIP], axis=1)
        gate = gates.sum(axis=0)
        hidden = (gate > 0) * (gates * values.sum(axis=0) + gate * values) / 2
        by_row = np.zeros((len(data), RANK))
        np.add.at(by_row, events.rows[first:], hidden @ self.second_layer + skipped)
        return self.vectors[places_of(items, 0, self.embeddings.places)] @ by_row.T


@kernel
def sequence_queries(
    event_starts: Longs,
    events: Records,
    event_rows: Ints,
    row_starts: Longs,
    row_weights: Floats,
    held: KernelTables[QueryTables],
) -> Floats:
    """[user, RANK]: each user's query. The arrays are from their `Interactions`, with a weight for each row."""
    tables = held.tables
    # Given a bare constant, Numba would compile `read_sequences` again for that one value.
    window = int(np.int64(WINDOW))
    latest = read_sequences(event_starts, events, event_rows, row_starts, row_weights, tables.weighting, window)
    pooling = pooling_of(latest.weights, latest.times, latest.starts[:-1], latest.starts[1:])
    places = places_of(latest.items, latest.starts[0], tables.embeddings.places)
    units = products(pooled(pooling, places, tables.embeddings.vectors), tables.first_layer, TILE)
    queries = products(gated(units), tables.second_layer, TILE)
    for user in range(len(queries)):
        for k in range(RANK):
            queries[user, k] += units[user, SKIP + k]
    return queries


@kernel
def gated(units: Floats) -> Floats:
    """[history, HIDDEN]: the hidden layer, from the first layer's output."""
    hidden = np.empty((len(units), HIDDEN), np.float32)
    for n in range(len(units)):
        for unit in range(HIDDEN):
            hidden[n, unit] = max(units[n, unit], np.float32(0)) * units[n, HIDDEN + unit]
    return hidden


@kernel
def places_of(items: Ints, first: int, places: Ints) -> Ints:
    """The row of the embeddings for each of `items[first:]`. The entries before `first` are left unset."""
    found = np.empty(len(items), np.int32)
    for n in range(first, len(items)):
        found[n] = place_of(items[n], places)
    return found


@borrowing
def place_of(item: int, places: Ints) -> int:
    """An item's row of the embeddings, where `places` is that of `Embeddings`."""
    return places[item] if item < len(places) else 0
