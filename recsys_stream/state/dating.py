"""The time by which each event is ordered, so that a sender's clock cannot outrank what arrives later.

An event with no timestamp is dated by its arrival. One that is dated ahead of its arrival is dated by its first
arrival, which is noted for its user. A copy of it gets that same time, and so changes nothing, like any other copy.
Users whose events are never dated ahead have no notes.
"""

import struct
import zlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from recsys_stream.schema.arrays import Longs
from recsys_stream.schema.event import SECOND, UNTIMED, Kind
from recsys_stream.schema.limits import MAX_FUTURE_SECONDS
from recsys_stream.schema.table import EventTable
from recsys_stream.state.history import Histories

MAX_NOTES = 1000
"""Notes for one user, at 20 bytes each. The oldest go first. It is far more events than a person's app resends."""
NOTE_LIFETIME = 7 * 86_400 * SECOND
"""How long a note outlives its event's stated time: as long as the log keeps records that could be sent again."""
CLOCK_SLACK = SECOND
"""A stored time counts as ahead only past this, which covers the skew between synchronised servers many times."""

# Stated time, digest and first arrival.
_NOTE = struct.Struct("<qIq")
# The digests that stand for no event's content. That of an event has its highest bit set.
_ANY_EVENT = 0
_ERASURE = 1
_CONTENT_BIT = 1 << 31
_ERASE = int(Kind.ERASE)


class Dated(NamedTuple):
    """Events and histories that are ready to be merged."""

    events: EventTable
    histories: Histories
    notes: dict[int, bytes]
    """The packed notes of the users whose notes have changed, by position. Empty bytes mean that none is left."""


class FirstArrivals:
    """One user's notes: when each event that was dated ahead, and each erasure with a timestamp, first arrived."""

    def __init__(self, packed: bytes, erased: int) -> None:
        self._arrivals = {(stated, digest): first for stated, digest, first in _NOTE.iter_unpack(packed)}
        self._erased = erased
        self._erasure_arrived = max(
            (first for (_, digest), first in self._arrivals.items() if digest == _ERASURE), default=UNTIMED
        )

    def date_event(self, stated: int, digest: int, arrived: int) -> int:
        """The time of an event that has a timestamp."""
        noted = self._arrivals.get((stated, digest), self._arrivals.get((stated, _ANY_EVENT)))
        if noted is None and stated <= arrived:
            return stated
        first = arrived if noted is None else min(noted, arrived)
        if first <= self._erasure_arrived:
            # The erasure arrived later, but on a partition that was read sooner.
            first = min(first, self._erased)
        self.note(stated, digest if first > self._erased else _ANY_EVENT, first)
        return first

    def date_erasure(self, stated: int, arrived: int) -> int:
        """The time up to which an erasure removes events. It covers those dated ahead that arrived before it."""
        if stated == UNTIMED:
            until = arrived
        elif stated <= self._erased:
            return stated
        else:
            first = min(self._arrivals.get((stated, _ERASURE), arrived), arrived)
            earlier = [time for (_, digest), time in self._arrivals.items() if digest != _ERASURE and time <= first]
            until = max([min(stated, first), *earlier])
            self.note(stated, _ERASURE, first)
            self._erasure_arrived = max(self._erasure_arrived, first)
        self._erase(until)
        return until

    def note(self, stated: int, digest: int, first: int) -> None:
        self._arrivals[stated, digest] = first
        if len(self._arrivals) > MAX_NOTES:
            del self._arrivals[next(iter(self._arrivals))]

    def pack(self, now: int) -> bytes:
        """The notes that are still needed. One that keeps an erased event from coming back never expires."""
        return b"".join(
            _NOTE.pack(stated, digest, first)
            for (stated, digest), first in self._arrivals.items()
            if first <= self._erased < stated or now <= max(stated, first) + NOTE_LIFETIME
        )

    def _erase(self, until: int) -> None:
        """Of an erased event only the times stay, since its digest could give the item away."""
        self._erased = max(self._erased, until)
        notes = self._arrivals
        self._arrivals = {}
        for (stated, digest), first in notes.items():
            if digest == _ERASURE or first > self._erased:
                self._arrivals[stated, digest] = first
            elif stated > self._erased:
                self._arrivals[stated, _ANY_EVENT] = first


def date_events(events: EventTable, arrivals: Longs, histories: Histories, notes: Sequence[bytes], now: int) -> Dated:
    """Give each event its time. `histories` and `notes` are those of `events.user_ids`.

    `arrivals` has a time for each event. `now` serves only to find stored times that lie in the future.
    """
    if not len(events):
        return Dated(events, histories, {})
    rows_of = _rows_to_examine(events, arrivals, notes)
    pulled_back: dict[int, dict[int, int]] = {}
    horizon = max(now, int(arrivals.max())) + CLOCK_SLACK
    if stored_ahead := _users_stored_ahead(histories, horizon):
        histories = replace(histories, entries=histories.entries.copy(), erased=histories.erased.copy())
        for user in stored_ahead:
            rows_of[user] = np.flatnonzero(events.users == user).tolist()
            pulled_back[user] = _pull_back(histories, user, int(arrivals[rows_of[user]].min()), horizon)

    times = np.where(events.times == UNTIMED, arrivals, events.times)
    changed = {}
    for user, rows in rows_of.items():
        first_arrivals = FirstArrivals(notes[user], int(histories.erased[user]))
        for stated, first in pulled_back.get(user, {}).items():
            first_arrivals.note(stated, _ANY_EVENT, first)
        rows.sort(key=arrivals.__getitem__)
        for row, stated, arrived in zip(rows, events.times[rows].tolist(), arrivals[rows].tolist(), strict=True):
            if events.kinds[row] == _ERASE:
                times[row] = first_arrivals.date_erasure(stated, arrived)
            elif stated != UNTIMED:
                times[row] = first_arrivals.date_event(stated, _digest(events, row), arrived)
        packed = first_arrivals.pack(int(arrivals[rows[-1]]))
        if packed != notes[user]:
            changed[user] = packed
    return Dated(replace(events, times=times), histories, changed)


def arrivals_of_table(events: EventTable, now: int) -> Longs:
    """The arrivals of rows that are taken in all at once, as a file's are. Those dated ahead keep their order."""
    arrivals = np.full(len(events), now, np.int64)
    ahead = np.flatnonzero(events.times > now)
    if len(ahead):
        arrivals[ahead] += 1 + np.unique(events.times[ahead], return_inverse=True)[1]
    return arrivals


def _rows_to_examine(events: EventTable, arrivals: Longs, notes: Sequence[bytes]) -> dict[int, list[int]]:
    """All rows of each user who has notes or may get some."""
    rows_of = defaultdict[int, list[int]](list)
    special = (events.times > arrivals) | (events.kinds == _ERASE)
    if any(notes) or special.any():
        examined = np.array([bool(packed) for packed in notes])
        examined[events.users[special]] = True
        rows = np.flatnonzero(examined[events.users])
        for row, user in zip(rows.tolist(), events.users[rows].tolist(), strict=True):
            rows_of[user].append(row)
    return rows_of


def _digest(events: EventTable, row: int) -> int:
    """Tells apart a user's events that state the same time."""
    attributes = "" if events.attributes is None else events.attributes[row]
    text = f"{events.kinds[row]} {events.item_ids[events.items[row]]} {attributes}"
    return zlib.crc32(events.ratings[row].tobytes() + text.encode(errors="surrogatepass")) | _CONTENT_BIT


def _users_stored_ahead(histories: Histories, horizon: int) -> set[int]:
    """Format 1 stored stated times as they were. Since then this takes a log whose own clock has been set back."""
    users = {user for user, profile in histories.profiles.items() if profile.time > horizon}
    newest = histories.erased
    if len(histories.entries):
        ends = histories.starts[1:]
        newest = np.where(ends > histories.starts[:-1], histories.entries["time"][ends - 1], newest)
    return users.union(np.flatnonzero(newest > horizon).tolist())


def _pull_back(histories: Histories, user: int, arrived: int, horizon: int) -> dict[int, int]:
    """Move the user's times past `horizon` to before `arrived`, in place and in order. Returns each one's new time.

    When they arrived is not known. An erasure goes as late as it can have been, and events as early.
    """
    moved = {}
    if histories.erased[user] > horizon:
        moved[int(histories.erased[user])] = arrived - CLOCK_SLACK
        histories.erased[user] = arrived - CLOCK_SLACK
    times = histories.entries["time"][histories.starts[user] : histories.starts[user + 1]]
    profile = histories.profiles.get(user)
    held = sorted({*times.tolist(), *([profile.time] if profile else [])})
    if ahead := [time for time in held if time > horizon]:
        earliest = min(ahead[0] - MAX_FUTURE_SECONDS * SECOND, arrived - CLOCK_SLACK)
        after = max(earliest, int(histories.erased[user]), *held[: -len(ahead)])
        moved |= {time: after + n for n, time in enumerate(ahead, 1)}
        times[:] = [moved.get(time, time) for time in times.tolist()]
        if profile:
            histories.profiles = {
                **histories.profiles,
                user: profile._replace(time=moved.get(profile.time, profile.time)),
            }
    return moved
