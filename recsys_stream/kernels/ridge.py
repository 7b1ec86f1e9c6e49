"""The ridge solve behind training, user fold-in and item fold-in.

A row with weights w on the factors f has the vector x that solves (FᵀF + λI + Σ α|w| f fᵀ) x = Σ (1 + αw) f, where
the right-hand sum is over w > 0. Whitening the factors turns FᵀF + λI into the identity. The eigenvalues then lie
between 1 and 1 + α max|w|, so conjugate gradients need only a few passes over the row, and never form its matrix.
"""

from typing import Any, NamedTuple

import numpy as np

from recsys_stream.kernels.jit import inline, kernel
from recsys_stream.kernels.simd import LANES, Width, add_scaled, dot, load, store, width_of, zeros
from recsys_stream.schema.arrays import Doubles, Floats, Ints, Longs, Mask

# No eigenvalue is below 1, so this bounds the relative error of x as well as the residual.
_TOLERANCE = np.float32(2e-5)
_MOST_STEPS = 100
# A step is about 1 / eigenvalue long. Below this, float32 rounding can exceed the tolerance.
_SHORTEST_STEP = np.float32(1 / 200)
_UNDERFLOW = np.float32(1e-30)


class Rows(NamedTuple):
    """A sparse matrix of weights: row r owns the entries `starts[r]:starts[r + 1]`."""

    starts: Longs
    columns: Ints
    weights: Floats

    def between(self, first: int, end: int) -> "Rows":
        """The rows `first:end`, without copying their entries."""
        starts = self.starts[first : end + 1]
        entries = slice(starts[0], starts[-1])
        return Rows(starts - starts[0], self.columns[entries], self.weights[entries])


def solve(rows: Rows, alpha: float, whitened: Floats) -> Floats:
    """Each row's vector, to float32 precision. `whitened` is `simd.aligned`; columns outside it are ignored."""
    vectors = np.zeros((len(rows.starts) - 1, whitened.shape[1]), np.float32)
    for row in improve(rows, alpha, whitened, vectors, _MOST_STEPS).nonzero()[0].tolist():
        _, columns, weights = rows.between(row, row + 1)
        vectors[row] = shares(columns, weights, alpha, whitened).sum(axis=1)
    return vectors


def shares(columns: Ints, weights: Floats, alpha: float, whitened: Floats) -> Doubles:
    """One row's vector in float64, split by linearity into one term for each entry: [rank, entries]."""
    factors, extra = gather(whitened, columns).T, alpha * np.abs(weights, dtype=np.float64)
    system = np.eye(len(factors)) + factors * extra @ factors.T
    return np.asarray(np.linalg.solve(system, factors * (1 + extra) * (weights > 0)), np.float64)


def gather(factors: Floats, numbers: Ints) -> Doubles:
    """`factors[numbers]`, with zeros for the numbers that have no factors."""
    known = (numbers >= 0) & (numbers < len(factors))
    gathered = np.zeros((len(numbers), factors.shape[1]))
    gathered[known] = factors[numbers[known]]
    return gathered


def improve(rows: Rows, alpha: float, whitened: Floats, vectors: Floats, steps: int, stride: float = 1.0) -> Mask:
    """Move `vectors` in place by `stride` times what `steps` of conjugate gradients suggest.

    Returns the rows that may be short of float32 precision.
    """
    if not len(rows.columns) == len(rows.weights) >= rows.starts[-1]:
        raise ValueError(f"expected one weight for each of {len(rows.columns)} entries, got {len(rows.weights)}")
    if whitened.shape[1] % LANES or vectors.shape != (len(rows.starts) - 1, whitened.shape[1]):
        raise ValueError("expected aligned factors, and one vector of their width for each row")
    unsettled = np.empty(len(vectors), np.bool_)
    columns, weights = np.ascontiguousarray(rows.columns, np.int32), np.ascontiguousarray(rows.weights, np.float32)
    width = width_of(whitened)
    _descend(rows.starts, columns, weights, float(alpha), whitened, vectors, steps, stride, unsettled, width)
    return unsettled


@kernel
def _descend(
    starts: Longs,
    columns: Ints,
    weights: Floats,
    alpha: float,
    factors: Floats,
    vectors: Floats,
    steps: int,
    stride: float,
    unsettled: Mask,
    width: Width,
) -> None:
    for row in range(len(vectors)):
        entries = np.uint64(starts[row]), np.uint64(starts[row + 1])
        x = load(vectors, row * vectors.shape[1], width)
        direction = residual = _residual(x, True, entries, columns, weights, alpha, factors, width)
        error, stiff = dot(residual, residual), False
        for _ in range(steps):
            if not error > _TOLERANCE * _TOLERANCE * dot(x, x) + _UNDERFLOW:
                break
            change = _residual(direction, False, entries, columns, weights, alpha, factors, width)
            step = -error / dot(direction, change)
            x, residual = add_scaled(x, stride * step, direction), add_scaled(residual, step, change)
            before, error = error, dot(residual, residual)
            direction = add_scaled(residual, error / before, direction)
            stiff |= step < _SHORTEST_STEP
        store(vectors, row * vectors.shape[1], x)
        unsettled[row] = stiff or not error <= _TOLERANCE * _TOLERANCE * dot(x, x)


@inline
def _residual(
    x: Any,
    with_targets: bool,
    entries: Any,
    columns: Ints,
    weights: Floats,
    alpha: float,
    factors: Floats,
    width: Width,
) -> Any:
    """b - Ax for one row's system Ax = b, or just -Ax."""
    total = add_scaled(zeros(width), -1, x)
    for entry in range(entries[0], entries[1]):
        column, weight = np.uint32(columns[entry]), weights[entry]
        if column < len(factors):
            f, extra = load(factors, column * LANES * len(width), width), np.float32(alpha) * abs(weight)
            target = np.float32(1) + extra if with_targets and weight > 0 else np.float32(0)
            total = add_scaled(total, target - extra * dot(f, x), f)
    return total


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
