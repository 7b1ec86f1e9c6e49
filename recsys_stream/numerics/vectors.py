"""Small operations on dense vectors, most of them for use inside other kernels.

Numba's own `np.dot` calls BLAS, and the call costs more than the product of two short vectors.
"""

import numpy as np

from recsys_stream.numerics.jit import borrowing, inline
from recsys_stream.numerics.simd import LANES, load, scaled_dots
from recsys_stream.schema.arrays import Floats

# `four_dots` takes this many numbers at a time, which is the usual rank.
_RUN = 64
_RUN_WIDTH = (0,) * (_RUN // LANES)
_ONES = np.ones(4, np.float32)


@borrowing
def dot(left: Floats, right: Floats) -> np.float32:
    """The dot product of left[n] and the first n entries of `right`, summed in float32."""
    total = np.float32(0)
    for k in range(len(left)):
        total += left[k] * right[k]
    return total


@borrowing
def four_dots(rows: Floats, vector: Floats) -> tuple[np.float32, np.float32, np.float32, np.float32]:
    """rows @ vector, for a C-contiguous rows[4, len(vector)]. The vector is read once."""
    rank = len(vector)
    in_runs = rank // _RUN * _RUN
    a = b = c = d = np.float32(0)
    for k in range(0, in_runs, _RUN):
        four = (
            load(rows, k, _RUN_WIDTH),
            load(rows, rank + k, _RUN_WIDTH),
            load(rows, 2 * rank + k, _RUN_WIDTH),
            load(rows, 3 * rank + k, _RUN_WIDTH),
        )
        products = scaled_dots(_ONES, 0, four, load(vector, k, _RUN_WIDTH))
        a += products[0]
        b += products[1]
        c += products[2]
        d += products[3]
    for rest in range(np.uint64(in_runs), np.uint64(rank)):
        a += rows[0, rest] * vector[rest]
        b += rows[1, rest] * vector[rest]
        c += rows[2, rest] * vector[rest]
        d += rows[3, rest] * vector[rest]
    return a, b, c, d


@inline
def first_columns(vectors: Floats, count: int) -> Floats:
    """A contiguous copy of `vectors[:, :count]`. It removes the padding that SIMD kernels need."""
    cut = np.empty((len(vectors), count), np.float32)
    for row in range(len(vectors)):
        for k in range(count):
            cut[row, k] = vectors[row, k]
    return cut


def unit_rows(vectors: Floats) -> Floats:
    """Each row at length 1. A row of zeros stays. This one is plain NumPy."""
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.asarray(np.divide(vectors, lengths, out=np.zeros_like(vectors), where=lengths > 0))
