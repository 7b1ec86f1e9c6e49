"""A seeded stream through real Kafka and Redis, with faults striking while it runs."""

import os
import random
import resource
import shutil
import signal
import subprocess
import threading
import time
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass

import redis
from confluent_kafka.admin import AdminClient, NewPartitions

from recsys_stream.datasets import power_law_events
from recsys_stream.errors import RecsysError
from recsys_stream.local.kafka import running_kafka
from recsys_stream.local.process import Child
from recsys_stream.local.redis import running_redis
from recsys_stream.local.stack import environment
from recsys_stream.settings import KafkaAccess, System
from recsys_stream.store.workers import live_workers
from tests.harness import COMMAND, Observer, eventually, messages, plain_state
from tests.kafka import applied, produce, producer_for

PAST_THE_SESSION_TIMEOUT = 8
# A restore waits for a running retrain, so full-length ones would only make the run slow.
BRIEF_TRAINING = "ranking.learn = false\ntaste.sweeps = 2\nrating.sweeps = 2"


@dataclass
class Report:
    events: int
    faults: Counter
    lost: int
    counted_twice: int
    wrong_counts: int
    recoveries: list
    """Seconds from a worker's death until every event sent just after it was in the lists."""


class Scenario(Observer):
    def __init__(self, folder, redis_server, kafka_server, running, seed):
        super().__init__(System(folder, redis_server.url, kafka=KafkaAccess(kafka_server.address)))
        self.folder, self.redis, self.kafka, self.rng = folder, redis_server, kafka_server, random.Random(seed)
        self.env, self.recoveries, self.partitions = environment(self.system), [], 8
        self.producer, self.sent, self.waiting = producer_for(kafka_server.address), [], []
        self.workers = [self._part("worker") for _ in range(2)]
        (folder / "settings.toml").write_text(BRIEF_TRAINING)
        self.retrain = self._part("retrain", "--every", "20s", "--settings", folder / "settings.toml")
        self.wanted, self.turn = {*self.workers, self.retrain}, threading.RLock()
        for part in self.wanted:
            running.enter_context(part)
        running.enter_context(self._supervising())

    def send(self, count):
        """A fifth go with no key, so that a user's events meet on several partitions."""
        events, self.waiting = self.waiting[:count], self.waiting[count:]
        produce(self.system, events[len(events) // 5 :], producer=self.producer)
        produce(self.system, events[: len(events) // 5], keyed=False, producer=self.producer)
        self.sent += events

    def caught_up(self):
        """The events are applied, and every worker that should run is consuming."""
        with suppress(redis.RedisError, RecsysError):
            consuming = {b.worker.rpartition("-")[2] for b in live_workers(self.store) if b.partitions}
            workers = {str(worker.pid) for worker in self.workers if worker in self.wanted}
            return applied(self) == len(self.sent) and workers <= consuming
        return False

    def kill_worker(self, count):
        self.send(count // 2)
        self._kill(self._some_worker())
        died = time.monotonic()
        self.send(count - count // 2)
        eventually(lambda: applied(self) == len(self.sent), 300)
        self.recoveries.append(time.monotonic() - died)

    def kill_retrain(self, count):
        job = self._part("retrain")
        with job:
            self.send(count)
            eventually(lambda: self.store.redis.exists(self.store.keys.retrain_lock) or not job.alive(), 300)
            time.sleep(self.rng.uniform(0, 1))
            job.kill()
            self._kill(self.retrain)

    def kill_redis(self, count):
        self.send(count)
        self.redis.kill()
        self.redis.start()

    def kill_broker(self, count):
        sending = threading.Thread(target=self.send, args=(count,))
        sending.start()
        time.sleep(self.rng.uniform(0, 0.05))
        self.kafka.kill()
        self.kafka.start()
        sending.join()

    def worker_joins_or_leaves(self, count):
        self.send(count // 2)
        with self.turn:
            self.wanted ^= {self.workers[1]}
            (self.workers[1].start if self.workers[1] in self.wanted else self.workers[1].stop)()
        self.send(count - count // 2)

    def pause_worker(self, count):
        self.send(count // 2)
        os.kill(pid := self._some_worker().pid, signal.SIGSTOP)
        self.send(count - count // 2)
        time.sleep(PAST_THE_SESSION_TIMEOUT)
        os.kill(pid, signal.SIGCONT)

    def redis_comes_back_older(self, count):
        files, copy = self.folder / "redis" / "appendonlydir", self.folder / "older"
        self.redis.kill()
        shutil.copytree(files, copy)
        self.redis.start()
        self.send(count)
        eventually(self.caught_up, 300)
        self.redis.kill()
        shutil.rmtree(files)
        copy.rename(files)
        self.redis.start()

    def redis_comes_back_empty(self, count):
        self.send(count)
        self.redis.kill()
        shutil.rmtree(self.folder / "redis" / "appendonlydir")
        self.redis.start()

    def redis_runs_out_of_memory(self, count):
        self.send(count // 2)
        self.store.redis.config_set("maxmemory", 1)
        self.send(count - count // 2)
        time.sleep(1)
        self.store.redis.config_set("maxmemory", 0)

    def disk_fills_while_publishing(self, count):
        """A limit on file size fails the retrain's writes as a full disk would, and needs no mount."""

        def limit():
            resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

        self.send(count)
        done = subprocess.run([COMMAND, "retrain"], env=os.environ | self.env, preexec_fn=limit, capture_output=True)
        assert done.returncode == 1, done
        assert b"cannot write" in done.stderr, done.stderr

    def add_partitions(self, count):
        self.partitions += 1
        admin, topic = AdminClient({"bootstrap.servers": self.kafka.address, "log_level": 0}), "recsys.ratings"
        admin.create_partitions([NewPartitions(topic, self.partitions)])[topic].result()
        eventually(lambda: len(self.producer.list_topics(topic).topics[topic].partitions) == self.partitions)
        self.send(count)

    FAULTS = (
        kill_worker,
        kill_retrain,
        kill_redis,
        kill_broker,
        worker_joins_or_leaves,
        pause_worker,
        redis_comes_back_older,
        redis_comes_back_empty,
        redis_runs_out_of_memory,
        disk_fills_while_publishing,
        add_partitions,
    )

    def _part(self, *arguments):
        return Child([COMMAND, *arguments], self.env, self.folder / "parts.log")

    def _some_worker(self):
        return self.rng.choice([worker for worker in self.workers if worker in self.wanted])

    def _kill(self, part):
        with self.turn:
            part.kill()

    @contextmanager
    def _supervising(self):
        stop = threading.Event()

        def start_the_dead():
            while not stop.wait(0.1):
                with self.turn:
                    for part in self.wanted:
                        part.start()

        (thread := threading.Thread(target=start_the_dead)).start()
        try:
            yield
        finally:
            stop.set()
            thread.join()


def run_faults(folder, n_events, n_faults, seed=0, say=lambda line: None):
    """Every kind of fault strikes once, in a seeded order, before any strikes again."""
    events = messages(power_law_events(n_events, max(n_events // 100, 200), 1000, seed))
    with ExitStack() as running:
        servers = [
            running.enter_context(start(folder / n))
            for n, start in (("redis", running_redis), ("kafka", running_kafka))
        ]
        scenario, share = Scenario(folder, *servers, running, seed), len(events) // (n_faults + 1)
        # Some events come again as other ratings, so that applying one twice or out of turn would show.
        again = [e | {"rating": 1.0, "timestamp": e["timestamp"] + 1} for e in scenario.rng.sample(events, share // 2)]
        scenario.waiting = events + again
        scenario.rng.shuffle(scenario.waiting)
        eventually(scenario.caught_up, 300)
        scenario.send(share + len(again))
        kinds, struck = Scenario.FAULTS, Counter()
        order = [fault for _ in range(0, n_faults, len(kinds)) for fault in scenario.rng.sample(kinds, len(kinds))]
        for fault in order[:n_faults]:
            eventually(scenario.caught_up, 300)
            say(f"{struck.total() + 1:4} {time.strftime('%X')} {fault.__name__}")
            fault(scenario, share)
            struck[fault.__name__] += 1
        scenario.send(len(scenario.waiting))
        eventually(scenario.caught_up, 300)
        return _compare(scenario, struck)


def _compare(scenario, struck):
    found, expected = scenario.state(), plain_state(scenario.sent)
    entries, wanted = (
        Counter((u, e) for u, history in s["histories"].items() for e in history) for s in (found, expected)
    )
    surplus = scenario.store.counts()["events"] - len(scenario.sent)
    return Report(
        events=len(scenario.sent),
        faults=struck,
        lost=(wanted - entries).total() + max(-surplus, 0),
        counted_twice=(entries - wanted).total() + max(surplus, 0),
        wrong_counts=len(found["counts"].items() ^ expected["counts"].items()),
        recoveries=scenario.recoveries,
    )
