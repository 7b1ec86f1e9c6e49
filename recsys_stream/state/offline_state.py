"""A whole system's state outside Redis, which takes events as a worker and Redis would.

A restore or an undo starts it from a snapshot, replays the log, and saves the result as a snapshot. Only a page of
histories is in memory at a time: the others are in the snapshot's mapped file or, once changed, in a temporary one.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from itertools import compress, pairwise
from pathlib import Path

import numpy as np

from recsys_stream.errors import InputError
from recsys_stream.schema.arrays import Longs
from recsys_stream.schema.interactions import running_total
from recsys_stream.schema.item import Item
from recsys_stream.schema.table import EventTable
from recsys_stream.state.accounts import read_groups, with_groups, with_users
from recsys_stream.state.dating import date_events
from recsys_stream.state.history import ENTRY, NEVER_ERASED, Histories, item_ids_of, merge
from recsys_stream.state.history_file import HistoryFile
from recsys_stream.state.history_pages import Page, joined_pages, page_cuts, page_of
from recsys_stream.state.items import ItemIndex
from recsys_stream.state.snapshot import Snapshot


class Erasures:
    """When users were erased.

    An erased user's id is not kept. They are known only by their marker, a hash of the id, which `marker` computes.
    """

    def __init__(self, times: Mapping[str, int], marker: Callable[[str], bytes]) -> None:
        self.times = dict(times)
        """By marker, in hexadecimal."""
        self._marker = marker

    def of(self, users: Iterable[str]) -> Longs:
        """Return each user's time of erasure, or NEVER_ERASED."""
        return np.array([self.time_of(user) for user in users], np.int64)

    def time_of(self, user: str) -> int:
        """Return the user's time of erasure, or NEVER_ERASED."""
        if not self.times:
            return NEVER_ERASED
        return self.times.get(self.marker_of(user), NEVER_ERASED)

    def marker_of(self, user: str) -> str:
        """Return the user's marker in hexadecimal."""
        return self._marker(user).hex()

    def among(self, times: Mapping[str, int]) -> "Erasures":
        """Return a separate set of erasures with these times, which computes markers in the same way."""
        return Erasures(times, self._marker)

    def add(self, user: str, time: int) -> None:
        """Set the user's time of erasure."""
        self.times[self.marker_of(user)] = time

    def include(self, times: Mapping[str, int]) -> None:
        """Add erasures by marker. Of two for one user, the later wins."""
        for marker, time in times.items():
            self.times[marker] = max(time, self.times.get(marker, time))


class OfflineState:
    """Histories, items and catalogue, starting from a snapshot less what `erasures` erases. Close it after use.

    `erasures` is updated in place, with the snapshot's own erasures and those among the merged events. `spill` is a
    folder for temporary files.
    """

    def __init__(self, snapshot: Snapshot, erasures: Erasures, spill: Path) -> None:
        self._snapshot = snapshot
        self._erasures = erasures
        self._spill = spill
        self._changed = HistoryFile(spill)
        self._first_arrivals = dict(snapshot.first_arrivals)
        self._items = ItemIndex(snapshot.item_ids)
        self._catalogue = {item.item: item for item in snapshot.catalogue}
        erasures.include(snapshot.erased)
        erased = list(compress(snapshot.user_ids, erasures.of(snapshot.user_ids) != NEVER_ERASED))
        for users in self._in_pages(erased):
            self._erase(users)

    def close(self) -> None:
        """Delete the temporary file. What `snapshot` has returned stays usable."""
        self._changed.close()

    def number_items(self, events: EventTable) -> None:
        """Give numbers to the events' new items, in order of id."""
        self._items.extend(sorted(self._items.missing(item_ids_of(events))))

    def merge(self, events: EventTable, arrivals: Longs, now: int) -> None:
        """Date the events and merge them into the histories. `arrivals` and `now` are as for `date_events`."""
        if not len(events):
            return
        self.number_items(events)
        by_user = np.argsort(events.users, kind="stable")
        n_events = np.bincount(events.users, minlength=len(events.user_ids))
        cuts = running_total(n_events)[page_cuts(n_events + self._lengths(events.user_ids))]
        for first, end in pairwise(cuts.tolist()):
            rows = np.sort(by_user[first:end])
            self._merge_page(events.take(rows), arrivals[rows], now)

    def _merge_page(self, events: EventTable, arrivals: Longs, now: int) -> None:
        events, before = with_groups(events, self._histories)
        markers = [self._erasures.marker_of(user) for user in events.user_ids]
        notes = [self._first_arrivals.get(marker, b"") for marker in markers]
        dated = date_events(events, arrivals, before, notes, now)
        self._first_arrivals.update((markers[user], packed) for user, packed in dated.notes.items())
        after = merge(dated.histories, dated.events, self._items)
        self._changed.write(dict(zip(events.user_ids, after.pack(), strict=True)))
        self._note_erasures(events.user_ids, before, after)

    def _erase(self, users: Sequence[str]) -> None:
        """Apply these users' erasures. That erases an account's visitors, and takes a visitor out of their account."""
        ids, before = read_groups(users, self._histories)
        after = before.erased_until(before.erased)
        if before.links:
            after = merge(replace(after, links=before.links), with_users(EventTable.of([]), ids), self._items)
        changes = zip(ids, before.pack(), after.pack(), strict=True)
        self._changed.write({user: new for user, old, new in changes if new != old})
        self._note_erasures(ids, before, after)

    def _note_erasures(self, users: Sequence[str], before: Histories, after: Histories) -> None:
        for user in np.flatnonzero(after.erased != before.erased).tolist():
            self._erasures.add(users[user], int(after.erased[user]))

    def _histories(self, users: Sequence[str]) -> Histories:
        return Histories.unpack(self._packed(users), self._erasures.of(users).tolist())

    def _packed(self, users: Sequence[str]) -> list[bytes]:
        """These users' packed histories. That of an unknown user is empty."""
        places = self._places_in_snapshot(users)
        unchanged = self._snapshot.histories.of(np.array(list(places.values()), np.int64))
        packed = dict(zip(places, unchanged.pack(), strict=True))
        changed = self._changed.users()
        return [self._changed.read(user) if user in changed else packed.get(user, b"") for user in users]

    def _lengths(self, users: Sequence[str]) -> Longs:
        """About how many entries each of these users has."""
        places = self._places_in_snapshot(users)
        at = np.array(list(places.values()), np.int64)
        starts = self._snapshot.histories.starts
        lengths = dict(zip(places, (starts[at + 1] - starts[at]).tolist(), strict=True))
        for user in self._changed.users() & users:
            lengths[user] = self._changed.length_of(user) // ENTRY.itemsize
        return np.array([lengths.get(user, 0) for user in users], np.int64)

    def _places_in_snapshot(self, users: Sequence[str]) -> dict[str, int]:
        """The positions of those among these users whose history is still the snapshot's."""
        known = self._snapshot.user_ids
        changed = self._changed.users()
        places = ((user, bisect_left(known, user)) for user in users if user not in changed)
        return {user: place for user, place in places if place < len(known) and known[place] == user}

    def _in_pages(self, users: Sequence[str]) -> Iterator[Sequence[str]]:
        for first, end in pairwise(page_cuts(self._lengths(users)).tolist()):
            yield users[first:end]

    def describe(self, updates: list[Item]) -> None:
        """Apply catalogue updates, in order. One that a worker makes a dead letter of has no effect."""
        self._items.extend(self._items.missing(update.item for update in updates))
        for update in updates:
            with suppress(InputError):
                self._catalogue[update.item] = self._catalogue.get(update.item, Item(update.item)).after(update)

    def snapshot(self) -> Snapshot:
        """Return the current state, with the number, offsets, config and counts of the snapshot that it began as."""
        user_ids = self._snapshot.user_ids
        histories = self._snapshot.histories
        if self._changed.users():
            user_ids, histories = joined_pages(self._all_pages(), self._spill)
        return replace(
            self._snapshot,
            user_ids=user_ids,
            histories=histories,
            item_ids=list(self._items.ids),
            catalogue=list(self._catalogue.values()),
            erased=dict(self._erasures.times),
            first_arrivals={marker: packed for marker, packed in self._first_arrivals.items() if packed},
        )

    def _all_pages(self) -> Iterator[Page]:
        for users in self._in_pages(sorted(self._changed.users() | self._snapshot.user_ids)):
            yield page_of(users, self._packed(users))


def without_erased(snapshot: Snapshot, erasures: Erasures, spill: Path) -> Snapshot:
    """Return the snapshot less what `erasures` erases, which gains the snapshot's own and those of merged visitors."""
    with closing(OfflineState(snapshot, erasures, spill)) as state:
        return state.snapshot()
