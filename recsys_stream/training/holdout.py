"""Measuring models on recent events that they were not trained on. The quality gate compares two models this way.

Each held-out event is a *target*. A model gets the user's history from just before it, and is measured by where it
lists the target's item (NDCG) and by how well it predicts the target's rating (squared error).
"""

import math
from typing import NamedTuple

import numpy as np

from recsys_stream.model.model import Model
from recsys_stream.ranking.ranker import Ranker
from recsys_stream.schema.arrays import Doubles, Ints, Longs, Mask
from recsys_stream.schema.event import Kind
from recsys_stream.schema.interactions import Interactions
from recsys_stream.state.items import ItemIndex
from recsys_stream.state.statistics.live import Statistics

DEPTH = 100
"""The length of the lists. It is more than a page, because a top ten holds too few targets to tell two models apart."""

# These bound the time and memory of a measurement, and are judgements: the targets in all, the history rows before
# each, and the targets that are ranked at once.
_MOST_TARGETS = 2000
_MOST_HISTORY_ROWS = 1000
_BLOCK_TARGETS = 250


class TargetScores(NamedTuple):
    """One number for each target, with the target's user."""

    values: Doubles
    users: Ints

    def mean(self) -> float:
        """The mean over the targets, or 0 with none."""
        return float(self.values.mean()) if len(self.values) else 0.0

    def lead_over(self, other: "TargetScores") -> float:
        """The mean difference from another model's scores on the same targets, in standard errors.

        One user's targets are alike, so the error is clustered by user. With fewer than two users the lead is 0.
        """
        differences = self.values - other.values
        _, users = np.unique(self.users, return_inverse=True)
        if users.max(initial=0) < 1:
            return 0.0
        error_of_sum = np.linalg.norm(np.bincount(users, differences - differences.mean()))
        return float(differences.sum() / max(error_of_sum, 1e-12))


class Metrics(NamedTuple):
    """How one model did on the targets."""

    gains: TargetScores
    """For each liked target, 1 / log₂(1 + its place in the list), or 0 if it is not listed. The mean is NDCG."""
    squared_errors: TargetScores
    """For each rated target. The root of the mean is RMSE."""


class Holdout:
    """An even sample of the `recent` rows as targets, on which several models can be measured alike."""

    def __init__(self, data: Interactions, items: ItemIndex, recent: Mask) -> None:
        self._data = data
        self._items = items
        self._past = data.where(~recent)
        rows = np.flatnonzero(recent)
        stride = math.ceil(len(rows) / _MOST_TARGETS)
        self._rows = rows[::stride]
        self._users = (np.searchsorted(data.starts, self._rows, side="right") - 1).astype(np.int32)

    def measure(self, model: Model, judge: Model) -> Metrics:
        """Measure `model`. The model `judge` says which events are liked, so that all face the same targets."""
        data = self._data
        rows = self._rows
        ranker = Ranker(model, Statistics.of(self._past, self._items, model.params), self._items)
        gains = np.empty(len(rows))
        predictions = np.empty(len(rows))
        for first in range(0, len(rows), _BLOCK_TARGETS):
            block = slice(first, first + _BLOCK_TARGETS)
            gains[block], predictions[block] = self._gains_and_predictions(ranker, block)
        is_liked = judge.weighting.gains(data)[rows] > 0
        is_rated = data.has(Kind.RATING)[rows]
        squared_errors = (predictions - data.ratings[rows]) ** 2
        return Metrics(
            gains=TargetScores(gains[is_liked], self._users[is_liked]),
            squared_errors=TargetScores(squared_errors[is_rated], self._users[is_rated]),
        )

    def _gains_and_predictions(self, ranker: Ranker, block: slice) -> tuple[Doubles, Doubles]:
        data = self._data
        rows = self._rows[block]
        histories = self._histories_before(rows, self._users[block])
        lists = ranker.top(histories, DEPTH)
        places = np.arange(DEPTH)
        hits = (lists.items == data.items[rows, None]) & (places < lists.lengths[:, None])
        gains = hits @ (1 / np.log2(places + 2))
        users = np.arange(len(rows), dtype=np.int32)
        return gains, ranker.predict(histories, users, data.items[rows], data.times[rows], scale=None)

    def _histories_before(self, rows: Longs, users: Ints) -> Interactions:
        """A history for each target: its user's latest rows with a strictly earlier time."""
        data = self._data
        starts = np.maximum(data.starts[users], rows - _MOST_HISTORY_ROWS)
        ends = [
            start + np.searchsorted(data.times[start:row], data.times[row])
            for start, row in zip(starts, rows, strict=True)
        ]
        return data.spans(starts, np.array(ends))
