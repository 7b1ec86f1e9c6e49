"""What large requests do to cheap ones, and what a filtered batch read costs. The data is synthetic."""

import socket
import statistics
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from urllib.parse import urlsplit

import httpx

from benchmarks.results import QUICK, Results
from benchmarks.testbed import cpu_seconds, local_stack, until
from recsys_stream.datasets import power_law_events
from recsys_stream.jobs.on_demand import import_events
from recsys_stream.local.stack import Stack
from recsys_stream.storage.redis.connection import Store

EVENTS = 5_000 if QUICK else 300_000
USERS = 300 if QUICK else 10_000
ITEMS = 500 if QUICK else 10_000
CATEGORIES = 20
ROUNDS = 1 if QUICK else 3
CALLS = 20
LARGE_READS = 100
LIVE_CLIENTS = 4


def median_ms(http: httpx.Client, path: str) -> float:
    times = []
    for _ in range(CALLS):
        began = time.perf_counter()
        http.get(path).raise_for_status()
        times.append(1000 * (time.perf_counter() - began))
    return statistics.median(times)


@contextmanager
def abandoned(url: str, path: str) -> Iterator[None]:
    """Many clients ask, wait a moment, and leave."""
    address = urlsplit(url)
    with ExitStack() as connections:
        for _ in range(LARGE_READS):
            connection = connections.enter_context(socket.create_connection((address.hostname, address.port)))
            connection.sendall(f"GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
        time.sleep(0.1)
    yield


@contextmanager
def awaited(url: str, path: str) -> Iterator[None]:
    """A few clients ask again and again until the block ends."""
    done = threading.Event()

    def ask(http: httpx.Client) -> None:
        while not done.is_set():
            http.get(path).raise_for_status()

    with httpx.Client(base_url=url, timeout=120, trust_env=False) as http:
        threads = [threading.Thread(target=ask, args=(http,)) for _ in range(LIVE_CLIENTS)]
        for thread in threads:
            thread.start()
        try:
            time.sleep(0.2)
            yield
        finally:
            done.set()
            for thread in threads:
                thread.join()


def batch_seconds(stack: Stack, http: httpx.Client, users: list[str]) -> float:
    """The CPU time that the API and Redis together spend on one read of all users' lists in one category."""
    parts = stack.parts["api"], stack.parts["redis"]
    before = cpu_seconds(*parts)
    http.post("/v1/recommendations", json={"users": users, "category": ["c0"]}).raise_for_status()
    return cpu_seconds(*parts) - before


def main() -> None:
    events = power_law_events(EVENTS, USERS, ITEMS)
    catalogue = [{"item": item, "categories": [f"c{n % CATEGORIES}"]} for n, item in enumerate(events.item_ids)]
    large = f"/v1/recommendations?user={events.user_ids[0]}&k=10000&explain=true"
    cheap = {"similar": f"/v1/similar?item={events.item_ids[0]}", "metrics": "/metrics"}
    with (
        Results("overload") as results,
        local_stack() as stack,
        httpx.Client(base_url=stack.url, timeout=120, trust_env=False) as http,
    ):
        http.post("/v1/items?wait=true", json=catalogue).raise_for_status()
        import_events(stack.system, events)
        store = Store.connect(stack.system.redis)
        model = http.get("/v1/similar", params={"item": events.item_ids[0]}).json()["model"].encode()
        lists = [store.keys.top + user for user in events.user_ids]
        until(lambda: all(model in (stored or b"") for stored in store.redis.mget(lists)), pause=1)
        http.get(large).raise_for_status()
        for name, path in cheap.items():
            for load in (abandoned, awaited):
                quiet = []
                loaded = []
                for _ in range(ROUNDS):
                    quiet.append(median_ms(http, path))
                    with load(stack.url, large):
                        loaded.append(median_ms(http, path))
                results.record_ratio(f"{name} beside {load.__name__} reads", loaded, quiet)
        results.record("batch", [batch_seconds(stack, http, list(events.user_ids)) for _ in range(ROUNDS)], "CPU s")


if __name__ == "__main__":
    main()
