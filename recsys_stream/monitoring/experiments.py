"""The report on an A/B test.

A variant's take-up is p = Σh / Σn over its users, who each have n events, h of them on an item in their top ten. One
user's events are not independent, so the variance is the jackknife's over users. A few busy users can hold much of the
weight, which makes that variance noisy, so the interval is Student's on the effective number of users.
"""

from collections.abc import Mapping
from typing import Literal, NamedTuple

import msgspec
import numpy as np
from scipy.special import stdtrit

from recsys_stream.params.variants import Split
from recsys_stream.schema.arrays import Doubles
from recsys_stream.storage.redis.config import read_config
from recsys_stream.storage.redis.connection import Store
from recsys_stream.storage.redis.take_up import read_take_up

CONFIDENCE = 0.95
FEWEST_USERS = 30
"""With fewer, a variant gets no interval. It is the usual rule of thumb for a normal approximation."""

Verdict = Literal["baseline", "too few users", "no clear difference", "better", "worse"]


class Interval(msgspec.Struct, frozen=True):
    """An estimate with its confidence interval. The bounds are missing while there are too few users."""

    value: float
    low: float | None = None
    high: float | None = None


class Result(msgspec.Struct, frozen=True):
    """One variant's figures. Its take-up is the share of its events that were on an item in the user's top ten."""

    variant: str
    users: int
    events: int
    take_up: Interval | None
    difference: Interval | None
    """This variant's take-up less the first's. The confidence holds for all the differences together."""
    verdict: Verdict
    share: float = 1.0
    model: str | None = None


class Report(msgspec.Struct, frozen=True):
    """The state of the running A/B test. The first variant is the baseline."""

    confidence: float
    variants: list[Result]
    """Empty when no experiment runs."""


class _Estimate(NamedTuple):
    """A value with its variance, if that is known, and the variance's degrees of freedom."""

    value: float
    variance: float | None = None
    freedom: float = 1.0

    def minus(self, other: "_Estimate") -> "_Estimate":
        """The difference of two independent estimates, with Welch's degrees of freedom."""
        if self.variance is None or other.variance is None:
            return _Estimate(self.value - other.value)
        variance = self.variance + other.variance
        freedom = variance**2 / (self.variance**2 / self.freedom + other.variance**2 / other.freedom)
        return _Estimate(self.value - other.value, variance, freedom)

    def interval(self, risk: float, lowest: float) -> Interval:
        """Student's interval, which misses the true value with probability `risk`, clipped to [lowest, 1]."""
        if self.variance is None:
            return Interval(self.value)
        margin = float(stdtrit(self.freedom, 1 - risk / 2)) * self.variance**0.5
        return Interval(self.value, max(self.value - margin, lowest), min(self.value + margin, 1.0))


def read_report(store: Store) -> Report:
    """Compare the variants of the running test. This reads every user's counts from Redis."""
    config = read_config(store)
    if len(config.variants) == 1:
        return Report(CONFIDENCE, [])
    split = Split.of(config.variants)
    total = sum(variant.share for variant in config.variants)
    counts: dict[str, list[int]] = {name: [] for name in split.names}
    for user, events, hits in read_take_up(store):
        counts[split.variant_of(user)] += events, hits
    results = compare({name: np.array(own, np.float64).reshape(-1, 2) for name, own in counts.items()})
    described = [
        msgspec.structs.replace(result, share=variant.share / total, model=config.models.get(variant.name))
        for result, variant in zip(results, config.variants, strict=True)
    ]
    return Report(CONFIDENCE, described)


def compare(counts: Mapping[str, Doubles]) -> list[Result]:
    """Each variant against the first. A variant's counts have the shape (users, 2): events, then hits."""
    risk = 1 - CONFIDENCE
    results: list[Result] = []
    baseline = None
    for index, (name, rows) in enumerate(counts.items()):
        events, hits = rows.T
        estimate = _estimate(events, hits)
        difference = None
        if index == 0:
            baseline = estimate
        elif estimate and baseline:
            # Bonferroni's correction: the comparisons share the risk.
            difference = estimate.minus(baseline).interval(risk / (len(counts) - 1), lowest=-1.0)
        result = Result(
            variant=name,
            users=len(rows),
            events=int(events.sum()),
            take_up=estimate.interval(risk, lowest=0.0) if estimate else None,
            difference=difference,
            verdict="baseline" if index == 0 else _verdict(difference),
        )
        results.append(result)
    return results


def _estimate(events: Doubles, hits: Doubles) -> _Estimate | None:
    """One variant's take-up from each user's events and hits. None if it has no users."""
    if not len(events):
        return None
    total = float(events.sum())
    rate = float(hits.sum()) / total
    weights = events / total
    if len(events) < FEWEST_USERS:
        return _Estimate(rate)
    # Leaving a user out moves the rate by (h − p·n) / (N − n).
    squares = float((((hits - rate * events) / (1 - weights)) ** 2).sum())
    # One imagined hit and one miss, so that a variant with no hits yet is not taken as certain.
    variance = (squares + rate**2 + (1 - rate) ** 2) / total**2
    effective_users = 1 / float((weights**2).sum())
    return _Estimate(rate, variance, freedom=max(effective_users - 1, 1.0))


def _verdict(difference: Interval | None) -> Verdict:
    if difference is None or difference.low is None or difference.high is None:
        return "too few users"
    if difference.low > 0:
        return "better"
    if difference.high < 0:
        return "worse"
    return "no clear difference"
