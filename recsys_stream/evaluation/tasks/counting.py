"""Counts of popular and of consecutive items, by which the evaluation tasks' model-free baselines rank."""

import numpy as np

from recsys_stream.schema.arrays import Doubles, Ints, Longs
from recsys_stream.schema.table import EventTable

# How many later items of a sequence count as following an item.
_FOLLOW_STEPS = 5


def most_frequent(events: EventTable, rows: Longs | slice, weights: Doubles | None = None) -> list[str]:
    """The items of these rows, by their count or total weight. Ties go to the one whose row is given first."""
    items, first_places, codes = np.unique(events.items[rows], return_index=True, return_inverse=True)
    order = np.lexsort((first_places, -np.bincount(codes, weights)))
    return [events.item_ids[item] for item in items[order].tolist()]


def rows_by(codes: Ints) -> list[Longs]:
    """For each code from 0 up, the positions that hold it."""
    return np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes))[:-1])


class Followers:
    """Which items came soon after an item. One that is n steps later in the same sequence counts 1 / n.

    `events` holds one sequence after the other, and `sequences` numbers each row's.
    """

    def __init__(self, events: EventTable, sequences: Ints | Longs) -> None:
        self._events = events
        self._sequences = np.append(sequences, np.full(_FOLLOW_STEPS, -1))
        self._rows = dict(zip(events.item_ids, rows_by(events.items), strict=True))
        self._ranked: dict[str, list[str]] = {}

    def after(self, item: str) -> list[str]:
        """Return the items that followed this one, by falling weight."""
        if item not in self._ranked:
            rows = self._rows.get(item, np.zeros(0, np.int64))[:, None]
            later = rows + np.arange(1, _FOLLOW_STEPS + 1)
            inside = self._sequences[later] == self._sequences[rows]
            self._ranked[item] = most_frequent(self._events, later[inside], 1 / (later - rows)[inside])
        return self._ranked[item]
