"""The follow table: which items users choose soon after an item, or just before it."""

from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from operator import add

import numpy as np
from scipy.sparse import csr_array

from recsys_stream.model.follows.kernels import strongest_neighbours
from recsys_stream.numerics.blocks import ONE_BLOCK, Blocks
from recsys_stream.numerics.jit import across_cores
from recsys_stream.numerics.topk import top_k
from recsys_stream.schema.arrays import Floats, Ints, Longs
from recsys_stream.schema.interactions import Interactions
from recsys_stream.state.clock import real_times, rows_before

_REACH = 10
_WIDTH = 100
# A neighbour that is weak in one block of users may be strong in their sum, so each block keeps more.
_WIDTH_IN_A_BLOCK = 4 * _WIDTH
_BACKWARDS = 0.5
_SHRINKAGE = 3

# What follows what changes with fashion. A row fades to a tenth, with this share of the rows as its half-life.
_HALF_LIFE = 0.1
_LASTING = 0.1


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


def fit_follows(data: Interactions, weights: Floats, order: Ints, blocks: Blocks = ONE_BLOCK) -> Follows:
    """strength(i, j) = Σ (w_i w_j / √steps) / √((Σ w_i² + 3)(Σ w_j² + 3)), over users. Dislikes take no part."""
    data = data.where(weights > 0)
    weights = weights[weights > 0]
    weights = _faded(weights, real_times(data, blocks), blocks)
    by_item = csr_array((weights, data.items, np.arange(len(data) + 1)), (len(data), len(order))).tocsc()
    item_starts = by_item.indptr.astype(np.int64)
    item_rows = by_item.indices.astype(np.int32)
    counts = np.diff(item_starts)
    width = _WIDTH if blocks.count == 1 else _WIDTH_IN_A_BLOCK
    starts = np.concatenate([[0], np.cumsum(np.minimum(2 * _REACH * counts, width))])
    items = np.zeros(starts[-1], np.int32)
    strengths = np.zeros(starts[-1], np.float32)
    scales = ((blocks.sum(np.bincount(data.items, weights**2, len(order))) + _SHRINKAGE) ** -0.5).astype(np.float32)
    rows = item_rows, data.users(), data.items, weights, _by_step(), scales, order

    def fill(first: int, end: int) -> None:
        strongest_neighbours(item_starts[first : end + 1], *rows, starts[first : end + 1], items, strengths)

    across_cores(fill, item_starts)
    filled = np.flatnonzero(strengths)
    own = Follows(np.searchsorted(filled, starts), items[filled], strengths[filled], blocks.sum(counts))
    return own if blocks.count == 1 else _summed(own, order, blocks)


def _summed(own: Follows, order: Ints, blocks: Blocks) -> Follows:
    """The strongest neighbours in the sum of the blocks' tables. Each block adds up one range of items."""
    table = csr_array((own.strengths, own.items, own.starts), (len(order), len(order)))
    parts = [table[items] for items in blocks.ranges(np.minimum(own.counts, _WIDTH) + 1)]
    received = (blocks.exchange(column) for column in zip(*((p.data, p.indices, p.indptr) for p in parts), strict=True))
    total = reduce(add, (csr_array(part, parts[blocks.index].shape) for part in zip(*received, strict=True)))
    ties = order[total.indices]
    best = [first + top_k(total.data[first:end], _WIDTH, ties[first:end]) for first, end in pairwise(total.indptr)]
    kept = np.concatenate([np.zeros(0, np.int64), *best])
    starts = np.concatenate([[0], np.cumsum(blocks.join(np.diff(total.indptr).clip(max=_WIDTH)))])
    return Follows(starts, blocks.join(total.indices[kept].astype(np.int32)), blocks.join(total.data[kept]), own.counts)


def _faded(weights: Floats, times: Longs, blocks: Blocks) -> Floats:
    """Lighter for older rows, with a mean square of 1."""
    ages = 1 - rows_before(times, blocks) / max(blocks.sum(len(times)), 1)
    squares = weights**2 * (_LASTING + (1 - _LASTING) * 0.5 ** (ages / _HALF_LIFE))
    return np.sqrt(squares / blocks.mean(squares)).astype(np.float32)


def _by_step() -> Floats:
    forwards = np.arange(1, _REACH + 1) ** -0.5
    return np.concatenate([_BACKWARDS * forwards[::-1], [0], forwards]).astype(np.float32)
