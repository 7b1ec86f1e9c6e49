"""The features of every item in the catalogue. The texts themselves are not kept."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from recsys_stream.schema.arrays import Ints, Longs, Records
from recsys_stream.schema.item import Item
from recsys_stream.state.features import Bags, of_names, of_texts

_READERS: dict[str, Callable[[Any], Bags]] = {
    "categories": of_names,
    "title": partial(of_texts, field="title"),
    "description": partial(of_texts, field="description"),
}
_BLOCK = 10_000


class Descriptions:
    """Each field is held apart, so that an update of one leaves the others."""

    def __init__(self) -> None:
        self._fields = {name: _Field() for name in _READERS}
        self._stamps: Longs = np.zeros(0, np.int64)
        self.revision = 0

    def apply(self, numbers: Sequence[int], updates: Sequence[Item]) -> None:
        for name, read in _READERS.items():
            given = zip(numbers, (getattr(update, name) for update in updates), strict=True)
            latest = {number: value for number, value in given if value is not None}
            items = np.array(list(latest), np.int32)
            values = list(latest.values())
            for first in range(0, len(items), _BLOCK):
                self._put(name, items[first : first + _BLOCK], read(values[first : first + _BLOCK]))

    @property
    def size(self) -> int:
        """The titles, descriptions and lists of categories that are held."""
        return sum(field.size for field in self._fields.values())

    def changed_since(self, revision: int) -> Ints:
        """Revision 0 gives every item that was ever described."""
        return np.flatnonzero(self._stamps > revision).astype(np.int32)

    def features(self, items: Ints) -> list[Bags]:
        """A bag for each field and item. It is empty where nothing was said."""
        return [field.bags(items) for field in self._fields.values()]

    def _put(self, name: str, items: Ints, bags: Bags) -> None:
        self.revision += 1
        self._fields[name].put(items, bags)
        self._stamps = with_room(self._stamps, int(items.max()) + 1)
        self._stamps[items] = self.revision


class _Field:
    """All items' hashes in one pool. An update adds to its end, and a full pool is packed anew."""

    def __init__(self) -> None:
        # The last span stays empty, and stands for every item past it.
        self._spans = np.zeros((1, 2), np.int64)
        self._pool = np.zeros(0, np.int32)
        self._used = 0
        self.size = 0

    def bags(self, items: Ints) -> Bags:
        firsts, lengths = self._spans[np.minimum(items, len(self._spans) - 1)].T
        starts = np.concatenate([[0], np.cumsum(lengths)])
        return Bags(starts, self._pool[np.repeat(firsts - starts[:-1], lengths) + np.arange(starts[-1])])

    def put(self, items: Ints, bags: Bags) -> None:
        if self._used + len(bags.hashes) > len(self._pool):
            self._make_room(len(bags.hashes))
        self._spans = with_room(self._spans, int(items.max()) + 2)
        self.size += int(np.count_nonzero(np.diff(bags.starts)) - np.count_nonzero(self._spans[items, 1]))
        self._spans[items] = np.column_stack([self._used + bags.starts[:-1], np.diff(bags.starts)])
        self._pool[self._used : self._used + len(bags.hashes)] = bags.hashes
        self._used += len(bags.hashes)

    def _make_room(self, count: int) -> None:
        lengths = self._spans[:, 1]
        blocks = np.array_split(np.arange(len(lengths), dtype=np.int32), 1 + len(lengths) // _BLOCK)
        pool = np.zeros(2 * (int(lengths.sum()) + count), np.int32)
        used = 0
        for items in blocks:
            starts, hashes = self.bags(items)
            self._spans[items, 0] = used + starts[:-1]
            pool[used : used + len(hashes)] = hashes
            used += len(hashes)
        self._pool = pool
        self._used = used


def with_room(array: Records, length: int) -> Records:
    """The array, or where it is shorter than `length` a copy that goes on in zeros, with rows to spare."""
    if length <= len(array):
        return array
    grown = np.zeros((max(length, len(array) * 3 // 2), *array.shape[1:]), array.dtype)
    grown[: len(array)] = array
    return grown
