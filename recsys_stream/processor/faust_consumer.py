"""Faust's consumer, changed in two ways. Everything that touches Faust's internals is in this module.

Faust spends about 85 µs on a message, so the agent gets one message for each fetch, holding all its records. And
the offsets that count are those in Redis, written with the state; Kafka's own are only there for lag tools.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import KafkaError, NoOffsetForPartitionError, OffsetOutOfRangeError
from faust.transport.drivers.aiokafka import AIOKafkaConsumerThread, Consumer
from faust.types import TP, ConsumerMessage

from recsys_stream.broker.kafka import client_options, partition_name
from recsys_stream.broker.log import MAX_CHUNK, Chunk, Record
from recsys_stream.broker.topics import topic_name
from recsys_stream.errors import RecsysError, StorageError
from recsys_stream.processor.batch import Batch
from recsys_stream.processor.worker import RETRY_SECONDS, Worker
from recsys_stream.settings import KafkaAccess
from recsys_stream.store.offsets import claim_offsets

Result = TypeVar("Result")
_ASK_SECONDS = 5.0
_BATCHES_AT_ONCE = 4
_SETTINGS = {
    "enable_auto_commit": False,
    "auto_offset_reset": "none",  # Never jump over records in silence.
    "isolation_level": "read_committed",
    "session_timeout_ms": 6000,  # The shortest that brokers allow by default.
    "heartbeat_interval_ms": 1000,
    "rebalance_timeout_ms": 9000,
    "metadata_max_age_ms": 5000,  # How soon added partitions are noticed.
    "fetch_max_wait_ms": 100,
    "max_partition_fetch_bytes": 512 * 1024,
}


class MissingRecordsError(StorageError):
    """Kafka no longer has records that Redis has not applied."""


class BatchConsumer(Consumer):  # type: ignore[misc]
    """Short of a backlog, fetches only once the agent has set `handled`, so that a batch is all that came meanwhile."""

    def __init__(self, *args: Any, worker: Worker, access: KafkaAccess, cluster: str, **kwargs: Any) -> None:
        self.worker, self.access, self._cluster = worker, access, cluster
        self.handled = asyncio.Event()
        self.handled.set()
        self.polled_at = time.monotonic()
        self.failure: Exception | None = None
        """Once set, nothing more is fetched. Faust would log an error and carry on, so the app's owner raises it."""
        self._positions: dict[TopicPartition, int] = {}
        self._in_backlog = False
        self._ahead: Future[list[Batch]] | None = None
        super().__init__(*args, **kwargs)

    @classmethod
    def install(cls, app: Any, **ours: Any) -> Any:
        app.transport.Consumer = lambda *args, **kwargs: cls(*args, **ours, **kwargs)
        return app.consumer

    def positions(self) -> dict[str, int]:
        """Where each of our partitions stands, once the batch under way is applied."""
        return {self._name(place): offset for place, offset in self._positions.items()}

    async def lag(self) -> int:
        """Asked of the broker, so that it grows even when fetching has died."""
        ends = await self._ask(self._kafka.end_offsets(list(self._positions)))
        return sum(max(end - self._positions.get(place, end), 0) for place, end in ends.items())

    async def share_positions(self) -> None:
        if self._positions and self.worker.in_step:
            await self._ask(self._kafka.commit(dict(self._positions)))

    def fetch_ahead(self) -> None:
        """In a backlog, have the next batches fetched and decoded while Redis writes."""
        if self._in_backlog and self._ahead is None:
            self._ahead = self._start(self._fetch(dict(self._positions), 0))

    async def getmany(self, timeout: float) -> AsyncIterator[tuple[TP, ConsumerMessage]]:
        await self.handled.wait()
        if self.failure:
            await self.sleep(timeout)
            return
        if not self.flow_active:
            await self.wait(self.can_resume_flow)
        try:
            batches = await (self._next_batches(timeout) if self.worker.in_step else self._resume())
        except RecsysError as error:
            self.failure = error
            return
        self.polled_at = time.monotonic()
        if batches:
            self.handled.clear()
            place = self._place(batches[0].chunks[0])
            generation = self.app.consumer_generation_id
            yield (
                place,
                ConsumerMessage(*place, 0, 0.0, 0, None, None, batches, None, 0, 0, place, generation_id=generation),
            )

    async def on_partitions_revoked(self, revoked: set[TP]) -> None:
        self._lose_place()
        await super().on_partitions_revoked(revoked)

    async def seek_to_committed(self) -> dict[TP, int]:
        """Faust calls this after a rebalance. `getmany` does the seeking, so that no fetch can overlap it."""
        self._lose_place()
        return {}

    def verify_event_path(self, now: float, tp: TP) -> None:
        """Faust's check takes our unacknowledged messages for a stall. The app has its own watchdog."""

    def _lose_place(self) -> None:
        # A rebalance may drop the message that is on its way to the agent.
        self.worker.in_step, self._positions = False, {}
        self.handled.set()

    async def _resume(self) -> None:
        if self._ahead:
            self._ahead.cancel()
        self._positions, self._ahead, worker = {}, None, self.worker
        await asyncio.sleep(RETRY_SECONDS if worker.waiting else 0)
        worker.in_step, places = True, list(self._kafka.assignment())
        try:
            firsts = await self._ask(self._kafka.beginning_offsets(places))
            with worker.patiently():
                stored = claim_offsets(worker.store, {self._name(place): firsts[place] for place in places})
                ends = await self._ask(self._kafka.end_offsets(places))
                positions = {place: stored[self._name(place)] for place in places}
                _check_complete(positions, firsts, ends)
                await self._ask(_seek(self._kafka, positions))
                self._positions = positions if worker.in_step else {}
        except (KafkaError, TimeoutError):
            worker.in_step = False
            await asyncio.sleep(RETRY_SECONDS)

    async def _next_batches(self, timeout: float) -> list[Batch]:
        fetching, self._ahead = self._ahead or self._start(self._fetch(dict(self._positions), timeout)), None
        try:
            batches = await asyncio.wrap_future(fetching)
        except BaseException as error:
            self.worker.in_step = False  # Kafka's client may have moved past records that never got here.
            if not isinstance(error, NoOffsetForPartitionError | OffsetOutOfRangeError):
                raise
        if not self.worker.in_step:
            return []
        self._positions |= {TopicPartition(*self._place(c)): c.end for batch in batches for c in batch.chunks}
        self._in_backlog = any(batch.is_full() for batch in batches)
        return batches

    async def _fetch(self, positions: dict[TopicPartition, int], timeout: float) -> list[Batch]:
        """Runs in the consumer's thread. A backlog gives several batches, from different partitions and so users."""
        kafka, batches = self._kafka, list[Batch]()
        kafka.resume(*kafka.paused())
        for _ in range(_BATCHES_AT_ONCE):
            chunks = [
                Chunk(_topic(place), place.partition, self._name(place), start, end, records)
                for place, (end, records) in (await _poll(kafka, list(positions), timeout)).items()
                if end > (start := positions.pop(place, end))
            ]
            batches += [self.worker.decode(chunks)] if chunks else []
            if not (chunks and positions and batches[-1].is_full()):
                break
            timeout = 0
        if batches and not batches[0].is_full():
            # The client would ask again at once, and the next batch would lack all that arrives during this one.
            kafka.pause(*kafka.assignment())
        return batches

    def _place(self, chunk: Chunk) -> TP:
        return TP(topic_name(self.worker.store.keys.namespace, chunk.topic), chunk.partition)

    def _name(self, place: TopicPartition) -> str:
        return partition_name(self._cluster, _topic(place), place.partition)

    @property
    def _kafka(self) -> Any:
        return self._thread._ensure_consumer()

    def _new_consumer_thread(self) -> Any:
        return _Thread(self, loop=self.loop, beacon=self.beacon)

    def _start(self, call: Coroutine[Any, Any, Result]) -> Future[Result]:
        return asyncio.run_coroutine_threadsafe(call, self._thread.thread_loop)

    async def _ask(self, call: Coroutine[Any, Any, Result]) -> Result:
        return await asyncio.wait_for(asyncio.wrap_future(self._start(call)), _ASK_SECONDS)


class _Thread(AIOKafkaConsumerThread):  # type: ignore[misc]
    def _create_consumer(self, loop: Any) -> Any:
        return AIOKafkaConsumer(**client_options(self.consumer.access), group_id=self.app.conf.id, **_SETTINGS)


async def _poll(
    kafka: Any, places: list[TopicPartition], timeout: float
) -> dict[TopicPartition, tuple[int, list[Record]]]:
    fetched = await kafka.getmany(*places, timeout_ms=timeout * 1000, max_records=MAX_CHUNK)
    if fetched:
        return {
            place: (records[-1].offset + 1, [Record(r.offset, r.timestamp, r.value) for r in records])
            for place, records in fetched.items()
        }
    # Transaction markers move a partition's position without giving a record.
    with suppress(KafkaError, TimeoutError):
        async with asyncio.timeout(timeout):
            return {place: (await kafka.position(place), []) for place in places}
    return {}


async def _seek(kafka: Any, positions: dict[TopicPartition, int]) -> None:
    for place, offset in positions.items():
        kafka.seek(place, offset)


def _check_complete(
    positions: dict[TopicPartition, int], firsts: dict[TopicPartition, int], ends: dict[TopicPartition, int]
) -> None:
    problems = []
    for place, offset in sorted(positions.items()):
        where, first, end = f"{place.topic} partition {place.partition}", firsts[place], ends[place]
        if offset < first:
            problems.append(f"{where} dropped offsets {offset} to {first - 1} ({first - offset:,} records) unapplied")
        elif offset > end:
            problems.append(f"{where} ends at offset {end}, though {offset} were applied: it was cut or made anew")
    if problems:
        raise MissingRecordsError("; ".join(problems) + ". To go on without them, start once with --accept-loss")


def _topic(place: TopicPartition) -> str:
    return str(place.topic.partition(".")[2])
