"""A system on real Kafka and real Redis whose worker runs in a thread, which starts much sooner than a process."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from itertools import count

from recsys_stream.cli.options import ConfigChanges
from recsys_stream.cli.startup import prepare_system
from recsys_stream.monitoring.alerts import alerts_of
from recsys_stream.monitoring.status import read_status
from recsys_stream.serving.publisher import Publisher
from recsys_stream.settings import KafkaAccess
from recsys_stream.worker.faust_app import run_faust
from recsys_stream.worker.worker import Worker
from tests.harness import Observer, eventually, plain_state
from tests.kafka import produce

_WORKER_NUMBERS = count()


class OnKafka(Observer):
    def __init__(self, system, address):
        super().__init__(replace(system, kafka=KafkaAccess(address)))
        self.topic = f"{system.namespace}.ratings"
        self.group = f"{system.namespace}-worker"
        self.sent = []

    def join(self, **options):
        """What each part does when it starts."""
        prepare_system(self.system, ConfigChanges(), **options)

    @contextmanager
    def worker(self, **options):
        """Yields the future of a running worker."""
        self.join(**options)
        worker = Worker(self.system)
        worker.name = f"worker-{next(_WORKER_NUMBERS)}"
        stop = threading.Event()
        with ThreadPoolExecutor(1) as pool:
            running = pool.submit(asyncio.run, run_faust(worker, self.system.kafka, stop))
            try:
                yield running
            finally:
                stop.set()
        worker.leave()

    def failure(self, **options):
        """The message with which a worker stops."""
        with self.worker(**options) as running:
            return str(running.exception(30))

    def new_events(self, number):
        """Synthetic ratings, each by a new user."""
        numbers = range(len(self.sent), len(self.sent) + number)
        events = [{"user": f"u{n}", "item": f"i{n % 7}", "rating": 4.0, "timestamp": 1000 + n} for n in numbers]
        self.sent += events
        return events

    def send(self, number):
        produce(self.system, self.new_events(number))

    def await_all(self):
        """Wait until the workers have read the whole log. Every event sent must then have counted exactly once."""

        async def drain():
            async with Publisher(self.system) as publisher:
                return await publisher.applied(await publisher.log.ends(), 40)

        assert asyncio.run(drain())
        assert self.store.counts().get("events") == len(self.sent)
        assert self.state() == plain_state(self.sent)

    def status(self):
        return read_status(self.system, self.store)

    def alerts(self):
        return {alert.name: alert.message for alert in alerts_of(self.status())}

    def await_alert(self, name):
        return eventually(lambda: self.alerts().get(name), 30)
