"""The stored offsets: for each partition of the log, the offset of the next record to apply.

They are one Redis hash, which a batch's commit moves along with the batch's effects. Workers resume from them, and not
from the offsets that Kafka keeps. `storage.log.partitions` describes the names of Kafka's partitions.
"""

from collections.abc import Mapping
from itertools import chain

from recsys_stream.storage.log.partitions import CUT
from recsys_stream.storage.redis.connection import Store

# KEYS: the hash of offsets. ARGV: an old name and its new one, for each offset in turn.
_RENAME = """#!lua
for n = 1, #ARGV, 2 do
  local offset = redis.call('HGET', KEYS[1], ARGV[n])
  if offset then
    redis.call('HSETNX', KEYS[1], ARGV[n + 1], offset)
    redis.call('HDEL', KEYS[1], ARGV[n])
  end
end
"""


def stored_offsets(store: Store) -> dict[str, int]:
    """Every stored offset, by its partition's name."""
    return decode_offsets(store.redis.hgetall(store.keys.offsets))


async def stored_offsets_async(store: Store) -> dict[str, int]:
    """`stored_offsets` for an asyncio store."""
    return decode_offsets(await store.redis.hgetall(store.keys.offsets))


def decode_offsets(stored: Mapping[bytes, bytes]) -> dict[str, int]:
    """The offsets in Redis's reply to HGETALL."""
    return {partition.decode(): int(offset) for partition, offset in stored.items()}


def claim_offsets(store: Store, earliest: Mapping[str, int]) -> dict[str, int]:
    """The offsets at which to resume these partitions. One that has none gets its `earliest`, which is stored."""
    pipe = store.redis.pipeline()
    for partition, offset in earliest.items():
        pipe.hsetnx(store.keys.offsets, partition, offset)
    pipe.hgetall(store.keys.offsets)
    *_, reply = pipe.execute()
    stored = decode_offsets(reply)
    return {partition: stored[partition] for partition in earliest}


def rename_offsets(store: Store, names: Mapping[str, str]) -> None:
    """Move offsets from old names to new ones, all at once. A new name that has an offset already keeps it."""
    if names:
        store.redis.eval(_RENAME, 1, store.keys.offsets, *chain.from_iterable(names.items()))


def settle_lost_records(store: Store, partition: str, *, resume_at: int | None) -> None:
    """Forget that Kafka lost a partition's last records, and move its offset to `resume_at` if given. Atomic."""
    pipe = store.redis.pipeline()
    pipe.hdel(store.keys.offsets, CUT + partition)
    if resume_at is not None:
        pipe.hset(store.keys.offsets, partition, resume_at)
    pipe.execute()


def reached(stored: Mapping[str, int], ends: Mapping[str, int]) -> bool:
    """Whether every partition has been applied up to its offset in `ends`."""
    return all(stored.get(partition, 0) >= end for partition, end in ends.items())
