"""Reading users' histories from Redis, and writing their histories and lists back.

A stored history is an 8-byte header and then the entries as `state.history` packs them. The header is one byte for the
format and seven random ones. They are new at each write, and so serve as a version that a commit can check.
"""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from recsys_stream.schema.arrays import Longs
from recsys_stream.schema.event import SECOND, Kind
from recsys_stream.schema.table import EventTable
from recsys_stream.state.dating import Dated, date_events
from recsys_stream.state.format_1 import upgrade_packed
from recsys_stream.state.history import NEVER_ERASED, Histories
from recsys_stream.storage.log.cuts import ShardOffsets
from recsys_stream.storage.redis.commit import Commit, interleave
from recsys_stream.storage.redis.config import FORMAT
from recsys_stream.storage.redis.connection import Store
from recsys_stream.storage.redis.shards import pick

HEADER_BYTES = 8


@dataclass(frozen=True)
class Users:
    """Some users as one consistent read found them. Each list has one element for each user."""

    ids: Sequence[str]
    keys: Sequence[str]
    """The Redis keys of their histories."""
    headers: list[bytes]
    """The histories' versions. It is empty for a user who has no history."""
    histories: Histories
    erasures: list[bytes]
    """Each shard's count of erasures, as stored. A user with no history has no version, so a commit checks this."""
    read_at: float
    """Redis's time of the read, in seconds."""
    first_arrivals: list[bytes]
    """Each user's packed notes of events that were dated ahead."""
    counts: dict[str, int]
    """The counts that were asked for with the users."""
    offsets: ShardOffsets
    """The offsets that were asked for with the users."""

    @classmethod
    def unpack(
        cls,
        *,
        ids: Sequence[str],
        keys: Sequence[str],
        stored: Sequence[bytes | None],
        erased: Sequence[bytes | None],
        erasures: list[bytes],
        read_at: float,
        first_arrivals: Sequence[bytes | None],
        counts: dict[str, int],
        offsets: ShardOffsets,
    ) -> "Users":
        """Decode Redis's replies. `stored` holds each user's history, and `erased` the time of their erasure."""
        values = [value or b"" for value in stored]
        erased_at = [NEVER_ERASED if time is None else int(time) for time in erased]
        return cls(
            ids=ids,
            keys=keys,
            headers=[value[:HEADER_BYTES] for value in values],
            histories=Histories.unpack(list(map(packed_history, values)), erased_at),
            erasures=erasures,
            read_at=read_at,
            first_arrivals=[packed or b"" for packed in first_arrivals],
            counts=counts,
            offsets=offsets,
        )

    def between(self, first: int, end: int) -> "Users":
        """The users from index `first` up to `end`. They share `counts` with the whole, and do not copy it."""
        return Users(
            ids=self.ids[first:end],
            keys=self.keys[first:end],
            headers=self.headers[first:end],
            histories=self.histories.between(first, end),
            erasures=self.erasures,
            read_at=self.read_at,
            first_arrivals=self.first_arrivals[first:end],
            counts=self.counts,
            offsets=self.offsets,
        )

    @property
    def now(self) -> int:
        """Redis's time of the read, in microseconds."""
        return round(self.read_at * SECOND)

    def date(self, events: EventTable, arrivals: Longs) -> Dated:
        """These users' events with the times that order them."""
        return date_events(events, arrivals, self.histories, self.first_arrivals, self.now)

    def newly_erased(self, histories: Histories) -> dict[str, int]:
        """The users whose time of erasure in `histories` differs from the one that was read, with that time."""
        erased = np.flatnonzero(histories.erased != self.histories.erased).tolist()
        return {self.ids[n]: int(histories.erased[n]) for n in erased}

    def guard(self, commit: Commit) -> None:
        """Let the commit through only if these users are still as they were read."""
        for shard, places in commit.store.divide(self.ids):
            part = commit.on(shard)
            part.expect_versions(pick(self.keys, places), pick(self.headers, places))
            part.expect(self.erasures[shard.number], "HGET", shard.keys.counts, "erasures")


def packed_history(stored: bytes) -> bytes | memoryview:
    """What follows a stored history's header, in the present format.

    A history of format 1 is converted whenever it is read, until its user's next event stores it anew. So an upgrade
    has no pass over all users that could be cut short.
    """
    return upgrade_packed(stored[HEADER_BYTES:]) if stored[:1] == b"\x01" else memoryview(stored)[HEADER_BYTES:]


def read_histories(store: Store, ids: Sequence[str]) -> Histories:
    """These users' histories, for a caller that writes nothing back. An unknown user's is empty."""
    stored = store.for_users(ids, _stored_histories)
    return Histories.unpack([packed_history(value or b"") for value in stored])


def have_histories(store: Store, ids: Sequence[str]) -> list[bool]:
    """Whether each of these users has a history."""
    return [value is not None for value in store.for_users(ids, _stored_histories)]


def _stored_histories(shard: Store, ids: Sequence[str]) -> list[bytes | None]:
    stored: list[bytes | None] = shard.redis.mget([shard.keys.history + user for user in ids])
    return stored


def history_bytes(store: Store, user: str) -> int:
    """The size of a user's stored history, with its header. It is 0 for an unknown user."""
    shard = store.shard_of(user)
    return int(shard.redis.strlen(shard.keys.history + user))


def new_header() -> bytes:
    """A header for a history that is about to be written: the format, and a random version."""
    return bytes([FORMAT]) + os.urandom(HEADER_BYTES - 1)


def write_histories(commit: Commit, users: Users, histories: Histories) -> list[bool]:
    """Add the users' new histories and erasures to a commit. Returns whether each user still has a history."""
    header = new_header()
    packed = histories.pack()
    for shard, places in commit.store.divide(users.ids):
        part = commit.on(shard)
        keys = pick(users.keys, places)
        of_shard = pick(packed, places)
        part.put(compress(keys, of_shard), [header + entries for entries in of_shard if entries])
        part.add_many(["DEL"], [key for key, entries in zip(keys, of_shard, strict=True) if not entries])
    for user, time in users.newly_erased(histories).items():
        _write_erasure(commit.of(user), user, time)
    return [bool(entries) for entries in packed]


def _write_erasure(part: Commit, user: str, time: int) -> None:
    """Record an erasure, and delete what the user's shard holds of them beside their history and list."""
    keys = part.store.keys
    part.add("HSET", keys.erased, keys.marker(user), time)
    drop_take_up(part, user)
    part.count("erasures", 1)


def drop_take_up(part: Commit, user: str) -> None:
    """Delete what the running experiment has counted of a user, in their shard's part of a commit."""
    part.add("HDEL", part.store.keys.take_up, user)
    part.add("HDEL", part.store.keys.taken, user)


def event_counts(events: EventTable) -> dict[str, int]:
    """What the events add to the system's counts. Profiles and impressions, being nothing to train on, count apart."""
    profiles = 0 if events.attributes is None else int(np.count_nonzero(events.kinds == Kind.PROFILE))
    impressions = int(np.count_nonzero(events.kinds == Kind.IMPRESSION.value))
    return {"events": len(events) - profiles - impressions, "profiles": profiles, "impressions": impressions}


def count_events(commit: Commit, events: EventTable) -> None:
    """Add the events to the system's counts, in a commit."""
    for name, amount in event_counts(events).items():
        commit.count(name, amount)


def write_lists(
    commit: Commit, ids: Sequence[str], lists: Sequence[bytes], present: list[bool], made_at: float
) -> None:
    """Add rendered lists to a commit. `present` says who has a history, and the others' lists are deleted."""
    kept = list(compress(ids, present))
    kept_lists = list(compress(lists, present))
    for shard, places in commit.store.divide(kept):
        users = pick(kept, places)
        part = commit.on(shard)
        part.put([shard.keys.top + user for user in users], pick(kept_lists, places))
        _register(part, users, made_at)
    drop_lists(commit, [user for user, is_present in zip(ids, present, strict=True) if not is_present])


def drop_lists(commit: Commit, ids: Sequence[str]) -> None:
    """Delete these users' lists and take them out of the registry of users, in a commit."""
    for shard, places in commit.store.divide(ids):
        users = pick(ids, places)
        commit.on(shard).add_many(["DEL"], [shard.keys.top + user for user in users])
        commit.on(shard).add_many(["ZREM", shard.keys.users], users)
        commit.on(shard).add_many(["ZREM", shard.keys.due], users)


def register_users(commit: Commit, ids: Sequence[str], made_at: float) -> None:
    """Enter users in the registry (see `user_registry`) with the time of their lists, in a commit."""
    for shard, places in commit.store.divide(ids):
        _register(commit.on(shard), pick(ids, places), made_at)


def _register(part: Commit, ids: Sequence[str], made_at: float) -> None:
    scores = [b"%.6f" % made_at] * len(ids)
    part.add_many(["ZADD", part.store.keys.users], interleave(scores, ids))
