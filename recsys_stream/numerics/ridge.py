"""Weighted ridge regression for each row of a sparse matrix, by conjugate gradients.

Each column of the matrix has a vector f, which is a row of the matrix of factors F. A row with the weights w gets the
vector x that solves

    (FᵀF + λI + Σ α|w| f fᵀ) x = Σ (1 + αw) f        where the right-hand sum is over w > 0.

That is the least-squares fit of f·x to 1 where w > 0 and to 0 in every other column, with the confidence 1 + α|w|.

The factors must be whitened (see `whitening`), which turns FᵀF + λI into the identity. The eigenvalues then lie between
1 and 1 + α max|w|, so conjugate gradients need only a few passes over the row, and never form its matrix.
"""

from typing import Any, NamedTuple

import numpy as np

from recsys_stream.numerics.jit import inline, kernel
from recsys_stream.numerics.simd import LANES, Width, add_scaled, dot, load, scaled_dots, store, width_of, zeros
from recsys_stream.numerics.sparse import SparseRows
from recsys_stream.schema.arrays import Doubles, Floats, Ints, Longs, Mask

# A row has converged when its residual is this share of its vector's length. No eigenvalue is below 1, so this also
# bounds the relative error of x. It is half of the error that the tests allow against a float64 solve.
_TOLERANCE = np.float32(5e-5)
# A generous limit: the tests' ordinary rows converge within 20 steps. `solve` takes any other row to float64.
MOST_STEPS = 100
# A step is about 1 / eigenvalue long. Below this, float32 rounding can exceed the tolerance.
_SHORTEST_STEP = np.float32(1 / 200)
# A squared residual below this counts as 0, so that no step divides by a number that has underflowed.
_UNDERFLOW = np.float32(1e-30)


class _Terms(NamedTuple):
    """Scratch space: what each entry of the row at hand adds to its system. Each array is [longest row + 3]."""

    offsets: Longs
    """Where the entry's f begins in `factors.flat`."""
    minus_extras: Floats
    """-α|w|."""
    targets: Floats
    """The entry's coefficient on the right-hand side: 1 + αw, or 0 for w < 0."""


def solve(rows: SparseRows, alpha: float, whitened: Floats) -> Floats:
    """Each row's vector, to float32 precision: [rows, width].

    `whitened` is [columns, width], and `simd.aligned`. Entries in columns that it lacks are ignored. The rare row on
    which conjugate gradients do not converge is solved directly, in float64.
    """
    vectors = np.zeros((len(rows.starts) - 1, whitened.shape[1]), np.float32)
    unconverged = improve(rows, alpha, whitened, vectors, MOST_STEPS)
    for row in unconverged.nonzero()[0].tolist():
        entries = rows.between(row, row + 1)
        vectors[row] = shares(entries.columns, entries.values, alpha, whitened).sum(axis=1)
    return vectors


def shares(columns: Ints, weights: Floats, alpha: float, whitened: Floats) -> Doubles:
    """One row's vector in float64, split by linearity into one term for each entry: [rank, entries]."""
    factors = gather(whitened, columns).T
    extra = alpha * np.abs(weights, dtype=np.float64)
    system = np.eye(len(factors)) + factors * extra @ factors.T
    return np.asarray(np.linalg.solve(system, factors * (1 + extra) * (weights > 0)), np.float64)


def gather(factors: Floats, numbers: Ints) -> Doubles:
    """`factors[numbers]` in float64, with zeros for the numbers that are out of range."""
    known = (numbers >= 0) & (numbers < len(factors))
    gathered = np.zeros((len(numbers), factors.shape[1]))
    gathered[known] = factors[numbers[known]]
    return gathered


def improve(
    rows: SparseRows, alpha: float, whitened: Floats, vectors: Floats, steps: int, relaxation: float = 1.0
) -> Mask:
    """Move `vectors` in place towards their rows' solutions, by at most `steps` of conjugate gradients.

    Each moves `relaxation` times as far as the steps suggest. Returns which rows may be short of float32 precision.
    """
    if not len(rows.columns) == len(rows.values) >= rows.starts[-1]:
        raise ValueError(f"expected one weight for each of {len(rows.columns)} entries, got {len(rows.values)}")
    if whitened.shape[1] % LANES or vectors.shape != (len(rows.starts) - 1, whitened.shape[1]):
        raise ValueError("expected aligned factors, and one vector of their width for each row")
    unconverged = np.empty(len(vectors), np.bool_)
    columns = np.ascontiguousarray(rows.columns, np.int32)
    weights = np.ascontiguousarray(rows.values, np.float32)
    conjugate_gradients(
        rows.starts,
        columns,
        weights,
        float(alpha),
        whitened,
        vectors,
        steps,
        relaxation,
        unconverged,
        width_of(whitened),
    )
    return unconverged


@kernel
def conjugate_gradients(
    starts: Longs,
    columns: Ints,
    weights: Floats,
    alpha: float,
    factors: Floats,
    vectors: Floats,
    steps: int,
    relaxation: float,
    unconverged: Mask,
    width: Width,
) -> None:
    """The kernel of `improve`, which checks its arguments. It updates `vectors` and fills `unconverged`.

    Shapes: `starts` [rows + 1]; `columns` and `weights` [entries]; `factors` [columns, 16 · len(width)]; `vectors`
    [rows, 16 · len(width)]; `unconverged` [rows]. The matrix comes as three arrays because this is often called for
    a single row, and Numba takes longer to unpack a record.
    """
    room = 0
    for row in range(len(vectors)):
        room = max(room, starts[row + 1] - starts[row] + 3)
    terms = _Terms(np.empty(room, np.int64), np.empty(room, np.float32), np.empty(room, np.float32))
    for row in range(len(vectors)):
        first = starts[row]
        end = starts[row + 1]
        count = _read_row(columns[first:end], weights[first:end], alpha, factors, terms)
        x = load(vectors, row * vectors.shape[1], width)
        residual = _residual(x, True, terms, count, factors, width)
        direction = residual
        error = dot(residual, residual)
        ill_conditioned = False
        for _ in range(steps):
            # Written with `not`, so that NaN also stops the loop.
            if not error > _TOLERANCE * _TOLERANCE * dot(x, x) + _UNDERFLOW:
                break
            change = _residual(direction, False, terms, count, factors, width)
            step = -error / dot(direction, change)
            x = add_scaled(x, relaxation * step, direction)
            residual = add_scaled(residual, step, change)
            last_error = error
            error = dot(residual, residual)
            direction = add_scaled(residual, error / last_error, direction)
            ill_conditioned |= step < _SHORTEST_STEP
        store(vectors, row * vectors.shape[1], x)
        unconverged[row] = ill_conditioned or not error <= _TOLERANCE * _TOLERANCE * dot(x, x)


@inline
def _read_row(columns: Ints, weights: Floats, alpha: float, factors: Floats, terms: _Terms) -> int:
    """Fill `terms` with the entries that count, and with blanks up to a multiple of four. Returns how many."""
    offsets, minus_extras, targets = terms
    count = np.uint64(0)
    for entry in range(len(columns)):
        # Unsigned, a negative column is out of range too.
        column = np.uint32(columns[entry])
        weight = weights[entry]
        extra = np.float32(alpha) * abs(weight)
        offsets[count] = column * factors.shape[1]
        minus_extras[count] = -extra
        targets[count] = (np.float32(1) + extra) * np.float32(weight > 0)
        # An entry that does not count is overwritten by the next, which spares a branch.
        count += np.uint64((column < len(factors)) & (weight != 0))
    while count & np.uint64(3):
        offsets[count] = 0
        minus_extras[count] = 0
        targets[count] = 0
        count += np.uint64(1)
    return int(count)


@inline
def _residual(x: Any, with_targets: bool, terms: _Terms, count: int, factors: Floats, width: Width) -> Any:
    """b - Ax for one row's system Ax = b, or without the targets just -Ax. It takes four entries at a time."""
    offsets, minus_extras, targets = terms
    total = add_scaled(zeros(width), -1, x)
    for group in range(count >> 2):
        n = 4 * group
        four = (
            load(factors, offsets[n], width),
            load(factors, offsets[n + 1], width),
            load(factors, offsets[n + 2], width),
            load(factors, offsets[n + 3], width),
        )
        products = scaled_dots(minus_extras, n, four, x)
        for m in range(4):
            coefficient = targets[n + m] + products[m] if with_targets else products[m]
            total = add_scaled(total, coefficient, four[m])
    return total
