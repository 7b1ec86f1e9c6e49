"""How far each partition of the log has been applied."""

from collections.abc import Mapping

from recsys_stream.store.connection import Store


def stored_offsets(store: Store) -> dict[str, int]:
    return decode_offsets(store.redis.hgetall(store.keys.offsets))


def decode_offsets(stored: Mapping[bytes, bytes]) -> dict[str, int]:
    return {partition.decode(): int(offset) for partition, offset in stored.items()}


def claim_offsets(store: Store, earliest: Mapping[str, int]) -> dict[str, int]:
    """Where to resume these partitions. One that is new starts at its earliest record."""
    pipe = store.redis.pipeline()
    for partition, offset in earliest.items():
        pipe.hsetnx(store.keys.offsets, partition, offset)
    stored = decode_offsets(pipe.hgetall(store.keys.offsets).execute()[-1])
    return {partition: stored[partition] for partition in earliest}


def reached(stored: Mapping[str, int], ends: Mapping[str, int]) -> bool:
    return all(stored.get(partition, 0) >= end for partition, end in ends.items())
