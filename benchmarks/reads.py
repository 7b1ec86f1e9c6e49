"""What the rules cost a read: the Redis function against a bare GET, and HTTP against a route that relays that GET.

One client sends one request at a time, over loopback, for the top 10 of stored lists of 100. Some items are hidden.
"""

import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path

import uvicorn
from fastapi import FastAPI, Response

from benchmarks.timing import Row, show
from recsys_stream.api.server import listen, run_server
from recsys_stream.datasets import power_law_events
from recsys_stream.local.redis import running_redis
from recsys_stream.processor.worker import Worker
from recsys_stream.refresh.bulk import load_events
from recsys_stream.refresh.retrain import Retrain
from recsys_stream.refresh.state import prepare
from recsys_stream.settings import ApiKeys, System
from recsys_stream.store.connection import Store
from recsys_stream.store.reads import Page, ran_out

READS = 3000
_HIDE_EVERY = 50
Read = Callable[[str], object]


def fill(system: System, store: Store) -> list[str]:
    """Train on synthetic events and store every list. Returns the users."""
    events = power_law_events(30_000, 1_000, 2_000, seed=0)
    prepare(system, store)
    load_events(store, events)
    Retrain(system, store, lambda: None).run()
    worker = Worker(system)
    while worker.keep_up():
        pass
    store.redis.sadd(store.keys.hidden, *events.item_ids[::_HIDE_EVERY])
    return events.user_ids


def median_microseconds(users: list[str], *reads: Read) -> list[float]:
    """They take turns at every request, and at going first, so that a slow spell of the machine hits them alike."""
    times: list[list[float]] = [[] for _ in reads]
    for n in range(READS):
        for read, taken in list(zip(reads, times, strict=True))[:: 1 if n % 2 else -1]:
            start = time.perf_counter()
            read(users[n % len(users)])
            taken.append(time.perf_counter() - start)
    return [1e6 * sorted(taken)[READS // 2] for taken in times]


def over_redis(store: Store, users: list[str]) -> Row:
    def function(user: str) -> None:
        assert not ran_out(store.redis.execute_command(*Page(user).command(store.keys)))

    def bare(user: str) -> None:
        assert store.redis.get(store.keys.top + user)

    store.redis.config_resetstat()
    times = median_microseconds(users, function, bare)
    inside = store.redis.info("commandstats")["cmdstat_fcall_ro"]["usec_per_call"]
    return Row("Redis function, against GET", *times, "µs", goal=1 / 3, note=f"redis-py; {inside:.0f} µs inside Redis")


def over_http(system: System, users: list[str]) -> Row:
    with server("ours", system) as ours, server("relay", system) as relay:
        return Row("HTTP, against a relay of GET", *median_microseconds(users, ours, relay), "µs", goal=1 / 1.5)


@contextmanager
def server(which: str, system: System) -> Iterator[Read]:
    """One of the two servers, in a process of its own, and a way to read from it."""

    def read(user: str) -> None:
        connection.request("GET", f"/v1/recommendations?user={user}&k=10")
        response = connection.getresponse()
        assert b'"personal"' in response.read()

    with listen("127.0.0.1", 0) as listener:
        listener.listen()
        connection = HTTPConnection(*listener.getsockname(), timeout=120)
        arguments = which, str(system.data_dir), system.redis, str(listener.fileno())
        with subprocess.Popen(
            [sys.executable, "-m", "benchmarks.reads", *arguments], pass_fds=[listener.fileno()]
        ) as child:
            try:
                yield read
            finally:
                connection.close()
                child.terminate()


def serve(which: str, data_dir: str, redis: str, descriptor: str) -> None:
    system, listener = System(Path(data_dir), redis), socket.socket(fileno=int(descriptor))
    if which == "ours":
        return run_server(system, ApiKeys(), listener)
    app, store = FastAPI(), Store.connect_async(redis)

    @app.get("/v1/recommendations")
    async def relay(user: str) -> Response:
        return Response(await store.redis.get(store.keys.top + user), media_type="application/json")

    return uvicorn.Server(uvicorn.Config(app, log_config=None, access_log=False)).run([listener])


def client_import() -> Row:
    script = "import time; t = time.perf_counter(); import recsys_stream.client; print(time.perf_counter() - t)"
    times = sorted(float(subprocess.check_output([sys.executable, "-c", script])) for _ in range(5))
    return Row("importing the client, against its budget", 1000 * times[2], 200, "ms", goal=1)


def run() -> list[Row]:
    with tempfile.TemporaryDirectory() as folder, running_redis(Path(folder) / "redis") as redis:
        system, store = System(Path(folder), redis.url), Store.connect(redis.url)
        users = fill(system, store)
        return [over_redis(store, users), over_http(system, users), client_import()]


if __name__ == "__main__":
    serve(*sys.argv[1:]) if sys.argv[1:] else show("Reading a top 10", run())
