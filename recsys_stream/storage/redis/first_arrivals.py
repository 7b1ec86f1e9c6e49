"""When each event that was dated in the future first arrived, stored in Redis.

Such an event is ordered by its first arrival, so a duplicate must find that time again. `state.dating` packs these
times into one value for each user, called their notes. They are kept in one hash under the user's erasure marker, which
is a hash of their id, so that they outlast an erasure.
"""

from collections.abc import Mapping

from recsys_stream.schema.event import SECOND
from recsys_stream.state.dating import FirstArrivals
from recsys_stream.state.history import NEVER_ERASED
from recsys_stream.storage.redis.commit import Commit
from recsys_stream.storage.redis.connection import Store
from recsys_stream.storage.redis.users import Users

_PAGE = 500
# KEYS: the hash. ARGV: a marker, its old notes, and its new ones or nothing. It leaves notes that have changed since.
_REPLACE = """#!lua flags=allow-oom
if redis.call('HGET', KEYS[1], ARGV[1]) ~= ARGV[2] then return 0 end
if ARGV[3] == '' then return redis.call('HDEL', KEYS[1], ARGV[1]) end
return redis.call('HSET', KEYS[1], ARGV[1], ARGV[3])
"""


def write_first_arrivals(commit: Commit, users: Users, changed: Mapping[int, bytes]) -> None:
    """Add changed notes to a commit, which then fails if another writer has changed them too.

    `changed` holds the new notes by the user's index in `users`.
    """
    keys = commit.store.keys
    for user, packed in changed.items():
        marker = keys.marker(users.ids[user])
        commit.expect(users.first_arrivals[user], "HGET", keys.first_arrivals, marker)
        if packed:
            commit.add("HSET", keys.first_arrivals, marker, packed)
        else:
            commit.add("HDEL", keys.first_arrivals, marker)


def read_first_arrivals(store: Store) -> dict[str, bytes]:
    """All notes, for a snapshot, by marker in hexadecimal.

    Some may be newer than the snapshot. That does no harm, as replaying the log after it writes the same notes again.
    """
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
