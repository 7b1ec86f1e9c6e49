"""The ridge solve of one row of the rating matrix, against uncertain vectors of the other side."""

import numpy as np

from recsys_stream.kernels.jit import kernel
from recsys_stream.schema.arrays import Floats, Ints, Longs


@kernel
def solve_rows(
    starts: Longs, others: Ints, targets: Floats, design: Floats, doubts: Floats, penalty: Floats, means: Floats,
    variances: Floats,
) -> None:  # fmt: skip
    """Turn each row's prior mean m into (XᵀX + diag Σv + Λ)⁻¹ (Xᵀy + Λm)."""
    size = len(penalty)
    gram, right = np.empty((size, size), np.float64), np.empty(size, np.float64)
    for row in range(len(starts) - 1):
        for a in range(size):
            right[a] = 0
            for b in range(size):
                gram[a, b] = penalty[a, b]
                right[a] += penalty[a, b] * means[row, b]
        for entry in range(starts[row], starts[row + 1]):
            other = others[entry]
            for a in range(size):
                right[a] += targets[entry] * design[other, a]
                gram[a, a] += doubts[other, a]
                for b in range(size):
                    gram[a, b] += design[other, a] * design[other, b]
        for a in range(size):
            variances[row, a] = 1 / gram[a, a]
        for a in range(size):
            for b in range(a + 1, size):
                share = gram[b, a] / gram[a, a]
                right[b] -= share * right[a]
                for c in range(size):
                    gram[b, c] -= share * gram[a, c]
        for a in range(size - 1, -1, -1):
            for b in range(a + 1, size):
                right[a] -= gram[a, b] * right[b]
            right[a] /= gram[a, a]
            means[row, a] = right[a]
