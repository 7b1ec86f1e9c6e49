"""Training on users that are split into blocks, each held by a process of its own. One machine has one block.

Every process runs the same trainer on its block, and keeps its own users' vectors and a copy of all items'. Whatever
concerns all users goes through `Blocks`. Every block must make the same calls in the same order, so a trainer branches
only on what `Blocks` has returned.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TypeVar, cast

import numpy as np

from recsys_stream.numerics.simd import aligned_zeros
from recsys_stream.numerics.sparse import SparseRows, transpose
from recsys_stream.schema.arrays import Floats, Longs, Records

Array = TypeVar("Array", bound=Records)
Summand = TypeVar("Summand", bound=Records | float)

_SKETCH_VALUES = 2_000_000
_SKIPPED_AT_ONCE = 100_000
# Solving an item takes about as long as this many of its entries.
_ITEM_COST = 20


@dataclass(frozen=True)
class Blocks:
    """This block's place among all. `exchange` sends its n-th array to block n, and returns what each block sent."""

    index: int = 0
    count: int = 1
    exchange: Callable[[Sequence[Records]], list[Records]] = list

    def join(self, rows: Array) -> Array:
        """All blocks' rows, in the order of the blocks."""
        return rows if self.count == 1 else cast(Array, np.concatenate(self.exchange([rows] * self.count)))

    def first(self, rows: Array) -> Array:
        """The first block's rows, for results that may differ between processors, such as an eigenvector's sign."""
        return self.join(cast(Array, rows[:0]) if self.index else rows)

    def sum(self, value: Summand, add: np.ufunc = np.add) -> Summand:
        """The sum over the blocks, the same to the last bit in each. Every block adds up one share of the numbers."""
        if self.count == 1:
            return value
        shares = self.exchange(np.array_split(np.ravel(value), self.count))
        total = self.join(add.reduce(shares)).reshape(np.shape(value))
        return cast(Summand, total if total.ndim else total.item())

    def mean(self, values: Records) -> float:
        return self.sum(float(values.sum(dtype=np.float64))) / max(self.sum(len(values)), 1)

    def before(self, rows: int) -> int:
        """How many rows the earlier blocks have, where this one has `rows`."""
        return int(self.join(np.array([rows]))[: self.index].sum())

    def thinned(self, rows: int, most: int) -> slice:
        """This block's part of an even sample, which takes up to `most` of all blocks' rows."""
        step = 1 + self.sum(rows) // most
        return slice(-self.before(rows) % step, None, step)

    def sketch(self, values: Array) -> Array:
        """Values with the extremes and the quantiles of all blocks': those themselves, unless they are too many."""
        share = 1 if self.count == 1 else _SKETCH_VALUES / max(self.sum(len(values)), 1)
        if share < 1 and len(values):
            places = np.linspace(0, len(values) - 1, 2 + int(share * len(values)))
            return self.join(cast(Array, np.sort(values)[places.astype(np.int64)]))
        return self.join(values)

    def smaller(self, ordered: Longs) -> Longs:
        """For each of these sorted values, how many of all blocks' are smaller, as exactly as the `sketch` tells."""
        if self.count == 1:
            return np.searchsorted(ordered, ordered)
        sketch = np.sort(self.sketch(ordered))
        return np.searchsorted(sketch, ordered) * self.sum(len(ordered)) // max(len(sketch), 1)

    def draw(self, rows: int, random: Callable[[int], Array]) -> Array:
        """`random(rows)`, continuing where the earlier blocks stop, so that a row's draw is the same in any block."""
        earlier = self.before(rows)
        for first in range(0, earlier, _SKIPPED_AT_ONCE):
            random(min(_SKIPPED_AT_ONCE, earlier - first))
        return random(rows)

    def ranges(self, costs: Longs) -> list[slice]:
        """One range of rows for each block, of about equal cost."""
        total = np.concatenate([[0], np.cumsum(costs)])
        cuts = np.searchsorted(total, np.linspace(0, total[-1], self.count + 1)[1:-1]).tolist()
        return [slice(*ends) for ends in pairwise([0, *cuts, len(costs)])]


ONE_BLOCK = Blocks()


@dataclass(frozen=True)
class ByItem:
    """The entries of the `items` that this block solves, from the users of all blocks. `counts` covers every item.

    `wanted[n]` marks this block's users who have an entry for one of block n's items.
    """

    rows: SparseRows
    items: slice
    counts: Longs
    wanted: Sequence[Records]
    blocks: Blocks

    @classmethod
    def of(cls, by_user: SparseRows, n_items: int, blocks: Blocks) -> "ByItem":
        if blocks.count == 1:
            rows = transpose(by_user, n_items)
            return cls(rows, slice(None), np.diff(rows.starts), (), blocks)
        counts = blocks.sum(np.bincount(by_user.columns, minlength=n_items))
        ranges = blocks.ranges(counts + _ITEM_COST)
        wanted, *parts = zip(*(_within(by_user, items) for items in ranges), strict=True)
        lengths, columns, weights = (np.concatenate(blocks.exchange(part)) for part in parts)
        own = ranges[blocks.index]
        rows = SparseRows(np.concatenate([[0], np.cumsum(lengths)]), columns, weights)
        return cls(transpose(rows, own.stop - own.start), own, counts, wanted, blocks)

    def users(self, values: Floats) -> Floats:
        """From a value or an aligned vector for each of this block's users, those that the columns of `rows` name."""
        if self.blocks.count == 1:
            return values
        parts = self.blocks.exchange([values.compress(wanted, axis=0) for wanted in self.wanted])
        joined = aligned_zeros(sum(map(len, parts)), values.shape[1]) if values.ndim == 2 else None
        return cast(Floats, np.concatenate(parts, out=joined))

    def share(self, values: Floats) -> None:
        """Fill in the items that the other blocks have solved."""
        if self.blocks.count > 1:
            values[:] = self.blocks.join(values[self.items])


def _within(rows: SparseRows, columns: slice) -> tuple[Records, ...]:
    """Which rows have entries in these columns; and their lengths, columns and weights there."""
    entries = np.flatnonzero((rows.columns >= columns.start) & (rows.columns < columns.stop))
    lengths = np.diff(np.searchsorted(entries, rows.starts))
    return lengths > 0, lengths[lengths > 0], rows.columns[entries] - columns.start, rows.values[entries]
