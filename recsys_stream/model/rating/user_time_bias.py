"""The user time bias a_u(t): what a user's ratings close to the time t have in common, such as a generous evening.

It generalises the day bias of Koren, "Collaborative Filtering with Temporal Dynamics", 2009. It is a Gaussian process
over the user's residuals e, on three time scales:

    k(t, t') = Σ_s v_s exp(-|t - t'| / τ_s)        τ = 5 minutes, 1 day, 30 days
    a_u(t) = k(t, ·)ᵀ (I + K)⁻¹ e

Each term of k is a Markov chain, so a Kalman filter solves the system in time linear in the history.
"""

from dataclasses import dataclass

import numpy as np

from recsys_stream.numerics.blocks import ONE_BLOCK, Blocks
from recsys_stream.numerics.jit import kernel
from recsys_stream.schema.arrays import Doubles, Floats, Ints, Longs
from recsys_stream.schema.event import SECOND

Variances = tuple[float, ...]
"""v: the variance of the bias on each time scale, over that of the noise."""

# The model's constants were chosen on validation splits of ml-latest-small and MovieTweetings.
_TIME_SCALES = np.array([300.0, 86_400.0, 30 * 86_400.0]) * SECOND
_N_SCALES = 3
# Where a fit starts, and what is used where there are too few ratings to hold any out.
USUAL_VARIANCES = (0.08, 0.04, 0.03)
# The rounds of a fit, and the least and the most by which one may multiply a variance.
_ROUNDS = 4
_CHANGE_RANGE = (0.25, 2)
# How many units of noise variance the held-out ratings must explain to move a variance halfway to their estimate.
_PRIOR_STRENGTH = 5.0
# No exponent falls below minus this. The decay is then as good as 0, and far from float32's underflow.
_LONGEST_GAP = 30


@dataclass(frozen=True)
class Timeline:
    """When users rated: user u owns `times[starts[u]:starts[u + 1]]`, in order."""

    starts: Longs
    times: Longs
    decays: Floats
    """[ratings, scales]: exp(-gap / τ) since the rating before. A user's first has 0, which cuts off the last user."""

    @classmethod
    def of(cls, starts: Longs, times: Longs) -> "Timeline":
        """The timeline of these users' ratings."""
        gaps = np.diff(times, prepend=0).astype(np.float32)
        decays = gaps[:, None] * (-1 / _TIME_SCALES).astype(np.float32)
        decays.clip(-_LONGEST_GAP, 0, out=decays)
        np.exp(decays, out=decays)
        first_ratings = starts[starts < len(times)]
        decays[first_ratings] = 0
        return cls(starts, times, decays)

    def biases_at(self, residuals: Floats, variances: Variances, users: Ints, times: Longs) -> Doubles:
        """Each user's bias at the time beside them, with one column for each time scale: [asked, scales]."""
        weights = _solve_covariance(self.decays, np.array(variances), residuals)
        sums = _decayed_sums(self.starts, self.times, self.decays, weights, _TIME_SCALES, users, times)
        return np.asarray(sums * variances)

    def fit(
        self, residuals: Floats, users: Ints, times: Longs, held_out: Floats, blocks: Blocks = ONE_BLOCK
    ) -> Variances:
        """Estimate the variances from the residuals `held_out`, of other ratings by `users` at `times`.

        Each round regresses what is still unexplained on each time scale's bias, and scales that variance to match.
        """
        variances = np.array(USUAL_VARIANCES)
        penalty = (_PRIOR_STRENGTH * blocks.mean(held_out**2) + 1e-12) * np.eye(len(variances))
        for _ in range(_ROUNDS):
            parts = self.biases_at(residuals, tuple(variances), users, times)
            unexplained = blocks.sum(parts.T @ (held_out - parts.sum(axis=1)))
            changes = np.linalg.solve(blocks.sum(parts.T @ parts) + penalty, unexplained)
            variances *= (1 + changes).clip(*_CHANGE_RANGE)
        return tuple(variances.tolist())


@kernel
def _solve_covariance(decays: Floats, variances: Doubles, residuals: Floats) -> Floats:
    """(I + K)⁻¹ residuals, which is also what is left of each residual once the time bias is taken out.

    A Kalman filter runs forwards, and a smoother backwards. Its state is the bias on each time scale.

    Shapes: `decays` [ratings, scales]; `variances` [scales]; `residuals` and the result [ratings].
    """
    gains = np.empty((len(residuals), _N_SCALES), np.float32)
    result = np.empty(len(residuals), np.float32)
    state = np.zeros(_N_SCALES)
    covariance = np.zeros((_N_SCALES, _N_SCALES))
    covariance_with_rating = np.zeros(_N_SCALES)
    for row in range(len(residuals)):
        # Predict: let the state decay until this rating, and see how far off it is.
        innovation = np.float64(residuals[row])
        innovation_variance = 1.0
        for a in range(_N_SCALES):
            state[a] *= decays[row, a]
            for b in range(_N_SCALES):
                covariance[a, b] *= decays[row, a] * np.float64(decays[row, b])
            covariance[a, a] += variances[a] * (1 - decays[row, a] * np.float64(decays[row, a]))
            covariance_with_rating[a] = covariance[a, 0] + covariance[a, 1] + covariance[a, 2]
            innovation = innovation - state[a]
            innovation_variance = innovation_variance + covariance_with_rating[a]
        # Update the state by the rating.
        for a in range(_N_SCALES):
            gain = covariance_with_rating[a] / innovation_variance
            gains[row, a] = gain
            state[a] += gain * innovation
            for b in range(_N_SCALES):
                covariance[a, b] -= gain * covariance_with_rating[b]
        result[row] = innovation / innovation_variance
    later = np.zeros(_N_SCALES)
    for row in range(len(residuals) - 1, -1, -1):
        for a in range(_N_SCALES):
            result[row] -= gains[row, a] * later[a]
        for a in range(_N_SCALES):
            later[a] = (later[a] + result[row]) * decays[row, a]
    return result


@kernel
def _decayed_sums(
    starts: Longs, times: Longs, decays: Floats, values: Floats, scales: Doubles, users: Ints, asked_times: Longs
) -> Doubles:
    """Σ values[row] exp(-|t - times[row]| / τ) over a user's ratings, for each user and time t: [asked, scales].

    Shapes: `starts` [users + 1]; `times` and `values` [ratings]; `decays` [ratings, scales]; `users` and
    `asked_times` [asked].
    """
    # The sums at each rating's own time, over the ratings up to it and over those from it on.
    before = np.zeros((len(values), _N_SCALES))
    after = np.zeros((len(values), _N_SCALES))
    for row in range(len(values)):
        back = len(values) - 1 - row
        for k in range(_N_SCALES):
            before[row, k] = values[row] + (decays[row, k] * before[row - 1, k] if row else 0.0)
            after[back, k] = values[back] + (decays[back + 1, k] * after[back + 1, k] if row else 0.0)
    sums = np.zeros((len(users), _N_SCALES))
    for n in range(len(users)):
        first = starts[users[n]]
        end = starts[users[n] + 1]
        # Bisection leaves `low` at the user's first rating after the asked time.
        low = first
        high = end
        while low < high:
            middle = (low + high) // 2
            if times[middle] <= asked_times[n]:
                low = middle + 1
            else:
                high = middle
        for k in range(_N_SCALES):
            if low > first:
                sums[n, k] += before[low - 1, k] * np.exp((times[low - 1] - asked_times[n]) / scales[k])
            if low < end:
                sums[n, k] += after[low, k] * np.exp((asked_times[n] - times[low]) / scales[k])
    return sums
