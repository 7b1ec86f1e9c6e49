"""Disk writes in a day, for 100,000 idle users and one event in ten seconds. Linux only.

A day cannot be run, so each source is measured on the real parts, as `up` starts them, and multiplied by how often the
product's own rules let it happen in a day. A figure is what the kernel counts for those processes in /proc/PID/io:
whole pages, of every file and log. The file system's own journal is not in it. Run it with TMPDIR on a real disk.
"""

import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

import httpx
import msgspec

from benchmarks.results import QUICK, Results
from benchmarks.testbed import until
from benchmarks.workloads import further_events
from recsys_stream.cli.options import ConfigChanges
from recsys_stream.cli.startup import prepare_system
from recsys_stream.datasets import power_law_events
from recsys_stream.jobs.imports.bulk_load import load_events
from recsys_stream.jobs.retrain import Retrain
from recsys_stream.jobs.waiting import await_fresh_lists
from recsys_stream.local.stack import Stack, StackPlan, running_stack
from recsys_stream.schema.event import now
from recsys_stream.settings import System
from recsys_stream.state.refresh_policy import PASS_LIMIT, Changes, RefreshPlan, next_plan
from recsys_stream.storage.redis.connection import Store
from recsys_stream.storage.redis.due_lists import read_plan, write_plan
from recsys_stream.storage.redis.lock import retrain_lock
from recsys_stream.storage.redis.retrains import retrain_period
from recsys_stream.storage.redis.user_registry import count_stale_lists
from recsys_stream.storage.redis.workers import live_workers

EVENTS, USERS, ITEMS = (20_000, 1_000, 400) if QUICK else (2_000_000, 100_000, 4_000)
_DAY = 86_400
_EVENT_SECONDS = 10
_EVENTS_A_DAY = _DAY // _EVENT_SECONDS
_RETRAIN_EVERY = 3600
_PACED_EVENTS = 1 if QUICK else 3
_QUICK_EVENTS = 20 if QUICK else 500


@dataclass
class Written:
    """Bytes that went to disk, and how much of that Redis's append-only file grew by."""

    total: float = 0
    appended: float = 0


def bytes_written(pid: int) -> int:
    fields = dict(line.split(": ") for line in Path(f"/proc/{pid}/io").read_text().splitlines())
    return int(fields["write_bytes"])


@contextmanager
def counting(stack: Stack, store: Store, times: float) -> Iterator[Written]:
    """Count what the stack and this process write within the block, and multiply it by `times`."""
    pids = [os.getpid(), *(part.pid for part in stack.parts.values() if part.alive())]
    written = Written()
    total = sum(map(bytes_written, pids))
    size = store.redis.info("persistence")["aof_current_size"]
    yield written
    written.total = times * (sum(map(bytes_written, pids)) - total)
    written.appended = times * (store.redis.info("persistence")["aof_current_size"] - size)


def retrains_a_day() -> int:
    count = 0
    waited = 0
    for _ in range(_EVENTS_A_DAY):
        waited += _EVENT_SECONDS
        if waited >= retrain_period(_RETRAIN_EVERY, waited // _EVENT_SECONDS, EVENTS):
            count += 1
            waited = 0
    return count


def rounds_a_day() -> int:
    plan = RefreshPlan()
    began = set()
    for event in range(_EVENTS_A_DAY):
        moment = _DAY + event * _EVENT_SECONDS
        plan, _ = next_plan(plan, moment, Changes(EVENTS + event, moment), lambda _: 0)
        began.add(plan.round_began)
    return len(began) + retrains_a_day()


def refresh_all(store: Store) -> None:
    """Have the worker rewrite every list as it does in a pass, but with no pauses."""
    moment = store.clock()
    write_plan(store, msgspec.structs.replace(read_plan(store), made_before=moment, pass_began=moment - PASS_LIMIT))
    until(lambda: not count_stale_lists(store, before=moment), pause=0.1)


def measure(stack: Stack) -> dict[str, Written]:
    store = Store.connect(stack.system.redis)
    store.redis.config_set("auto-aof-rewrite-percentage", 0)  # Rewrites are too rare to meet, and are added below.
    events = power_law_events(EVENTS, USERS, ITEMS)
    events = replace(events, times=events.times + (now() - int(events.times.max())))
    sources = {}
    with retrain_lock(store) as still_locked:
        load_events(store, events)
        # No worker runs, as the lists that it writes after this import are no part of a usual day.
        stack.parts["worker"].stop()
        with counting(stack, store, retrains_a_day()) as sources["retrains"]:
            Retrain(stack.system, store, still_locked).run()
    stack.parts["worker"].start()
    until(lambda: live_workers(store), pause=0.1)
    await_fresh_lists(store)
    messages = further_events(events)
    with httpx.Client(base_url=stack.url, timeout=60, trust_env=False) as http:

        def send(message: object) -> None:
            http.post("/v1/events?wait=true", json=message).raise_for_status()

        with counting(stack, store, _EVENTS_A_DAY / _QUICK_EVENTS) as sources["occasional"]:
            for message in islice(messages, _QUICK_EVENTS):
                send(message)
            time.sleep(_EVENT_SECONDS)  # What these events cause a little later belongs to them too.
        with counting(stack, store, _EVENTS_A_DAY / _PACED_EVENTS) as sources["events"]:
            for message in islice(messages, _PACED_EVENTS):
                send(message)
                time.sleep(_EVENT_SECONDS)
    # An upper bound: a round rewrites only the lists that are due, and a pass takes most of a day.
    with counting(stack, store, rounds_a_day() + 2) as sources["refresh"]:
        refresh_all(store)
    return sources


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, Results("idle") as results:
        plan = StackPlan(System(Path(folder), ""), retrain_every=_RETRAIN_EVERY, log=Path(folder, "log"))
        with running_stack(plan, lambda system: prepare_system(system, ConfigChanges())) as stack:
            sources = measure(stack)
        if not sources["events"].total:
            raise RuntimeError(f"the kernel counts no writes in {folder}: set TMPDIR to a folder on a disk")
        megabytes = {name: written.total / 1e6 for name, written in sources.items()}
        # Redis writes the file anew whenever it has doubled, so each appended byte costs one more.
        megabytes["rewrites"] = sum(written.appended for written in sources.values()) / 1e6
        results.record_text("size", f"{USERS:,} users with {EVENTS:,} events on {ITEMS:,} items")
        results.record_score("retrains a day", retrains_a_day(), decimals=0)
        results.record_score("rounds a day", rounds_a_day(), decimals=0)
        for name, amount in {**megabytes, "in all": sum(megabytes.values())}.items():
            results.record(name, [amount], "MB")


if __name__ == "__main__":
    main()
