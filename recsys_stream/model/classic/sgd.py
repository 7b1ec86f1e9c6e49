"""SVD, SVD++ and timeSVD++: matrix factorisation by stochastic gradient descent (SGD).

    SVD        r̂ = μ + α_u + β_i + q_i·p_u
    SVD++      adds |N(u)|^-½ Σ y_j to p_u, over the items N(u) that the user rated
    timeSVD++  adds a_u dev_u(t) + α_u,day(t) to α_u;  β_i,bin(t) to β_i;  and d_u dev_u(t) to p_u

dev_u(t) is a signed power of how far t lies from the user's mean time. The first two are from Koren, "Factorization
Meets the Neighborhood", 2008, and the third from Koren, "Collaborative Filtering with Temporal Dynamics", 2009.
"""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.sparse import csr_array

from recsys_stream.errors import ModelError
from recsys_stream.model.classic.factors import Factors, random_factors
from recsys_stream.model.classic.sgd_kernels import BIN_WEIGHT, SgdWeights, TimeFeatures, sgd_pass
from recsys_stream.model.rating.plain import converged
from recsys_stream.numerics.simd import aligned_zeros, width_of
from recsys_stream.params.methods import SgdParams, TimeParams
from recsys_stream.schema.arrays import Doubles, Floats, Ints, Longs
from recsys_stream.schema.event import SECOND
from recsys_stream.schema.interactions import Interactions

_DAY = 86_400 * SECOND
# More days than any timestamp has, so that a user and a day fit in one key.
_DAYS_IN_ALL = 2**21
# The power in dev, as in the paper.
_DEV_POWER = 0.4
# dev is 1 at this many days from a user's mean time, which keeps the drifts' steps below the biases'.
_DEV_DAYS = 10_000
_NO_TIMES = TimeFeatures(days=np.zeros(0, np.int32), bins=np.zeros(0, np.int32), devs=np.zeros(0, np.float32))


@dataclass(frozen=True)
class Calendar:
    """Turns times into timeSVD++'s days, bins and dev."""

    user_days: Longs
    """The sorted keys of each day on which a user rated. A last one, whose bias stays 0, stands for every other day."""
    bin_ends: Doubles
    """The times at which all but the last of the equally long bins end."""
    mean_times: Doubles
    """Each user's mean time of rating."""
    first_time: int
    last_time: int

    @classmethod
    def of(cls, data: Interactions, bins: int) -> "Calendar":
        """The calendar of these training ratings."""
        users = data.users()
        first_time = int(data.times.min())
        last_time = int(data.times.max())
        return cls(
            user_days=np.append(np.unique(_user_days(users, data.times)), np.iinfo(np.int64).max),
            bin_ends=np.linspace(first_time, last_time, bins + 1)[1:-1],
            mean_times=np.bincount(users, data.times, data.n_users) / np.maximum(np.diff(data.starts), 1),
            first_time=first_time,
            last_time=last_time,
        )

    @property
    def n_bins(self) -> int:
        """The number of bins in which each item has a bias."""
        return len(self.bin_ends) + 1

    def features(self, users: Ints, items: Ints, times: Longs) -> TimeFeatures:
        """The day, bin and dev of each rating or prediction."""
        keys = _user_days(users, times)
        days = np.searchsorted(self.user_days, keys)
        days[self.user_days[days] != keys] = len(self.user_days) - 1
        bins = items * self.n_bins + np.searchsorted(self.bin_ends, times)
        # Trends are not carried past the training period.
        gaps = (times.clip(self.first_time, self.last_time) - self.mean_times[users]) / (_DEV_DAYS * _DAY)
        devs = np.sign(gaps) * np.abs(gaps) ** _DEV_POWER
        return TimeFeatures(days.astype(np.int32), bins.astype(np.int32), devs.astype(np.float32))


def _user_days(users: Ints, times: Longs) -> Longs:
    return users.astype(np.int64) * _DAYS_IN_ALL + times // _DAY


def fit_sgd(
    data: Interactions, n_items: int, params: SgdParams, implicit: bool, seed: int, initial: Floats | None
) -> Factors:
    """Fit SVD, or with `implicit` SVD++. `TimeParams` add timeSVD++'s terms.

    Every row of `data` has a rating. `initial` are item factors to start from.
    """
    rng = np.random.default_rng(seed)
    mean = float(data.ratings.mean(dtype=np.float64))
    calendar = Calendar.of(data, params.bins) if isinstance(params, TimeParams) else None
    weights = first_weights(data, n_items, params.factors, implicit, calendar, rng)
    if initial is not None:
        weights.item_factors[:, : params.factors] = initial
    centred = replace(data, ratings=data.ratings - np.float32(mean))
    objective = descend(centred, weights, calendar, params, rng)
    user_factors = weights.user_factors
    if implicit:
        user_factors = user_factors + _who_rated_what(data, n_items) @ weights.implicit_factors
    return Factors(
        mean=mean,
        user_biases=weights.user_biases,
        item_biases=weights.item_biases,
        user_factors=user_factors[:, : params.factors],
        item_factors=weights.item_factors[:, : params.factors],
        objective=tuple(objective),
        time_terms=None if calendar is None else partial(_time_terms, weights, calendar),
    )


def first_weights(
    data: Interactions, n_items: int, rank: int, implicit: bool, calendar: Calendar | None, rng: np.random.Generator
) -> SgdWeights:
    """The weights before training: small random p and q, and zeros for the rest."""
    user_factors = random_factors(np.diff(data.starts), rank, rng)
    item_factors = random_factors(np.bincount(data.items, minlength=n_items), rank, rng)
    padded = user_factors.shape[1]
    n_drifting = data.n_users if calendar else 0
    return SgdWeights(
        user_biases=np.zeros(data.n_users, np.float32),
        item_biases=np.zeros(n_items, np.float32),
        user_factors=user_factors,
        item_factors=item_factors,
        # Random p and q already break the symmetry, so random implicit factors would only add noise.
        implicit_factors=aligned_zeros(n_items if implicit else 0, padded),
        day_biases=np.zeros(len(calendar.user_days) if calendar else 0, np.float32),
        bin_biases=np.zeros(n_items * calendar.n_bins if calendar else 0, np.float32),
        bias_drifts=np.zeros(n_drifting, np.float32),
        factor_drifts=aligned_zeros(n_drifting, padded),
    )


def descend(
    data: Interactions, weights: SgdWeights, calendar: Calendar | None, params: SgdParams, rng: np.random.Generator
) -> list[float]:
    """Improve `weights` in place. Returns the objective of each pass, with each error as it was when its step began."""
    users = data.users()
    # Each user's ratings are shuffled. In order of time, their last ones would outweigh their first.
    order = np.argsort(users + rng.random(len(data)))
    items = data.items[order]
    ratings = data.ratings[order]
    times = calendar.features(users, items, data.times[order]) if calendar else _NO_TIMES
    rate = np.float32(params.learning_rate)
    decay = np.float32(1 - params.learning_rate * params.regularisation)
    uses = _uses(data, weights, times)
    objective: list[float] = []
    while len(objective) < params.iterations and not converged(objective, params.tolerance):
        errors = sgd_pass(data.starts, items, ratings, times, weights, rate, decay, width_of(weights.user_factors))
        objective.append((errors + params.regularisation * _squared_size(weights, uses)) / 2)
        if not math.isfinite(objective[-1]):
            raise ModelError(f"the descent diverged at learning_rate {params.learning_rate:g}; try a tenth of it")
    return objective


def _uses(data: Interactions, weights: SgdWeights, times: TimeFeatures) -> dict[str, Doubles]:
    """For each of the weights by name, how many ratings' predictions use each row. The penalty is paid at every one."""
    per_user = np.diff(data.starts)
    per_item = np.bincount(data.items, minlength=len(weights.item_biases))
    uses = {
        "user_biases": per_user,
        "item_biases": per_item,
        "user_factors": per_user,
        "item_factors": per_item,
        # An item's implicit factors are used by every rating of every user who rated it.
        "implicit_factors": np.bincount(data.items, np.repeat(per_user, per_user), len(per_item)),
        "day_biases": np.bincount(times.days, minlength=len(weights.day_biases)),
        "bin_biases": np.bincount(times.bins, minlength=len(weights.bin_biases)),
        "bias_drifts": per_user,
        "factor_drifts": per_user,
    }
    return {name: counts.astype(np.float64) for name, counts in uses.items()}


def _squared_size(weights: SgdWeights, uses: dict[str, Doubles]) -> float:
    """The sum of the squared weights, each counted once for every use."""
    total = 0.0
    for name, part in weights._asdict().items():
        if len(part):
            rows = part.reshape(len(part), -1)
            total += float(np.einsum("n,n->", np.einsum("nk,nk->n", rows, rows), uses[name]))
    return total


def _who_rated_what(data: Interactions, n_items: int) -> "csr_array[np.float32]":
    """[users, items], with |N(u)|^-½ for each item that a user rated."""
    counts = np.diff(data.starts)
    norms = np.repeat(np.maximum(counts, 1).astype(np.float32) ** -0.5, counts)
    return csr_array((norms, data.items, data.starts), shape=(data.n_users, n_items))


def _time_terms(weights: SgdWeights, calendar: Calendar, users: Ints, items: Ints, times: Longs) -> Doubles:
    """What timeSVD++ adds to each prediction of SVD++."""
    features = calendar.features(users, items, times)
    factor_drifts = np.einsum("nk,nk->n", weights.factor_drifts[users], weights.item_factors[items])
    drifts = weights.bias_drifts[users] + factor_drifts
    biases = weights.day_biases[features.days] + BIN_WEIGHT * weights.bin_biases[features.bins]
    return np.asarray(biases + features.devs * drifts, np.float64)
