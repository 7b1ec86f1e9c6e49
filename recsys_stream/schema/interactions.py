"""`Interactions`: the sparse user-item matrix, in CSR form, that every model trains on and ranks from.

It is what users' histories (`state/history.py`) reduce to: one row for all that a user has done with an item.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np

from recsys_stream.schema.arrays import Bytes, Floats, Ints, Longs, Mask
from recsys_stream.schema.event import Kind

Value = TypeVar("Value")


@dataclass(slots=True)  # Never changed, but not frozen: that makes it five times as slow to build.
class Interactions:
    """One row for each user and item, with retracted events left out.

    User u owns the rows `starts[u]:starts[u + 1]`, ordered by (time, item id), and may own none. `items` are item
    numbers. `kinds` has bit `1 << Kind.X` set for each type of event on the item; of a like and a dislike only the
    newer counts. `ratings` is 0 where the RATING bit is clear. `times` is that of the row's newest event.
    `attributes` holds the JSON of those users who have some.
    """

    starts: Longs
    items: Ints
    kinds: Bytes
    ratings: Floats
    times: Longs
    attributes: Mapping[int, str] = field(default_factory=dict)

    @property
    def n_users(self) -> int:
        """The number of users, with or without rows."""
        return len(self.starts) - 1

    def __len__(self) -> int:
        return len(self.items)

    def users(self) -> Ints:
        """Return each row's user."""
        return np.repeat(np.arange(self.n_users, dtype=np.int32), np.diff(self.starts))

    def has(self, kind: Kind) -> Mask:
        """Return a mask of the rows that have an event of this type."""
        return (self.kinds & (1 << kind)).astype(np.bool_)

    def where(self, keep: Mask) -> "Interactions":
        """Return the same users, with only the rows in the mask."""
        starts = np.concatenate([[0], np.cumsum(keep)])[self.starts]
        columns = self.items[keep], self.kinds[keep], self.ratings[keep], self.times[keep]
        return Interactions(starts, *columns, self.attributes)

    def of(self, users: Longs) -> "Interactions":
        """Return only these users, in this order."""
        rows = self.spans(self.starts[users], self.starts[users + 1])
        if not self.attributes:
            return rows
        return replace(rows, attributes=select_users(self.attributes, users.tolist()))

    def spans(self, firsts: Longs, ends: Longs) -> "Interactions":
        """Return interactions, without attributes, whose user n owns a copy of the rows `firsts[n]:ends[n]`."""
        starts = np.concatenate([[0], np.cumsum(ends - firsts)])
        rows = np.repeat(firsts - starts[:-1], ends - firsts) + np.arange(starts[-1])
        return Interactions(starts, self.items[rows], self.kinds[rows], self.ratings[rows], self.times[rows])

    def between(self, first: int, end: int) -> "Interactions":
        """Return the users `first:end`, without copying their rows."""
        starts = self.starts[first : end + 1]
        rows = slice(starts[0], starts[-1])
        columns = self.items[rows], self.kinds[rows], self.ratings[rows], self.times[rows]
        return Interactions(starts - starts[0], *columns, select_users(self.attributes, range(first, end)))


def select_users(by_user: Mapping[int, Value], users: Iterable[int]) -> dict[int, Value]:
    """Return the entries of `by_user` for these users, keyed anew by each one's position among `users`."""
    if not by_user:
        return {}
    return {position: by_user[user] for position, user in enumerate(users) if user in by_user}
