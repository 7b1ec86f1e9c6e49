"""The ridge solve, and the steps it is made of. The steps can be called from other kernels."""

import numpy as np

from recsys_stream.kernels.jit import kernel
from recsys_stream.schema.arrays import Floats, Ints, Longs


@kernel
def add_gram(gram: Floats, factors: Floats, rows: Ints, weights: Floats) -> None:
    """gram += Σ weights[n] · f fᵀ, over the rows f = factors[rows[n]]."""
    for n in range(len(rows)):
        f = factors[rows[n]]
        for i in range(len(f)):
            scaled = weights[n] * f[i]
            for j in range(len(f)):
                gram[i, j] += scaled * f[j]


@kernel
def add_rows(total: Floats, factors: Floats, rows: Ints, weights: Floats) -> None:
    """total += Σ weights[n] · factors[rows[n]]."""
    for n in range(len(rows)):
        f, weight = factors[rows[n]], weights[n]
        for j in range(len(f)):
            total[j] += weight * f[j]


@kernel
def cholesky(matrix: Floats) -> None:
    """Factor a symmetric positive definite matrix in place, for `cholesky_solve` and `cholesky_inverse`."""
    for i in range(len(matrix)):
        for j in range(i + 1):
            rest = matrix[i, j]
            for k in range(j):
                rest -= matrix[i, k] * matrix[j, k]
            matrix[i, j] = np.sqrt(rest) if i == j else rest / matrix[j, j]


@kernel
def cholesky_solve(factored: Floats, vector: Floats) -> None:
    """Replace `vector` by A⁻¹ vector, where `factored` is A after `cholesky`."""
    for i in range(len(vector)):
        rest = vector[i]
        for k in range(i):
            rest -= factored[i, k] * vector[k]
        vector[i] = rest / factored[i, i]
    for i in range(len(vector) - 1, -1, -1):
        value = vector[i] / factored[i, i]
        vector[i] = value
        for k in range(i):
            vector[k] -= value * factored[i, k]


@kernel
def cholesky_inverse(factored: Floats, inverse: Floats) -> None:
    """Write A⁻¹ to `inverse`, where `factored` is A after `cholesky`."""
    for i in range(len(inverse)):
        for j in range(len(inverse)):
            inverse[i, j] = i == j
        cholesky_solve(factored, inverse[i])


@kernel
def solve_rows(starts: Longs, columns: Ints, weights: Floats, alpha: float, factors: Floats, vectors: Floats) -> None:
    """Write each row's (I + Σ α|w| f fᵀ)⁻¹ Σ (1 + αw) f to `vectors`; the second sum is over w > 0."""
    rank = factors.shape[1]
    for row in range(len(starts) - 1):
        gram, total = np.eye(rank), np.zeros(rank)
        for n in range(starts[row], starts[row + 1]):
            if 0 <= columns[n] < len(factors):
                f, extra = factors[columns[n]], alpha * abs(weights[n])
                for i in range(rank):
                    total[i] += (weights[n] > 0) * (1 + extra) * f[i]
                    scaled = extra * f[i]
                    for j in range(i + 1):
                        gram[i, j] += scaled * f[j]
        cholesky(gram)
        cholesky_solve(gram, total)
        for i in range(rank):
            vectors[row, i] = total[i]
