"""Taste factors for items that the model has not seen, from the users who have chosen them since."""

import numpy as np

from recsys_stream.kernels.changes import COMPANY
from recsys_stream.kernels.jit import kernel
from recsys_stream.kernels.trends import AUDIENCE, STAMP, USERS_WRITTEN, Trends
from recsys_stream.model.model import Model
from recsys_stream.online.statistics import Statistics
from recsys_stream.schema.arrays import Floats, Ints, Longs, Mask
from recsys_stream.schema.interactions import Interactions


class Placement:
    """`factors[rows[item]]` are a new item's factors. Row 0 is zeros, for items with no audience yet.

    The statistics name no users, so each of an item's latest users stands in as the fold-in of the items that they
    chose just before. The result depends on the model and the statistics alone.
    """

    def __init__(self, model: Model) -> None:
        self._model, self._version = model, -1
        self.rows: Ints = np.zeros(0, np.int32)
        self.items: Ints = np.zeros(0, np.int32)
        self.factors: Floats = np.zeros((1, model.taste.item_factors.shape[1]), np.float32)

    def refresh(self, statistics: Statistics) -> None:
        if len(self.rows) < len(statistics.trends.rings):
            self.rows = np.pad(self.rows, (0, len(statistics.trends.rings) - len(self.rows)))
        if len(self._model.taste.item_factors):
            items = _touched_new_items(statistics.trends, self._model.known, self.rows, self._version)
            if len(items):
                self._store(items, self._place(statistics.trends, items))
        self._version = statistics.version

    def _place(self, trends: Trends, items: Ints) -> Floats:
        item_starts, user_starts, company = _audiences(trends, items)
        ones, taste = np.ones(len(company), np.float32), self._model.taste
        users = Interactions(user_starts, company, ones.astype(np.uint8), ones, ones.astype(np.int64))
        return taste.place_items(item_starts, taste.fold_in(users, ones), ones[: users.n_users])

    def _store(self, items: Ints, factors: Floats) -> None:
        added = items[self.rows[items] == 0]
        if len(added):
            self.rows[added] = len(self.items) + 1 + np.arange(len(added))
            self.items = np.concatenate([self.items, added])
            if len(self.items) >= len(self.factors):
                self.factors = np.pad(self.factors, ((0, len(self.items)), (0, 0)))
        self.factors[self.rows[items]] = factors


@kernel
def _touched_new_items(trends: Trends, known: Mask, rows: Ints, version: int) -> Ints:
    stamps, items, count = trends.tallies[STAMP], np.empty(len(trends.rings), np.int32), 0
    for item in range(len(stamps)):
        new = stamps[item] > version and not (item < len(known) and known[item])
        if new and (rows[item] > 0 or trends.rings[item, USERS_WRITTEN] > 0):
            items[count] = item
            count += 1
    return items[:count]


@kernel
def _audiences(trends: Trends, items: Ints) -> tuple[Longs, Longs, Ints]:
    """Where each item's users start, where each user's company starts, and the company."""
    item_starts, user_starts = np.zeros(len(items) + 1, np.int64), np.zeros(len(items) * AUDIENCE + 1, np.int64)
    company, users, count = np.empty(len(items) * AUDIENCE * COMPANY, np.int32), 0, 0
    for n in range(len(items)):
        ring = trends.rings[items[n]]
        for seat in range(min(ring[USERS_WRITTEN], AUDIENCE)):
            for entry in ring[seat * COMPANY : (seat + 1) * COMPANY]:
                if entry:
                    company[count] = entry >> 3
                    count += 1
            users += 1
            user_starts[users] = count
        item_starts[n + 1] = users
    return item_starts, user_starts[: users + 1], company[:count]
