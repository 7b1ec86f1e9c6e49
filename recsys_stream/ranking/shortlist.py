"""The shortlist: the part of a large catalogue that candidates are picked from, so that a list need not score it all.

It has a fixed set of items from training, the other items that trend most, and the newest described items with no
events. Each is a *column* of the matrix that users' vectors are multiplied with.
"""

from functools import cached_property

import numpy as np

from recsys_stream.model.model import Model
from recsys_stream.numerics.gemm import PanelMatrix, to_panels
from recsys_stream.numerics.quantised import QuantisedMatrix, QuantisedPanels, blank_panels, set_columns
from recsys_stream.numerics.topk import select_k
from recsys_stream.ranking.columns import ItemColumns
from recsys_stream.ranking.live_factors import LiveItemFactors
from recsys_stream.schema.arrays import Floats, Ints

# How many trending items and how many new ones join the fixed set. Both are judgements: several times the number of
# candidates, and little to score.
_TRENDING = 1024
_NEW = 1024
_NO_ITEMS = np.zeros(0, np.int32)


def is_mostly_idle(live_factors: LiveItemFactors, n_items: int) -> bool:
    """Whether most items have no events, and they are so many that a list should not score each of them."""
    n_active = len(live_factors.active)
    return n_items - n_active > max(n_active, _NEW)


class Shortlist:
    """The shortlisted items and their vectors. The first `refresh` sets `columns` and `promotable`.

    A scorer reads either `table` or `codes`, so each is laid out only when it is asked for.
    """

    columns: ItemColumns
    """The item of each column, and the column of each item. It is replaced when those change."""
    promotable: Ints
    """The columns of the new items that their description places."""

    def __init__(self, model: Model, live_factors: LiveItemFactors) -> None:
        self.fixed = model.taste.shortlist
        """The items of the first columns: the model's shortlist, or if it has none, all items that it knows."""
        if not len(self.fixed):
            self.fixed = np.flatnonzero(model.known).astype(np.int32)
        self._live_factors = live_factors
        self._active = _NO_ITEMS
        self._active_not_fixed = _NO_ITEMS
        self._most_trending = _NO_ITEMS
        self._version = (-1, -1)
        self._table: PanelMatrix | None = None

    def refresh(self, trending: Floats, order: Ints) -> None:
        """Choose the columns again. `trending` has every item's trending score, and `order` its place in ties."""
        live_factors = self._live_factors
        if self._active is not live_factors.active:
            self._active = live_factors.active
            self._active_not_fixed = self._active[~np.isin(self._active, self.fixed, kind="table")]
        chosen = self._active_not_fixed
        if len(chosen) > _TRENDING:
            chosen = np.sort(chosen[select_k(trending[chosen], _TRENDING, order[chosen])])
        version = (live_factors.revision, len(trending))
        if version == self._version and np.array_equal(chosen, self._most_trending):
            # The same items with the same factors: only their scores have moved.
            self.columns.trending[:] = trending.take(self.columns.items)
            return
        self._version = version
        self._most_trending = chosen
        self._lay_out(np.concatenate([self.fixed, chosen]), trending, order)

    @property
    def table(self) -> PanelMatrix:
        """The columns' taste factors."""
        if self._table is None:
            self._table = PanelMatrix(
                panels=self._fixed_panels,
                later_panels=to_panels(self._live_factors.factors_of(self.columns.items[len(self.fixed) :])),
                split=len(self.fixed),
                n_columns=len(self.columns.items),
                patched=_NO_ITEMS,
                patches=self._live_factors.factors.placed,
            )
        return self._table

    def codes(self) -> QuantisedMatrix:
        """The columns' `ItemCodes`. Each result shares its panels with the last one, which it outdates."""
        rows = self._live_factors.codes.rows
        items = self.columns.items
        later = np.arange(len(self.fixed), len(items), dtype=np.int32)
        set_columns(self._code_panels, later, rows, items[later])
        return QuantisedMatrix(rows, items, len(items), self._code_panels)

    @cached_property
    def _fixed_panels(self) -> Floats:
        return to_panels(self._live_factors.factors_of(self.fixed))

    @cached_property
    def _code_panels(self) -> QuantisedPanels:
        codes = self._live_factors.codes
        panels = blank_panels(len(self.fixed) + _TRENDING + _NEW, codes.dimensions)
        set_columns(panels, np.arange(len(self.fixed), dtype=np.int32), codes.rows, self.fixed)
        return panels

    def _lay_out(self, items: Ints, trending: Floats, order: Ints) -> None:
        """Give columns to these items, and to the newest that their description places."""
        live_factors = self._live_factors
        column_of = np.full(len(trending), -1, np.int32)
        column_of[items] = 0  # Any column will do, to tell which new items still need one.
        new = live_factors.promotable[-_NEW:]
        items = np.concatenate([items, new[column_of[new] < 0]])
        column_of[items] = np.arange(len(items))
        self.columns = ItemColumns(items, column_of, trending[items], order[items])
        self.promotable = column_of[live_factors.promotable_among(items[len(self.fixed) :])]
        self._table = None
