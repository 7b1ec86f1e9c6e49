"""CPU time for an event on a Redis Cluster of three masters, beside that on one Redis.

Both sides have one worker on Kafka, the default model, the same histories and the same server settings. The time is
that of the worker and of all its Redis servers together. Neither side has replicas.
"""

import os
import signal
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from confluent_kafka import Producer

from benchmarks.results import QUICK, Results
from benchmarks.testbed import COMMAND, cpu_seconds, until
from benchmarks.timing import ROUNDS
from benchmarks.workloads import further_events
from recsys_stream.cli.options import ConfigChanges
from recsys_stream.cli.startup import prepare_system
from recsys_stream.datasets import power_law_events
from recsys_stream.jobs.on_demand import import_events
from recsys_stream.local.kafka import running_kafka
from recsys_stream.local.process import Child
from recsys_stream.local.redis import running_redis
from recsys_stream.local.stack import environment
from recsys_stream.schema.table import EventTable
from recsys_stream.settings import KafkaAccess, System
from recsys_stream.storage.redis.connection import Store
from recsys_stream.storage.redis.workers import live_workers
from tests.cluster import running_cluster

Messages = list[dict[str, Any]]

# Events, users and items. Histories are as long as in the benchmark `pipeline`, and no user comes twice in a batch.
_SYNTHETIC = (20_000, 4_000, 500) if QUICK else (500_000, 12_000, 3_706)
_BACKLOG = 1000 if QUICK else 12_000
_RATE = 1000
_STEADY_EVENTS = 500 if QUICK else 2000
_LIST_AGE_SECONDS = 3600.0
"""No idle user's list falls due during a run."""


class Side(NamedTuple):
    """One system, with its running worker and its servers' processes."""

    store: Store
    worker: Child
    servers: list[Child]

    def applied(self) -> int:
        return self.store.counts()["events"]


class Used(NamedTuple):
    """Microseconds of CPU time for each event."""

    in_worker: float
    in_redis: float


@contextmanager
def running_side(system: System, servers: list[Child], past: EventTable) -> Iterator[Side]:
    store = Store.connect(system.redis, system.namespace)
    prepare_system(system, ConfigChanges({"max_list_age": _LIST_AGE_SECONDS}))
    with Child([*COMMAND, "worker"], environment(system), system.data_dir.with_suffix(".log")) as worker:
        until(lambda: any(beat.partitions for beat in live_workers(store)))
        import_events(system, past)
        yield Side(store, worker, servers)


def publish(producer: Producer, side: Side, message: dict[str, Any]) -> None:
    producer.produce(f"{side.store.namespace}.ratings", msgspec.json.encode(message), message["user"])


def as_backlog(producer: Producer, side: Side, messages: Messages) -> None:
    """Send all while the worker is paused, so that its batches are full."""
    os.kill(side.worker.pid, signal.SIGSTOP)
    for message in messages:
        publish(producer, side, message)
    producer.flush()
    os.kill(side.worker.pid, signal.SIGCONT)


def steadily(producer: Producer, side: Side, messages: Messages) -> None:
    """Send at a steady rate, so that a batch is the few events that arrived during the one before."""
    began = time.perf_counter()
    for sent, message in enumerate(messages):
        time.sleep(max(began + sent / _RATE - time.perf_counter(), 0))
        publish(producer, side, message)
    producer.flush()


def measure(producer: Producer, side: Side, send: Callable[..., None], messages: Messages) -> Used:
    target = side.applied() + len(messages)
    worker_before = cpu_seconds(side.worker)
    redis_before = cpu_seconds(*side.servers)
    send(producer, side, messages)
    until(lambda: side.applied() >= target, pause=0.05)
    return Used(
        in_worker=1e6 * (cpu_seconds(side.worker) - worker_before) / len(messages),
        in_redis=1e6 * (cpu_seconds(*side.servers) - redis_before) / len(messages),
    )


def record(results: Results, load: str, rounds: list[dict[str, Used]]) -> None:
    for name in ("one", "cluster"):
        results.record(f"{load}, {name}: worker", [used[name].in_worker for used in rounds], "µs")
        results.record(f"{load}, {name}: Redis", [used[name].in_redis for used in rounds], "µs")
    results.record_ratio(load, [sum(used["cluster"]) for used in rounds], [sum(used["one"]) for used in rounds])


def main() -> None:
    past = power_law_events(*_SYNTHETIC)
    stream = further_events(past)
    with Results("cluster") as results, ExitStack() as running:
        folder = Path(running.enter_context(tempfile.TemporaryDirectory()))
        kafka = KafkaAccess(running.enter_context(running_kafka(folder / "kafka")).address)
        redis = running.enter_context(running_redis(folder / "redis"))
        cluster = running.enter_context(running_cluster(folder / "nodes"))
        places = {"one": (redis.url, [redis]), "cluster": (cluster.url, [node.process for node in cluster.nodes])}
        sides = {
            name: running.enter_context(running_side(System(folder / name, url, name, kafka=kafka), servers, past))
            for name, (url, servers) in places.items()
        }
        at_once = {"linger.ms": 0, "max.in.flight": 1, "socket.nagle.disable": True}
        producer = Producer({"bootstrap.servers": kafka.servers, "log_level": 0, **at_once})
        for load, send, size in (("backlog", as_backlog, _BACKLOG), ("steady", steadily, _STEADY_EVENTS)):
            # The sides take turns at the same events. The first round only warms them up.
            turns = [list(islice(stream, size)) for _ in range(ROUNDS + 1)]
            rounds = [{name: measure(producer, side, send, turn) for name, side in sides.items()} for turn in turns]
            record(results, load, rounds[1:])


if __name__ == "__main__":
    main()
