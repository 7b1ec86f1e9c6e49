"""Similarities between the rows of a sparse matrix, one row at a time, so that no n × n table ever exists."""

from typing import NamedTuple

import numpy as np

from recsys_stream.numerics.jit import inline, kernel
from recsys_stream.numerics.sparse import SparseRows
from recsys_stream.numerics.topk import select_k, top_k
from recsys_stream.schema.arrays import Doubles, Floats, Ints, Longs

COSINE, PEARSON, JACCARD = range(3)
_COUNT, _X, _Y, _XX, _YY, _XY = range(6)
# A variance that is this small a share of the mean square is rounding error.
_FLAT = 1e-12
# Among equal similarities the larger support wins, then the earlier place. Both fit in one int32.
_MOST_SUPPORT = 63
_PLACES = 2**25


class Comparison(NamedTuple):
    """A matrix, its transpose, and how two rows are compared over the columns that both have."""

    rows: SparseRows
    columns: SparseRows
    formula: int
    min_support: int
    shrinkage: float

    @property
    def n_rows(self) -> int:
        return len(self.rows.starts) - 1


class Workspace(NamedTuple):
    """Zeros between uses. Row b's entries say how it compares with the row at hand."""

    sums: Doubles
    similarities: Floats
    supports: Ints
    touched: Ints

    @classmethod
    def of(cls, n_rows: int) -> "Workspace":
        # `touched` is written one place ahead of its count, which spares a branch.
        touched = np.zeros(n_rows + 1, np.int32)
        return cls(np.zeros((n_rows, 6)), np.zeros(n_rows, np.float32), np.zeros(n_rows, np.int32), touched)


@kernel
def compare(how: Comparison, row: int | np.int64, space: Workspace) -> Ints:
    """Write the row's similarities to `space`, and return the rows for which they are not 0."""
    rows = how.rows
    columns = how.columns
    sums = space.sums
    count = 0
    for entry in range(rows.starts[row], rows.starts[row + 1]):
        column = rows.columns[entry]
        x = np.float64(rows.values[entry])
        for shared in range(np.uint64(columns.starts[column]), np.uint64(columns.starts[column + 1])):
            other = np.uint32(columns.columns[shared])
            y = np.float64(columns.values[shared])
            space.touched[np.uint32(count)] = other
            count += sums[other, _COUNT] == 0
            sums[other, _COUNT] += 1
            sums[other, _XX] += x * x
            sums[other, _YY] += y * y
            sums[other, _XY] += x * y
            if how.formula == PEARSON:
                sums[other, _X] += x
                sums[other, _Y] += y
    size = rows.starts[row + 1] - rows.starts[row]
    similar = 0
    for n in range(count):
        other = np.uint32(space.touched[n])
        support = sums[other, _COUNT]
        x = sums[other, _X]
        y = sums[other, _Y]
        value = 0.0
        if support >= how.min_support and other != row:
            if how.formula == JACCARD:
                value = support / (size + rows.starts[other + 1] - rows.starts[other] - support)
            else:
                value = _correlation(support, x, y, sums[other, _XX], sums[other, _YY], sums[other, _XY])
            if how.shrinkage:
                value *= (support - 1) / (support - 1 + how.shrinkage)
        space.similarities[other] = value
        space.supports[other] = support
        space.touched[np.uint32(similar)] = other
        similar += value != 0
        for part in range(6):
            sums[other, part] = 0
    return space.touched[:similar]


@inline
def _correlation(n: float, x: float, y: float, xx: float, yy: float, xy: float) -> float:
    """Pearson's r from the sums. With x = y = 0 it is the cosine."""
    x_spread = n * xx - x * x
    y_spread = n * yy - y * y
    if x_spread <= _FLAT * n * xx or y_spread <= _FLAT * n * yy:
        return 0.0
    return float((n * xy - x * y) / np.sqrt(x_spread * y_spread))


@inline
def _candidates(others: Ints, space: Workspace, negatives: bool) -> tuple[Floats, Ints]:
    """What `topk` needs to choose among these rows."""
    scores = np.empty(len(others), np.float32)
    order = np.empty(len(others), np.int32)
    for n in range(len(others)):
        other = np.uint32(others[n])
        value = space.similarities[other]
        scores[n] = value if value > 0 or (negatives and value < 0) else -np.inf
        order[n] = n - min(space.supports[other], _MOST_SUPPORT) * _PLACES
    return scores, order


@inline
def _forget(touched: Ints, space: Workspace) -> None:
    for other in touched:
        space.similarities[np.uint32(other)] = 0


@kernel
def keep_best(how: Comparison, first: int, space: Workspace, neighbours: Ints, similarities: Floats) -> None:
    """Write the most similar rows to each of the rows from `first` on, best first. Spare places are left alone."""
    for n in range(len(neighbours)):
        touched = compare(how, first + n, space)
        scores, order = _candidates(touched, space, False)
        for place, best in enumerate(top_k(scores, neighbours.shape[1], order)):
            neighbours[n, place] = touched[best]
            similarities[n, place] = scores[best]
        _forget(touched, space)


@kernel
def choose(
    how: Comparison, rows: Ints, columns: Ints, negatives: bool, space: Workspace, entries: Longs, similarities: Floats
) -> None:
    """For each cell, the entries of its column that belong to the rows most similar to its own, in no order.

    Cells of one row should be adjacent: they then share its comparison. Spare places are left alone.
    """
    touched = space.touched[:0]
    for n in range(len(rows)):
        if n == 0 or rows[n] != rows[n - 1]:
            _forget(touched, space)
            touched = compare(how, np.int64(rows[n]), space)
        first = how.columns.starts[columns[n]]
        end = how.columns.starts[columns[n] + 1]
        scores, order = _candidates(how.columns.columns[first:end], space, negatives)
        for place, best in enumerate(select_k(scores, entries.shape[1], order)):
            entries[n, place] = first + best
            similarities[n, place] = scores[best]
    _forget(touched, space)
