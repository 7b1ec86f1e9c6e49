"""Every command, HTTP route, Redis read and Python method, on a small and on a ten times larger system on Kafka."""

import os
import subprocess
import tempfile
from collections.abc import Callable
from itertools import cycle

import httpx
import numpy as np
from rich.console import Console
from rich.table import Table

from benchmarks.testbed import COMMAND, local_stack
from benchmarks.timing import medians, seconds
from recsys_stream import Recommender
from recsys_stream.datasets import power_law_events
from recsys_stream.local.stack import Stack, environment
from recsys_stream.refresh.jobs import import_events
from recsys_stream.schema.table import EventTable
from recsys_stream.store.connection import Store
from recsys_stream.store.reads import Page

SIZES = {"30,000 events": (30_000, 600, 1000), "300,000 events": (300_000, 6000, 10_000)}
Calls = dict[str, Callable[[], object]]


def over_http(http: httpx.Client, user: str, items: list[str]) -> Calls:
    gets = [f"recommendations?user={user}{more}" for more in ("", "&k=1000", "&explain=true")]
    gets += [f"{route}?user={user}" for route in ("history", "similar-users")]
    gets += [f"{route}?item={items[0]}" for route in ("similar", "guest", "items")]
    gets += [f"predictions?user={user}&item={items[0]}", "trending", "onboarding", "status", "experiments"]
    events = cycle({"user": f"u{n}", "item": item, "rating": 4} for n, item in enumerate(items))
    posts = {
        "events": lambda: next(events),
        "events?wait=true": lambda: next(events),
        "items?wait=true": lambda: {"item": items[0], "title": "A title"},
        "rank": lambda: {"user": user, "items": items},
        "recommendations": lambda: {"users": [f"u{n}" for n in range(100)]},
    }
    calls: Calls = {f"GET /v1/{path}": lambda path=path: http.get(f"/v1/{path}").raise_for_status() for path in gets}
    for path, body in posts.items():
        calls[f"POST /v1/{path}"] = lambda path=path, body=body: http.post(
            f"/v1/{path}", json=body()
        ).raise_for_status()
    calls["DELETE /v1/users?wait=true"] = lambda: http.delete("/v1/users?user=nobody&wait=true").raise_for_status()
    return calls | {"GET /metrics": lambda: http.get("/metrics").raise_for_status()}


def in_redis(store: Store, user: str) -> Calls:
    return {
        "Redis GET": lambda: store.redis.get(store.keys.top + user),
        "Redis function": lambda: store.redis.execute_command(*Page(user).command(store.keys)),
        "Redis function, unknown user": lambda: store.redis.execute_command(*Page("nobody").command(store.keys)),
    }


def in_python(rec: Recommender, user: str, items: list[str]) -> Calls:
    return {
        "update": lambda: rec.update({"user": user, "item": items[0], "rating": 4}),
        "recommend": lambda: rec.recommend(user),
        "predict, 100": lambda: rec.predict([user] * len(items), items),
        "rank, 100": lambda: rec.rank(user, items),
        "explain": lambda: rec.explain(user, rec.recommend(user)),
        "similar_items": lambda: rec.similar_items(items[0]),
        "similar_users": lambda: rec.similar_users(user),
        "recommend_guest": lambda: rec.recommend_guest(items[:3]),
        "onboarding": rec.onboarding,
    }


def commands(stack: Stack, user: str, item: str) -> Calls:
    lines = ["--help", f"recommend {user}", "trending", f"similar {item}", "status", "health", "experiments"]
    lines += ["models list", "dead-letters list", "erase nobody", "backup"]
    options = {"env": os.environ | environment(stack.system), "check": True, "capture_output": True}
    return {
        f"recsys-stream {line}": lambda line=line: subprocess.run([*COMMAND, *line.split()], **options)
        for line in lines
    }


def measure(events: EventTable) -> dict[str, float]:
    user, items = "u1", [f"i{item}" for item in np.argsort(-np.bincount(events.items))[:100]]
    rec, times = Recommender(), {}
    times["fit"] = seconds(lambda: rec.fit(events))
    with local_stack(kafka=True) as stack, httpx.Client(base_url=stack.url, trust_env=False) as http:
        import_events(stack.system, events)
        quick = (
            over_http(http, user, items)
            | in_redis(Store.connect(stack.system.redis), user)
            | in_python(rec, user, items)
        )
        for calls, repeats in ((quick, 100), (commands(stack, user, items[0]), 1)):
            times |= {name.replace(items[0], "ITEM"): medians(call, repeats=repeats)[0] for name, call in calls.items()}
    return times


def start_seconds() -> float:
    def start() -> None:
        with local_stack():
            pass

    return seconds(start)


def main() -> None:
    with tempfile.TemporaryDirectory() as empty:
        os.environ["NUMBA_CACHE_DIR"] = empty
        first, warm = start_seconds(), start_seconds()
        del os.environ["NUMBA_CACHE_DIR"]
    print(f"Starting and stopping a system: {first:.1f} s with no kernel compiled, {warm:.1f} s after that")
    small, large = (measure(power_law_events(*size)) for size in SIZES.values())
    table = Table("median milliseconds", *SIZES)
    for name in small:
        table.add_row(name, *(f"{1000 * times[name]:,.2f}" for times in (small, large)))
    Console().print(table)
    ratios = (times["POST /v1/events?wait=true"] / times["GET /v1/recommendations?user=u1"] for times in (small, large))
    print("An awaited event through Kafka, in HTTP reads (goal: at most 10):", *(f"{ratio:.1f}" for ratio in ratios))


if __name__ == "__main__":
    main()
