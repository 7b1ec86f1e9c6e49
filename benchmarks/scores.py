"""What the quality benchmarks share: recording estimates, and paired comparisons."""

from collections.abc import Callable

import numpy as np

from benchmarks.results import QUICK, Results
from recsys_stream.evaluation.metrics import INTERVAL, Estimate, resampled_means
from recsys_stream.schema.arrays import Doubles, Ints
from recsys_stream.schema.table import EventTable

_QUICK_EVENTS = 5000


def record(results: Results, name: str, estimate: Estimate, decimals: int = 3) -> None:
    results.record_score(name, estimate.value, (estimate.low, estimate.high), decimals)


def paired(users: Ints, ours: Doubles, theirs: Doubles, compare: Callable[[Doubles, Doubles], Doubles]) -> Estimate:
    """`compare` of the two means, such as their ratio. Each bootstrap sample draws the same users for both."""
    low, high = np.percentile(compare(*resampled_means(users, ours, theirs).T), INTERVAL)
    return Estimate(float(compare(ours.mean(), theirs.mean())), float(low), float(high))


def sized(events: EventTable) -> EventTable:
    """All the events, or in a quick run the first few."""
    return events.take(slice(_QUICK_EVENTS)) if QUICK else events
