"""Sparse matrices as plain arrays, which kernels can read and which cost nothing to build.

SciPy checks and converts its arguments whenever it builds a matrix. For a few rows that takes far longer than the
arithmetic.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from recsys_stream.numerics.jit import kernel
from recsys_stream.schema.arrays import Floats, Ints, Longs


class SparseRows(NamedTuple):
    """A matrix in compressed sparse row (CSR) form.

    Row r has `values[starts[r]:starts[r + 1]]` in the columns `columns[starts[r]:starts[r + 1]]`.
    """

    starts: Longs
    columns: Ints
    values: Floats

    def between(self, first: int, end: int) -> "SparseRows":
        """The rows `first:end`, without copying their entries."""
        starts = self.starts[first : end + 1]
        entries = slice(starts[0], starts[-1])
        return SparseRows(starts - starts[0], self.columns[entries], self.values[entries])


def to_scipy(rows: SparseRows, n_columns: int) -> "csr_array[np.float32]":
    """The same matrix as SciPy's, sharing its entries. Every column must be below `n_columns`."""
    # SciPy widens the columns to the type of the starts, which would copy them.
    starts = rows.starts.astype(np.int32) if rows.starts[-1] < 2**31 else rows.starts
    return csr_array((rows.values, rows.columns, starts), shape=(len(starts) - 1, n_columns))


def transpose(rows: SparseRows, n_columns: int) -> SparseRows:
    """The transposed matrix, which has `n_columns` rows. Every column must be below `n_columns`."""
    by_column = to_scipy(rows, n_columns).tocsc()
    return SparseRows(
        starts=by_column.indptr.astype(np.int64),
        columns=by_column.indices.astype(np.int32, copy=False),
        values=by_column.data,
    )


@kernel
def add_products(values: Floats, rows: Longs, columns: Longs, dense: Floats, sums: Floats) -> None:
    """sums += M @ dense, where the sparse matrix M has `values[n]` at `[rows[n], columns[n]]`.

    Shapes: `values`, `rows` and `columns` [entries]; `dense` [columns of M, k]; `sums` [rows of M, k].
    """
    for n in range(len(values)):
        value = values[n]
        total = sums[rows[n]]
        added = dense[columns[n]]
        for k in range(len(total)):
            total[k] += value * added[k]
