"""Heartbeats: who is working, on what, and how far behind."""

import msgspec

from recsys_stream.storage.redis.connection import Store, seconds
from recsys_stream.storage.redis.errors import unless_refused

ALIVE_SECONDS = 8.0
"""A worker that has been silent for longer is dead or stuck."""
_FORGET_SECONDS = 600.0


class Heartbeat(msgspec.Struct, frozen=True):
    worker: str
    at: float
    """On Redis's clock."""
    following: dict[str, str]
    """The live models that the worker has loaded, or has tried to."""
    models: dict[str, str | None]
    """What it serves, by variant."""
    problem: str | None
    partitions: int
    lag: int
    """Records in the log that it has yet to apply."""
    delay_counts: list[int]
    """Events since its start, by the delay from log to list. See `telemetry.DELAY_BOUNDS`."""
    delay_sum: float
    blocked: int = 0
    """The part of the lag that an open transaction in Kafka keeps from the worker."""
    model_store: str = ""
    """The id of its model store, once it knows it."""


def beat(store: Store, heartbeat: Heartbeat) -> None:
    store.redis.hset(store.keys.workers, heartbeat.worker, msgspec.json.encode(heartbeat))


def leave(store: Store, worker: str) -> None:
    store.redis.hdel(store.keys.workers, worker)


def live_workers(store: Store) -> list[Heartbeat]:
    """Sorted by name."""
    clock, stored = store.redis.pipeline(transaction=False).time().hvals(store.keys.workers).execute()
    now = seconds(clock)
    beats = [msgspec.json.decode(value, type=Heartbeat) for value in stored]
    for heartbeat in beats:
        if now - heartbeat.at > _FORGET_SECONDS:
            with unless_refused():
                leave(store, heartbeat.worker)
    return sorted((b for b in beats if now - b.at <= ALIVE_SECONDS), key=lambda b: b.worker)
