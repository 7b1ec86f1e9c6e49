"""`Interactions`: the sparse user-item matrix, in CSR form, that every model trains on and ranks from.

It is what users' histories (`state/history.py`) reduce to: one row for all that a user has done with an item.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from recsys_stream.schema.arrays import Floats, Ints, Longs, Mask, Records, Words
from recsys_stream.schema.entry import ENTRY, take_entries
from recsys_stream.schema.kinds import Kind

Value = TypeVar("Value")

_NO_STARTS = np.zeros(0, np.int64)


class Selection(NamedTuple):
    """Some elements of an array, in runs: run n is `array[places][starts[n]:starts[n + 1]]`."""

    starts: Longs
    places: Any
    """An array of indexes, or a slice."""


@dataclass(slots=True)  # Never changed, but not frozen: that makes it five times as slow to build.
class Interactions:
    """One row for each user and item, with withdrawn events left out, and the events behind those rows.

    User u owns the rows `starts[u]:starts[u + 1]`, ordered by (time, item id), and may own none. `items` are item
    numbers. `kinds` has bit `1 << Kind.X` set for each type of event on the item; of a like and a dislike only the
    newer counts. `ratings` is 0 where the RATING bit is clear. `times` is that of the row's newest event.
    `attributes` holds the JSON of those users who have some.

    User u also owns `events[event_starts[u]:event_starts[u + 1]]`: their feedback as ENTRY records, oldest first and
    with repeats, less what was retracted, refunded or overridden. `event_rows` is each event's row, counted from the
    user's first. `impressions` and `impression_starts` hold what they were shown, which makes no row. Interactions that
    are built from rows alone have neither.
    """

    starts: Longs
    items: Ints
    kinds: Words
    ratings: Floats
    times: Longs
    attributes: Mapping[int, str] = field(default_factory=dict)
    event_starts: Longs = field(default_factory=lambda: _NO_STARTS)
    events: Records = field(default_factory=lambda: np.zeros(0, ENTRY))
    event_rows: Ints = field(default_factory=lambda: np.zeros(0, np.int32))
    impression_starts: Longs = field(default_factory=lambda: _NO_STARTS)
    impressions: Records = field(default_factory=lambda: np.zeros(0, ENTRY))
    accounts: Mapping[int, str] = field(default_factory=dict)
    """For each user who is a merged visitor, the id of the account whose history they have."""

    def __post_init__(self) -> None:
        if self.event_starts is _NO_STARTS:
            self.event_starts = np.zeros(len(self.starts), np.int64)
        if self.impression_starts is _NO_STARTS:
            self.impression_starts = np.zeros(len(self.starts), np.int64)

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

    def rows_of_events(self) -> Longs:
        """Return each event's row, counted from the first row of all."""
        return np.repeat(self.starts[:-1], np.diff(self.event_starts)) + self.event_rows

    def where(self, keep: Mask) -> "Interactions":
        """Return the same users, with only the rows in the mask and the events on those. All impressions stay."""
        n_kept_before = running_total(keep)
        starts = n_kept_before[self.starts]
        rows = self.rows_of_events()
        keep_event = keep[rows]
        event_starts = running_total(keep_event)[self.event_starts]
        event_rows = n_kept_before[rows[keep_event]] - np.repeat(starts[:-1], np.diff(event_starts))
        return replace(
            self,
            starts=starts,
            items=self.items[keep],
            kinds=self.kinds[keep],
            ratings=self.ratings[keep],
            times=self.times[keep],
            event_starts=event_starts,
            events=take_entries(self.events, keep_event),
            event_rows=event_rows.astype(np.int32),
        )

    def with_empty_user(self) -> "Interactions":
        """Return the same users, followed by one who has nothing."""
        return replace(
            self,
            starts=np.append(self.starts, len(self)),
            event_starts=np.append(self.event_starts, len(self.events)),
            impression_starts=np.append(self.impression_starts, len(self.impressions)),
        )

    def of(self, users: Longs) -> "Interactions":
        """Return only these users, in this order."""
        return self._select(
            ranges(self.starts[users], self.starts[users + 1]),
            ranges(self.event_starts[users], self.event_starts[users + 1]),
            ranges(self.impression_starts[users], self.impression_starts[users + 1]),
            users.tolist(),
        )

    def spans(self, firsts: Longs, ends: Longs) -> "Interactions":
        """Return interactions, without attributes, whose user n owns a copy of the rows `firsts[n]:ends[n]`.

        Those must be rows of one user. They bring their events, and that user's impressions up to the last row's time.
        """
        has_rows = ends > firsts
        owners = np.searchsorted(self.starts, firsts, side="right") - 1
        last_times = np.zeros(len(firsts), np.int64)
        last_times[has_rows] = self.times[ends[has_rows] - 1]

        def until_last_row(starts: Longs, entries: Records) -> Selection:
            # A span with no rows has no owner, and gets an empty range.
            own_firsts = starts[owners]
            return ranges(own_firsts, first_at(entries["time"], own_firsts, starts[owners + has_rows], last_times + 1))

        candidates = until_last_row(self.event_starts, self.events)
        span = np.repeat(np.arange(len(firsts)), np.diff(candidates.starts))
        event_rows = self.event_rows[candidates.places] - (firsts - self.starts[owners])[span]
        inside = (event_rows >= 0) & (event_rows < (ends - firsts)[span])
        events = Selection(running_total(inside)[candidates.starts], candidates.places[inside])
        shown = until_last_row(self.impression_starts, self.impressions)
        selected = self._select(ranges(firsts, ends), events, shown, ())
        return replace(selected, event_rows=event_rows[inside].astype(np.int32))

    def between(self, first: int, end: int) -> "Interactions":
        """Return the users `first:end`, without copying their rows."""
        if first == 0 and end == self.n_users:
            return self
        return self._select(
            _run(self.starts, first, end),
            _run(self.event_starts, first, end),
            _run(self.impression_starts, first, end),
            range(first, end),
        )

    def _select(self, rows: Selection, events: Selection, shown: Selection, users: Sequence[int]) -> "Interactions":
        return Interactions(
            rows.starts,
            self.items[rows.places],
            self.kinds[rows.places],
            self.ratings[rows.places],
            self.times[rows.places],
            select_users(self.attributes, users),
            events.starts,
            take_entries(self.events, events.places),
            self.event_rows[events.places],
            shown.starts,
            take_entries(self.impressions, shown.places),
            select_users(self.accounts, users),
        )


def running_total(counts: Longs | Mask) -> Longs:
    """Return the sum of the counts before each one, and then that of all: the `starts` of runs of these lengths."""
    totals = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=totals[1:])
    return totals


def ranges(firsts: Longs, ends: Longs) -> Selection:
    """Select the elements `firsts[n]:ends[n]` for each n."""
    lengths = ends - firsts
    starts = running_total(lengths)
    return Selection(starts, np.repeat(firsts - starts[:-1], lengths) + np.arange(starts[-1]))


def first_at(times: Longs, firsts: Longs, ends: Longs, moments: Longs) -> Longs:
    """Return for each n the first place in the ascending `times[firsts[n]:ends[n]]` that is not before `moments[n]`."""
    low = firsts.copy()
    high = ends.copy()
    while len(searching := np.flatnonzero(low < high)):
        middle = (low[searching] + high[searching]) // 2
        is_before = times[middle] < moments[searching]
        low[searching[is_before]] = middle[is_before] + 1
        high[searching[~is_before]] = middle[~is_before]
    return low


def _run(starts: Longs, first: int, end: int) -> Selection:
    own = starts[first : end + 1]
    return Selection(own - own[0], slice(own[0], own[-1]))


def select_users(by_user: Mapping[int, Value], users: Iterable[int]) -> dict[int, Value]:
    """Return the entries of `by_user` for these users, keyed anew by each one's position among `users`."""
    if not by_user:
        return {}
    return {position: by_user[user] for position, user in enumerate(users) if user in by_user}
