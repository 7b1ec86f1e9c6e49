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
        self._live_panels = panels.to_panels(placement.factors_of(live))
        items, column_of = np.concatenate([self._fixed, live]), np.full(len(trending), -1, np.int32)
        column_of[items] = np.arange(len(items))
        self.columns = Columns(items, column_of, trending[items], order[items])

    def scores(self, vectors: Floats) -> Floats:
        """The vectors' products with the factors of the items in `columns`."""
        fixed, width = len(self._fixed), len(self.columns.items)
        scores = panels.multiply(vectors, self._fixed_panels, width)
        scores[:, fixed:] = panels.multiply(vectors, self._live_panels, width - fixed)
        return scores
