"""The follow table and its trainer: for each item, the items that users most often choose soon after or just before.

    strength(i, j) = Σ c · v_i v_j / √steps  ÷  √((Σ v_i² + 3)(Σ v_j² + 3))

The sum is over users, `steps` is the distance of the two items in a history, c is 1 if j came later and else ½, and v
is a row's weight, faded by its age.
"""

from dataclasses import dataclass
from functools import reduce
from itertools import pairwise
from operator import add

import numpy as np
from scipy.sparse import csr_array

from recsys_stream.model.follows.kernels import Sequences, strongest_neighbours
from recsys_stream.numerics.blocks import ONE_BLOCK, Blocks
from recsys_stream.numerics.jit import across_cores
from recsys_stream.numerics.sparse import SparseRows, transpose
from recsys_stream.numerics.topk import top_k
from recsys_stream.schema.arrays import Floats, Ints, Longs
from recsys_stream.schema.interactions import Interactions
from recsys_stream.state.clock import real_times, rows_before

# Which data chose the constants below is not recorded; docs/quality.md says what to assume.
# The most steps between two rows that count as neighbours.
_REACH = 10
# The neighbours that an item keeps.
_KEPT = 100
# A neighbour that is weak in one block of users may be strong in their sum, so each block keeps more.
_KEPT_IN_A_BLOCK = 4 * _KEPT
# c: the weight of an item that came before, where one that came after has 1.
_BACKWARDS = 0.5
# Added to each item's Σ v², so that a pair that was seen once is not a perfect match.
_SHRINKAGE = 3
# What follows what changes with fashion. So v² fades towards _LASTING, and its half-life is this share of all rows.
_HALF_LIFE = 0.1
_LASTING = 0.1


@dataclass(frozen=True)
class Follows:
    """The follow table. Item i's neighbours are `items[starts[i]:starts[i + 1]]`, strongest first."""

    starts: Longs
    items: Ints
    strengths: Floats
    counts: Longs
    """For each item, the number of training rows that have it with a positive weight."""

    @classmethod
    def untrained(cls) -> "Follows":
        """A table that knows no item."""
        return cls(
            starts=np.zeros(1, np.int64),
            items=np.zeros(0, np.int32),
            strengths=np.zeros(0, np.float32),
            counts=np.zeros(0, np.int64),
        )


def fit_follows(data: Interactions, weights: Floats, order: Ints, blocks: Blocks = ONE_BLOCK) -> Follows:
    """Build the table from the rows with a positive weight. `order` has an entry for each item, and breaks ties."""
    n_items = len(order)
    liked = weights > 0
    data = data.where(liked)
    weights = _faded(weights[liked], real_times(data, blocks), blocks)
    sequences = Sequences(data.users(), data.items, weights)
    # The columns of this matrix are the rows of `data` in which each item occurs.
    by_item = transpose(SparseRows(np.arange(len(data) + 1), data.items, weights), n_items)
    counts = np.diff(by_item.starts)
    squares = blocks.sum(np.bincount(data.items, weights**2, n_items))
    scales = ((squares + _SHRINKAGE) ** -0.5).astype(np.float32)
    by_step = _step_weights()

    # Each item gets room for the most neighbours that it can have. The places that stay empty are then dropped.
    kept = _KEPT if blocks.count == 1 else _KEPT_IN_A_BLOCK
    starts = np.concatenate([[0], np.cumsum(np.minimum(2 * _REACH * counts, kept))])
    neighbours = np.zeros(starts[-1], np.int32)
    strengths = np.zeros(starts[-1], np.float32)

    def fill(first: int, end: int) -> None:
        out = SparseRows(starts[first : end + 1], neighbours, strengths)
        strongest_neighbours(by_item.starts[first : end + 1], by_item.columns, sequences, by_step, scales, order, out)

    across_cores(fill, by_item.starts)
    filled = np.flatnonzero(strengths)
    own = Follows(np.searchsorted(filled, starts), neighbours[filled], strengths[filled], blocks.sum(counts))
    return own if blocks.count == 1 else _summed(own, order, blocks)


def _summed(own: Follows, order: Ints, blocks: Blocks) -> Follows:
    """The strongest neighbours in the sum of the blocks' tables. Each block adds up one range of items."""
    table = csr_array((own.strengths, own.items, own.starts), shape=(len(order), len(order)))
    parts = [table[items] for items in blocks.ranges(np.minimum(own.counts, _KEPT) + 1)]
    received = zip(
        blocks.exchange([part.data for part in parts]),
        blocks.exchange([part.indices for part in parts]),
        blocks.exchange([part.indptr for part in parts]),
        strict=True,
    )
    total = reduce(add, (csr_array(arrays, shape=parts[blocks.index].shape) for arrays in received))
    ties = order[total.indices]
    best = [first + top_k(total.data[first:end], _KEPT, ties[first:end]) for first, end in pairwise(total.indptr)]
    entries = np.concatenate([np.zeros(0, np.int64), *best])
    lengths = blocks.join(np.diff(total.indptr).clip(max=_KEPT))
    return Follows(
        starts=np.concatenate([[0], np.cumsum(lengths)]),
        items=blocks.join(total.indices[entries].astype(np.int32)),
        strengths=blocks.join(total.data[entries]),
        counts=own.counts,
    )


def _faded(weights: Floats, times: Longs, blocks: Blocks) -> Floats:
    """The weights, made lighter for older rows and scaled to a mean square of 1. Age runs from 0 to 1, in rows."""
    ages = 1 - rows_before(times, blocks) / max(blocks.sum(len(times)), 1)
    squares = weights**2 * (_LASTING + (1 - _LASTING) * 0.5 ** (ages / _HALF_LIFE))
    return np.sqrt(squares / blocks.mean(squares)).astype(np.float32)


def _step_weights() -> Floats:
    """c / √steps for each distance from -_REACH to _REACH."""
    forwards = np.arange(1, _REACH + 1) ** -0.5
    return np.concatenate([_BACKWARDS * forwards[::-1], [0], forwards]).astype(np.float32)
