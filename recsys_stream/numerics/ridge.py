"""The ridge solve behind training, user fold-in and item fold-in.

A row with weights w on the factors f has the vector x that solves (FᵀF + λI + Σ α|w| f fᵀ) x = Σ (1 + αw) f, where
the right-hand sum is over w > 0. Whitening the factors turns FᵀF + λI into the identity. The eigenvalues then lie
between 1 and 1 + α max|w|, so conjugate gradients need only a few passes over the row, and never form its matrix.
"""

from typing import Any

import numpy as np

from recsys_stream.numerics.jit import inline, kernel
from recsys_stream.numerics.simd import LANES, Width, add_scaled, dot, load, scaled_dots, store, width_of, zeros
from recsys_stream.numerics.sparse import SparseRows
from recsys_stream.schema.arrays import Doubles, Floats, Ints, Longs, Mask

# No eigenvalue is below 1, so this bounds the relative error of x as well as the residual.
_TOLERANCE = np.float32(5e-5)
MOST_STEPS = 100
# A step is about 1 / eigenvalue long. Below this, float32 rounding can exceed the tolerance.
_SHORTEST_STEP = np.float32(1 / 200)
_UNDERFLOW = np.float32(1e-30)

# For each entry of a row: where its factors begin, -α|w|, and its coefficient on the right-hand side.
_Terms = tuple[Longs, Floats, Floats]


def solve(rows: SparseRows, alpha: float, whitened: Floats) -> Floats:
    """Each row's vector, to float32 precision. `whitened` is `simd.aligned`; columns outside it are ignored."""
    vectors = np.zeros((len(rows.starts) - 1, whitened.shape[1]), np.float32)
    for row in improve(rows, alpha, whitened, vectors, MOST_STEPS).nonzero()[0].tolist():
        _, columns, weights = rows.between(row, row + 1)
        vectors[row] = shares(columns, weights, alpha, whitened).sum(axis=1)
    return vectors


def shares(columns: Ints, weights: Floats, alpha: float, whitened: Floats) -> Doubles:
    """One row's vector in float64, split by linearity into one term for each entry: [rank, entries]."""
    factors = gather(whitened, columns).T
    extra = alpha * np.abs(weights, dtype=np.float64)
    system = np.eye(len(factors)) + factors * extra @ factors.T
    return np.asarray(np.linalg.solve(system, factors * (1 + extra) * (weights > 0)), np.float64)


def gather(factors: Floats, numbers: Ints) -> Doubles:
    """`factors[numbers]`, with zeros for the numbers that have no factors."""
    known = (numbers >= 0) & (numbers < len(factors))
    gathered = np.zeros((len(numbers), factors.shape[1]))
    gathered[known] = factors[numbers[known]]
    return gathered


def improve(rows: SparseRows, alpha: float, whitened: Floats, vectors: Floats, steps: int, stride: float = 1.0) -> Mask:
    """Move `vectors` in place by `stride` times what `steps` of conjugate gradients suggest.

    Returns the rows that may be short of float32 precision.
    """
    if not len(rows.columns) == len(rows.values) >= rows.starts[-1]:
        raise ValueError(f"expected one weight for each of {len(rows.columns)} entries, got {len(rows.values)}")
    if whitened.shape[1] % LANES or vectors.shape != (len(rows.starts) - 1, whitened.shape[1]):
        raise ValueError("expected aligned factors, and one vector of their width for each row")
    unsettled = np.empty(len(vectors), np.bool_)
    columns = np.ascontiguousarray(rows.columns, np.int32)
    weights = np.ascontiguousarray(rows.values, np.float32)
    width = width_of(whitened)
    conjugate_gradients(rows.starts, columns, weights, float(alpha), whitened, vectors, steps, stride, unsettled, width)
    return unsettled


@kernel
def conjugate_gradients(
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
    room = 0
    for row in range(len(vectors)):
        room = max(room, starts[row + 1] - starts[row] + 3)
    terms = np.empty(room, np.int64), np.empty(room, np.float32), np.empty(room, np.float32)
    for row in range(len(vectors)):
        first = starts[row]
        end = starts[row + 1]
        count = _read_row(columns[first:end], weights[first:end], alpha, factors, terms)
        x = load(vectors, row * vectors.shape[1], width)
        direction = residual = _residual(x, True, terms, count, factors, width)
        error = dot(residual, residual)
        stiff = False
        for _ in range(steps):
            if not error > _TOLERANCE * _TOLERANCE * dot(x, x) + _UNDERFLOW:
                break
            change = _residual(direction, False, terms, count, factors, width)
            step = -error / dot(direction, change)
            x = add_scaled(x, stride * step, direction)
            residual = add_scaled(residual, step, change)
            before = error
            error = dot(residual, residual)
            direction = add_scaled(residual, error / before, direction)
            stiff |= step < _SHORTEST_STEP
        store(vectors, row * vectors.shape[1], x)
        unsettled[row] = stiff or not error <= _TOLERANCE * _TOLERANCE * dot(x, x)


@inline
def _read_row(columns: Ints, weights: Floats, alpha: float, factors: Floats, terms: _Terms) -> int:
    """Fill `terms` with the entries that count, and with blanks up to a multiple of four. Returns how many."""
    (places, extras, targets) = terms
    count = np.uint64(0)
    for entry in range(len(columns)):
        column = np.uint32(columns[entry])
        weight = weights[entry]
        extra = np.float32(alpha) * abs(weight)
        places[count] = column * factors.shape[1]
        extras[count] = -extra
        targets[count] = (np.float32(1) + extra) * np.float32(weight > 0)
        count += np.uint64((column < len(factors)) & (weight != 0))
    while count & np.uint64(3):
        places[count] = 0
        extras[count] = 0
        targets[count] = 0
        count += np.uint64(1)
    return int(count)


@inline
def _residual(x: Any, with_targets: bool, terms: _Terms, count: int, factors: Floats, width: Width) -> Any:
    """b - Ax for one row's system Ax = b, or just -Ax."""
    (places, extras, targets) = terms
    total = add_scaled(zeros(width), -1, x)
    for group in range(count >> 2):
        n = 4 * group
        four = (
            load(factors, places[n], width),
            load(factors, places[n + 1], width),
            load(factors, places[n + 2], width),
            load(factors, places[n + 3], width),
        )
        pulls = scaled_dots(extras, n, four, x)
        for m in range(4):
            total = add_scaled(total, targets[n + m] + pulls[m] if with_targets else pulls[m], four[m])
    return total
