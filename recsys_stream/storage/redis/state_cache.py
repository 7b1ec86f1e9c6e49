"""A process's own copy of what all users share: item numbers, the catalogue and the live item statistics.

Statistics are a baseline, taken at the last snapshot, plus the changes in the journal since. Every commit adds one
entry, and every read fetches the entries that are new, so a replica is always as recent as the histories it reads.
"""

import io
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec
import numpy as np
import redis

from recsys_stream.schema.arrays import Records
from recsys_stream.schema.item import Item
from recsys_stream.state.catalogue import Catalogue
from recsys_stream.state.items import ItemIndex
from recsys_stream.state.statistics.live import CHANGE, Statistics
from recsys_stream.storage.redis.catalogue import read_catalogue, write_items
from recsys_stream.storage.redis.commit import Commit, ConflictError
from recsys_stream.storage.redis.config import MissingStateError, decode_config
from recsys_stream.storage.redis.connection import Store, Word, seconds
from recsys_stream.storage.redis.journal import CHANGES, changes_in
from recsys_stream.storage.redis.users import Users

_PAGE = 2000
_ATTEMPTS = 5
_IDS_PER_PAGE = 100_000
Entry = tuple[bytes, dict[bytes, bytes]]


class StateCache:
    """Not safe to share between threads without a lock."""

    position: bytes
    """The last journal entry that has been applied."""
    statistics: Statistics

    def __init__(self, store: Store) -> None:
        self.store = store
        self._stored_config = store.redis.get(store.keys.config)
        self.config = decode_config(self._stored_config)
        self._load()

    def read(self, ids: Sequence[str] = (), counters: Sequence[str] = ()) -> Users:
        """Catch up, and read these users and counts as of the same instant."""
        for _ in range(_ATTEMPTS):
            config, position, users = self._fetch(ids, counters)
            if config != self._stored_config:
                self.config = decode_config(config)
                self._stored_config = config
            if self._catch_up(position):
                return users
            self._load()
        raise MissingStateError("Redis has lost part of the journal: run `recsys-stream rebuild`")

    def read_if_current(self, ids: Sequence[str] = ()) -> Users | None:
        """These users, or None if the replica must catch up first. It changes nothing, so threads may share it."""
        config, position, users = self._fetch(ids)
        return users if config == self._stored_config and position == self.position else None

    def number(self, ids: Sequence[str]) -> None:
        """See to it that these items have numbers."""
        while new := self.items.missing(ids)[:_IDS_PER_PAGE]:
            commit = Commit(self.store, {"ids": msgspec.json.encode([len(self.items), new])})
            commit.expect(len(self.items), "LLEN", self.store.keys.item_ids)
            commit.add_many(["RPUSH", self.store.keys.item_ids], new)
            with suppress(ConflictError):
                commit.send(self.position)
            self.read()

    def describe(self, commit: Commit, updates: Sequence[Item]) -> None:
        """Add catalogue updates to a commit. This replica learns of them from the journal, like any other."""
        write_items(commit, updates)
        commit.entry["items"] = msgspec.json.encode(updates)

    def send(self, commit: Commit, changes: Records) -> None:
        """Send a commit with changes that the caller has already applied to `statistics`."""
        commit.entry[CHANGES] = changes.tobytes()
        done = commit.send(self.position)
        if done.undisturbed and len(commit.entry) == 1:
            self.position = done.position
        else:
            self._applied.add(done.position)

    def _fetch(self, ids: Sequence[str], counters: Sequence[str] = ()) -> tuple[bytes | None, bytes | None, Users]:
        """The stored configuration, the journal's position and these users, all at one instant."""
        keys = self.store.keys
        history_keys = [keys.history + user for user in ids]
        markers = [keys.marker(user) for user in ids]
        commands: list[list[Word]] = [["GET", keys.config], ["GET", keys.position], ["TIME"]]
        commands.append(["HMGET", keys.counts, "erasures", *counters])
        if ids:
            commands.append(["MGET", *history_keys])
            commands += (["HMGET", key, *markers] for key in (keys.erased, keys.first_arrivals))
        config, position, clock, (erasures, *counted), *users = _read_consistently(self.store, commands)
        stored, erased, notes = users or ([], [], [])
        counts = {name: int(count or 0) for name, count in zip(counters, counted, strict=True)}
        found = Users.unpack(ids, history_keys, stored, erased, erasures, seconds(clock), notes, counts)
        return config, position, found

    def _load(self) -> None:
        self._load_baseline()
        ids = read_item_ids(self.store)
        # Items and catalogue are ahead of the baseline. Replaying the journal over them ends in the same state.
        self.items = ItemIndex(ids)
        self.catalogue = Catalogue(self.items)
        self.catalogue.apply(read_catalogue(self.store, ids))
        self.statistics.grow(len(self.items))

    def _load_baseline(self) -> None:
        self.position, self.baseline = self.store.redis.hmget(self.store.keys.baseline, "position", "arrays")
        if self.position is None:
            raise MissingStateError("Redis has lost the item statistics: run `recsys-stream rebuild`")
        self._baseline_position: bytes = self.position
        self.statistics = unpack_statistics(self.baseline)
        self._applied: set[bytes] = set()

    def _rebase(self) -> None:
        """Start the statistics again from a new baseline. The journal after it is then applied once more."""
        reached = self.position
        self._load_baseline()
        if _order(self.position) > _order(reached):
            self._load()
        self.statistics.grow(len(self.items))

    def _catch_up(self, position: bytes | None) -> bool:
        """Apply the journal up to `position`. False if it no longer holds our place: it was trimmed or rolled back."""
        if position is None:
            raise MissingStateError("Redis has lost the journal: run `recsys-stream rebuild`")
        while self.position != position:
            entries: list[Entry] = self.store.redis.xrange(self.store.keys.journal, self.position, position, _PAGE)
            if len(entries) < 2 or entries[0][0] != self.position:
                return False
            self._apply(entries[1:])
        return True

    def _apply(self, entries: list[Entry]) -> None:
        changes = bytearray()
        for self.position, fields in entries:
            if b"baseline" in fields and _order(fields[b"baseline"]) > _order(self._baseline_position):
                return self._rebase()
            if b"ids" in fields:
                first, ids = msgspec.json.decode(fields[b"ids"])
                self.items.extend(ids[len(self.items) - first :])
            if b"items" in fields:
                self.catalogue.apply(msgspec.json.decode(fields[b"items"], type=list[Item]))
            if self.position in self._applied:
                self._applied.remove(self.position)
            else:
                changes += changes_in(self.position, fields)
        self.statistics.grow(len(self.items))
        if changes:
            self.statistics.apply(np.frombuffer(changes, CHANGE), len(self.items))
        return None


def read_item_ids(store: Store) -> list[str]:
    ids: list[str] = []
    while page := store.redis.lrange(store.keys.item_ids, len(ids), len(ids) + _IDS_PER_PAGE - 1):
        ids += [item.decode() for item in page]
    return ids


def pack_statistics(statistics: Statistics) -> bytes:
    packed = io.BytesIO()
    arrays: dict[str, Any] = statistics.arrays()
    np.savez(packed, **arrays)
    return packed.getvalue()


def unpack_statistics(packed: bytes) -> Statistics:
    return Statistics.from_arrays(dict(np.load(io.BytesIO(packed)))) if packed else Statistics.empty()


def _order(position: bytes) -> tuple[int, ...]:
    return tuple(map(int, position.split(b"-")))


def _read_consistently(store: Store, commands: Sequence[Sequence[Word]]) -> Any:
    """The replies to read commands, with no commit between them. Blocking clients only."""
    try:
        return store.exchange(["MULTI"], *commands, ["EXEC"])
    except redis.OutOfMemoryError:
        # A full Redis 7.0 refuses even a transaction of reads. Every commit that changes a history moves the
        # journal's position, so the reads belong together if that is the same before and after them.
        pipe = store.redis.pipeline(transaction=False).get(store.keys.position)
        for command in commands:
            pipe.execute_command(*command)
        before, *replies, after = pipe.get(store.keys.position).execute()
        if before != after:
            raise
        return replies
