"""How far each partition of the log has been applied."""

from collections.abc import Mapping
from itertools import chain

from recsys_stream.storage.log.partitions import CUT
from recsys_stream.storage.redis.connection import Store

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
    return decode_offsets(store.redis.hgetall(store.keys.offsets))


async def stored_offsets_async(store: Store) -> dict[str, int]:
    """`stored_offsets` for an asyncio store."""
    return decode_offsets(await store.redis.hgetall(store.keys.offsets))


def decode_offsets(stored: Mapping[bytes, bytes]) -> dict[str, int]:
    return {partition.decode(): int(offset) for partition, offset in stored.items()}


def claim_offsets(store: Store, earliest: Mapping[str, int]) -> dict[str, int]:
    """Where to resume these partitions. One that is new starts at its earliest record."""
    pipe = store.redis.pipeline()
    for partition, offset in earliest.items():
        pipe.hsetnx(store.keys.offsets, partition, offset)
    stored = decode_offsets(pipe.hgetall(store.keys.offsets).execute()[-1])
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
    return all(stored.get(partition, 0) >= end for partition, end in ends.items())
