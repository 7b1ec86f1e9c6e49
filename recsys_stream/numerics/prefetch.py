"""Asking for memory before it is read.

One user's list reads a few thousand scattered cache lines, and would wait for each in turn.

Without this a full batch takes about 13% more CPU time (`benchmarks.devices`).
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from recsys_stream.numerics.jit import borrowing
from recsys_stream.numerics.simd import LANES, prefetch


@borrowing
def fetch_run(array: NDArray[Any], first: np.int64 | int, count: np.int64 | int) -> None:
    """`array.flat[first : first + count]`, of numbers that take four bytes."""
    for line in range((count + LANES - 1) // LANES):
        prefetch(array, first + line * LANES)
    prefetch(array, first + count - 1)


@borrowing
def fetch_row(table: NDArray[Any], row: np.int64) -> None:
    fetch_run(table, row * table.shape[1], table.shape[1])
