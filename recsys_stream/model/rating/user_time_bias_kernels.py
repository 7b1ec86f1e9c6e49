"""A Gaussian process over each user's residuals, in time linear in the history.

The covariance of two ratings is Σ_k v_k exp(-|t - t'| / τ_k), plus 1 for a rating with itself. Each term is a Markov
chain, so a Kalman filter solves the system. `decays[row, k]` is the k-th exponential between a row and the one before
it, and 0 at the start of a history, which cuts one user off from the next.
"""

import numpy as np

from recsys_stream.numerics.jit import kernel
from recsys_stream.schema.arrays import Doubles, Floats, Ints, Longs

SCALES = 3


@kernel
def pulls(decays: Floats, variances: Doubles, residuals: Floats) -> Floats:
    """(I + K)⁻¹ residuals, which is also what is left of each residual once the drift is taken out."""
    gains = np.empty((len(residuals), SCALES), np.float32)
    result = np.empty(len(residuals), np.float32)
    covariance = np.zeros((SCALES, SCALES))
    state = np.zeros(SCALES)
    reach = np.zeros(SCALES)
    for row in range(len(residuals)):
        surprise = np.float64(residuals[row])
        spread = 1.0
        for a in range(SCALES):
            state[a] *= decays[row, a]
            for b in range(SCALES):
                covariance[a, b] *= decays[row, a] * np.float64(decays[row, b])
            covariance[a, a] += variances[a] * (1 - decays[row, a] * np.float64(decays[row, a]))
            reach[a] = covariance[a, 0] + covariance[a, 1] + covariance[a, 2]
            surprise = surprise - state[a]
            spread = spread + reach[a]
        for a in range(SCALES):
            gains[row, a] = gain = reach[a] / spread
            state[a] += gain * surprise
            for b in range(SCALES):
                covariance[a, b] -= gain * reach[b]
        result[row] = surprise / spread
    later = np.zeros(SCALES)
    for row in range(len(residuals) - 1, -1, -1):
        for a in range(SCALES):
            result[row] -= gains[row, a] * later[a]
        for a in range(SCALES):
            later[a] = (later[a] + result[row]) * decays[row, a]
    return result


@kernel
def decayed_sums(
    starts: Longs, times: Longs, decays: Floats, values: Floats, scales: Doubles, users: Ints, moments: Longs
) -> Doubles:
    """Σ values[row] exp(-|moment - times[row]| / τ_k) over the user's rows, for each user and moment asked about."""
    before = np.zeros((len(values), SCALES))
    after = np.zeros((len(values), SCALES))
    for row in range(len(values)):
        back = len(values) - 1 - row
        for k in range(SCALES):
            before[row, k] = values[row] + (decays[row, k] * before[row - 1, k] if row else 0.0)
            after[back, k] = values[back] + (decays[back + 1, k] * after[back + 1, k] if row else 0.0)
    sums = np.zeros((len(users), SCALES))
    for n in range(len(users)):
        first = starts[users[n]]
        end = starts[users[n] + 1]
        low = first
        high = end
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if times[middle] <= moments[n] else (low, middle)
        for k in range(SCALES):
            if low > first:
                sums[n, k] += before[low - 1, k] * np.exp((times[low - 1] - moments[n]) / scales[k])
            if low < end:
                sums[n, k] += after[low, k] * np.exp((moments[n] - times[low]) / scales[k])
    return sums
