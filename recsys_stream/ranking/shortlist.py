"""The part of a large catalogue that the first stage scores: a fixed set of items, what trends, and what is new."""

import numpy as np

from recsys_stream.model.model import Model
from recsys_stream.numerics import gemm as panels
from recsys_stream.numerics.topk import select_k
from recsys_stream.ranking.columns import Columns
from recsys_stream.ranking.live_factors import LiveItemFactors
from recsys_stream.schema.arrays import Floats, Ints

_TRENDING = _NEW = 1024
_NO_ITEMS = np.zeros(0, np.int32)


def is_mostly_idle(placement: LiveItemFactors, n_items: int) -> bool:
    """Whether the items that have no events are so many that a list must not pay for each."""
    return n_items - len(placement.active) > max(len(placement.active), _NEW)


class Shortlist:
    """The `fixed` items are the model's shortlist, or where it has none, all that it knows."""

    columns: Columns

    def __init__(self, model: Model) -> None:
        taste = model.taste
        self.fixed = taste.shortlist if len(taste.shortlist) else np.flatnonzero(model.known).astype(np.int32)
        self._fixed_panels = panels.to_panels(taste.item_factors[self.fixed])
        self._active = self._others = self._chosen = _NO_ITEMS
        self._state = (-1, -1)

    def refresh(self, trending: Floats, order: Ints, placement: LiveItemFactors) -> None:
        if self._active is not placement.active:
            self._active = placement.active
            self._others = self._active[~np.isin(self._active, self.fixed, kind="table")]
        chosen = self._others
        if len(chosen) > _TRENDING:
            chosen = np.sort(chosen[select_k(trending[chosen], _TRENDING, order[chosen])])
        state = (placement.revision, len(trending))
        if state == self._state and np.array_equal(chosen, self._chosen):
            self.columns = self.columns._replace(trending=trending.take(self.columns.items))
            return
        self._state = state
        self._chosen = chosen
        self._lay_out(np.concatenate([self.fixed, chosen]), trending, order, placement)

    def _lay_out(self, items: Ints, trending: Floats, order: Ints, placement: LiveItemFactors) -> None:
        """Give columns to these items, and to the latest that only the catalogue describes."""
        column_of = np.full(len(trending), -1, np.int32)
        column_of[items] = 0  # Any column will do, to tell which new items still need one.
        new = placement.promotable[-_NEW:]
        items = np.concatenate([items, new[column_of[new] < 0]])
        column_of[items] = np.arange(len(items))
        self.columns = Columns(items, column_of, trending[items], order[items])
        live = items[len(self.fixed) :]
        self.table = panels.PanelMatrix(
            panels=self._fixed_panels,
            later_panels=panels.to_panels(placement.factors_of(live)),
            split=len(self.fixed),
            n_columns=len(items),
            patched=_NO_ITEMS,
            patches=placement.factors.placed,
        )
        self.promotable = column_of[placement.promotable_among(live)]
