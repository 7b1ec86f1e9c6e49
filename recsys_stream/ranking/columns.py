"""The items that the first stage scores for a user, where that is not the whole catalogue."""

from typing import NamedTuple

import numpy as np

from recsys_stream.numerics.jit import borrowing, inline, kernel
from recsys_stream.numerics.prefetch import fetch_row
from recsys_stream.numerics.simd import prefetch
from recsys_stream.numerics.vectors import dot
from recsys_stream.ranking.signals.items import Factors, is_trained
from recsys_stream.schema.arrays import Floats, Ints, Mask

# Room for the neighbours of a user's rows that have no column.
_MOST_ADDED = 12_000
# A neighbour's factors are asked for this many neighbours before they are read.
_AHEAD = 12


class Columns(NamedTuple):
    """The items that the first stage scores, with their trending scores and their order in ties.

    `column_of[item]` is -1 for the others. Where it is empty, column n is item n, and `items` is empty too.
    """

    items: Ints
    column_of: Ints
    trending: Floats
    order: Ints


@kernel
def columns_of(items: Ints, seen: Mask, column_of: Ints) -> tuple[Ints, Mask]:
    """Rows by column. One whose item has no column hides nothing."""
    columns = np.empty(len(items), np.int32)
    hides = np.empty(len(items), np.bool_)
    for n in range(len(items)):
        columns[n] = max(column_of[items[n]], 0)
        hides[n] = seen[n] and column_of[items[n]] >= 0
    return columns, hides


@inline
def with_spare(columns: Columns) -> Columns:
    """A copy to which each user's neighbours can be added in turn."""
    size = len(columns.items) + _MOST_ADDED
    items = np.empty(size, np.int32)
    trending = np.empty(size, np.float32)
    order = np.empty(size, np.int32)
    for n in range(len(columns.items)):
        items[n] = columns.items[n]
        trending[n] = columns.trending[n]
        order[n] = columns.order[n]
    return Columns(items, columns.column_of.copy(), trending, order)


@borrowing
def widen(
    scores: Floats, wide: Floats, columns: Columns, query: Floats, factors: Factors, trending: Floats, order: Ints
) -> None:
    """Fill `wide` with `scores`, followed by those of the columns that were added for this user."""
    for n in range(len(scores)):
        wide[n] = scores[n]
    for n in range(len(scores), len(wide)):
        item = np.uint32(columns.items[n])
        soon = np.int64(columns.items[min(n + _AHEAD, len(wide) - 1)])
        fetch_row(factors.taste, soon)
        prefetch(trending, soon)
        prefetch(order, soon)
        own = factors.taste[item] if is_trained(factors, item) else factors.placed[factors.placed_rows[item]]
        wide[n] = dot(query, own)
        columns.trending[n] = trending[item]
        columns.order[n] = order[item]


@borrowing
def back_to_items(columns: Columns, fixed: int, used: int, chosen: Ints) -> None:
    for n in range(len(chosen)):
        chosen[n] = columns.items[chosen[n]]
    for n in range(fixed, used):
        columns.column_of[columns.items[n]] = -1


@borrowing
def column_for(columns: Columns, item: np.uint32, used: int, near: Floats) -> tuple[np.uint32, int]:
    """The item's column, which is added if it has none, and the number in use. The last column takes any overflow."""
    if not len(columns.column_of):
        return item, used
    if columns.column_of[item] >= 0:
        return np.uint32(columns.column_of[item]), used
    near[0, used] = near[1, used] = near[2, used] = 0
    if used == len(columns.items) - 1:
        return np.uint32(used), used
    columns.column_of[item] = used
    columns.items[used] = item
    return np.uint32(used), used + 1
