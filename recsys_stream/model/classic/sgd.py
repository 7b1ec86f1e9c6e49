"""SVD, SVD++ (Koren, 2008) and timeSVD++ (Koren, 2009), by stochastic gradient descent.

SVD        r̂ = μ + α_u + β_i + q_i·p_u
SVD++      adds |N(u)|^-½ Σ y_j to p_u, over the items j that the user rated
timeSVD++  adds a_u dev_u(t) + α_u,day(t) to α_u, β_i,bin(t) to β_i, and d_u dev_u(t) to p_u
"""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.sparse import csr_array

from recsys_stream.errors import ModelError
from recsys_stream.model.classic.factors import Factors, random_factors
from recsys_stream.model.classic.sgd_kernels import BIN_WEIGHT, TrainingExamples, Weights, sgd_pass
from recsys_stream.model.rating.plain import converged
from recsys_stream.numerics.simd import aligned_zeros, width_of
from recsys_stream.params.methods import SgdParams, TimeParams
from recsys_stream.schema.arrays import Doubles, Floats, Ints, Longs
from recsys_stream.schema.event import SECOND
from recsys_stream.schema.interactions import Interactions

_DAY = 86_400 * SECOND
_DAYS_IN_ALL = 2**21
_LATENESS_POWER = 0.4
# dev is 1 at this many days from a user's mean time, which keeps the drifts' steps below the biases'.
_LATENESS_DAYS = 10_000
_TIMELESS = TrainingExamples(np.zeros(0, np.int32), np.zeros(0, np.int32), np.zeros(0, np.float32))


@dataclass(frozen=True)
class Calendar:
    """Turns times into timeSVD++'s indexes. A day on which the user did not rate gets the last one, whose bias is 0."""

    user_days: Longs
    bin_ends: Doubles
    middles: Doubles
    span: tuple[int, int]

    @classmethod
    def of(cls, data: Interactions, bins: int) -> "Calendar":
        users = data.users()
        span = (int(data.times.min()), int(data.times.max()))
        middles = np.bincount(users, data.times, data.n_users) / np.maximum(np.diff(data.starts), 1)
        user_days = np.append(np.unique(_user_days(users, data.times)), np.iinfo(np.int64).max)
        return cls(user_days, np.linspace(*span, bins + 1)[1:-1], middles, span)

    def moments(self, users: Ints, items: Ints, times: Longs) -> TrainingExamples:
        keys = _user_days(users, times)
        days = np.searchsorted(self.user_days, keys)
        days[self.user_days[days] != keys] = len(self.user_days) - 1
        bins = items * (len(self.bin_ends) + 1) + np.searchsorted(self.bin_ends, times)
        # Trends are not carried past the training period.
        gaps = (times.clip(*self.span) - self.middles[users]) / (_LATENESS_DAYS * _DAY)
        lateness = np.sign(gaps) * np.abs(gaps) ** _LATENESS_POWER
        return TrainingExamples(days.astype(np.int32), bins.astype(np.int32), lateness.astype(np.float32))


def _user_days(users: Ints, times: Longs) -> Longs:
    return users.astype(np.int64) * _DAYS_IN_ALL + times // _DAY


def fit_sgd(
    data: Interactions, n_items: int, params: SgdParams, implicit: bool, seed: int, initial: Floats | None
) -> Factors:
    """`TimeParams` add the terms that vary in time."""
    rng = np.random.default_rng(seed)
    mean = float(data.ratings.mean(dtype=np.float64))
    calendar = Calendar.of(data, params.bins) if isinstance(params, TimeParams) else None
    weights = first_weights(data, n_items, params.factors, implicit, calendar, rng)
    if initial is not None:
        weights.item_factors[:, : params.factors] = initial
    objective = descend(replace(data, ratings=data.ratings - np.float32(mean)), weights, calendar, params, rng)
    users = weights.user_factors + (_rated(data, n_items) @ weights.implicit_factors if implicit else 0)
    factors = users[:, : params.factors], weights.item_factors[:, : params.factors]
    in_time = None if calendar is None else partial(_time_terms, weights, calendar)
    return Factors(mean, weights.user_biases, weights.item_biases, *factors, tuple(objective), in_time)


def first_weights(
    data: Interactions, n_items: int, rank: int, implicit: bool, calendar: Calendar | None, rng: np.random.Generator
) -> Weights:
    per_user = np.diff(data.starts)
    per_item = np.bincount(data.items, minlength=n_items)
    p = random_factors(per_user, rank, rng)
    q = random_factors(per_item, rank, rng)
    # Random p and q already break the symmetry, so random implicit factors would only add noise.
    y = aligned_zeros(n_items if implicit else 0, p.shape[1])
    in_time = (len(calendar.user_days), n_items * (len(calendar.bin_ends) + 1), data.n_users) if calendar else (0, 0, 0)
    users, items, days, bins, drifts = (np.zeros(n, np.float32) for n in (data.n_users, n_items, *in_time))
    return Weights(users, items, p, q, y, days, bins, drifts, aligned_zeros(len(drifts), p.shape[1]))


def descend(
    data: Interactions, weights: Weights, calendar: Calendar | None, params: SgdParams, rng: np.random.Generator
) -> list[float]:
    """Improve `weights` in place. Returns the objective of each pass, with each error as it was when its step began."""
    users = data.users()
    # In order of time, a user's last ratings would outweigh their first.
    order = np.argsort(users + rng.random(len(data)))
    items = data.items[order]
    targets = data.ratings[order]
    at = calendar.moments(users, items, data.times[order]) if calendar else _TIMELESS
    steps = np.float32(params.learning_rate), np.float32(1 - params.learning_rate * params.regularisation)
    uses = _uses(data, weights, at)
    objective: list[float] = []
    while len(objective) < params.iterations and not converged(objective, params.tolerance):
        errors = sgd_pass(data.starts, items, targets, at, weights, *steps, width_of(weights.user_factors))
        objective.append((errors + params.regularisation * _size(weights, uses)) / 2)
        if not math.isfinite(objective[-1]):
            raise ModelError(f"the descent diverged at learning_rate {params.learning_rate:g}; try a tenth of it")
    return objective


def _uses(data: Interactions, weights: Weights, at: TrainingExamples) -> list[Doubles]:
    """How many ratings' predictions use each row of each weight. The penalty is paid at every one."""
    per_user = np.diff(data.starts)
    per_item = np.bincount(data.items, minlength=len(weights.item_biases))
    by_raters = np.bincount(data.items, np.repeat(per_user, per_user), len(per_item))
    per_day = np.bincount(at.days, minlength=len(weights.day_biases))
    per_bin = np.bincount(at.bins, minlength=len(weights.bin_biases))
    uses = per_user, per_item, per_user, per_item, by_raters, per_day, per_bin, per_user, per_user
    return [count.astype(np.float64) for count in uses]


def _size(weights: Weights, uses: list[Doubles]) -> float:
    rows = ((part.reshape(len(part), -1), count) for part, count in zip(weights, uses, strict=True) if len(part))
    return sum(float(np.einsum("n,n->", np.einsum("nk,nk->n", part, part), count)) for part, count in rows)


def _rated(data: Interactions, n_items: int) -> "csr_array[np.float32]":
    counts = np.diff(data.starts)
    norms = np.repeat(np.maximum(counts, 1).astype(np.float32) ** -0.5, counts)
    return csr_array((norms, data.items, data.starts), (data.n_users, n_items))


def _time_terms(weights: Weights, calendar: Calendar, users: Ints, items: Ints, times: Longs) -> Doubles:
    at = calendar.moments(users, items, times)
    drifts = weights.bias_drifts[users] + np.einsum(
        "nk,nk->n", weights.factor_drifts[users], weights.item_factors[items]
    )
    biases = weights.day_biases[at.days] + BIN_WEIGHT * weights.bin_biases[at.bins]
    return np.asarray(biases + at.lateness * drifts, np.float64)
