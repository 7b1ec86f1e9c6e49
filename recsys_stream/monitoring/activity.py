"""The last few minutes of throughput, lag and delay, so that the console's charts are full when it opens."""

from collections import deque
from typing import NamedTuple

import msgspec

from recsys_stream.monitoring.health import WorkerStatus, read_workers
from recsys_stream.monitoring.lag import read_lag
from recsys_stream.monitoring.status import Delay
from recsys_stream.settings import System
from recsys_stream.storage.redis.connection import Store

SAMPLE_SECONDS = 2.0
KEPT_SECONDS = 300.0


class Sample(msgspec.Struct, frozen=True):
    """What happened since the sample before."""

    at: float
    events_per_second: float
    lag: int | None
    delay: Delay


class Samples(msgspec.Struct, frozen=True):
    """One `every` so many seconds, for at most `span` seconds."""

    samples: list[Sample]
    every: float = SAMPLE_SECONDS
    span: float = KEPT_SECONDS


class _Totals(NamedTuple):
    at: float
    events: int
    workers: list[WorkerStatus]


class Activity:
    """The recent samples, in this process's memory. The API calls `sample` every `SAMPLE_SECONDS`."""

    def __init__(self) -> None:
        self.samples: deque[Sample] = deque(maxlen=round(KEPT_SECONDS / SAMPLE_SECONDS))
        self._last: _Totals | None = None

    def sample(self, system: System, store: Store) -> None:
        """Read the system's totals, and add a sample of how they have changed since the last call."""
        now = _Totals(at=store.clock(), events=store.counts().get("events", 0), workers=read_workers(store))
        if self._last and now.at > self._last.at:
            self.samples.append(_between(self._last, now, read_lag(system, store, now.workers).total))
        self._last = now


def _between(before: _Totals, after: _Totals, lag: int | None) -> Sample:
    """The change between two readings, never below 0.

    Totals fall when Redis is restored, or when a new worker has an old one's name.
    """
    earlier = {worker.name: worker.delay_counts for worker in before.workers}
    histograms = []
    for worker in after.workers:
        counts = worker.delay_counts
        if worker.name in earlier:
            counts = [max(new - old, 0) for new, old in zip(counts, earlier[worker.name], strict=True)]
        histograms.append(counts)
    rate = max(after.events - before.events, 0) / (after.at - before.at)
    return Sample(at=after.at, events_per_second=rate, lag=lag, delay=Delay.of(histograms))
