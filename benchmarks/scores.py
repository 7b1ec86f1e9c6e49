"""What the quality benchmarks share: recording estimates, paired comparisons, and running jobs two at a time."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import TypeVar

import numpy as np

from benchmarks.results import QUICK, Results
from recsys_stream.evaluation.metrics import INTERVAL, Estimate, resampled_means
from recsys_stream.schema.arrays import Doubles, Ints
from recsys_stream.schema.table import EventTable

_QUICK_EVENTS = 5000

Job = TypeVar("Job")
Outcome = TypeVar("Outcome")


def record(results: Results, name: str, estimate: Estimate, decimals: int = 3) -> None:
    results.record_score(name, estimate.value, (estimate.low, estimate.high), decimals)


def paired(users: Ints, ours: Doubles, theirs: Doubles, compare: Callable[[Doubles, Doubles], Doubles]) -> Estimate:
    """`compare` of the two means, such as their ratio. Each bootstrap sample draws the same users for both."""
    low, high = np.percentile(compare(*resampled_means(users, ours, theirs).T), INTERVAL)
    return Estimate(float(compare(ours.mean(), theirs.mean())), float(low), float(high))


def sized(events: EventTable) -> EventTable:
    """All the events, or in a quick run the first few."""
    return events.take(slice(_QUICK_EVENTS)) if QUICK else events


def two_at_a_time(work: Callable[[Job], Outcome], jobs: Iterable[Job]) -> Iterator[tuple[Job, Outcome]]:
    """Each job with its outcome, in order. They run in two processes, so this is not for work that is timed."""
    jobs = list(jobs)
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        yield from zip(jobs, pool.map(work, jobs), strict=True)
