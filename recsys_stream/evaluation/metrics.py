"""The measures, and their bootstrap intervals."""

from dataclasses import dataclass

import numpy as np

from recsys_stream.evaluation.splits import Replay
from recsys_stream.schema.arrays import Doubles, Ints

INTERVAL = (2.5, 97.5)
"""The percentiles that bound a 95% interval."""

_RESAMPLES = 1000


@dataclass(frozen=True)
class Estimate:
    """A value and its 95% interval."""

    value: float
    low: float
    high: float

    def root(self) -> "Estimate":
        return Estimate(self.value**0.5, self.low**0.5, self.high**0.5)


@dataclass(frozen=True)
class RatingScores:
    rmse: Estimate
    mae: Estimate


@dataclass(frozen=True)
class ListScores:
    ndcg: Estimate
    hit_rate: Estimate
    precision: Estimate
    recall: Estimate
    coverage: float
    novelty: float


def means(users: Ints, *measures: Doubles) -> list[Estimate]:
    """Each measure's mean over rows. The bootstrap draws whole users, because one user's rows are not independent."""
    lows, highs = np.percentile(resampled_means(users, *measures), INTERVAL, axis=0).tolist()
    return [Estimate(float(m.mean()), low, high) for m, low, high in zip(measures, lows, highs, strict=True)]


def resampled_means(users: Ints, *measures: Doubles) -> Doubles:
    """Bootstrap samples × measures. One sample has the same users for every measure, so comparisons are paired."""
    owners = np.unique(users, return_inverse=True)[1]
    totals = np.array([np.bincount(owners), *(np.bincount(owners, measure) for measure in measures)])
    rng = np.random.default_rng(0)
    n = totals.shape[1]
    sums = np.array([totals @ np.bincount(rng.integers(n, size=n), minlength=n) for _ in range(_RESAMPLES)])
    return np.asarray(sums[:, 1:] / sums[:, :1])


def rating_scores(users: Ints, errors: Doubles) -> RatingScores:
    squared, absolute = means(users, errors**2, np.abs(errors))
    return RatingScores(squared.root(), absolute)


def root_mean_square(errors: Doubles) -> float:
    return float(np.sqrt(np.mean(errors**2)))


def gains(run: Replay, lists: Ints) -> Doubles:
    """Each target's 1 / log2(1 + rank), or 0 where it is not listed. The mean is NDCG."""
    hits = lists == run.events.items[run.targets, None]
    return np.asarray(hits @ (1 / np.log2(np.arange(2, lists.shape[1] + 2))))


def list_scores(run: Replay, lists: Ints) -> ListScores:
    """NDCG and hit rate ask about the target. Precision and recall ask about all that its user likes from then on."""
    gained = gains(run, lists)
    found = np.zeros(len(lists))
    wanted = np.zeros(len(lists))
    for row, (user, end) in enumerate(zip(run.users, run.visible, strict=True)):
        later = run.rows_of(user, first=end)
        liked = set(run.events.items[later[run.liked[later]]].tolist())
        found[row] = len(liked.intersection(lists[row].tolist()))
        wanted[row] = len(liked)
    ndcg, hit_rate, precision, recall = means(
        run.users, gained, np.sign(gained), found / lists.shape[1], found / wanted
    )
    listed = lists[lists >= 0]
    counts = np.bincount(run.events.items)
    # Novelty is self-information: an item with one event for every 2ⁿ users is worth n bits.
    novelty = -np.log2(np.minimum(counts[listed] / len(run.events.user_ids), 1)).sum() / max(len(listed), 1)
    return ListScores(ndcg, hit_rate, precision, recall, len(np.unique(listed)) / len(counts), float(novelty) + 0.0)
