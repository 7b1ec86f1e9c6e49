"""The kernels of k-NN: similarities between the rows of a sparse matrix, and the choice of the most similar.

Two rows are compared over the n columns that both have, which are their *support*. The formula is the cosine, Pearson's
correlation or the Jaccard index. With a shrinkage λ it is multiplied by (n - 1) / (n - 1 + λ), so that a small support
counts for less.

One row at a time is compared with all others, so no table of all pairs ever exists.
"""

from typing import NamedTuple

import numpy as np

from recsys_stream.numerics.jit import inline, kernel
from recsys_stream.numerics.sparse import SparseRows
from recsys_stream.numerics.topk import select_k, top_k
from recsys_stream.schema.arrays import Doubles, Floats, Ints, Longs

COSINE, PEARSON, JACCARD = range(3)
# The columns of `Workspace.sums`: n, Σx, Σy, Σx², Σy² and Σxy, where x is of the row at hand and y of the other.
_N_SUMS = 6
_COUNT, _X, _Y, _XX, _YY, _XY = range(_N_SUMS)
# A variance that is this small a share of the mean square is rounding error.
_FLAT = 1e-12
# Among equal similarities the larger support wins, then the earlier place. With these limits both fit in one int32.
_MOST_SUPPORT = 63
_PLACES = 2**25


class Comparison(NamedTuple):
    """A matrix, and how its rows are compared."""

    by_row: SparseRows
    by_column: SparseRows
    """The transpose of `by_row`."""
    formula: int
    """COSINE, PEARSON or JACCARD."""
    min_support: int
    """Rows that share fewer columns have the similarity 0."""
    shrinkage: float

    @property
    def n_rows(self) -> int:
        """How many rows there are to compare."""
        return len(self.by_row.starts) - 1


class Workspace(NamedTuple):
    """One thread's scratch space, which says how each row compares with the row at hand.

    `sums` and `similarities` are zeros between uses.
    """

    sums: Doubles
    """[rows, 6]."""
    similarities: Floats
    supports: Ints
    touched: Ints
    """A list of the rows that share a column with the row at hand."""

    @classmethod
    def of(cls, n_rows: int) -> "Workspace":
        """Fresh space for a matrix with so many rows."""
        return cls(
            sums=np.zeros((n_rows, _N_SUMS)),
            similarities=np.zeros(n_rows, np.float32),
            supports=np.zeros(n_rows, np.int32),
            # This is written one place ahead of its count, which spares a branch.
            touched=np.zeros(n_rows + 1, np.int32),
        )


@kernel
def compare(comparison: Comparison, row: int | np.int64, space: Workspace) -> Ints:
    """Write the row's similarity with every other to `space`, and return the rows for which it is not 0."""
    by_row = comparison.by_row
    by_column = comparison.by_column
    sums = space.sums
    n_touched = 0
    for entry in range(by_row.starts[row], by_row.starts[row + 1]):
        column = by_row.columns[entry]
        x = np.float64(by_row.values[entry])
        for shared in range(np.uint64(by_column.starts[column]), np.uint64(by_column.starts[column + 1])):
            other = np.uint32(by_column.columns[shared])
            y = np.float64(by_column.values[shared])
            space.touched[np.uint32(n_touched)] = other
            n_touched += sums[other, _COUNT] == 0
            sums[other, _COUNT] += 1
            sums[other, _XX] += x * x
            sums[other, _YY] += y * y
            sums[other, _XY] += x * y
            if comparison.formula == PEARSON:
                sums[other, _X] += x
                sums[other, _Y] += y
    size = by_row.starts[row + 1] - by_row.starts[row]
    n_similar = 0
    for n in range(n_touched):
        other = np.uint32(space.touched[n])
        support = sums[other, _COUNT]
        x = sums[other, _X]
        y = sums[other, _Y]
        value = 0.0
        if support >= comparison.min_support and other != row:
            if comparison.formula == JACCARD:
                value = support / (size + by_row.starts[other + 1] - by_row.starts[other] - support)
            else:
                value = _correlation(support, x, y, sums[other, _XX], sums[other, _YY], sums[other, _XY])
            if comparison.shrinkage:
                value *= (support - 1) / (support - 1 + comparison.shrinkage)
        space.similarities[other] = value
        space.supports[other] = support
        space.touched[np.uint32(n_similar)] = other
        n_similar += value != 0
        for part in range(_N_SUMS):
            sums[other, part] = 0
    return space.touched[:n_similar]


@inline
def _correlation(n: float, x: float, y: float, xx: float, yy: float, xy: float) -> float:
    """Pearson's r from the sums. With x = y = 0 it is the cosine."""
    x_spread = n * xx - x * x
    y_spread = n * yy - y * y
    if x_spread <= _FLAT * n * xx or y_spread <= _FLAT * n * yy:
        return 0.0
    return float((n * xy - x * y) / np.sqrt(x_spread * y_spread))


@inline
def _scores_and_order(others: Ints, space: Workspace, negatives: bool) -> tuple[Floats, Ints]:
    """What `topk` needs to choose among these rows. A negative similarity is eligible only with `negatives`."""
    scores = np.empty(len(others), np.float32)
    order = np.empty(len(others), np.int32)
    for n in range(len(others)):
        other = np.uint32(others[n])
        value = space.similarities[other]
        scores[n] = value if value > 0 or (negatives and value < 0) else -np.inf
        order[n] = n - min(space.supports[other], _MOST_SUPPORT) * _PLACES
    return scores, order


@inline
def _clear(similar: Ints, space: Workspace) -> None:
    for other in similar:
        space.similarities[np.uint32(other)] = 0


@kernel
def keep_best(comparison: Comparison, first: int, space: Workspace, neighbours: Ints, similarities: Floats) -> None:
    """For each of the n rows from `first` on, write the k most similar rows, best first.

    Shapes: `neighbours` and `similarities` [n, k]. Spare places are left alone.
    """
    for n in range(len(neighbours)):
        similar = compare(comparison, first + n, space)
        scores, order = _scores_and_order(similar, space, False)
        for place, best in enumerate(top_k(scores, neighbours.shape[1], order)):
            neighbours[n, place] = similar[best]
            similarities[n, place] = scores[best]
        _clear(similar, space)


@kernel
def choose(
    comparison: Comparison,
    rows: Ints,
    columns: Ints,
    negatives: bool,
    space: Workspace,
    entries: Longs,
    similarities: Floats,
) -> None:
    """For each cell, write the k entries of its column whose rows are most similar to its own, in no order.

    An entry is a place in `comparison.by_column`. Cells of one row should be adjacent: they then share its comparison.

    Shapes: `rows` and `columns` [cells]; `entries` and `similarities` [cells, k]. Spare places are left alone.
    """
    by_column = comparison.by_column
    similar = space.touched[:0]
    for n in range(len(rows)):
        if n == 0 or rows[n] != rows[n - 1]:
            _clear(similar, space)
            similar = compare(comparison, np.int64(rows[n]), space)
        first = by_column.starts[columns[n]]
        end = by_column.starts[columns[n] + 1]
        scores, order = _scores_and_order(by_column.columns[first:end], space, negatives)
        for place, best in enumerate(select_k(scores, entries.shape[1], order)):
            entries[n, place] = first + best
            similarities[n, place] = scores[best]
    _clear(similar, space)
