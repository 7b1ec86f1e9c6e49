"""How kernels are compiled and spread over cores."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from typing import Any, TypeVar, cast

import numba
import numpy as np

from recsys_stream.schema.arrays import Longs

Function = TypeVar("Function", bound=Callable[..., Any])
Result = TypeVar("Result")

# Fast math, except that infinities and NaN keep their meaning: scores use -inf for "never list this".
_OPTIONS = {"nogil": True, "error_model": "numpy", "fastmath": {"reassoc", "contract", "arcp", "nsz", "afn"}}
_BLOCKS_PER_CORE = 4
_SMALLEST_BLOCK = 5_000


def kernel(function: Function) -> Function:
    """Compile on first use and keep the machine code on disk."""
    return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))


def inline(function: Function) -> Function:
    """A small step of other kernels, compiled into each of them."""
    return cast(Function, numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function))


def borrowing(function: Function) -> Function:
    """An `inline` step that allocates nothing and returns no array, so it need not count references to its arguments.

    Numba otherwise counts them around each call in a branching inner loop, which can cost more than the loop.
    """
    return cast(Function, numba.njit(forceinline=True, no_cpython_wrapper=True, _nrt=False, **_OPTIONS)(function))


def cores() -> int:
    """The threads that training uses: every core, unless RECSYS_THREADS says otherwise."""
    return int(os.environ.get("RECSYS_THREADS") or numba.config.NUMBA_DEFAULT_NUM_THREADS)


def across_cores(work: Callable[[int, int], Result], costs: Longs) -> list[Result]:
    """Call `work(first, end)` on blocks of rows of about equal cost, in threads.

    `costs` is cumulative and has one entry more than there are rows, like the row starts of a sparse matrix.
    """
    rows = len(costs) - 1
    threads = cores()
    blocks = min(threads * _BLOCKS_PER_CORE, int(costs[-1] - costs[0]) // _SMALLEST_BLOCK)
    if threads == 1 or blocks < 2:
        return [work(0, rows)]
    cuts = np.searchsorted(costs, np.linspace(costs[0], costs[-1], blocks + 1)[1:-1]).tolist()
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(lambda block: work(*block), pairwise(sorted({0, *cuts, rows}))))
