"""CPU cache prefetch: hints that start loading memory a little before a kernel reads it.

A kernel that reads a few thousand scattered cache lines would otherwise wait for each in turn. A hint changes no
result, and one outside its array does no harm.

Without this one `update` and one `recommend` take about 19% more CPU time (`benchmarks.devices`).
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from recsys_stream.numerics.jit import borrowing
from recsys_stream.numerics.simd import LINE_BYTES, item_size, prefetch

# The cache lines of a row of the usual rank.
_ROW_LINES = 4


@borrowing
def fetch_run(array: NDArray[Any], first: np.int64 | int, count: np.int64 | int) -> None:
    """Prefetch `array.flat[first : first + count]`."""
    in_line = LINE_BYTES // item_size(array)
    for line in range((count + in_line - 1) // in_line):
        prefetch(array, first + line * in_line)
    # A run that begins in the middle of a line may end in one line more.
    prefetch(array, first + count - 1)


@borrowing
def fetch_row(table: NDArray[Any], row: np.int64) -> None:
    """Prefetch `table[row]`, of a C-contiguous matrix. Of a long row, the processor fetches the middle by itself.

    A loop over the row's cache lines would cost more than the hints do.
    """
    first = row * table.shape[1]
    last = table.shape[1] - 1
    in_line = LINE_BYTES // item_size(table)
    for line in range(_ROW_LINES):
        prefetch(table, first + min(line * in_line, last))
    prefetch(table, first + last)
