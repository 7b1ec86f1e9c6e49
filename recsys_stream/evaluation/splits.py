"""Ways of dividing events into what is learned from and what is asked about."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recsys_stream.errors import InputError
from recsys_stream.schema.arrays import Ints, Longs, Mask
from recsys_stream.schema.event import SECOND, Kind
from recsys_stream.schema.scale import Scale
from recsys_stream.schema.table import EventTable, shortest

TRAIN_SHARE = 0.8
TARGETS = 5000
VISIT_GAP = 1800 * SECOND
"""A visit ends after this much idle time, as is usual in web analytics."""

_POSITIVE = (Kind.INTERACTION, Kind.VIEW, Kind.CLICK, Kind.LIKE, Kind.PURCHASE)
_LIKED_SHARE = 0.8
# Row numbers stand in for missing times, and no file has enough rows for them to reach this.
_EARLIEST_REAL_TIME = 86_400 * SECOND


class TooFewEvents(InputError):
    """The events do not fill both sides of a split."""


@dataclass(frozen=True)
class Holdout:
    train: EventTable
    test: EventTable


@dataclass(frozen=True)
class Replay:
    """Events in time order. A model trains on `[:cut]`, and lists for each target having seen `[:visible]`."""

    events: EventTable
    liked: Mask
    cut: int
    targets: Longs
    visible: Longs

    def rows_of(self, user: int, first: int = 0, end: int | None = None) -> Longs:
        """The positions of a user's events within `[first:end]`."""
        order, starts = self._by_user
        rows = order[starts[user] : starts[user + 1]]
        return rows[rows.searchsorted(first) : None if end is None else rows.searchsorted(end)]

    def history(self, user: int, end: int) -> Ints:
        return self.events.items[self.rows_of(user, end=end)]

    @cached_property
    def users(self) -> Ints:
        """Each target's user."""
        return self.events.users[self.targets]

    @cached_property
    def history_lengths(self) -> Longs:
        return np.array([len(self.history(user, end)) for user, end in zip(self.users, self.visible, strict=True)])

    @cached_property
    def _by_user(self) -> tuple[Longs, Longs]:
        users = self.events.users
        return np.argsort(users, kind="stable"), np.concatenate([[0], np.cumsum(np.bincount(users))])


def hold_out(events: EventTable) -> Holdout:
    """Set aside the ratings whose position is 4 modulo 5."""
    rated = events.kinds == Kind.RATING
    held = rated & (np.arange(len(events)) % 5 == 4)
    if not held.any() or not (rated & ~held).any():
        raise TooFewEvents("there are too few ratings to hold every fifth one out")
    return Holdout(events.take(~held), events.take(held))


def replay_of(events: EventTable, liked_from: float | None) -> Replay:
    """Train on the first 80% by time, and ask about an even sample of the later liked events."""
    events = without_repeats(events.by_time())
    times = events.times
    cut = training_cut(events)
    liked = liked_rows(events, liked_from)
    targets = cut + np.flatnonzero(liked[cut:])
    if not len(targets):
        raise TooFewEvents("the last fifth of the events has no liked item that is new to its user")
    targets = targets[:: max(1, len(targets) // TARGETS)]
    return Replay(events, liked, cut, targets, np.searchsorted(times, times[targets]))


def training_cut(events: EventTable) -> int:
    """Where the first 80% of events in time order end, moved back to a change of time."""
    cut = int(np.searchsorted(events.times, events.times[int(TRAIN_SHARE * len(events))]))
    if not cut:
        raise TooFewEvents("most events have the same time, so there is no past to train on")
    return cut


def liked_rows(events: EventTable, liked_from: float | None, repeats: bool = False) -> Mask:
    """The events that a list should have foreseen. Without `repeats`, an implicit one must be the first on its item."""
    liked = np.isin(events.kinds, _POSITIVE)
    if not repeats:
        liked &= _firsts(events)
    if liked_from is not None:
        liked |= (events.kinds == Kind.RATING) & (events.ratings >= np.float32(liked_from))
    return liked


def has_real_times(events: EventTable) -> bool:
    return bool(events.times.max() >= _EARLIEST_REAL_TIME)


def visits_of(events: EventTable) -> tuple[Longs, Longs]:
    """The rows in order of user and time, and the number of the visit that each of them belongs to."""
    rows = np.lexsort((events.times, events.users))
    is_first = np.ones(len(rows), np.bool_)
    is_first[1:] = (np.diff(events.users[rows]) != 0) | (np.diff(events.times[rows]) > VISIT_GAP)
    return rows, np.cumsum(is_first) - 1


def usual_liked_from(events: EventTable, scale: Scale | None) -> float | None:
    """The lowest rating that counts as liked: 4 of 5, 8 of 10, or the highest given if that is less."""
    ratings = events.ratings[events.kinds == Kind.RATING]
    scale = scale or events.observed_scale()
    if scale is None or not len(ratings):
        return None
    bottom = min(scale.low, 0)
    return min(bottom + _LIKED_SHARE * (scale.high - bottom), shortest(ratings.max()))


def without_repeats(events: EventTable) -> EventTable:
    """Where events only ever add up, as in order lines, each user's first of each type on each item."""
    return events.take(_firsts(events, by_kind=True)) if np.isin(events.kinds, _POSITIVE).all() else events


def _firsts(events: EventTable, by_kind: bool = False) -> Mask:
    keys = events.users.astype(np.int64) * len(events.item_ids) + events.items
    firsts = np.zeros(len(events), np.bool_)
    firsts[np.unique(keys * len(Kind) + events.kinds if by_kind else keys, return_index=True)[1]] = True
    return firsts
