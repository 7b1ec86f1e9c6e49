"""Where the live statistics put items in the taste space: every item's audience, and factors for new items."""

import numpy as np

from recsys_stream.kernels import ridge
from recsys_stream.kernels.audiences import average_audiences, seated_users
from recsys_stream.kernels.signals import Factors
from recsys_stream.kernels.trends import STAMP, Trends
from recsys_stream.model.model import Model
from recsys_stream.online.statistics import Statistics
from recsys_stream.schema.arrays import Doubles, Floats, Ints, Records
from recsys_stream.schema.interactions import Interactions

_BLOCK = 4096


class Placement:
    """Keeps `factors` a function of the model and the statistics alone, by redoing the items that were touched.

    The new item `items[n]` has row n + 1 of `factors.placed`. Row 0 is zeros, for those that have no users yet.
    """

    def __init__(self, model: Model) -> None:
        self._taste, self._version = model.taste, 0
        self.items: Ints = np.zeros(0, np.int32)
        zeros = np.zeros((1, len(model.usual_taste)), np.float32)
        trained = model.known, model.taste.item_factors, model.inverse_lengths, model.usual_taste
        self.factors = Factors(*trained, np.zeros(0, np.int32), zeros, zeros[:0])

    def refresh(self, statistics: Statistics) -> None:
        trends, factors = statistics.trends, self.factors
        if (room := len(trends.rings)) > len(factors.audiences):
            rows, audiences = _grown(factors.placed_rows, room), _grown(factors.audiences, room)
            self.factors = factors._replace(placed_rows=rows, audiences=audiences)
        new = average_audiences(trends, self.factors, (trends.tallies[STAMP] > self._version).nonzero()[0])
        for first in range(0, len(new), _BLOCK):
            self._store(new[first : first + _BLOCK], self._solve(trends, new[first : first + _BLOCK]))
        self._version = statistics.version

    def scores(self, vectors: Floats, n_items: int) -> Floats:
        """The vectors' products with every item's factors, trained or placed."""
        scores = self._taste.scores(vectors, n_items)
        if len(self.items):
            scores[:, self.items] = vectors @ self.factors.placed[1 : len(self.items) + 1].T
        return scores

    def contributions(self, data: Interactions, weights: Floats, items: Ints) -> Doubles:
        """Each row's share of one user's product with each item's factors, trained or placed."""
        shares, placed = self._taste.contributions(data, weights, items), self.factors.placed_rows[items]
        if placed.any():
            by_row = ridge.shares(data.items, weights, self._taste.alpha, self._taste.item_factors)
            shares += self.factors.placed[placed] @ by_row
        return shares

    def _solve(self, trends: Trends, items: Ints) -> Floats:
        """The mirror ridge solve. The statistics name no users, so each stands in as the fold-in of their company."""
        item_starts, user_starts, company = seated_users(trends, items)
        ones = np.ones(max(len(company), len(user_starts)), np.float32)
        weights = ones[: len(company)]
        users = Interactions(user_starts, company, weights.astype(np.uint8), weights, weights.astype(np.int64))
        return self._taste.place_items(item_starts, self._taste.fold_in(users, weights), ones[: users.n_users])

    def _store(self, items: Ints, placed: Floats) -> None:
        rows = self.factors.placed_rows
        if len(added := items[rows[items] == 0]):
            rows[added] = len(self.items) + 1 + np.arange(len(added))
            self.items = np.concatenate([self.items, added])
            if len(self.items) >= len(self.factors.placed):
                self.factors = self.factors._replace(placed=_grown(self.factors.placed, 2 * len(self.items)))
        self.factors.placed[rows[items]] = placed


def _grown(array: Records, length: int) -> Records:
    grown = np.zeros((length, *array.shape[1:]), array.dtype)
    grown[: len(array)] = array
    return grown
