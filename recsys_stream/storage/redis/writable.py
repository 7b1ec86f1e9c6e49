"""Asking whether Redis takes writes, without changing anything."""

from typing import Any

import redis

from recsys_stream.storage.redis.connection import Store
from recsys_stream.storage.redis.errors import is_from_replica


def takes_writes(store: Store) -> bool:
    """For a blocking client."""
    try:
        _empty_write(store)
    except redis.ResponseError:
        return False
    return True


async def write_refusal(store: Store) -> redis.ResponseError | None:
    """The error that a write would get now. For an asyncio client, which thereby notices a failover and follows it."""
    refusal = await _async_refusal(store)
    if refusal and is_from_replica(refusal):
        return await _async_refusal(store)
    return refusal


def _empty_write(store: Store) -> Any:
    """Redis checks this like any write, but stores, logs and replicates nothing."""
    return store.redis.setrange(store.keys.config, 0, "")


async def _async_refusal(store: Store) -> redis.ResponseError | None:
    try:
        await _empty_write(store)
    except redis.ResponseError as error:
        return error
    return None
