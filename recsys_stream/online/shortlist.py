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
        others = trending.copy()
        others[self._fixed] = -np.inf
        live = np.union1d(select_k(others, _TRENDING, order), np.setdiff1d(placement.promotable[-_NEW:], self._fixed))
        items, column_of = np.concatenate([self._fixed, live]), np.full(len(trending), -1, np.int32)
        column_of[items] = np.arange(len(items))
        self.columns = Columns(items, column_of, trending[items], order[items])
        runs = self._fixed_panels, panels.to_panels(placement.factors_of(live))
        self.table: panels.Table = runs, (len(self._fixed), len(items)), (items[:0], placement.factors.placed)
        self.promotable = column_of[placement.promotable][column_of[placement.promotable] >= 0]
