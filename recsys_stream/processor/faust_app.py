"""The worker on Kafka: a Faust app with one agent."""

import asyncio
import tempfile
import threading
import time
from collections.abc import AsyncIterable
from contextlib import suppress

import faust
from aiokafka.errors import KafkaError

from recsys_stream.broker.kafka import KafkaLog, ensure_topics, partition_name
from recsys_stream.broker.log import CONSUMED, DEAD_LETTERS, RATINGS
from recsys_stream.broker.topics import topic_name
from recsys_stream.errors import ServiceError
from recsys_stream.processor.batch import Batch
from recsys_stream.processor.faust_consumer import BatchConsumer
from recsys_stream.processor.worker import IDLE_SECONDS, REPORT_SECONDS, RETRY_SECONDS, Worker
from recsys_stream.settings import KafkaAccess
from recsys_stream.store.dead_letters import mark_forwarded, unforwarded
from recsys_stream.telemetry import log

_STUCK_SECONDS = 60.0
_STOP_SECONDS = 5.0
_FORWARD_BATCH = 1000
# Long enough for a batch that has been fetched to reach the agent before the next piece of the refresh starts.
_YIELD_SECONDS = 0.001


async def run_faust(worker: Worker, access: KafkaAccess, stop: threading.Event) -> None:
    cluster = await ensure_topics(access, worker.store.keys.namespace)
    with tempfile.TemporaryDirectory() as unused_by_us:
        await _Run(worker, access, cluster, unused_by_us).until(stop)


class _NoProducer(faust.App.BootStrategy):  # type: ignore[misc]
    enable_kafka_producer = False


class _App(faust.App):  # type: ignore[misc]
    BootStrategy = _NoProducer


class _Run:
    def __init__(self, worker: Worker, access: KafkaAccess, cluster: str, datadir: str) -> None:
        namespace = worker.store.keys.namespace
        self._worker, self._cluster, self._log = worker, cluster, KafkaLog(access, namespace)
        self._lag = 0
        self._app = _App(
            f"{namespace}-worker",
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
        topics = self._app.topic(*(topic_name(namespace, topic) for topic in CONSUMED), acks=False)
        self._app.agent(topics, name="apply")(lambda fetches: self._apply(fetches))
        self._app.finalize()
        self._consumer = BatchConsumer.install(self._app, worker=worker, access=access, cluster=cluster)

    async def until(self, stop: threading.Event) -> None:
        jobs = (self._app.start(), self._keep_up(), self._watch(), self._forward_dead_letters())
        tasks = [asyncio.ensure_future(job) for job in jobs]
        try:
            while not stop.is_set():
                await asyncio.sleep(IDLE_SECONDS)
                failures = [task.exception() for task in tasks if task.done()]
                for failure in filter(None, (self._consumer.failure, self._app.crash_reason, *failures)):
                    raise failure
        finally:
            for task in tasks:
                task.cancel()
            self._consumer.handled.set()
            await asyncio.wait(map(asyncio.ensure_future, (self._app.stop(), self._log.close())), timeout=_STOP_SECONDS)

    async def _apply(self, fetches: AsyncIterable[list[Batch]]) -> None:
        """The agent."""
        async for batches in fetches:
            try:
                with self._worker.patiently():
                    self._worker.apply(batches, meanwhile=self._consumer.fetch_ahead)
            except Exception as error:
                self._consumer.failure = error
            self._consumer.handled.set()

    async def _keep_up(self) -> None:
        worker, consumer = self._worker, self._consumer
        while True:
            more = False
            with worker.patiently():
                more, positions = worker.keep_up(), consumer.positions()
                if worker.report_is_due(len(positions)):
                    worker.check(positions if consumer.handled.is_set() else {})
                    worker.report(len(positions), self._lag)
            await asyncio.sleep(_YIELD_SECONDS if more else RETRY_SECONDS if worker.waiting else IDLE_SECONDS)

    async def _watch(self) -> None:
        """Measure the lag, and stop a consumer that lives on but consumes nothing, as happens after some errors."""
        consumer, positions, moved_at = self._consumer, dict[str, int](), time.monotonic()
        while True:
            await asyncio.sleep(REPORT_SECONDS)
            behind = False
            with suppress(KafkaError, TimeoutError):
                self._lag = await consumer.lag() if consumer.positions() else 0
                behind = self._lag > 0
                await consumer.share_positions()
            if not behind or self._worker.waiting or positions != consumer.positions():
                positions, moved_at = consumer.positions(), time.monotonic()
            if time.monotonic() - min(moved_at, consumer.polled_at) > _STUCK_SECONDS:
                raise ServiceError(f"nothing came from Kafka for {_STUCK_SECONDS:.0f} s; stopping, to be restarted")

    async def _forward_dead_letters(self) -> None:
        """Copy dead letters from Redis to their topic. The owner of the first partition does it for all workers."""
        first, store = partition_name(self._cluster, RATINGS, 0), self._worker.store
        while True:
            await asyncio.sleep(RETRY_SECONDS)
            try:
                with self._worker.patiently():
                    while first in self._consumer.positions() and (letters := unforwarded(store, _FORWARD_BATCH)):
                        await self._log.append(DEAD_LETTERS, [("", value) for _, value in letters])
                        mark_forwarded(store, letters[-1][0])
            except ServiceError as error:
                log.warning("dead letters wait in Redis", cause=str(error))
