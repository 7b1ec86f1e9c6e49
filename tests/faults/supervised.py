"""A system on real Kafka and Redis, whose parts are started again when they die, and the events that it is sent."""

import os
import random
import threading
from contextlib import ExitStack, contextmanager, suppress

import redis

from recsys_stream.errors import RecsysError
from recsys_stream.local.kafka import running_kafka
from recsys_stream.local.process import Child
from recsys_stream.local.redis import running_redis
from recsys_stream.local.stack import environment
from recsys_stream.settings import KafkaAccess, System
from recsys_stream.storage.redis.workers import live_workers
from tests.failover import Address
from tests.harness import COMMAND, Observer, run
from tests.kafka import applied, produce, producer_for

# A restore waits for a running retrain, so full-length ones would only make the run slow.
BRIEF_TRAINING = "ranking.learn = false\ntaste.sweeps = 2\nrating.sweeps = 2"


class SupervisedSystem(Observer):
    def __init__(self, folder, running, seed):
        self.folder = folder
        self.rng = random.Random(seed)
        super().__init__(self._start_servers(running))
        self.env = environment(self.system)
        self.producer = producer_for(self.system.kafka.servers)
        self.partitions = 8
        self.recoveries = []
        self.waiting = []
        self.sent = []
        """The events that make up the right histories."""
        self.outdated = 0
        """How many more were sent, which must leave no trace in the histories."""
        self.in_topic = 0
        """How many records the present topic has."""
        self.workers = [self._part("worker") for _ in range(2)]
        (folder / "settings.toml").write_text(BRIEF_TRAINING)
        self.retrain = self._part("retrain", "--every", "20s", "--settings", folder / "settings.toml")
        self.supervised = {*self.workers, self.retrain}
        """The processes that should be running. A thread restarts any of them that has died."""
        self.lock = threading.RLock()
        for part in self.supervised:
            running.enter_context(part)
        running.enter_context(self._supervising())

    def _start_servers(self, running):
        self.redis_folder = self.folder / "redis-0"
        self.redis_running = running.enter_context(ExitStack())
        self.redis = self.redis_running.enter_context(running_redis(self.redis_folder))
        # The parts reach Redis through an address that a failover can move.
        self.address = running.enter_context(Address(self.redis.port))
        self.kafka = running.enter_context(running_kafka(self.folder / "kafka"))
        return System(self.folder, self.address.url, kafka=KafkaAccess(self.kafka.address))

    def send(self, count):
        """A fifth go with no key, so that a user's events meet on several partitions."""
        events = self.waiting[:count]
        self.waiting = self.waiting[count:]
        produce(self.system, events[len(events) // 5 :], producer=self.producer)
        produce(self.system, events[: len(events) // 5], keyed=False, producer=self.producer)
        self.sent += events
        self.in_topic += len(events)

    def caught_up(self):
        """The events are applied, and every worker that should run is consuming."""
        with suppress(redis.RedisError, RecsysError):
            consuming = {b.worker.rpartition("-")[2] for b in live_workers(self.store) if b.partitions}
            workers = {str(worker.pid) for worker in self.workers if worker in self.supervised}
            return applied(self) == self.in_topic and workers <= consuming
        return False

    def _part(self, *arguments):
        return Child([COMMAND, *arguments], self.env, self.folder / "parts.log")

    def _run(self, *arguments):
        run(*arguments, env=os.environ | self.env)

    def _some_worker(self):
        return self.rng.choice([worker for worker in self.workers if worker in self.supervised])

    def _kill(self, part):
        with self.lock:
            part.kill()

    @contextmanager
    def _supervising(self):
        stop = threading.Event()

        def restart_dead_parts():
            while not stop.wait(0.1):
                with self.lock:
                    for part in self.supervised:
                        part.start()

        thread = threading.Thread(target=restart_dead_parts)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()
