"""Approximate dot products with a matrix of 8-bit numbers (scalar quantisation).

A row is kept as whole numbers up to ±127, its *codes*, and one scale. That is a quarter of the memory to read, and half
of the multiplications. A query is rounded to 16 bits. The sums are exact, so a product comes out the same whether it is
computed alone or from panels, and whatever else is in the batch.

Each code is off by at most half a step, so a product is off by about |query| · max|row| / 440.
"""

from typing import NamedTuple

import numpy as np

from recsys_stream.numerics.gemm import PANEL, PANEL_WIDTH, TILE
from recsys_stream.numerics.jit import borrowing, inline, kernel
from recsys_stream.numerics.simd import (
    LANES,
    Width,
    add_pair_products,
    add_scaled,
    aligned_zeros,
    integer_zeros,
    load,
    load_pairs,
    scale_integers,
    store,
    zeros,
)
from recsys_stream.schema.arrays import Floats, Ints, Shorts, SignedBytes

_LARGEST_CODE = 127
# The largest code of a query. With it, an int32 holds the sum over 4,000 dimensions.
_LARGEST_QUERY_CODE = np.float32(4095)


class QuantisedRows(NamedTuple):
    """A matrix whose row n is about `scales[n] · codes[n]`."""

    codes: SignedBytes
    """[rows, dimensions]. The number of dimensions is even."""
    scales: Floats


class QuantisedPanels(NamedTuple):
    """Some such rows as the columns of a matrix, packed for `quantised_products`."""

    codes: SignedBytes
    """[panels, dimensions / 2, 64, 2]"""
    scales: Floats
    """[64 · panels]"""


class QuantisedMatrix(NamedTuple):
    """A matrix whose `n_columns` columns are some of `rows`."""

    rows: QuantisedRows
    numbers: Ints
    """[n_columns]: each column's row. If it is empty, column n is row n."""
    n_columns: int
    panels: QuantisedPanels
    """The first columns again, or none of them. Those in whole panels are multiplied several times faster."""


class QuantisedQueries(NamedTuple):
    """Vectors of which vector n is about `scales[n] · codes[n]`."""

    codes: Shorts
    scales: Floats


def quantised(matrix: Floats) -> QuantisedRows:
    """The rows of a matrix with an even number of columns."""
    scales = np.abs(matrix).max(axis=1, initial=0) / np.float32(_LARGEST_CODE)
    codes = np.rint(matrix / np.where(scales > 0, scales, 1)[:, None])
    return QuantisedRows(codes.astype(np.int8), scales)


def blank_panels(n_columns: int, dimensions: int) -> QuantisedPanels:
    """Panels of zeros, with room for this many columns."""
    n_panels = -(-n_columns // PANEL)
    # A row of a panel, which is 64 pairs, takes as many bytes as 32 float32.
    codes = aligned_zeros(n_panels * dimensions // 2, PANEL // 2).view(np.int8)
    return QuantisedPanels(codes.reshape(n_panels, dimensions // 2, PANEL, 2), np.zeros(n_panels * PANEL, np.float32))


def set_columns(panels: QuantisedPanels, columns: Ints, rows: QuantisedRows, numbers: Ints) -> None:
    """Make column `columns[n]` the row `numbers[n]`."""
    # Two codes move as one int16.
    pairs = panels.codes.view(np.int16)
    pairs[columns // PANEL, :, columns % PANEL, 0] = rows.codes.view(np.int16)[numbers]
    panels.scales[columns] = rows.scales[numbers]


@inline
def quantised_queries(vectors: Floats) -> QuantisedQueries:
    """Round vectors[n, dimensions]."""
    codes = np.empty(vectors.shape, np.int16)
    scales = np.empty(len(vectors), np.float32)
    for row in range(len(vectors)):
        largest = np.float32(1e-30)
        for k in range(vectors.shape[1]):
            largest = max(largest, abs(vectors[row, k]))
        scales[row] = largest / _LARGEST_QUERY_CODE
        inverse = _LARGEST_QUERY_CODE / largest
        for k in range(vectors.shape[1]):
            codes[row, k] = np.rint(vectors[row, k] * inverse)
    return QuantisedQueries(codes, scales)


@borrowing
def row_product(queries: QuantisedQueries, query: int, rows: QuantisedRows, row: np.uint32) -> np.float32:
    """The product of one query and one row."""
    total = np.int32(0)
    for k in range(rows.codes.shape[1]):
        total = np.int32(total + np.int32(queries.codes[np.uint64(query), k]) * np.int32(rows.codes[row, k]))
    return np.float32(queries.scales[query] * (np.float32(total) * rows.scales[row]))


@kernel
def quantised_products(queries: QuantisedQueries, matrix: QuantisedMatrix) -> Floats:
    """queries @ matrix: [queries, n_columns]."""
    if queries.codes.shape[1] != matrix.rows.codes.shape[1]:
        raise ValueError("the queries and the matrix have different numbers of dimensions")
    out = np.empty((len(queries.codes), matrix.n_columns), np.float32)
    n_packed = PANEL * min(len(matrix.panels.codes), matrix.n_columns // PANEL)
    _multiply_panels(queries.codes.view(np.int32), queries.scales, matrix.panels, n_packed, out)
    for column in range(n_packed, matrix.n_columns):
        row = np.uint32(matrix.numbers[column] if len(matrix.numbers) else column)
        for query in range(len(out)):
            out[query, column] = row_product(queries, query, matrix.rows, row)
    return out


@borrowing
def _multiply_panels(twos: Ints, query_scales: Floats, panels: QuantisedPanels, n_columns: int, out: Floats) -> None:
    """Fill `out[:, :n_columns]`. twos[query, n] holds two codes. Queries go in fours and then alone, as in `gemm`."""
    n_pairs = twos.shape[1]
    in_fours = len(twos) // 4 * 4
    for first in range(0, n_columns, PANEL):
        start = 2 * first * n_pairs
        for row in range(0, in_fours, 4):
            for offset in range(0, PANEL, LANES * len(TILE)):
                a = b = c = d = integer_zeros(TILE)
                for k in range(n_pairs):
                    pairs = load_pairs(panels.codes, start + 2 * (k * PANEL + offset), TILE)
                    a = add_pair_products(a, twos[np.uint64(row), k], pairs)
                    b = add_pair_products(b, twos[np.uint64(row + 1), k], pairs)
                    c = add_pair_products(c, twos[np.uint64(row + 2), k], pairs)
                    d = add_pair_products(d, twos[np.uint64(row + 3), k], pairs)
                for n, sums in enumerate((a, b, c, d)):
                    _store_scaled(out, row + n, first + offset, sums, query_scales, panels.scales, TILE)
        for row in range(in_fours, len(twos)):
            lone = integer_zeros(PANEL_WIDTH)
            for k in range(n_pairs):
                all_pairs = load_pairs(panels.codes, start + 2 * k * PANEL, PANEL_WIDTH)
                lone = add_pair_products(lone, twos[np.uint64(row), k], all_pairs)
            _store_scaled(out, row, first, lone, query_scales, panels.scales, PANEL_WIDTH)


@borrowing
def _store_scaled(
    out: Floats, row: int, first: int, sums: object, query_scales: Floats, column_scales: Floats, width: Width
) -> None:
    products = scale_integers(sums, load(column_scales, first, width))
    store(out, row * out.shape[1] + first, add_scaled(zeros(width), query_scales[row], products))
