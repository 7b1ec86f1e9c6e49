"""Users' histories in one process's memory. This is to `Recommender` what Redis is to the worker."""

import hashlib
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import repeat

import numpy as np

from recsys_stream.schema.table import EventTable
from recsys_stream.state.dating import arrivals_of_table, date_events
from recsys_stream.state.history import NEVER_ERASED, Histories
from recsys_stream.state.snapshot import Snapshot


class MemoryStore:
    """Each user's packed history, when they were erased, and when their future-dated events first arrived."""

    def __init__(self) -> None:
        self.with_profile: set[str] = set()
        """The users who have had attributes."""
        self.changed: set[str] = set()
        """The users whose history was stored since the caller last cleared this set."""
        self.next_arrival = 0
        """The earliest arrival time that the next event may get, so that arrivals never run backwards."""
        self._histories: dict[str, bytes] = {}
        self._erased_at: dict[str, int] = {}
        self._first_arrivals: dict[str, bytes] = {}
        # A snapshot has those two only by marker. An entry moves to its user's id when the user is first asked for.
        self._erased_by_marker: dict[str, int] = {}
        self._first_arrivals_by_marker: dict[str, bytes] = {}

    @classmethod
    def of(cls, snapshot: Snapshot) -> "MemoryStore":
        """Return a store with the users of a snapshot that `snapshot` made."""
        store = cls()
        store.put(snapshot.user_ids, snapshot.histories)
        store._erased_by_marker = dict(snapshot.erased)
        store._first_arrivals_by_marker = dict(snapshot.first_arrivals)
        return store

    def snapshot(self) -> Snapshot:
        """Return a snapshot with only the users' fields filled in. It holds no erased user's id."""
        user_ids = sorted(user for user, packed in self._histories.items() if packed)
        erased = {_marker(user): time for user, time in self._erased_at.items()}
        first_arrivals = {_marker(user): packed for user, packed in self._first_arrivals.items()}
        return replace(
            Snapshot.empty(config=""),
            user_ids=user_ids,
            histories=Histories.unpack([self._histories[user] for user in user_ids]),
            erased=self._erased_by_marker | erased,
            first_arrivals=self._first_arrivals_by_marker | first_arrivals,
        )

    @property
    def users(self) -> Collection[str]:
        """The users who have a history."""
        return self._histories.keys()

    def histories(self, users: Sequence[str]) -> Histories:
        """These users' histories, in this order. An unknown user's is empty."""
        if self._erased_by_marker or self._first_arrivals_by_marker:
            self._recognise(users)
        packed = list(map(self._histories.get, users, repeat(b"")))
        erased_at = list(map(self._erased_at.get, users, repeat(NEVER_ERASED)))
        return Histories.unpack(packed, erased_at)

    def packed(self, user: str) -> bytes:
        """One user's history, as `Histories.pack` gives it."""
        return self._histories.get(user, b"")

    def is_ordinary(self, user: str) -> bool:
        """Whether the user was never erased, and has no notes of first arrivals."""
        if self._erased_by_marker or self._first_arrivals_by_marker:
            self._recognise([user])
        return user not in self._erased_at and user not in self._first_arrivals

    def put_packed(self, user: str, packed: bytes, arrived: int) -> None:
        """Replace an ordinary user's history, after one event that arrived at this time and was not dated ahead."""
        self._histories[user] = packed
        self.changed.add(user)
        self.next_arrival = arrived + 1

    def put(self, users: Sequence[str], histories: Histories) -> None:
        """Replace these users' histories."""
        self._histories.update(zip(users, histories.pack(), strict=True))
        self.changed.update(users)
        for position, erased_at in enumerate(histories.erased.tolist()):
            if erased_at != NEVER_ERASED:
                self._erased_at[users[position]] = erased_at
        for position in histories.profiles:
            self.with_profile.add(users[position])

    def date(self, table: EventTable, before: Histories, arrived: int, *, one_by_one: bool) -> EventTable:
        """Give each future-dated event the time of its first arrival, as the worker does, and remember that time.

        `before` holds the histories of the table's users. With `one_by_one` the events arrive a microsecond apart from
        `arrived` on, as messages do. Otherwise they arrive together, as the rows of a file do.
        """
        self.next_arrival = arrived + (len(table) if one_by_one else 1)
        none_is_ahead = not np.count_nonzero(table.times >= self.next_arrival)
        if none_is_ahead and self._first_arrivals.keys().isdisjoint(table.user_ids):
            return table
        arrivals = arrived + np.arange(len(table)) if one_by_one else arrivals_of_table(table, arrived)
        self.next_arrival = int(arrivals.max()) + 1
        first_arrivals = [self._first_arrivals.get(user, b"") for user in table.user_ids]
        dated = date_events(table, arrivals, before, first_arrivals, arrived)
        for position, packed in dated.notes.items():
            self._first_arrivals[table.user_ids[position]] = packed
        return dated.events

    def _recognise(self, users: Sequence[str]) -> None:
        """Move what is known of these users by their marker to their id."""
        for user in users:
            marker = _marker(user)
            if marker in self._erased_by_marker:
                self._erased_at[user] = self._erased_by_marker.pop(marker)
            if marker in self._first_arrivals_by_marker:
                self._first_arrivals[user] = self._first_arrivals_by_marker.pop(marker)


def _marker(user: str) -> str:
    """Return a hash of the user's id, under which an erasure is saved."""
    return hashlib.sha256(user.encode()).hexdigest()
