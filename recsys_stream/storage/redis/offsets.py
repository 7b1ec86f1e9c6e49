"""The stored offsets: for each partition of the log, the offset of the next record to apply.

They are one Redis hash, which a batch's commit moves along with the batch's effects. Workers resume from them, and not
from the offsets that Kafka keeps. `storage.log.partitions` describes the names of Kafka's partitions.

Each shard has its own offsets. The system's offset in a partition is the lowest, and writes here go to every shard.
"""

from collections.abc import Mapping, Sequence
from itertools import chain

from recsys_stream.storage.log.partitions import CUT, RETIRED
from recsys_stream.storage.redis.connection import Request, Store, exchange_all
from recsys_stream.storage.redis.shards import total_counts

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
# KEYS: the hash of offsets. ARGV: a partition, the name of its cut, and the lowest and the highest offset to allow.
_SETTLE = """#!lua
local offset = tonumber(redis.call('HGET', KEYS[1], ARGV[1]) or 0)
if offset > tonumber(ARGV[4]) then redis.call('HSET', KEYS[1], ARGV[1], ARGV[4]) end
if offset < tonumber(ARGV[3]) then redis.call('HSET', KEYS[1], ARGV[1], ARGV[3]) end
redis.call('HDEL', KEYS[1], ARGV[2])
"""


def stored_offsets(store: Store) -> dict[str, int]:
    """Every stored offset, by its partition's name."""
    return lowest_offsets([shard.redis.hgetall(shard.keys.offsets) for shard in store.shards])


def offsets_and_counts(store: Store) -> tuple[dict[str, int], dict[str, int]]:
    """The stored offsets and the counts, read so that no batch comes between a shard's two."""
    requests: list[Request] = [
        (shard, [["MULTI"], ["HGETALL", shard.keys.offsets], ["HGETALL", shard.keys.counts], ["EXEC"]])
        for shard in store.shards
    ]
    offsets, counts = zip(*exchange_all(requests), strict=True)
    by_shard = [dict(zip(words[::2], words[1::2], strict=True)) for words in offsets]
    return lowest_offsets(by_shard), total_counts(counts)


async def stored_offsets_async(store: Store) -> dict[str, int]:
    """`stored_offsets` for an asyncio store."""
    shards = await store.shards_async(anew=True)
    return lowest_offsets([await shard.redis.hgetall(shard.keys.offsets) for shard in shards])


def lowest_offsets(replies: Sequence[Mapping[bytes, bytes]]) -> dict[str, int]:
    """The system's offsets, from each shard's reply to HGETALL."""
    return {name: min(offsets) for name, offsets in offsets_by_shard(replies).items()}


def offsets_by_shard(replies: Sequence[Mapping[bytes, bytes]]) -> dict[str, list[int]]:
    """Each partition's offset in each shard, from their replies to HGETALL. A shard that lacks one is at 0.

    An offset that nobody reads from, because it is retired or only a note, counts as the same in all.
    """
    offsets = {}
    for field in dict.fromkeys(chain.from_iterable(replies)):
        name = field.decode()
        if name.startswith((CUT, RETIRED)):
            offsets[name] = [min(int(reply[field]) for reply in replies if field in reply)] * len(replies)
        else:
            offsets[name] = [int(reply.get(field, 0)) for reply in replies]
    return offsets


def claim_offsets(store: Store, earliest: Mapping[str, int]) -> dict[str, int]:
    """The offsets at which to resume these partitions. One that has none gets its `earliest`, which is stored."""
    store.forget_shards()
    replies = []
    for shard in store.shards:
        pipe = shard.redis.pipeline()
        for partition, offset in earliest.items():
            pipe.hsetnx(shard.keys.offsets, partition, offset)
        pipe.hgetall(shard.keys.offsets)
        replies.append(pipe.execute()[-1])
    stored = lowest_offsets(replies)
    return {partition: stored[partition] for partition in earliest}


def rename_offsets(store: Store, names: Mapping[str, str]) -> None:
    """Move offsets from old names to new ones, at once in each shard. A new name that has an offset keeps it."""
    for shard in store.shards if names else ():
        shard.redis.eval(_RENAME, 1, shard.keys.offsets, *chain.from_iterable(names.items()))


def settle_lost_records(store: Store, partition: str, *, first: int, end: int) -> None:
    """Forget that Kafka lost a partition's records, and move each offset to the nearest from `first` to `end`."""
    for shard in store.shards:
        shard.redis.eval(_SETTLE, 1, shard.keys.offsets, partition, CUT + partition, first, end)


def reached(stored: Mapping[str, int], ends: Mapping[str, int]) -> bool:
    """Whether every partition has been applied up to its offset in `ends`."""
    return all(stored.get(partition, 0) >= end for partition, end in ends.items())
