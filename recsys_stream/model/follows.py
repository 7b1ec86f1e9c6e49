"""The follow table: which items users choose soon after an item, or just before it."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from recsys_stream.kernels.follows import strongest_neighbours
from recsys_stream.kernels.jit import across_cores
from recsys_stream.model.clock import real_times, rows_before
from recsys_stream.schema.arrays import Floats, Ints, Longs
from recsys_stream.schema.interactions import Interactions

_REACH = 10
_WIDTH = 100
_BACKWARDS = 0.5
_SHRINKAGE = 3

# What follows what changes with fashion. A row fades to a tenth, with this share of the rows as its half-life.
_HALF_LIFE, _LASTING = 0.1, 0.1


@dataclass(frozen=True)
class Follows:
    """Item i's neighbours are `items[starts[i]:starts[i + 1]]`, strongest first. `counts` are its liked rows."""

    starts: Longs
    items: Ints
    strengths: Floats
    counts: Longs

    @classmethod
    def untrained(cls) -> "Follows":
        return cls(np.zeros(1, np.int64), np.zeros(0, np.int32), np.zeros(0, np.float32), np.zeros(0, np.int64))


def fit_follows(data: Interactions, weights: Floats, order: Ints) -> Follows:
    """strength(i, j) = Σ (w_i w_j / √steps) / √((Σ w_i² + 3)(Σ w_j² + 3)), over users. Dislikes take no part."""
    data, weights = data.where(weights > 0), weights[weights > 0]
    weights = _faded(weights, real_times(data))
    by_item = csr_array((weights, data.items, np.arange(len(data) + 1)), (len(data), len(order))).tocsc()
    item_starts, item_rows = by_item.indptr.astype(np.int64), by_item.indices.astype(np.int32)
    counts = np.diff(item_starts)
    starts = np.concatenate([[0], np.cumsum(np.minimum(2 * _REACH * counts, _WIDTH))])
    items, strengths = np.zeros(starts[-1], np.int32), np.zeros(starts[-1], np.float32)
    scales = ((np.bincount(data.items, weights**2, len(order)) + _SHRINKAGE) ** -0.5).astype(np.float32)
    rows = item_rows, data.users(), data.items, weights, _by_step(), scales, order

    def fill(first: int, end: int) -> None:
        strongest_neighbours(item_starts[first : end + 1], *rows, starts[first : end + 1], items, strengths)

    across_cores(fill, item_starts)
    filled = np.flatnonzero(strengths)
    return Follows(np.searchsorted(filled, starts), items[filled], strengths[filled], counts)


def _faded(weights: Floats, times: Longs) -> Floats:
    """Lighter for older rows, with a mean square of 1."""
    if not len(weights):
        return weights
    ages = 1 - rows_before(times) / len(times)
    squares = weights**2 * (_LASTING + (1 - _LASTING) * 0.5 ** (ages / _HALF_LIFE))
    return np.sqrt(squares / squares.mean()).astype(np.float32)


def _by_step() -> Floats:
    forwards = np.arange(1, _REACH + 1) ** -0.5
    return np.concatenate([_BACKWARDS * forwards[::-1], [0], forwards]).astype(np.float32)
