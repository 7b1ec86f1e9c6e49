"""A system's state in this process's memory, which takes events as Redis does. Replays and purges work on it."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace

import numpy as np

from recsys_stream.schema.arrays import Longs
from recsys_stream.schema.item import Item
from recsys_stream.schema.table import EventTable
from recsys_stream.state.dating import date_events
from recsys_stream.state.history import NEVER_ERASED, Histories, item_ids_of, merge
from recsys_stream.state.items import ItemIndex
from recsys_stream.state.snapshot import Snapshot


class Erasures:
    """When users were erased. They are known only by their markers, so each id must be hashed to be looked up."""

    def __init__(self, times: Mapping[str, int], marker: Callable[[str], bytes]) -> None:
        self.times = dict(times)
        """By marker, in hexadecimal."""
        self._marker = marker

    def of(self, users: Iterable[str]) -> Longs:
        """Each user's time of erasure, or NEVER_ERASED."""
        return np.array([self.time_of(user) for user in users], np.int64)

    def time_of(self, user: str) -> int:
        return self.times.get(self.marker_of(user), NEVER_ERASED) if self.times else NEVER_ERASED

    def marker_of(self, user: str) -> str:
        return self._marker(user).hex()

    def among(self, times: Mapping[str, int]) -> "Erasures":
        """Other erasures, by the same kind of marker."""
        return Erasures(times, self._marker)

    def add(self, user: str, time: int) -> None:
        self.times[self.marker_of(user)] = time

    def include(self, times: Mapping[str, int]) -> None:
        """Add erasures by marker. Of two for one user, the later stands."""
        for marker, time in times.items():
            self.times[marker] = max(time, self.times.get(marker, time))


class OfflineState:
    """Starts as a snapshot without its erased users."""

    def __init__(self, snapshot: Snapshot, erasures: Erasures) -> None:
        self._snapshot = snapshot
        self._erasures = erasures
        erasures.include(snapshot.erased)
        histories = snapshot.histories.erased_until(erasures.of(snapshot.user_ids))
        self._packed = dict(zip(snapshot.user_ids, histories.pack(), strict=True))
        self._first_arrivals = dict(snapshot.first_arrivals)
        self._items = ItemIndex(snapshot.item_ids)
        self._catalogue = {item.item: item for item in snapshot.catalogue}

    def merge(self, events: EventTable, arrivals: Longs, now: int) -> None:
        """`arrivals` and `now` are as for `date_events`."""
        if not len(events):
            return
        self._items.extend(sorted(self._items.missing(item_ids_of(events))))
        packed = [self._packed.get(user, b"") for user in events.user_ids]
        before = Histories.unpack(packed, self._erasures.of(events.user_ids).tolist())
        markers = [self._erasures.marker_of(user) for user in events.user_ids]
        notes = [self._first_arrivals.get(marker, b"") for marker in markers]
        dated = date_events(events, arrivals, before, notes, now)
        self._first_arrivals.update((markers[user], packed) for user, packed in dated.notes.items())
        after = merge(dated.histories, dated.events, self._items)
        self._packed.update(zip(events.user_ids, after.pack(), strict=True))
        for user in np.flatnonzero(after.erased != before.erased).tolist():
            self._erasures.add(events.user_ids[user], int(after.erased[user]))

    def describe(self, updates: list[Item]) -> None:
        """Apply catalogue updates, in order."""
        self._items.extend(self._items.missing(update.item for update in updates))
        for update in updates:
            self._catalogue[update.item] = self._catalogue.get(update.item, Item(update.item)).after(update)

    def snapshot(self) -> Snapshot:
        """The state now, under the number, offsets, config and counts of the snapshot that it started from."""
        user_ids = sorted(user for user, packed in self._packed.items() if packed)
        return replace(
            self._snapshot,
            user_ids=user_ids,
            histories=Histories.unpack([self._packed[user] for user in user_ids]),
            item_ids=list(self._items.ids),
            catalogue=list(self._catalogue.values()),
            erased=dict(self._erasures.times),
            first_arrivals={marker: packed for marker, packed in self._first_arrivals.items() if packed},
        )
