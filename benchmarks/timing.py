"""Side-by-side timing: contenders take turns, so that a slow spell of the machine hits them alike."""

import os
import time
from collections.abc import Callable, Iterable

import numpy as np

from benchmarks.results import QUICK, Results
from recsys_stream.schema.arrays import Doubles

ROUNDS = 1 if QUICK else 5

# On a busy machine, BENCH_CLOCK=cpu keeps single-threaded figures comparable.
clock = time.process_time if os.environ.get("BENCH_CLOCK") == "cpu" else time.perf_counter


def seconds(work: Callable[[], object]) -> float:
    start = clock()
    work()
    return clock() - start


def in_turns(*contenders: Callable[[], object], rounds: int = ROUNDS, warm_up: bool = True) -> list[Doubles]:
    """Each contender's seconds in each round, after one round that is not counted."""
    uncounted = 1 if warm_up else 0
    times = [[seconds(work) for work in contenders] for _ in range(uncounted + rounds)]
    return list(np.transpose(times[uncounted:]))


def fastest(settings: Iterable[Doubles]) -> Doubles:
    """The rounds of the setting with the lowest median."""
    return min(settings, key=np.median)


def record_times(results: Results, name: str, ours: Doubles, peer: Doubles, unit: str) -> None:
    """Record both sides' times, as "NAME: ours" and "NAME: peer", and how many times as fast we are, as NAME."""
    results.record(f"{name}: ours", ours, unit)
    results.record(f"{name}: peer", peer, unit)
    results.record_ratio(name, peer, ours)
