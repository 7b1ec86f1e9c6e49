"""What histories currently say: the form in which every model sees users."""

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
    numbers. `kinds` has bit `1 << Kind.X` set for each type of event that stands; of a like and a dislike only the
    newer stands. `ratings` is 0 where the RATING bit is clear. `times` is that of the row's newest event.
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
        return len(self.starts) - 1

    def __len__(self) -> int:
        return len(self.items)

    def users(self) -> Ints:
        """Each row's user."""
        return np.repeat(np.arange(self.n_users, dtype=np.int32), np.diff(self.starts))

    def has(self, kind: Kind) -> Mask:
        return (self.kinds & (1 << kind)).astype(np.bool_)

    def where(self, keep: Mask) -> "Interactions":
        """The same users, with only these rows."""
        starts = np.concatenate([[0], np.cumsum(keep)])[self.starts]
        columns = self.items[keep], self.kinds[keep], self.ratings[keep], self.times[keep]
        return Interactions(starts, *columns, self.attributes)

    def of(self, users: Longs) -> "Interactions":
        """Only these users, in this order."""
        rows = self.spans(self.starts[users], self.starts[users + 1])
        return replace(rows, attributes=select_users(self.attributes, users.tolist())) if self.attributes else rows

    def spans(self, firsts: Longs, ends: Longs) -> "Interactions":
        """User n of the result owns the rows `firsts[n]:ends[n]`."""
        starts = np.concatenate([[0], np.cumsum(ends - firsts)])
        rows = np.repeat(firsts - starts[:-1], ends - firsts) + np.arange(starts[-1])
        return Interactions(starts, self.items[rows], self.kinds[rows], self.ratings[rows], self.times[rows])

    def between(self, first: int, end: int) -> "Interactions":
        """The users `first:end`, without copying their rows."""
        starts = self.starts[first : end + 1]
        rows = slice(starts[0], starts[-1])
        columns = self.items[rows], self.kinds[rows], self.ratings[rows], self.times[rows]
        return Interactions(starts - starts[0], *columns, select_users(self.attributes, range(first, end)))


def select_users(by_user: Mapping[int, Value], users: Iterable[int]) -> dict[int, Value]:
    """What some users have, by their position among `users`."""
    return {n: by_user[user] for n, user in enumerate(users) if user in by_user} if by_user else {}
