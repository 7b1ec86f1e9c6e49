"""Quality measures for lists (NDCG, hit rate and others) and for ratings (RMSE, MAE), with bootstrap intervals."""

from dataclasses import dataclass

import numpy as np

from recsys_stream.evaluation.splits import Replay
from recsys_stream.schema.arrays import Doubles, Ints

INTERVAL = (2.5, 97.5)
"""The percentiles that bound a 95% interval."""

# The customary number of bootstrap samples for a percentile interval.
_RESAMPLES = 1000


@dataclass(frozen=True)
class Estimate:
    """A value and its 95% interval."""

    value: float
    low: float
    high: float

    def root(self) -> "Estimate":
        """Take the square root of the value and its bounds, as from a mean squared error to RMSE."""
        return Estimate(self.value**0.5, self.low**0.5, self.high**0.5)


@dataclass(frozen=True)
class RatingScores:
    """The root-mean-square error and the mean absolute error of predicted ratings."""

    rmse: Estimate
    mae: Estimate


@dataclass(frozen=True)
class ListScores:
    """The quality of one contender's lists.

    `coverage` is the share of all items that appear in any list. `novelty` is how little known the listed items are, in
    bits.
    """

    ndcg: Estimate
    hit_rate: Estimate
    precision: Estimate
    recall: Estimate
    coverage: float
    novelty: float


def means(users: Ints, *measures: Doubles) -> list[Estimate]:
    """Estimate the mean of each measure. `users` and each measure hold one value for each test case.

    The bootstrap draws whole users, because one user's cases are not independent.
    """
    lows, highs = np.percentile(resampled_means(users, *measures), INTERVAL, axis=0).tolist()
    return [Estimate(float(m.mean()), low, high) for m, low, high in zip(measures, lows, highs, strict=True)]


def resampled_means(users: Ints, *measures: Doubles) -> Doubles:
    """Return the measures' means in each bootstrap sample, as samples × measures.

    A sample has the same users for every measure, so comparisons between measures are paired.
    """
    _, user_of_row = np.unique(users, return_inverse=True)
    # One column for each user: their number of rows, then their sum of each measure.
    totals = np.array([np.bincount(user_of_row), *(np.bincount(user_of_row, measure) for measure in measures)])
    n_users = totals.shape[1]
    rng = np.random.default_rng(0)
    sums = np.empty((_RESAMPLES, len(totals)))
    for sample in range(_RESAMPLES):
        times_drawn = np.bincount(rng.integers(n_users, size=n_users), minlength=n_users)
        sums[sample] = totals @ times_drawn
    return np.asarray(sums[:, 1:] / sums[:, :1])


def rating_scores(users: Ints, errors: Doubles) -> RatingScores:
    """Score predictions, given each one's user and its difference from the true rating."""
    squared, absolute = means(users, errors**2, np.abs(errors))
    return RatingScores(squared.root(), absolute)


def root_mean_square(errors: Doubles) -> float:
    """Return the RMSE of these errors, with no interval."""
    return float(np.sqrt(np.mean(errors**2)))


def gains(run: Replay, lists: Ints) -> Doubles:
    """Return each target's discounted gain: 1 / log2(1 + rank), or 0 where it is not listed. The mean is NDCG."""
    hits = lists == run.events.items[run.targets, None]
    return np.asarray(hits @ (1 / np.log2(np.arange(2, lists.shape[1] + 2))))


def list_scores(run: Replay, lists: Ints) -> ListScores:
    """Score one list for each target.

    NDCG and hit rate count only the target's item. Precision and recall count all that its user likes from then on.
    """
    gained = gains(run, lists)
    n_found = np.zeros(len(lists))
    n_liked = np.zeros(len(lists))
    for row, (user, end) in enumerate(zip(run.users, run.visible, strict=True)):
        later = run.rows_of(user, first=end)
        liked = set(run.events.items[later[run.liked[later]]].tolist())
        n_found[row] = len(liked.intersection(lists[row].tolist()))
        n_liked[row] = len(liked)
    is_hit = np.sign(gained)
    ndcg, hit_rate, precision, recall = means(run.users, gained, is_hit, n_found / lists.shape[1], n_found / n_liked)

    listed = lists[lists >= 0]
    counts = np.bincount(run.events.items)
    # Novelty is self-information: an item with one event for every 2ⁿ users is worth n bits.
    share_of_users = np.minimum(counts[listed] / len(run.events.user_ids), 1)
    novelty = -np.log2(share_of_users).sum() / max(len(listed), 1)
    return ListScores(
        ndcg=ndcg,
        hit_rate=hit_rate,
        precision=precision,
        recall=recall,
        coverage=len(np.unique(listed)) / len(counts),
        # Adding zero turns -0.0 into 0.0.
        novelty=float(novelty) + 0.0,
    )
