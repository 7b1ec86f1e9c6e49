"""The ridge solve behind the rating head: one small linear system for each user, or for each item.

One side's vectors are held fixed, and each row of the other side is fitted to its ratings. Unlike in plain ALS, the
fixed vectors may be uncertain. Their variances then add to the diagonal of the system, as variational Bayes requires.

Vectors are the rows of a `padded_zeros` matrix, so that each fits one SIMD vector and the system is built and solved
by whole rows.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from recsys_stream.numerics.jit import Result, across_cores, inline, kernel
from recsys_stream.numerics.simd import (
    LANES,
    Width,
    add_scaled,
    aligned_zeros,
    dot,
    fast_width,
    load,
    store,
    width_of,
    zeros,
)
from recsys_stream.numerics.sparse import SparseRows
from recsys_stream.schema.arrays import Floats, Ints, Longs

# An elimination costs about as much as this many ratings, and starting threads takes longer than solving this many
# rows. Both are estimates that only divide the work.
_ROW_COST = 30
_FEW_ROWS = 500
# A pivot that has lost all but this share of its size is rounding error: its direction has no data and no penalty.
_LOST_PIVOT = np.float32(1e-6)


class FixedSide(NamedTuple):
    """The side that a solve holds fixed. A rating y in column c asks for an x with design[c]·x ≈ y - offsets[c]."""

    design: Floats
    """[columns, padded]: each column's factors, and then a 1 if the solved rows have a bias."""
    variances: Floats
    """[columns, padded]: the variance of each number in `design`, times its column's weight."""
    offsets: Floats
    """[columns]: each column's own bias."""
    weights: Floats
    """[columns]: how much each column's ratings count."""
    slope: float = 0.0
    """Not 0 where the offset is `slope` times the last factor, plus a constant. The two are then uncertain together."""

    @classmethod
    def certain(cls, design: Floats, offsets: Floats) -> "FixedSide":
        """The side as plain ALS sees it: no variances, and equal weights."""
        return cls(design, np.zeros(design.shape, np.float32), offsets, np.ones(len(design), np.float32))


def padded_zeros(rows: int, rank: int) -> Floats:
    """Zeros for vectors of `rank` factors and a bias. The solver needs one column more, for its right-hand side."""
    return aligned_zeros(rows, fast_width(rank + 2))


def solve(
    rows: SparseRows, fixed: FixedSide, penalty: Floats, vectors: Floats, variances: Floats | None = None
) -> Floats:
    """Replace each row's prior mean m in `vectors` by the x of least cost, and return the costs.

    With f, v, w and y for the design, variances, weight and rating less offset of each of the row's entries, that is

        Σ w (y - f·x)² + Σ v·x'² + (x - m)ᵀ penalty (x - m)

    where x' is x with `fixed.slope` added to its last factor. Only the first `len(penalty)` numbers of a vector take
    part. `variances`, if given, gets one over the diagonal of each row's system.
    """
    penalty = np.ascontiguousarray(penalty, np.float32)
    costs = np.empty(len(vectors), np.float32)

    def work(first: int, end: int) -> None:
        own_rows = SparseRows(rows.starts[first : end + 1], rows.columns, rows.values)
        own_variances = vectors[:0] if variances is None else variances[first:end]
        solve_rows(own_rows, fixed, penalty, vectors[first:end], own_variances, costs[first:end], width_of(vectors))

    across_rows(work, rows.starts)
    return costs


def across_rows(work: Callable[[int, int], Result], starts: Longs) -> list[Result]:
    """Call `work(first, end)` on ranges of these rows, in threads if there are enough to solve."""
    if len(starts) <= _FEW_ROWS:
        return [work(0, len(starts) - 1)]
    return across_cores(work, starts + _ROW_COST * np.arange(len(starts)))


@kernel
def solve_rows(
    rows: SparseRows,
    fixed: FixedSide,
    square_penalty: Floats,
    vectors: Floats,
    variances: Floats,
    costs: Floats,
    width: Width,
) -> None:
    """The kernel of `solve`. It updates `vectors`, and fills `costs` and `variances`.

    Shapes, with padded = 16 · len(width): `square_penalty` [size, size]; `vectors` [rows, padded]; `variances` the
    same, or with no rows if they are not wanted; `costs` [rows].
    """
    starts, columns, ratings = rows
    design, fixed_variances, offsets, weights, slope = fixed
    size = len(square_penalty)
    last_factor = size - 2
    padded = LANES * len(width)
    penalty = np.zeros((size, padded), np.float32)
    for n in range(size):
        for k in range(size):
            penalty[n, k] = square_penalty[n, k]
    # Column `size` of the system is its right-hand side. `_gram` writes whole blocks of four rows, so up to three rows
    # past `size` are scratch. Two of the rows after those serve as vectors.
    system = np.empty((size + 6, padded), np.float32)
    right_side = system[size + 3]
    diagonal = system[size + 4]
    for row in range(len(vectors)):
        first = np.uint64(starts[row])
        end = np.uint64(starts[row + 1])

        # The right-hand side, the sum of the variances, and the cost at x = 0.
        total = zeros(width)
        variance = zeros(width)
        for n in range(size):
            total = add_scaled(total, vectors[row, n], load(penalty, n * padded, width))
        cost = dot(total, load(vectors, row * padded, width))
        for entry in range(first, end):
            column = np.uint32(columns[entry])
            target = ratings[entry] - offsets[column]
            total = add_scaled(total, weights[column] * target, load(design, column * padded, width))
            variance = add_scaled(variance, 1, load(fixed_variances, column * padded, width))
            cost += weights[column] * target * target
        store(right_side, 0, total)
        store(diagonal, 0, variance)
        if slope:
            right_side[last_factor] -= slope * diagonal[last_factor]
            cost += np.float32(slope * slope * diagonal[last_factor])

        # The matrix: Σ w f fᵀ + penalty + diag(Σ v).
        _gram(system, size, first, end, columns, design, weights, width)
        for n in range(size):
            store(system, n * padded, add_scaled(load(system, n * padded, width), 1, load(penalty, n * padded, width)))
            diagonal[n] = system[n, n] + diagonal[n]
            system[n, n] = diagonal[n]
            system[n, size] = right_side[n]

        # The least cost is the cost at 0, less x · right_side.
        _eliminate(system, size, diagonal, width)
        for n in range(size):
            vectors[row, n] = system[n, size]
            cost -= system[n, size] * right_side[n]
            if len(variances):
                variances[row, n] = 1 / diagonal[n]
        costs[row] = max(cost, 0)


@inline
def _gram(
    system: Floats,
    size: int,
    first: np.uint64,
    end: np.uint64,
    columns: Ints,
    design: Floats,
    weights: Floats,
    width: Width,
) -> None:
    """Write Σ w f fᵀ over the entries `first:end`, four rows at a time so that the sums stay in registers."""
    padded = LANES * len(width)
    for top in range(0, size, 4):
        a = b = c = d = zeros(width)
        lane = np.uint32(top)
        for entry in range(first, end):
            column = np.uint32(columns[entry])
            f = add_scaled(zeros(width), weights[column], load(design, column * padded, width))
            a = add_scaled(a, design[column, lane], f)
            b = add_scaled(b, design[column, lane + 1], f)
            c = add_scaled(c, design[column, lane + 2], f)
            d = add_scaled(d, design[column, lane + 3], f)
        store(system, top * padded, a)
        store(system, (top + 1) * padded, b)
        store(system, (top + 2) * padded, c)
        store(system, (top + 3) * padded, d)


@inline
def _eliminate(system: Floats, size: int, diagonal: Floats, width: Width) -> None:
    """Gauss-Jordan elimination on whole rows. A positive definite system needs no exchange of rows."""
    padded = LANES * len(width)
    for pivot in range(size):
        value = system[pivot, pivot]
        scale = np.float32(1) / value if value > _LOST_PIVOT * diagonal[pivot] else np.float32(0)
        unit = add_scaled(zeros(width), scale, load(system, pivot * padded, width))
        for n in range(size):
            store(system, n * padded, add_scaled(load(system, n * padded, width), -system[n, pivot], unit))
        store(system, pivot * padded, unit)


def residuals(rows: SparseRows, fixed: FixedSide, vectors: Floats) -> Floats:
    """Each rating's error y - offsets[c] - design[c]·x, where x is its row of `vectors`, [rows, padded]."""
    return _residuals(rows, fixed.design, fixed.offsets, vectors, width_of(vectors))


@kernel
def _residuals(rows: SparseRows, design: Floats, offsets: Floats, vectors: Floats, width: Width) -> Floats:
    starts, columns, ratings = rows
    errors = np.empty(len(columns), np.float32)
    padded = LANES * len(width)
    for row in range(len(starts) - 1):
        x = load(vectors, row * padded, width)
        for entry in range(starts[row], starts[row + 1]):
            column = columns[entry]
            errors[entry] = ratings[entry] - offsets[column] - dot(x, load(design, column * padded, width))
    return errors
