"""Scores for a few users against every item.

BLAS rearranges the item factors on each call, which costs more than the product itself for a small batch. Here they
are rearranged once, into panels. A user's scores also come out the same whoever else is in the batch.
"""

from typing import NamedTuple

import numpy as np
from numba.core.codegen import get_host_cpu_features

from recsys_stream.numerics.jit import borrowing, kernel
from recsys_stream.numerics.simd import LANES, Width, add_scaled, aligned_zeros, load, store, zeros
from recsys_stream.numerics.vectors import dot
from recsys_stream.schema.arrays import Floats, Ints

PANEL = 64
# Four users' sums must fit in the registers.
TILE = (0,) * (4 if "+avx512f" in get_host_cpu_features() else 1)


class PanelMatrix(NamedTuple):
    """The right-hand matrix of `products`, [rank, n_columns], in parts that can be replaced one at a time.

    Each run of panels is cut, or filled with zeros, to fit its columns.
    """

    panels: Floats
    """[panels, rank, 64]: the columns before `split`."""
    later_panels: Floats
    """[panels, rank, 64]: the columns from `split` on."""
    split: int
    n_columns: int
    patched: Ints
    """The columns that are read from `patches`, whatever the panels hold."""
    patches: Floats
    """[at least 1 + len(patched), rank]: row n + 1 is the column `patched[n]`. Row 0 is not read."""


def to_panels(factors: Floats) -> Floats:
    """[panel, factor, item]: each run of 64 items, transposed. The last is filled with zeros."""
    (whole, rest) = divmod(len(factors), PANEL)
    rank = factors.shape[1]
    panels = aligned_zeros((whole + 1) * rank, PANEL).reshape(whole + 1, rank, PANEL)
    panels[:whole] = factors[: whole * PANEL].reshape(whole, PANEL, rank).transpose(0, 2, 1)
    panels[whole, :, :rest] = factors[whole * PANEL :].T
    return panels


@kernel
def products(vectors: Floats, table: PanelMatrix, tile: Width) -> Floats:
    """Each vector's product with each column of the table."""
    panels, later_panels, cut, width, columns, factors = table
    if vectors.shape[1] != panels.shape[1]:
        raise ValueError("the vectors and the items have different numbers of factors")
    scores = np.empty((len(vectors), width), np.float32)
    edge = np.empty((len(vectors), PANEL), np.float32)
    for run, start, end in ((panels, 0, cut), (later_panels, cut, width)):
        _multiply(vectors, run, scores, start, end, edge, tile)
    for n in range(len(columns)):
        for user in range(len(vectors)):
            scores[user, columns[n]] = dot(vectors[user], factors[n + 1])
    return scores


@borrowing
def _multiply(vectors: Floats, panels: Floats, scores: Floats, start: int, end: int, edge: Floats, tile: Width) -> None:
    for panel in range(min(len(panels), -((start - end) // PANEL))):
        first = start + panel * PANEL
        whole = first + PANEL <= end
        multiply_panel(vectors, panels[panel], scores if whole else edge, first if whole else 0, tile)
        for user in range(0 if whole else len(vectors)):
            for item in range(first, end):
                scores[user, item] = edge[user, item - first]
    for user in range(len(vectors)):
        for item in range(start + len(panels) * PANEL, end):
            scores[user, item] = 0


@borrowing
def multiply_panel(vectors: Floats, panel: Floats, scores: Floats, first: int, tile: Width) -> None:
    """scores[:, first : first + 64] = vectors @ panel"""
    for offset in range(0, PANEL, LANES * len(tile)):
        _tiles(vectors, panel, offset, scores, first, tile)


@borrowing
def _tiles(vectors: Floats, panel: Floats, offset: int, scores: Floats, first: int, tile: Width) -> None:
    """Score every user on the panel's items from `offset`. Four users at a time share each load."""
    fours = len(vectors) // 4 * 4
    stride = scores.shape[1]
    first = first + offset
    for user in range(0, fours, 4):
        a = b = c = d = zeros(tile)
        for factor in range(len(panel)):
            items = load(panel, factor * PANEL + offset, tile)
            a = add_scaled(a, vectors[user, factor], items)
            b = add_scaled(b, vectors[user + 1, factor], items)
            c = add_scaled(c, vectors[user + 2, factor], items)
            d = add_scaled(d, vectors[user + 3, factor], items)
        store(scores, user * stride + first, a)
        store(scores, (user + 1) * stride + first, b)
        store(scores, (user + 2) * stride + first, c)
        store(scores, (user + 3) * stride + first, d)
    for user in range(fours, len(vectors)):
        a = zeros(tile)
        for factor in range(len(panel)):
            a = add_scaled(a, vectors[user, factor], load(panel, factor * PANEL + offset, tile))
        store(scores, user * stride + first, a)
