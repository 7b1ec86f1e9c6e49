"""Scoring models on recent events that they have not been trained on."""

from typing import NamedTuple

import numpy as np

from recsys_stream.model.model import Model
from recsys_stream.ranking.ranker import Ranker
from recsys_stream.schema.arrays import Doubles, Ints, Mask
from recsys_stream.schema.event import Kind
from recsys_stream.schema.interactions import Interactions
from recsys_stream.state.items import ItemIndex
from recsys_stream.state.statistics.live import Statistics

# Deeper than a page, because a top ten holds too few of the targets to tell two models apart.
DEPTH = 100
_MOST_TARGETS = 2000
_MOST_ROWS_EACH = 1000
_BLOCK = 250


class Scores(NamedTuple):
    """One number for each target, with its user."""

    values: Doubles
    users: Ints

    def mean(self) -> float:
        return float(self.values.mean()) if len(self.values) else 0.0

    def lead_over(self, other: "Scores") -> float:
        """The mean difference in standard errors. A user's targets are alike, so users are the samples."""
        differences = self.values - other.values
        _, users = np.unique(self.users, return_inverse=True)
        if users.max(initial=0) < 1:
            return 0.0
        error = np.linalg.norm(np.bincount(users, differences - differences.mean()))
        return float(differences.sum() / max(error, 1e-12))


class Metrics(NamedTuple):
    gains: Scores
    """Discounted gain, for each liked target."""
    squared_errors: Scores
    """For each rated target."""


class Trial:
    """Asks a model, just before each recent event, for that user's list and rating."""

    def __init__(self, data: Interactions, items: ItemIndex, recent: Mask) -> None:
        self.past = data.where(~recent)
        self._data = data
        self._items = items
        rows = np.flatnonzero(recent)
        self._rows = rows[:: -(-len(rows) // _MOST_TARGETS)]
        self._users = (np.searchsorted(data.starts, self._rows, side="right") - 1).astype(np.int32)

    def marks(self, model: Model, judge: Model) -> Metrics:
        """`judge` says which events are liked, so that all models face the same targets."""
        data = self._data
        rows = self._rows
        ranker = Ranker(model, Statistics.of(self.past, self._items, model.params), self._items)
        parts = [self._ask(ranker, slice(first, first + _BLOCK)) for first in range(0, len(rows), _BLOCK)]
        gains, predictions = (np.concatenate(column) for column in zip(*parts, strict=True))
        liked = judge.weighting.gains(data)[rows] > 0
        rated = data.has(Kind.RATING)[rows]
        errors = (predictions - data.ratings[rows]) ** 2
        return Metrics(Scores(gains[liked], self._users[liked]), Scores(errors[rated], self._users[rated]))

    def _ask(self, ranker: Ranker, block: slice) -> tuple[Doubles, Doubles]:
        data = self._data
        rows = self._rows[block]
        firsts = np.maximum(data.starts[self._users[block]], rows - _MOST_ROWS_EACH)
        ends = [f + np.searchsorted(data.times[f:row], data.times[row]) for f, row in zip(firsts, rows, strict=True)]
        before = data.spans(firsts, np.array(ends))
        lists = ranker.top(before, DEPTH)
        places = np.arange(DEPTH)
        hits = (lists.items == data.items[rows, None]) & (places < lists.lengths[:, None])
        each = np.arange(len(rows), dtype=np.int32)
        return hits @ (1 / np.log2(places + 2)), ranker.predict(before, each, data.items[rows], data.times[rows], None)
