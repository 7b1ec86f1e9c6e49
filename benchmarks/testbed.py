"""Real Kafka and real Redis, loaded with the same synthetic histories for us and for the peer pipeline."""

import asyncio
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
import numpy as np
import scipy.sparse as sp
from confluent_kafka import Producer
from implicit.cpu.als import AlternatingLeastSquares
from threadpoolctl import threadpool_limits

from benchmarks import peer_pipeline
from recsys_stream.broker.kafka import ensure_topics
from recsys_stream.cli.options import Shared
from recsys_stream.cli.parts import join
from recsys_stream.datasets import power_law_events
from recsys_stream.local.kafka import running_kafka
from recsys_stream.local.process import Child
from recsys_stream.local.redis import running_redis
from recsys_stream.local.stack import Plan, Stack, environment, running_stack
from recsys_stream.refresh.jobs import import_events
from recsys_stream.refresh.state import prepare
from recsys_stream.schema.table import EventTable
from recsys_stream.settings import LOCAL_KAFKA, KafkaAccess, System
from recsys_stream.store.connection import Store
from recsys_stream.store.workers import live_workers

# So many users that none appears twice in a batch, where merging their events would flatter the figures.
EVENTS, USERS, ITEMS = 1_000_000, 24_000, 3_706
COMMAND = (sys.executable, "-m", "recsys_stream")


@contextmanager
def local_stack(*, kafka: bool = False) -> Iterator[Stack]:
    """What `up` starts, in a temporary folder and with no retrain schedule."""
    with tempfile.TemporaryDirectory() as folder:
        system = System(Path(folder), "", kafka=KafkaAccess(LOCAL_KAFKA) if kafka else None)
        with running_stack(Plan(system), lambda system: join(system, Shared({}))) as stack:
            yield stack


def until(check: Callable[[], object], pause: float = 0.01, patience: float = 600) -> None:
    deadline = time.monotonic() + patience
    while not check():
        if time.monotonic() > deadline:
            raise TimeoutError("the system under test made no progress")
        time.sleep(pause)


@dataclass
class Testbed:
    system: System
    store: Store
    events: EventTable
    producer: Producer
    _turn: int = 0
    _rng: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    def command(self, *arguments: str, niceness: int = 0) -> Child:
        log = self.system.data_dir / "parts.log"
        return Child([*COMMAND, *arguments], environment(self.system), log, niceness=niceness)

    def peer(self, mode: str) -> Child:
        places = self.system.kafka.servers, self.system.redis, self.system.data_dir / "peer.npz"
        command = [sys.executable, "-m", "benchmarks.peer_pipeline", mode, *places]
        return Child(command, log=self.system.data_dir / "peer.log")

    @contextmanager
    def workers(self, count: int = 1) -> Iterator[list[Child]]:
        with ExitStack() as running:
            workers = [running.enter_context(self.command("worker")) for _ in range(count)]
            until(lambda: sum(beat.partitions > 0 for beat in live_workers(self.store)) == count)
            yield workers

    def next_events(self, count: int) -> list[tuple[str, bytes]]:
        """Keys and values: every user in turn, with items as popular as in the histories."""
        events, first = self.events, self._turn
        self._turn += count
        users = (events.user_ids[turn % len(events.user_ids)] for turn in range(first, self._turn))
        rows = self._rng.integers(len(events), size=count)
        return [
            (user, msgspec.json.encode({"user": user, "item": events.item_ids[item], "rating": rating}))
            for user, item, rating in zip(
                users, events.items[rows].tolist(), events.ratings[rows].tolist(), strict=True
            )
        ]

    def applied(self) -> int:
        return self.store.counts()["events"]

    def applied_by_peer(self) -> int:
        return int(self.store.redis.get(peer_pipeline.DONE) or 0)


@contextmanager
def testbed() -> Iterator[Testbed]:
    with ExitStack() as running:
        folder = Path(running.enter_context(tempfile.TemporaryDirectory()))
        redis = running.enter_context(running_redis(folder / "redis"))
        access = KafkaAccess(running.enter_context(running_kafka(folder / "kafka")).address)
        system, store = System(folder, redis.url, kafka=access), Store.connect(redis.url)
        prepare(system, store)
        for namespace in (system.namespace, "peer"):
            asyncio.run(ensure_topics(access, namespace))
        # This broker syncs its disk for each request, so without a limit in flight they would queue up, not batch.
        at_once = {"linger.ms": 0, "max.in.flight": 1, "socket.nagle.disable": True}
        producer = Producer({"bootstrap.servers": access.servers, "log_level": 0, **at_once})
        bed = Testbed(system, store, power_law_events(EVENTS, USERS, ITEMS), producer)
        with bed.workers():
            import_events(system, bed.events)
        _load_peer(bed)
        yield bed


def _load_peer(bed: Testbed) -> None:
    events = bed.events
    shape = len(events.user_ids), len(events.item_ids)
    matrix = sp.csr_matrix((np.ones(len(events), np.float32), (events.users, events.items)), shape)
    with threadpool_limits(1, "blas"):
        model = AlternatingLeastSquares(64, 30, 3, iterations=3, random_state=0)
        model.fit(matrix, show_progress=False)
    model.save(bed.system.data_dir / "peer.npz")
    histories = np.split(matrix.indices.astype(np.int32), matrix.indptr[1:-1])
    stored = {peer_pipeline.HISTORY + user: row.tobytes() for user, row in zip(events.user_ids, histories, strict=True)}
    bed.store.redis.mset(stored | {peer_pipeline.ITEM_IDS: msgspec.json.encode(events.item_ids)})
