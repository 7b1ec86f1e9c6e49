"""Faust's Kafka consumer, changed in two ways. Everything that touches Faust's internals is in this module.

- The agent gets one message for each fetch, holding its first batch, because Faust spends about 85 µs on a message.
  The agent asks for the fetch's other batches itself, and for the next fetch while records keep coming.
- The offsets that count are those in Redis, which are written with the state. Kafka's own are committed only for lag
  tools, and to say which system reads the topics.

Faust's Kafka client runs in a thread of its own, where it keeps the worker in its group however long a batch takes. The
records come through `kafka_fetch.py`, in the agent's event loop, and `kafka_resume.py` finds the offsets to read from.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Coroutine, Iterator
from typing import Any, TypeVar

from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import KafkaError, OffsetOutOfRangeError
from faust.transport.drivers.aiokafka import AIOKafkaConsumerThread, Consumer
from faust.types import TP, ConsumerMessage
from msgspec.structs import replace

from recsys_stream.errors import RecsysError
from recsys_stream.serving.topics import owner_of
from recsys_stream.settings import KafkaAccess
from recsys_stream.storage.log.admin import Admin
from recsys_stream.storage.log.batch import Batch
from recsys_stream.storage.log.cluster import Cluster, MissingTopicError
from recsys_stream.storage.log.kafka import DENIED, client_options
from recsys_stream.storage.log.log import Chunk
from recsys_stream.storage.log.partitions import Partition
from recsys_stream.storage.log.topics import topic_name
from recsys_stream.storage.redis.config import read_config
from recsys_stream.worker.kafka_fetch import Fetcher
from recsys_stream.worker.kafka_resume import TopicReplacedError, Topics, stored_positions
from recsys_stream.worker.schema_waits import SchemaWaits
from recsys_stream.worker.worker import REPORT_SECONDS, RETRY_SECONDS, Worker

Result = TypeVar("Result")
_CALL_SECONDS = 5.0  # How long a call into the client's thread may take. A judgement.
_FOLLOWING_SECONDS = 0.1  # How long the agent waits for more records before it hands back to Faust. A judgement.
_SETTINGS = {
    "enable_auto_commit": False,
    "auto_offset_reset": "none",  # Never jump over records in silence.
    "session_timeout_ms": 6000,  # The shortest that brokers allow by default.
    "heartbeat_interval_ms": 1000,
    "rebalance_timeout_ms": 9000,
    "metadata_max_age_ms": 5000,  # How soon added partitions are noticed.
}
_RESUME_AFTER = (OffsetOutOfRangeError, MissingTopicError, TopicReplacedError, TimeoutError)
"""What a fetch may raise that `_resume` either mends or explains."""


class BatchConsumer(Consumer):  # type: ignore[misc]
    """Hands the agent decoded batches, read from the offsets that are stored in Redis.

    Unless there is a backlog, it fetches only once the agent has set `handled`, so that a batch is all that has arrived
    during the one before.
    """

    def __init__(self, *args: Any, worker: Worker, access: KafkaAccess, admin: Admin, **kwargs: Any) -> None:
        self.worker = worker
        self.access = access
        self._admin = admin
        self._topics = Topics({}, set())
        self.waits = SchemaWaits(worker.readers)
        self.handled = asyncio.Event()
        """Clear from when a message is handed to the agent until the agent is done with it."""
        self.handled.set()
        self.is_handing_over = False
        """Whether a batch is on its way to the agent, so that the positions are ahead of those in Redis."""
        self._fetching = asyncio.Lock()
        self.polled_at = time.monotonic()
        self.failure: Exception | None = None
        """Once set, nothing more is fetched. Faust would log an error and carry on, so the app's owner raises it."""
        self._positions: dict[TopicPartition, int] = {}
        self._fetcher = Fetcher(admin, self._topics, {}, worker, self.waits)
        super().__init__(*args, **kwargs)

    @classmethod
    def install(cls, app: Any, **ours: Any) -> Any:
        """Make the Faust app use this class, with `ours` as further arguments, and return its consumer."""
        app.transport.Consumer = lambda *args, **kwargs: cls(*args, **ours, **kwargs)
        return app.consumer

    def positions(self) -> dict[Partition, int]:
        """Return where each of our partitions will stand once the batch under way is applied."""
        return {self._topics.partition(place): offset for place, offset in self._positions.items()}

    def notice(self, cluster: Cluster) -> None:
        """Start again from the stored offsets if a topic has been replaced, though no record has come from it."""
        if not self._topics.are_in(cluster):
            self._positions = {}
            self.worker.in_step = False

    async def check_group(self) -> None:
        """Tell Faust's client that the worker makes progress, and raise what keeps it out of its group."""
        if self._thread._consumer is not None:
            await self._call_in_thread(_check_group(self._kafka))

    async def share_positions(self) -> None:
        """Commit our positions to Kafka, each with the name of this system and this worker."""
        if not (self._positions and self.worker.in_step):
            return
        ours = replace(owner_of(read_config(self.worker.store)), worker=self.worker.name)
        commits = {}
        for place, offset in self._positions.items():
            owner = replace(ours, continues_format_1=self._topics.by_name[place.topic] in self._topics.continued)
            commits[place] = offset, owner.encode()
        await self._call_in_thread(self._kafka.commit(commits))

    def backlog(self) -> Iterator[Batch]:
        """Yield further batches that have been fetched, until it is time to let the event loop run again."""
        # After a rebalance Faust may be amid a fetch, whose records are not yet checked against a replaced topic.
        if self._fetching.locked() or not self.worker.in_step:
            return
        ends_at = time.monotonic() + REPORT_SECONDS
        for batch in self._fetched():
            yield batch
            if time.monotonic() >= ends_at:
                return

    def stop_fetching(self) -> None:
        """Give up all that is under way for the next batches."""
        self._fetcher.close()
        self.waits.close()

    async def getmany(self, timeout: float) -> AsyncIterator[tuple[TP, ConsumerMessage]]:
        """Yield at most one message, whose value is the next batch. Faust calls this in a loop."""
        await self.handled.wait()
        if self.failure:
            await self.sleep(timeout)
            return
        if not self.flow_active:
            await self.wait(self.can_resume_flow)
        batch = await self._poll(timeout)
        if batch is not None:
            self.handled.clear()
            self.is_handing_over = True
            place = self._kafka_partition(batch.chunks[0])
            yield place, self._message_of(batch, place)

    async def following(self) -> Batch | None:
        """Return the next batch to the agent itself, or None if that is Faust's turn again.

        While events keep coming, that spares each batch the half millisecond of Faust's way to the agent.
        """
        goes_on = self.flow_active and self.worker.in_step and not (self.failure or self.handled.is_set())
        return await self._poll(_FOLLOWING_SECONDS) if goes_on else None

    async def on_partitions_revoked(self, revoked: set[TP]) -> None:
        """Faust calls this when a rebalance begins."""
        self._forget_positions()
        await super().on_partitions_revoked(revoked)

    async def seek_to_committed(self) -> dict[TP, int]:
        """Faust calls this after a rebalance. `getmany` does the seeking, so that no fetch can overlap it."""
        self._forget_positions()
        return {}

    def verify_event_path(self, now: float, tp: TP) -> None:
        """Faust's check takes our unacknowledged messages for a stall. The app has its own watchdog."""

    async def _poll(self, timeout: float) -> Batch | None:
        """Return the next batch, or else seek to the stored offsets. A rebalance can make two callers meet here."""
        async with self._fetching:
            try:
                if self.worker.in_step:
                    batch = await self._next_batch(timeout)
                else:
                    await self._resume()
                    batch = None
            except (RecsysError, *DENIED) as error:
                self.failure = error
                return None
        self.polled_at = time.monotonic()
        return batch

    def _message_of(self, batch: Batch, place: TP) -> ConsumerMessage:
        """Wrap a batch as one Faust message. Faust routes it by its topic, and nothing reads its offset or time."""
        return ConsumerMessage(
            topic=place.topic,
            partition=place.partition,
            offset=0,
            timestamp=0.0,
            timestamp_type=0,
            headers=None,
            key=None,
            value=batch,
            checksum=None,
            serialized_key_size=0,
            serialized_value_size=0,
            tp=place,
            generation_id=self.app.consumer_generation_id,
        )

    def _forget_positions(self) -> None:
        # A rebalance may drop the message that is on its way to the agent.
        self.worker.in_step = False
        self._positions = {}
        self.is_handing_over = False
        self.handled.set()

    async def _resume(self) -> None:
        """Seek to the offsets in Redis. If that fails for now, the worker stays out of step and it is tried again."""
        self._fetcher.close()
        self._positions = {}
        worker = self.worker
        await asyncio.sleep(RETRY_SECONDS if worker.waiting else 0)
        places = list(self._kafka.assignment())
        # Set first, so that a rebalance during the calls below can clear it again.
        worker.in_step = True
        try:
            with worker.retry_transient():
                self._topics, positions = await stored_positions(self._admin, worker.store, places)
                await self._call_in_thread(_pause(self._kafka))
                self._fetcher = Fetcher(self._admin, self._topics, positions, worker, self.waits)
                self._positions = positions if worker.in_step else {}
        except DENIED:
            raise
        except (KafkaError, TimeoutError, MissingTopicError, TopicReplacedError):
            worker.in_step = False
            await asyncio.sleep(RETRY_SECONDS)

    async def _next_batch(self, timeout: float) -> Batch | None:
        """Fetch records unless some are left, and return their first batch."""
        try:
            await self._fetcher.fetch(timeout)
            return next(self._fetched(), None) if self.worker.in_step else None
        except BaseException as error:
            self.worker.in_step = False  # The fetcher may have moved past records that never got here.
            if not isinstance(error, _RESUME_AFTER):
                raise
            return None

    def _fetched(self) -> Iterator[Batch]:
        """Yield the batches that have been fetched, and move the positions past each."""
        for batch in self._fetcher.batches():
            for chunk in batch.chunks:
                self._positions[TopicPartition(*self._kafka_partition(chunk))] = chunk.end
            yield batch

    def _kafka_partition(self, chunk: Chunk) -> TP:
        return TP(topic_name(self.worker.store.namespace, chunk.topic), chunk.partition)

    @property
    def _kafka(self) -> Any:
        return self._thread._ensure_consumer()

    def _new_consumer_thread(self) -> Any:
        return _ClientThread(self, loop=self.loop, beacon=self.beacon)

    async def _call_in_thread(self, call: Coroutine[Any, Any, Result]) -> Result:
        running = asyncio.run_coroutine_threadsafe(call, self._thread.thread_loop)
        return await asyncio.wait_for(asyncio.wrap_future(running), _CALL_SECONDS)


class _ClientThread(AIOKafkaConsumerThread):  # type: ignore[misc]
    """Faust's consumer thread, with our own settings for Kafka's client."""

    def _create_consumer(self, loop: Any) -> Any:
        return AIOKafkaConsumer(**client_options(self.consumer.access), group_id=self.app.conf.id, **_SETTINGS)


async def _pause(kafka: Any) -> None:
    """Keep the client from fetching records that nobody would read."""
    kafka.pause(*kafka.assignment())


async def _check_group(kafka: Any) -> None:
    """Do what the client's own fetch would: it leaves its group after five minutes without one."""
    if kafka._coordinator is not None:
        with kafka._subscription.fetch_context():
            pass
        kafka._coordinator.check_errors()
