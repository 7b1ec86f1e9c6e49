"""Items as the first stage reads them: their taste factors and their next-item embedding, joined and quantised.

The first stage needs w · taste + w · sequence for every item. That is one dot product of a joined query with a joined
vector. It only picks candidates, so 8 bits are enough (`numerics/quantised.py`). The second stage reads the exact
vectors.
"""

from typing import NamedTuple

import numpy as np

from recsys_stream.model.model import Model
from recsys_stream.model.sequence.network import places_of
from recsys_stream.model.sequence.pooling import RANK
from recsys_stream.numerics.jit import inline
from recsys_stream.numerics.quantised import (
    QuantisedPanels,
    QuantisedQueries,
    QuantisedRows,
    blank_panels,
    quantised,
    quantised_queries,
    set_columns,
)
from recsys_stream.schema.arrays import Floats, Ints
from recsys_stream.state.descriptions import with_room

# Items are quantised this many at a time, which bounds the memory.
_BLOCK_ITEMS = 4096


class PartWeights(NamedTuple):
    """What each part of a query is multiplied by."""

    taste: np.float32
    sequence: np.float32


class ItemCodes:
    """The joined vectors of all items under one model. An item that the model does not know has zeros, until it is set.

    Both parts share an item's scale, so each is first divided by its `units`: its root mean square over the items.
    """

    def __init__(self, model: Model) -> None:
        self._network = model.network
        factors = model.taste.item_factors
        self._rank = factors.shape[1]
        self.dimensions = self._rank + self._rank % 2 + (0 if model.network is None else RANK)
        self.units = PartWeights(
            taste=np.float32(np.sqrt(np.trace(model.taste.item_covariance) / self._rank) or 1),
            sequence=np.float32(1 if model.network is None else model.network.vectors.std() or 1),
        )
        self.rows = QuantisedRows(
            np.zeros((len(factors), self.dimensions), np.int8), np.zeros(len(factors), np.float32)
        )
        """By item number. It is replaced when it needs more room."""
        self._panels: QuantisedPanels | None = None
        known = np.flatnonzero(model.known[: len(factors)]).astype(np.int32)
        for first in range(0, len(known), _BLOCK_ITEMS):
            block = known[first : first + _BLOCK_ITEMS]
            self.set_factors(block, factors[block])

    def make_room(self, n_items: int) -> None:
        """Cover at least this many items."""
        if n_items > len(self.rows.codes):
            self.rows = QuantisedRows(with_room(self.rows.codes, n_items), with_room(self.rows.scales, n_items))
            self._panels = None

    def set_factors(self, items: Ints, factors: Floats) -> None:
        """Give these items the taste factors[items, rank]."""
        joined = np.zeros((len(items), self.dimensions), np.float32)
        joined[:, : self._rank] = factors / self.units.taste
        if self._network is not None:
            embeddings = self._network.embeddings
            joined[:, -RANK:] = embeddings.vectors[places_of(items, 0, embeddings.places)] / self.units.sequence
        self.rows.codes[items], self.rows.scales[items] = quantised(joined)
        if self._panels is not None:
            set_columns(self._panels, items, self.rows, items)

    def panels(self) -> QuantisedPanels:
        """All `rows`, packed for a fast product. They follow `set_factors` until `rows` is replaced."""
        if self._panels is None:
            every_item = np.arange(len(self.rows.codes), dtype=np.int32)
            panels = blank_panels(len(every_item), self.dimensions)
            set_columns(panels, every_item, self.rows, every_item)
            self._panels = panels
        return self._panels


@inline
def joined_queries(taste: Floats, sequence: Floats, weights: PartWeights, dimensions: int) -> QuantisedQueries:
    """Join users' vectors taste[user, rank] and sequence[user, network rank] as the items' are, and quantise them."""
    joined = np.zeros((len(taste), dimensions), np.float32)
    first = dimensions - sequence.shape[1]
    for user in range(len(taste)):
        for k in range(taste.shape[1]):
            joined[user, k] = weights.taste * taste[user, k]
        for k in range(sequence.shape[1]):
            joined[user, np.uint64(first + k)] = weights.sequence * sequence[user, k]
    return quantised_queries(joined)
