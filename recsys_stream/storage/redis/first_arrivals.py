"""The notes of `state.dating` in Redis: one hash, by the user's marker, so that they outlast an erasure."""

from collections.abc import Mapping

from recsys_stream.schema.event import SECOND
from recsys_stream.state.dating import FirstArrivals
from recsys_stream.state.history import NEVER_ERASED
from recsys_stream.storage.redis.commit import Commit
from recsys_stream.storage.redis.connection import Store
from recsys_stream.storage.redis.users import Users

_PAGE = 500
_REPLACE = """#!lua flags=allow-oom
if redis.call('HGET', KEYS[1], ARGV[1]) ~= ARGV[2] then return 0 end
if ARGV[3] == '' then return redis.call('HDEL', KEYS[1], ARGV[1]) end
return redis.call('HSET', KEYS[1], ARGV[1], ARGV[3])
"""


def write_first_arrivals(commit: Commit, users: Users, changed: Mapping[int, bytes]) -> None:
    """Store the changed notes, which are given by the user's position, unless another writer has changed them."""
    keys = commit.store.keys
    for user, packed in changed.items():
        marker = keys.marker(users.ids[user])
        commit.expect(users.first_arrivals[user], "HGET", keys.first_arrivals, marker)
        if packed:
            commit.add("HSET", keys.first_arrivals, marker, packed)
        else:
            commit.add("HDEL", keys.first_arrivals, marker)


def read_first_arrivals(store: Store) -> dict[str, bytes]:
    """All notes, by marker in hexadecimal. Notes newer than a snapshot do it no harm: its log gives the same again."""
    return {marker.hex(): packed for marker, packed in store.redis.hscan_iter(store.keys.first_arrivals, count=_PAGE)}


def expire_first_arrivals(store: Store, notes: Mapping[str, bytes], erased: Mapping[str, int]) -> None:
    """Drop the expired ones among a snapshot's notes. A worker does that only for users who send more events."""
    now = round(store.clock() * SECOND)
    pipe = store.redis.pipeline(transaction=False)
    for marker, packed in notes.items():
        kept = FirstArrivals(packed, erased.get(marker, NEVER_ERASED)).pack(now)
        if kept != packed:
            pipe.eval(_REPLACE, 1, store.keys.first_arrivals, bytes.fromhex(marker), packed, kept)
        if len(pipe) == _PAGE:
            pipe.execute()
    pipe.execute()
