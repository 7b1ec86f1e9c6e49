"""The worker on Kafka: a Faust app with one agent, which applies batches, and three loops beside it.

The loops do the worker's background work, watch Kafka, and forward dead letters. All four share one event loop, so none
interrupts another's work on Redis. `faust_consumer.py` fetches the batches.
When the sources change, or the topic of one appears or goes, a new app takes over.
"""

import asyncio
import tempfile
import threading
import time
from collections.abc import AsyncIterable
from itertools import chain

import faust
from aiokafka.errors import KafkaError

from recsys_stream.errors import ServiceError
from recsys_stream.settings import KafkaAccess
from recsys_stream.storage.log.admin import Admin
from recsys_stream.storage.log.batch import Batch
from recsys_stream.storage.log.cluster import Cluster, MissingTopicError
from recsys_stream.storage.log.kafka import DENIED, KafkaLog, ensure_topics, forbid_topic_creation, open_admin
from recsys_stream.storage.log.log import CONSUMED, DEAD_LETTERS, RATINGS
from recsys_stream.storage.log.partitions import check_cluster
from recsys_stream.storage.log.topics import group_name, topic_name
from recsys_stream.storage.redis.dead_letters import mark_forwarded, unforwarded
from recsys_stream.storage.redis.offsets import stored_offsets
from recsys_stream.telemetry import log
from recsys_stream.worker.faust_consumer import BatchConsumer
from recsys_stream.worker.topic_watch import Lag, TopicWatch
from recsys_stream.worker.worker import IDLE_SECONDS, REPORT_SECONDS, RETRY_SECONDS, Worker

CREATE_AFTER_SECONDS = 10.0
"""How long a deleted topic stays missing before a worker creates it: time for a script to create it its own way."""
# These three are judgements.
_STUCK_SECONDS = 60.0  # A consumer that makes no progress for this long is stopped, to be restarted.
_STOP_SECONDS = 5.0  # How long a shutdown waits for Faust and the producer.
_FORWARD_BATCH = 1000  # The dead letters that are sent at a time.
# Long enough for a batch that has been fetched to reach the agent before the next piece of the refresh starts.
_YIELD_SECONDS = 0.001


async def run_faust(worker: Worker, access: KafkaAccess, stop: threading.Event) -> None:
    """Create the topics if they are missing, and consume them until `stop` is set or something fails."""
    namespace = worker.store.namespace
    forbid_topic_creation()
    await ensure_topics(access, namespace)
    while not stop.is_set():
        worker.follow_sources()
        async with open_admin(access, namespace, worker.readers) as admin:
            topics = set(CONSUMED) | _sources_in(await admin.describe())
            # Faust wants a folder for its tables, though this app has none.
            with tempfile.TemporaryDirectory() as datadir:
                await _FaustDriver(worker, access, admin, topics, datadir).run_until(stop)


def _sources_in(cluster: Cluster) -> set[str]:
    """Return the sources' topics that exist."""
    return {topic for topic, state in cluster.topics.items() if state.identity.is_source}


class _NoProducer(faust.App.BootStrategy):  # type: ignore[misc]
    """Keeps Faust from starting its producer: dead letters go through `KafkaLog`."""

    enable_kafka_producer = False


class _App(faust.App):  # type: ignore[misc]
    BootStrategy = _NoProducer


class _FaustDriver:
    """One run of the Faust app, with the loops beside it."""

    def __init__(self, worker: Worker, access: KafkaAccess, admin: Admin, topics: set[str], datadir: str) -> None:
        namespace = worker.store.namespace
        self._worker = worker
        self._access = access
        self._admin = admin
        self._log = KafkaLog(access, namespace)
        self._topic_watch = TopicWatch(admin, worker.store)
        self._topics = topics
        self._has_other_topics = False
        self._lag = Lag()
        self._missing_since: float | None = None
        self._app = _App(
            group_name(namespace),
            broker=[f"kafka://{server.strip()}" for server in access.servers.split(",")],
            datadir=datadir,
            loop=asyncio.get_running_loop(),
            web_enabled=False,
            topic_disable_leader=True,
            topic_allow_declare=False,
            stream_recovery_delay=0.0,
            stream_wait_empty=False,
            key_serializer="raw",
            value_serializer="raw",
        )
        channel = self._app.topic(*(topic_name(namespace, topic) for topic in sorted(topics)), acks=False)
        self._app.agent(channel, name="apply")(lambda fetches: self._apply(fetches))
        self._app.finalize()
        self._consumer = BatchConsumer.install(self._app, worker=worker, access=access, admin=admin)

    async def run_until(self, stop: threading.Event) -> None:
        """Start the app and the loops, and stop them all when `stop` is set, any fails, or the sources change."""
        jobs = (self._app.start(), self._keep_up(), self._watch(), self._forward_dead_letters())
        tasks = [asyncio.ensure_future(job) for job in jobs]
        try:
            while not (stop.is_set() or self._has_other_topics or self._worker.has_outdated_sources):
                await asyncio.sleep(IDLE_SECONDS)
                failures = [task.exception() for task in tasks if task.done()]
                for failure in filter(None, (self._consumer.failure, self._app.crash_reason, *failures)):
                    raise failure
        finally:
            for task in tasks:
                task.cancel()
            self._consumer.handled.set()
            self._consumer.stop_fetching()
            await asyncio.wait(map(asyncio.ensure_future, (self._app.stop(), self._log.close())), timeout=_STOP_SECONDS)

    async def _apply(self, fetches: AsyncIterable[Batch]) -> None:
        """The agent. Each message is the first batch of a fetch, and it goes on to those that follow at once."""
        consumer = self._consumer
        async for first in fetches:
            consumer.is_handing_over = False
            batch: Batch | None = first
            try:
                while batch is not None:
                    with self._worker.retry_transient():
                        self._worker.apply(chain([batch], consumer.backlog()))
                    batch = await consumer.following()
            except Exception as error:
                consumer.failure = error
            consumer.handled.set()

    async def _keep_up(self) -> None:
        """Do the worker's background work and write its heartbeat, for ever."""
        worker = self._worker
        consumer = self._consumer
        while True:
            more = False
            with worker.retry_transient():
                more = worker.keep_up()
                positions = consumer.positions()
                if worker.report_is_due(len(positions)):
                    offsets = {partition.name: offset for partition, offset in positions.items()}
                    worker.check({} if consumer.is_handing_over else offsets)
                    of_sources = sum(partition.identity.is_source for partition in positions)
                    lag = self._lag
                    worker.report(len(positions), lag.total, lag.blocked, of_sources, lag.by_topic)
            if more:
                await asyncio.sleep(_YIELD_SECONDS)
            else:
                await asyncio.sleep(RETRY_SECONDS if worker.waiting else IDLE_SECONDS)

    async def _watch(self) -> None:
        """Measure the lag, and stop a consumer that lives on but consumes nothing, as happens after some errors."""
        consumer = self._consumer
        positions = consumer.positions()
        moved_at = time.monotonic()
        while True:
            await asyncio.sleep(REPORT_SECONDS)
            behind = False
            try:
                with self._worker.retry_transient():
                    await self._look_at_kafka()
                    behind = self._lag.total > self._lag.blocked
            except DENIED:
                raise
            except (KafkaError, TimeoutError):
                pass  # Kafka is away or rebalancing, and its client logs that.
            if not behind or self._worker.waiting or positions != consumer.positions():
                positions = consumer.positions()
                moved_at = time.monotonic()
            if time.monotonic() - min(moved_at, consumer.polled_at) > _STUCK_SECONDS:
                raise ServiceError(f"nothing came from Kafka for {_STUCK_SECONDS:.0f} s; stopping, to be restarted")

    async def _look_at_kafka(self) -> None:
        """Check the group and the topics, measure the lag, and commit our positions for lag tools."""
        consumer = self._consumer
        await consumer.check_group()
        cluster = await self._admin.describe()
        self._has_other_topics = _sources_in(cluster) != self._topics.difference(CONSUMED)
        waiting = consumer.waits.problems.copy()
        self._topic_watch.check_sources(cluster, self._worker.readers, waiting)
        try:
            consumer.notice(cluster)
            self._missing_since = None
            self._lag = await self._topic_watch.measure_lag(cluster, consumer.positions(), waiting)
            await consumer.share_positions()
            await self._topic_watch.inspect(cluster)
        except MissingTopicError as error:
            check_cluster(cluster.id, stored_offsets(self._worker.store))
            await self._create_topics_in_time(error)

    async def _create_topics_in_time(self, error: MissingTopicError) -> None:
        """Create a deleted topic again, once it has been missing for CREATE_AFTER_SECONDS."""
        if self._missing_since is None:
            self._missing_since = time.monotonic()
            log.warning("a topic has been deleted", cause=str(error), creating_it_in=CREATE_AFTER_SECONDS)
        if time.monotonic() - self._missing_since >= CREATE_AFTER_SECONDS:
            await ensure_topics(self._access, self._worker.store.namespace)

    def _has_first_partition(self) -> bool:
        partitions = self._consumer.positions()
        return any(partition.identity.topic == RATINGS and partition.number == 0 for partition in partitions)

    async def _forward_dead_letters(self) -> None:
        """Copy dead letters from Redis to their topic. The owner of the first partition does it for all workers."""
        store = self._worker.store
        while True:
            await asyncio.sleep(RETRY_SECONDS)
            try:
                with self._worker.retry_transient():
                    while self._has_first_partition():
                        letters = unforwarded(store, _FORWARD_BATCH)
                        if not letters:
                            break
                        await self._log.append(DEAD_LETTERS, [("", value) for _, value in letters])
                        last_id, _ = letters[-1]
                        mark_forwarded(store, last_id)
            except ServiceError as error:
                log.warning("dead letters wait in Redis", cause=str(error))
