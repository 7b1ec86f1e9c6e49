"""The ridge solve for explicit ratings, where the other side's vectors may themselves be uncertain."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from recsys_stream.numerics.jit import Result, across_cores, inline, kernel
from recsys_stream.numerics.simd import LANES, Width, add_scaled, aligned_zeros, dot, load, store, width_of, zeros
from recsys_stream.numerics.sparse import SparseRows
from recsys_stream.schema.arrays import Floats, Ints, Longs

# An elimination costs about as much as this many ratings.
_ROW_COST = 30
# Starting threads takes longer than solving this many rows.
_FEW_ROWS = 500
# A pivot that has lost all but this share of its size is rounding error: its direction has no data and no penalty.
_LOST_PIVOT = np.float32(1e-6)


class Fixed(NamedTuple):
    """The side that a solve holds fixed. A rating y of column c counts as y - offsets[c] ≈ design[c]·x.

    `doubts[c]` is `weights[c]` times the variance of each number in `design[c]`. Both are `table`s. Where the offset
    is `slope` times the last factor, it is uncertain together with that factor.
    """

    design: Floats
    doubts: Floats
    offsets: Floats
    weights: Floats
    slope: float = 0.0

    @classmethod
    def certain(cls, design: Floats, offsets: Floats) -> "Fixed":
        return cls(design, np.zeros(design.shape, np.float32), offsets, np.ones(len(design), np.float32))


def table(rows: int, rank: int) -> Floats:
    """Zeros with room for `rank` factors and a bias in each row, laid out for the kernels."""
    return aligned_zeros(rows, fast_width(rank + 2))


def fast_width(columns: int) -> int:
    """The next power of two: LLVM's code for vectors of other lengths is many times slower."""
    return 1 << (columns - 1).bit_length()


def solve(rows: SparseRows, fixed: Fixed, penalty: Floats, vectors: Floats, variances: Floats | None = None) -> Floats:
    """Replace each row's prior mean m in `vectors` by the x that minimises the cost, and return the costs.

    The cost is Σ w (y - f·x)² + Σ doubts·x'² + (x - m)ᵀ penalty (x - m). In x', the last factor has `slope` added.
    Only the first `len(penalty)` numbers of a vector take part. `variances` gets one over the diagonal of the system.
    """
    penalty = np.ascontiguousarray(penalty, np.float32)
    costs = np.empty(len(vectors), np.float32)

    def work(first: int, end: int) -> None:
        spread = vectors[:0] if variances is None else variances[first:end]
        starts = rows.starts[first : end + 1]
        out = (vectors[first:end], spread, costs[first:end])
        solve_rows(starts, rows.columns, rows.values, *fixed, penalty, *out, width_of(vectors))

    across_rows(work, rows.starts)
    return costs


def across_rows(work: Callable[[int, int], Result], starts: Longs) -> list[Result]:
    """`across_cores` for solving these rows."""
    if len(starts) <= _FEW_ROWS:
        return [work(0, len(starts) - 1)]
    return across_cores(work, starts + _ROW_COST * np.arange(len(starts)))


@kernel
def solve_rows(
    starts: Longs,
    columns: Ints,
    targets: Floats,
    design: Floats,
    doubts: Floats,
    offsets: Floats,
    weights: Floats,
    slope: float,
    square_penalty: Floats,
    vectors: Floats,
    variances: Floats,
    costs: Floats,
    width: Width,
) -> None:
    size = len(square_penalty)
    step = LANES * len(width)
    penalty = np.zeros((size, step), np.float32)
    for n in range(size):
        for k in range(size):
            penalty[n, k] = square_penalty[n, k]
    # Column `size` of the system is its right-hand side. The three rows past the last whole block of four are scratch.
    system = np.empty((size + 6, step), np.float32)
    right = system[size + 3]
    diagonal = system[size + 4]
    for row in range(len(vectors)):
        entries = np.uint64(starts[row]), np.uint64(starts[row + 1])
        total = zeros(width)
        doubt = zeros(width)
        cost = np.float32(0)
        for n in range(size):
            total = add_scaled(total, vectors[row, n], load(penalty, n * step, width))
        cost = dot(total, load(vectors, row * step, width))
        for entry in range(entries[0], entries[1]):
            column = np.uint32(columns[entry])
            target = targets[entry] - offsets[column]
            total = add_scaled(total, weights[column] * target, load(design, column * step, width))
            doubt = add_scaled(doubt, 1, load(doubts, column * step, width))
            cost += weights[column] * target * target
        store(right, 0, total)
        store(diagonal, 0, doubt)
        if slope:
            right[size - 2] -= slope * diagonal[size - 2]
            cost += np.float32(slope * slope * diagonal[size - 2])
        _gram(system, size, entries, columns, design, weights, width)
        for n in range(size):
            store(system, n * step, add_scaled(load(system, n * step, width), 1, load(penalty, n * step, width)))
            system[n, n] = diagonal[n] = system[n, n] + diagonal[n]
            system[n, size] = right[n]
        _eliminate(system, size, diagonal, width)
        for n in range(size):
            vectors[row, n] = system[n, size]
            cost -= system[n, size] * right[n]
            if len(variances):
                variances[row, n] = 1 / diagonal[n]
        costs[row] = max(cost, 0)


@inline
def _gram(
    system: Floats,
    size: int,
    entries: tuple[np.uint64, np.uint64],
    columns: Ints,
    design: Floats,
    weights: Floats,
    width: Width,
) -> None:
    """Write Σ w f fᵀ, four rows at a time so that the sums stay in registers."""
    step = LANES * len(width)
    for first in range(0, size, 4):
        a = b = c = d = zeros(width)
        lane = np.uint32(first)
        for entry in range(entries[0], entries[1]):
            column = np.uint32(columns[entry])
            f = add_scaled(zeros(width), weights[column], load(design, column * step, width))
            a = add_scaled(a, design[column, lane], f)
            b = add_scaled(b, design[column, lane + 1], f)
            c = add_scaled(c, design[column, lane + 2], f)
            d = add_scaled(d, design[column, lane + 3], f)
        store(system, first * step, a)
        store(system, (first + 1) * step, b)
        store(system, (first + 2) * step, c)
        store(system, (first + 3) * step, d)


@inline
def _eliminate(system: Floats, size: int, diagonal: Floats, width: Width) -> None:
    """Gauss-Jordan elimination on whole rows. A positive definite system needs no exchange of rows."""
    step = LANES * len(width)
    for pivot in range(size):
        value = system[pivot, pivot]
        scale = np.float32(1) / value if value > _LOST_PIVOT * diagonal[pivot] else np.float32(0)
        unit = add_scaled(zeros(width), scale, load(system, pivot * step, width))
        for n in range(size):
            store(system, n * step, add_scaled(load(system, n * step, width), -system[n, pivot], unit))
        store(system, pivot * step, unit)


def residuals(rows: SparseRows, fixed: Fixed, vectors: Floats) -> Floats:
    """y - offsets[c] - design[c]·x for each entry, where x is its row of the `table` `vectors`."""
    return _residuals(*rows, fixed.design, fixed.offsets, vectors, width_of(vectors))


@kernel
def _residuals(
    starts: Longs, columns: Ints, targets: Floats, design: Floats, offsets: Floats, vectors: Floats, width: Width
) -> Floats:
    errors = np.empty(len(columns), np.float32)
    step = LANES * len(width)
    for row in range(len(starts) - 1):
        x = load(vectors, row * step, width)
        for entry in range(starts[row], starts[row + 1]):
            column = columns[entry]
            errors[entry] = targets[entry] - offsets[column] - dot(x, load(design, column * step, width))
    return errors
