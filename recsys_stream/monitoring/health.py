"""Whether the workers work. Health checks run this often, so it loads nothing heavy."""

from collections.abc import Sequence
from typing import Literal

import msgspec

from recsys_stream.storage.log.partitions import kafka_partitions
from recsys_stream.storage.redis.connection import Store, seconds
from recsys_stream.storage.redis.errors import unless_refused
from recsys_stream.storage.redis.workers import ALIVE_SECONDS, Heartbeat

STALLED_SECONDS = 30.0
"""A worker that is behind, and applies nothing for longer, is stuck."""
_REMEMBER_SECONDS = 3600

State = Literal["working", "stalled", "silent", "replaced"]


class WorkerStatus(msgspec.Struct, frozen=True):
    """A worker as of its last heartbeat. One that is silent counts as replaced once others hold all partitions."""

    name: str
    state: State
    seen: float
    partitions: int
    lag: int
    models: dict[str, str | None]
    problem: str | None
    delay_counts: list[int]
    delay_sum: float

    @property
    def alive(self) -> bool:
        return self.state in ("working", "stalled")


class Alert(msgspec.Struct, frozen=True):
    name: str
    severity: Literal["critical", "warning"]
    message: str


def read_workers(store: Store) -> list[WorkerStatus]:
    """Sorted by name."""
    pipe = store.redis.pipeline(transaction=False).time().hvals(store.keys.workers).hkeys(store.keys.offsets)
    clock, stored, partitions = pipe.execute()
    beats = sorted((msgspec.json.decode(value, type=Heartbeat) for value in stored), key=lambda beat: beat.worker)
    alive = {beat.worker: beat for beat in beats if seconds(clock) - beat.at <= ALIVE_SECONDS}
    covered = bool(alive) and sum(beat.partitions for beat in alive.values()) >= _partition_count(partitions)

    def state(beat: Heartbeat) -> State:
        if beat.worker in alive:
            return "stalled" if _stalled_for(store, beat) > STALLED_SECONDS else "working"
        return "replaced" if covered else "silent"

    return [
        WorkerStatus(b.worker, state(b), b.at, b.partitions, b.lag, b.models, b.problem, b.delay_counts, b.delay_sum)
        for b in beats
    ]


def outages(workers: Sequence[WorkerStatus]) -> list[Alert]:
    """Why events do not reach the lists. Callers without a key see these, so they name no host and no figure."""
    states = {worker.state for worker in workers}
    if not any(worker.alive for worker in workers):
        return [Alert("no_worker", "critical", "No worker is alive, so new events wait in the log.")]
    if "silent" in states:
        return [Alert("worker_stuck", "critical", "A worker is silent, and no other has taken its partitions.")]
    if "stalled" in states:
        return [Alert("worker_stuck", "critical", "A worker is behind, and its lag does not move.")]
    return []


def _partition_count(names: Sequence[bytes]) -> int:
    """On Kafka, offsets from earlier logs stay in Redis, and must not add to the count."""
    decoded = [name.decode() for name in names]
    return len(kafka_partitions(decoded)) or sum("@" not in name for name in decoded)


def _stalled_for(store: Store, beat: Heartbeat) -> float:
    """One heartbeat cannot show this, so whoever first sees a worker behind leaves a note for the next to look."""
    key = store.keys.behind + beat.worker
    applied = sum(beat.delay_counts)
    noted = store.redis.get(key)
    applied_then, since = msgspec.json.decode(noted) if noted else (None, beat.at)
    is_behind = beat.lag > beat.blocked
    if is_behind and applied == applied_then:
        return float(beat.at - since)
    with unless_refused():
        if is_behind:
            store.redis.set(key, msgspec.json.encode((applied, beat.at)), ex=_REMEMBER_SECONDS)
        elif noted:
            store.redis.delete(key)
    return 0.0
