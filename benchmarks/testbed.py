"""Running systems for the benchmarks, and the CPU time that their processes use."""

import ctypes
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from recsys_stream.cli.options import ConfigChanges
from recsys_stream.cli.startup import prepare_system
from recsys_stream.jobs.imports.bulk_load import load_events
from recsys_stream.jobs.recovery.restore import prepare
from recsys_stream.jobs.retrain import Retrain
from recsys_stream.local.process import Child
from recsys_stream.local.redis import running_redis
from recsys_stream.local.stack import Stack, StackPlan, running_stack
from recsys_stream.schema.event import now
from recsys_stream.schema.item import Item
from recsys_stream.schema.table import EventTable
from recsys_stream.settings import LOCAL_KAFKA, KafkaAccess, System
from recsys_stream.storage.redis.commit import Commit
from recsys_stream.storage.redis.connection import Store
from recsys_stream.storage.redis.item_updates import write_updates
from recsys_stream.storage.redis.state_cache import StateCache

COMMAND = (sys.executable, "-m", "recsys_stream")


@contextmanager
def local_stack(*, kafka: bool = False) -> Iterator[Stack]:
    """What `up` starts, in a temporary folder and with no retrain schedule."""
    with tempfile.TemporaryDirectory() as folder:
        system = System(Path(folder), "", kafka=KafkaAccess(LOCAL_KAFKA) if kafka else None)
        with running_stack(StackPlan(system), lambda system: prepare_system(system, ConfigChanges())) as stack:
            yield stack


@contextmanager
def trained_system(events: EventTable, items: Sequence[Item] = ()) -> Iterator[System]:
    """A Redis that holds these events and items, and a model of them. No worker runs, so there are no lists yet."""
    with tempfile.TemporaryDirectory() as folder, running_redis(Path(folder) / "redis") as redis:
        system = System(Path(folder), redis.url)
        store = Store.connect(redis.url)
        prepare(system, store)
        load_events(store, events)
        cache = StateCache(store)
        cache.number([item.item for item in items])
        commit = Commit(store)
        write_updates(commit, cache, items, now(), alone=False)
        commit.send(cache.position)
        Retrain(system, store, lambda: None).run()
        yield system


def until(check: Callable[[], object], pause: float = 0.01, timeout: float = 600) -> None:
    deadline = time.monotonic() + timeout
    while not check():
        if time.monotonic() > deadline:
            raise TimeoutError("the system under test made no progress")
        time.sleep(pause)


def cpu_seconds(*processes: Child) -> float:
    """The user and system time of these processes so far, to the nanosecond. /proc has it only to 10 ms."""
    return sum(time.clock_gettime(_cpu_clock_of(process.pid)) for process in processes)


def _cpu_clock_of(pid: int) -> int:
    clock = ctypes.c_int()
    if ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise ProcessLookupError(f"process {pid} has ended")
    return clock.value


def redis_seconds(store: Store) -> float:
    """Redis's user and system time so far, to the microsecond."""
    used = store.redis.info("cpu")
    return used["used_cpu_sys"] + used["used_cpu_user"]
