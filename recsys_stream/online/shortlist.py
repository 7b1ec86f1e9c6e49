"""The part of a large catalogue that the first stage scores: the model's shortlist, what trends, and what is new."""

import numpy as np

from recsys_stream.kernels import panels
from recsys_stream.kernels.columns import Columns
from recsys_stream.kernels.topk import select_k
from recsys_stream.model.taste import TasteHead
from recsys_stream.online.placement import Placement
from recsys_stream.schema.arrays import Floats, Ints

_TRENDING = _NEW = 1024


class Shortlist:
    def __init__(self, taste: TasteHead) -> None:
        self._fixed = taste.shortlist
        self._fixed_panels = panels.to_panels(taste.item_factors[self._fixed])

    def refresh(self, trending: Floats, order: Ints, placement: Placement) -> None:
        others, column_of = trending.copy(), np.full(len(trending), -1, np.int32)
        others[self._fixed] = -np.inf
        items, new = np.concatenate([self._fixed, select_k(others, _TRENDING, order)]), placement.promotable[-_NEW:]
        column_of[items] = 0  # Any column will do, to tell which new items still need one.
        items = np.concatenate([items, new[column_of[new] < 0]])
        column_of[items], live = np.arange(len(items)), items[len(self._fixed) :]
        self.columns = Columns(items, column_of, trending[items], order[items])
        runs = self._fixed_panels, panels.to_panels(placement.factors_of(live))
        self.table: panels.Table = runs, (len(self._fixed), len(items)), (items[:0], placement.factors.placed)
        promotable = column_of[placement.promotable]
        self.promotable = promotable[promotable >= 0]
