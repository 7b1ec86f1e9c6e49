"""The item index: the mapping between items' ids and the dense numbers by which arrays and histories know them."""

import bisect
from collections.abc import Iterable, Sequence
from itertools import filterfalse, repeat

import numpy as np

from recsys_stream.schema.arrays import Ints

# Inserting one id moves memory; sorting compares every id, and wins only for many. The threshold is a judgement.
_MOST_INSERTED = 64


class ItemIndex:
    """Numbers items from 0 in order of arrival. A number never changes, so histories and models can store it.

    `order[n]` is item n's place among the sorted ids. Ties are broken by it, so results do not depend on arrival.
    """

    def __init__(self, ids: Sequence[str] = ()) -> None:
        self.ids: list[str] = []
        self.numbers: dict[str, int] = {}
        self.order: Ints = np.zeros(0, np.int32)
        self._sorted: list[str] = []
        self.extend(ids)

    def __len__(self) -> int:
        return len(self.ids)

    def missing(self, ids: Iterable[str]) -> list[str]:
        """Return the ids that have no number yet, each once."""
        return list(filterfalse(self.numbers.__contains__, dict.fromkeys(ids)))

    def extend(self, new_ids: Sequence[str]) -> None:
        """Give the next numbers to these ids, which must be distinct and have none yet."""
        if not new_ids:
            return
        by_id = sorted(range(len(new_ids)), key=new_ids.__getitem__)
        insertion_points = np.array([bisect.bisect(self._sorted, new_ids[n]) for n in by_id])
        new_places = np.empty(len(new_ids), np.int64)
        new_places[by_id] = insertion_points + np.arange(len(insertion_points))
        # An old item moves back by one place for each new id that sorts before it.
        old_places = self.order + np.searchsorted(insertion_points, self.order, side="right")
        self.order = np.concatenate([old_places, new_places]).astype(np.int32)
        self.numbers.update(zip(new_ids, range(len(self), len(self) + len(new_ids)), strict=True))
        self.ids.extend(new_ids)
        self._insert_sorted(new_ids)

    def number(self, ids: Iterable[str]) -> Ints:
        """Return each id's number, or -1 for an unknown id."""
        return np.fromiter(map(self.numbers.get, ids, repeat(-1)), np.int32)

    def _insert_sorted(self, new_ids: Sequence[str]) -> None:
        if len(new_ids) > _MOST_INSERTED:
            self._sorted = sorted([*self._sorted, *new_ids])
            return
        for item in new_ids:
            bisect.insort(self._sorted, item)
