"""Whether the workers are alive and applying events, judged from their heartbeats in Redis.

    working    it sends heartbeats, and is not stalled
    stalled    it sends heartbeats, but is behind and has applied nothing for a while
    silent     it sends none, and not all partitions have a worker that does
    replaced   it sends none, and other workers hold all partitions

Health checks run this often, each in a new process, so it loads nothing heavy.
"""

from collections.abc import Sequence
from typing import Literal

import msgspec

from recsys_stream.storage.log.partitions import kafka_partitions
from recsys_stream.storage.redis.connection import Store
from recsys_stream.storage.redis.errors import unless_refused
from recsys_stream.storage.redis.workers import (
    ALIVE_SECONDS,
    Heartbeat,
    LagNote,
    delete_lag_note,
    read_heartbeats,
    read_lag_note,
    write_lag_note,
)

STALLED_SECONDS = 30.0
"""A worker that is behind, and applies nothing for longer, is stalled. A judgement: a batch takes far less."""
OVERDUE_SECONDS = 3.0
"""A heartbeat that is older tells nothing of the lag. A worker sends one every second."""

State = Literal["working", "stalled", "silent", "replaced"]


class WorkerStatus(msgspec.Struct, frozen=True):
    """A worker as of its last heartbeat. One that is silent counts as replaced once others hold all partitions."""

    name: str
    state: State
    seen: float
    partitions: int
    lag: int | None
    """None while its heartbeat is overdue, as that of a paused worker is."""
    models: dict[str, str | None]
    problem: str | None
    delay_counts: list[int]
    delay_sum: float
    source_lags: dict[str, int] = {}

    @property
    def alive(self) -> bool:
        """Whether it still sends heartbeats."""
        return self.state in ("working", "stalled")


class Alert(msgspec.Struct, frozen=True):
    """Something that needs an operator's attention. The message says what is wrong."""

    name: str
    severity: Literal["critical", "warning"]
    message: str


def read_workers(store: Store) -> list[WorkerStatus]:
    """The status of every worker that has a heartbeat in Redis, sorted by name."""
    now, beats, offset_names = read_heartbeats(store)
    alive = {beat.worker: beat for beat in beats if now - beat.at <= ALIVE_SECONDS}
    held_partitions = sum(beat.partitions - beat.source_partitions for beat in alive.values())
    all_are_held = bool(alive) and held_partitions >= _partition_count(offset_names)

    def state(beat: Heartbeat) -> State:
        if beat.worker in alive:
            return "stalled" if _stalled_for(store, beat) > STALLED_SECONDS else "working"
        return "replaced" if all_are_held else "silent"

    def is_recent(beat: Heartbeat) -> bool:
        return now - beat.at <= OVERDUE_SECONDS

    return [
        WorkerStatus(
            name=beat.worker,
            state=state(beat),
            seen=beat.at,
            partitions=beat.partitions,
            lag=beat.lag if is_recent(beat) else None,
            models=beat.models,
            problem=beat.problem,
            delay_counts=beat.delay_counts,
            delay_sum=beat.delay_sum,
            source_lags=beat.source_lags if is_recent(beat) else {},
        )
        for beat in beats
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


def _partition_count(names: Sequence[str]) -> int:
    """How many partitions the log has, without the sources', from the names of the stored offsets.

    A system that has moved to Kafka keeps its offsets from earlier logs, and those must not count.
    """
    ours = [partition for partition in kafka_partitions(names) if not partition.identity.is_source]
    return len(ours) or sum("@" not in name for name in names)


def _stalled_for(store: Store, beat: Heartbeat) -> float:
    """For how many seconds the worker has been behind without applying an event.

    One heartbeat cannot show this, so whoever first sees a worker behind leaves a note in Redis for the next to look.
    """
    applied = sum(beat.delay_counts)
    note = read_lag_note(store, beat.worker)
    is_behind = beat.lag > beat.blocked
    if is_behind and note and note.applied == applied:
        return beat.at - note.since
    with unless_refused():
        if is_behind:
            write_lag_note(store, beat.worker, LagNote(applied=applied, since=beat.at))
        elif note:
            delete_lag_note(store, beat.worker)
    return 0.0
