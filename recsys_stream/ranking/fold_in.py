"""From histories to users as a model sees them."""

from typing import NamedTuple

import numpy as np

from recsys_stream.model.model import Model
from recsys_stream.numerics.kernel_tables import hold
from recsys_stream.ranking.attribute_prior import AttributePrior
from recsys_stream.ranking.candidates import Rows, Vectors
from recsys_stream.ranking.fused import fold_in_both
from recsys_stream.schema.arrays import Floats, Mask
from recsys_stream.schema.interactions import Interactions
from recsys_stream.state.row_kernels import mark_seen

_NO_ROWS = np.zeros((0, 0), np.float32)


class Folded(NamedTuple):
    """Users as a model sees them: their rows, each row's weight, whether it hides its item, and both fold-ins."""

    data: Interactions
    weights: Floats
    seen: Mask
    taste: Floats
    rating: Floats
    leanings: AttributePrior | None
    n_items: int
    """No row has an item with this number or a higher one."""

    def between(self, first: int, end: int) -> "Folded":
        rows = slice(self.data.starts[first], self.data.starts[end])
        users = slice(first, end)
        data = self.data.between(first, end)
        leanings = self.leanings and self.leanings.between(first, end)
        own = self.weights[rows], self.seen[rows], self.taste[users], self.rating[users]
        return Folded(data, *own, leanings, self.n_items)

    def arrays(self) -> tuple[Rows, Vectors]:
        data = self.data
        leanings = _NO_ROWS if self.leanings is None else self.leanings.taste
        return (data.starts, data.items, self.weights, data.times, self.seen), (self.taste, self.rating, leanings)


class FoldInSolver:
    """A head that takes no part in the score is not solved, and gives zeros."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._repeats = model.params.ranking.repeat_purchases
        self.rank_by = model.params.rank_by if model.n_items else "blend"
        self._both = None
        if self.rank_by == "blend" and model.rating_unit:
            self._both = hold((model.weighting.tables, self._repeats, model.taste.tables, model.rating.tables))

    def fold_in(self, data: Interactions) -> Folded:
        model = self._model
        n_users = data.n_users
        if self._both is not None:
            rows = data.starts, data.items, data.kinds, data.ratings
            weights, seen, taste, rating, n_items, settled = fold_in_both(*rows, self._both)
            taste = taste if settled else model.taste.fold_in(data, weights)
        else:
            weights = model.weighting.weigh(data)
            seen = np.empty(len(data), np.bool_)
            n_items = mark_seen(data.items, data.kinds, weights, self._repeats, seen)
            taste = np.zeros((n_users, model.taste.item_factors.shape[1]), np.float32)
            rating = np.zeros((n_users, model.rating.rank + 1), np.float32)
            if self.rank_by == "rating":
                rating = model.rating.fold_in(data)
            elif self.rank_by != "item-knn":
                taste = model.taste.fold_in(data, weights)
        if (leanings := AttributePrior.of(model, data)) is not None:
            taste = leanings.turned(taste) if self.rank_by == "taste" else taste
            rating = rating + leanings.rating
        return Folded(data, weights, seen, taste, rating, leanings, n_items)
