"""Single calls of each kind on a system with Kafka, and how long a system takes to start."""

import os
import subprocess
import tempfile
from collections.abc import Callable
from itertools import cycle
from unittest.mock import patch

import httpx
import numpy as np

from benchmarks.results import QUICK, Results
from benchmarks.testbed import COMMAND, local_stack
from benchmarks.timing import ROUNDS, in_turns, seconds
from recsys_stream import Recommender
from recsys_stream.datasets import power_law_events
from recsys_stream.jobs.on_demand import import_events
from recsys_stream.local.stack import Stack, environment

_SIZE = (5_000, 200, 300) if QUICK else (300_000, 6000, 10_000)
_CALLS_IN_A_ROUND = 2 if QUICK else 20
# All rounds of a call pass within a fraction of a second, so one slow spell of the machine can cover them.
_BURST_DRIFT = 0.5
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
    lines = ["--help", f"recommend {user}", f"similar {item}"]
    options = {"env": os.environ | environment(stack.system), "check": True, "capture_output": True}
    return {
        f"recsys-stream {line}": lambda line=line: subprocess.run([*COMMAND, *line.split()], **options)
        for line in lines
    }


def start_seconds() -> float:
    """Start an embedded system, and stop it."""

    def start() -> None:
        with local_stack():
            pass

    return seconds(start)


def main() -> None:
    events = power_law_events(*_SIZE)
    user = "u1"
    items = [f"i{item}" for item in np.argsort(-np.bincount(events.items))[:100]]
    recommender = Recommender().fit(events)
    with Results("breadth") as results:
        with local_stack(kafka=True) as stack, httpx.Client(base_url=stack.url, trust_env=False) as http:
            import_events(stack.system, events)
            for name, call in (over_http(http, user, items) | in_python(recommender, user, items)).items():
                (times,) = in_turns(call, rounds=ROUNDS * _CALLS_IN_A_ROUND)
                medians = np.median(times.reshape(ROUNDS, -1), axis=1)
                results.record(name.replace(items[0], "ITEM"), 1000 * medians, "ms", _BURST_DRIFT)
            for name, call in commands(stack, user, items[0]).items():
                results.record(name.replace(items[0], "ITEM"), *in_turns(call, rounds=ROUNDS, warm_up=False), "s")
        results.record("start", [start_seconds()], "s")
        with (
            tempfile.TemporaryDirectory() as empty,
            patch.dict(os.environ, {} if QUICK else {"NUMBA_CACHE_DIR": empty}),
        ):
            results.record("first start", [start_seconds()], "s")


if __name__ == "__main__":
    main()
