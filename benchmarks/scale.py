"""Growth: what ten times the events and users, or ten times the items, cost each job. Linux only; it takes a while.

Times are CPU seconds of the command plus the system's processes, so that they do not depend on what else is running.
"""

import asyncio
import os
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import duckdb
import numpy as np
from rich.console import Console
from rich.table import Table

from benchmarks.testbed import COMMAND, local_stack
from benchmarks.timing import Row, show
from recsys_stream.broker.log import MAX_CHUNK
from recsys_stream.datasets import power_law_events
from recsys_stream.local.stack import Stack, environment
from recsys_stream.refresh.waiting import await_fresh_lists
from recsys_stream.schema.table import EventTable
from recsys_stream.serving.publisher import Publisher
from recsys_stream.store.config import update_config
from recsys_stream.store.connection import Store

SIZES = {
    "1M events": (1_000_000, 10_000, 4_000),
    "10x events and users": (10_000_000, 100_000, 4_000),
    "10x items": (1_000_000, 10_000, 40_000),
}
_LIVE_EVENTS = 500_000


class Cost(NamedTuple):
    seconds: float
    megabytes: float


def cpu_seconds(stack: Stack, *parts: str) -> float:
    stats = (Path(f"/proc/{stack.parts[part].pid}/stat").read_text().rpartition(")")[2].split() for part in parts)
    return sum(int(fields[11]) + int(fields[12]) for fields in stats) / os.sysconf("SC_CLK_TCK")


def served(stack: Stack, work: Callable[[], object]) -> Cost:
    """What the worker and Redis spend during `work`, and the worker's memory."""
    before = cpu_seconds(stack, "worker", "redis")
    work()
    pages = int(Path(f"/proc/{stack.parts['worker'].pid}/statm").read_text().split()[1])
    return Cost(cpu_seconds(stack, "worker", "redis") - before, pages * os.sysconf("SC_PAGE_SIZE") / 1e6)


def command(stack: Stack, *arguments: object, alone: bool = False) -> Cost:
    """`alone` leaves out the system's processes. The peak is polled, as rusage would count its parent's too."""
    before, env = cpu_seconds(stack, "worker", "redis"), os.environ | environment(stack.system)
    process = subprocess.Popen([*COMMAND, *map(str, arguments)], env=env, stdout=subprocess.DEVNULL)
    peak = 0
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        status = Path(f"/proc/{process.pid}/status").read_text()
        peak = int(status.partition("VmHWM:")[2].split()[0]) if "VmHWM:" in status else peak
        time.sleep(0.1)
    if ended[1]:
        raise RuntimeError(f"{arguments[0]} failed")
    others = 0 if alone else cpu_seconds(stack, "worker", "redis") - before
    return Cost(ended[2].ru_utime + ended[2].ru_stime + others, peak / 1000)


@contextmanager
def as_file(events: EventTable) -> Iterator[Path]:
    columns = {"u": events.users, "i": events.items, "rating": events.ratings, "t": events.times // 1000}  # noqa: F841
    with tempfile.TemporaryDirectory() as folder:
        rows = duckdb.sql("""select 'u' || u as "user", 'i' || i as item, rating, t as "timestamp" from columns""")
        rows.to_csv(f"{folder}/events.csv")
        yield Path(folder, "events.csv")


def jobs(events: EventTable) -> dict[str, Cost]:
    with as_file(events) as file, local_stack() as stack:
        store = Store.connect(stack.system.redis)

        def refresh() -> None:
            update_config(store, lambda _: {}, refresh=True)
            await_fresh_lists(store)

        costs = {
            "import": command(stack, "import", file, "--no-train"),
            "retrain": command(stack, "retrain"),
            "refresh": served(stack, refresh),
            "export": command(stack, "export", file.with_name("lists.parquet")),
            "evaluate": command(stack, "evaluate", file, "--json", alone=True),
        }
        size = bytes_for_a_user(store, events)
        print(f"{len(events):,} events: {costs}; Redis holds {size:,} B for a user with 100 events and a list")
        return costs


def bytes_for_a_user(store: Store, events: EventTable) -> int:
    user, keys = events.user_ids[np.argmin(np.abs(np.bincount(events.users) - 100.1))], store.keys
    in_registry = store.redis.memory_usage(keys.users, samples=0) // store.redis.zcard(keys.users)
    return sum(store.redis.memory_usage(prefix + user) for prefix in (keys.history, keys.top)) + in_registry


def live_seconds(events: EventTable) -> float:
    """The live path's cost for all the events, at its rate on the first of them, where histories are shortest."""

    async def send(stack: Stack) -> None:
        async with Publisher(stack.system) as publisher:
            for first in range(0, _LIVE_EVENTS, MAX_CHUNK):
                batch = list(events.take(slice(first, min(first + MAX_CHUNK, _LIVE_EVENTS))))
                await publisher.applied(await publisher.events(batch), 600)

    with local_stack() as stack:
        return served(stack, lambda: asyncio.run(send(stack))).seconds * len(events) / _LIVE_EVENTS


def main() -> None:
    costs = {name: jobs(power_law_events(*size)) for name, size in SIZES.items()}
    base, large, _ = costs.values()
    table = Table("job", *SIZES, title="CPU seconds and peak memory (goal: at most 12x)")
    for job, (seconds, megabytes) in base.items():
        cells = (found[job] for found in costs.values())
        table.add_row(
            job, *(f"{s:.1f} s ({s / seconds:.1f}x), {mb:,.0f} MB ({mb / megabytes:.1f}x)" for s, mb in cells)
        )
    Console().print(table)
    live = live_seconds(power_law_events(*SIZES["10x events and users"]))
    note = f"peer: the live path, calculated from its first {_LIVE_EVENTS:,} events"
    show("Import", [Row("10 million events, neither training", large["import"].seconds, live, goal=5, note=note)])


if __name__ == "__main__":
    main()
