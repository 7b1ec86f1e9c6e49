"""The kernels that spend most time in SIMD intrinsics, written without them, for `benchmarks.plain`."""

from typing import Any

import numba
import numpy as np

from recsys_stream.numerics import ridge, simd
from recsys_stream.numerics.gemm import PANEL
from recsys_stream.numerics.jit import borrowing, inline, kernel
from recsys_stream.numerics.topk import _BLOCK, _LOWEST, _from_ordinal, _ordinal
from recsys_stream.schema.arrays import Floats, Ints


@borrowing
def _dot(left: Floats, right: Floats, rank: int) -> np.float32:
    total = np.float32(0)
    for k in range(rank):
        total += left[k] * right[k]
    return total


@borrowing
def _residual(out: Floats, x: Floats, with_targets: bool, row: tuple[Ints, Floats], problem: Any, rank: int) -> None:
    """out = b - Ax for one row's system Ax = b, or just -Ax."""
    columns, weights = row
    alpha, factors = problem
    for k in range(rank):
        out[k] = -x[k]
    for entry in range(len(columns)):
        column = np.uint32(columns[entry])
        if column < len(factors):
            factor = factors[column]
            extra = alpha * abs(weights[entry])
            pull = -extra * _dot(factor, x, rank)
            if with_targets and weights[entry] > 0:
                pull += np.float32(1) + extra
            for k in range(rank):
                out[k] += pull * factor[k]


@kernel
def conjugate_gradients(starts, columns, weights, alpha, factors, vectors, steps, relaxation, unconverged, width):
    """`ridge.conjugate_gradients` in ordinary loops of a constant length, which LLVM vectorises by itself."""
    rank = simd.LANES * len(width)
    problem = np.float32(alpha), factors
    residual = np.empty(rank, np.float32)
    direction = np.empty(rank, np.float32)
    change = np.empty(rank, np.float32)
    for n in range(len(vectors)):
        x = vectors[n]
        row = columns[starts[n] : starts[n + 1]], weights[starts[n] : starts[n + 1]]
        _residual(residual, x, True, row, problem, rank)
        for k in range(rank):
            direction[k] = residual[k]
        error = _dot(residual, residual, rank)
        for _ in range(steps):
            if not error > ridge._TOLERANCE**2 * _dot(x, x, rank) + ridge._UNDERFLOW:
                break
            _residual(change, direction, False, row, problem, rank)
            step = -error / _dot(direction, change, rank)
            for k in range(rank):
                x[k] += np.float32(relaxation) * step * direction[k]
                residual[k] += step * change[k]
            before = error
            error = _dot(residual, residual, rank)
            for k in range(rank):
                direction[k] = residual[k] + error / before * direction[k]
        unconverged[n] = not error <= ridge._TOLERANCE**2 * _dot(x, x, rank)


@numba.njit(nogil=True, _nrt=True)  # Its callers do not allocate, and it would inherit that.
def multiply_panel(vectors, panel, out, first, tile):
    """`gemm.multiply_panel` by BLAS."""
    product = np.dot(vectors, panel)
    for user in range(len(vectors)):
        row = out[user, first:]
        for item in range(PANEL):
            row[item] = product[user, item]


@inline
def threshold(scores: Floats, k: int) -> np.float32:
    """`topk._threshold` in ordinary loops."""
    if k > len(scores) // 2 - _BLOCK:
        return _LOWEST
    maxima = np.full((2 * k // _BLOCK + 1) * _BLOCK, -np.inf, np.float32)
    for first in range(0, len(scores), len(maxima)):
        run = scores[first : first + len(maxima)]
        for n in range(len(run)):
            maxima[n] = run[n] if run[n] > maxima[n] else maxima[n]
    low = _ordinal(_LOWEST)
    high = _ordinal(np.float32(np.inf))
    count = len(maxima)
    while high - low > 1 and count > k + k // 16:
        middle = (low + high) >> 1
        bound = _from_ordinal(middle)
        reach = 0
        for n in range(len(maxima)):
            reach += maxima[n] >= bound
        if reach >= k:
            low = middle
            count = reach
        else:
            high = middle
    return _from_ordinal(low)


@inline
def reaching(scores: Floats, bound: np.float32) -> Ints:
    """`topk._reaching` in an ordinary loop without a branch."""
    items = np.empty(len(scores) + 1, np.int32)
    count = np.uint64(0)
    for item in range(len(scores)):
        items[count] = item
        count += np.uint64(scores[item] >= bound)
    return items[:count]
