"""Which items the first stage scores, and the mapping between those items and the columns of its score matrix.

In a small catalogue, column n is item n. In a large one only a shortlist has columns (see `shortlist.py`). The
neighbours of a user's latest items are then given spare columns while that user is scored, and lose them afterwards.
"""

from typing import NamedTuple

import numpy as np

from recsys_stream.numerics.jit import borrowing, inline, kernel
from recsys_stream.numerics.prefetch import fetch_row
from recsys_stream.numerics.quantised import QuantisedQueries, QuantisedRows, row_product
from recsys_stream.numerics.simd import prefetch
from recsys_stream.schema.arrays import Floats, Ints, Mask

# Room for one user's neighbours. 32 recent rows bring at most 100 each from the follow table and 256 from the rings.
_SPARE_COLUMNS = 12_000
# A neighbour's codes are prefetched this many neighbours before they are read. A judgement, not a measurement.
_PREFETCH_DISTANCE = 12


class ItemColumns(NamedTuple):
    """The items that the first stage scores. If that is every item, `items` and `column_of` are empty."""

    items: Ints
    """[column]"""
    column_of: Ints
    """[item]: the item's column, or -1 if it has none."""
    trending: Floats
    """[column]: the item's trending score."""
    order: Ints
    """[column]: the item's rank among equal scores."""


@kernel
def columns_of(items: Ints, seen: Mask, column_of: Ints) -> tuple[Ints, Mask]:
    """History rows' items[row] and seen[row], in terms of columns. An item with no column becomes column 0, unseen."""
    columns = np.empty(len(items), np.int32)
    seen_columns = np.empty(len(items), np.bool_)
    for row in range(len(items)):
        column = column_of[items[row]]
        columns[row] = max(column, 0)
        seen_columns[row] = seen[row] and column >= 0
    return columns, seen_columns


@inline
def with_spare_columns(columns: ItemColumns) -> ItemColumns:
    """A copy with uninitialised room at its end, to which one user's neighbours at a time can be added."""
    size = len(columns.items) + _SPARE_COLUMNS
    items = np.empty(size, np.int32)
    trending = np.empty(size, np.float32)
    order = np.empty(size, np.int32)
    for n in range(len(columns.items)):
        items[n] = columns.items[n]
        trending[n] = columns.trending[n]
        order[n] = columns.order[n]
    return ItemColumns(items, columns.column_of.copy(), trending, order)


@borrowing
def find_or_add_column(columns: ItemColumns, item: np.uint32, n_used: int, sums: Floats) -> tuple[np.uint32, int]:
    """The item's column, and the number of columns then in use.

    An item that has none takes the next spare one, and that column of sums[3, column] is cleared. Once they run out,
    such items share the last column, which is never scored.
    """
    if len(columns.column_of) == 0:
        return item, n_used
    if columns.column_of[item] >= 0:
        return np.uint32(columns.column_of[item]), n_used
    for row in range(len(sums)):
        sums[row, n_used] = 0
    if n_used == len(columns.items) - 1:
        return np.uint32(n_used), n_used
    columns.column_of[item] = n_used
    columns.items[n_used] = item
    return np.uint32(n_used), n_used + 1


@borrowing
def score_added_columns(
    shared_scores: Floats,
    scores: Floats,
    columns: ItemColumns,
    queries: QuantisedQueries,
    user: int,
    codes: QuantisedRows,
    trending: Floats,
    order: Ints,
) -> None:
    """Fill scores[used column] with the shortlist's `shared_scores`, and then with those of the added columns.

    Their score is the user's query · the item's codes. They also get their trending[item] and order[item].
    """
    for column in range(len(shared_scores)):
        scores[column] = shared_scores[column]
    for column in range(len(shared_scores), len(scores)):
        item = np.uint32(columns.items[column])
        upcoming = np.int64(columns.items[min(column + _PREFETCH_DISTANCE, len(scores) - 1)])
        fetch_row(codes.codes, upcoming)
        prefetch(codes.scales, upcoming)
        prefetch(trending, upcoming)
        prefetch(order, upcoming)
        scores[column] = row_product(queries, user, codes, item)
        columns.trending[column] = trending[item]
        columns.order[column] = order[item]


@borrowing
def release_added_columns(columns: ItemColumns, n_shared: int, n_used: int) -> None:
    """Take the columns `n_shared:n_used` from their items, so that the next user can have them."""
    for column in range(n_shared, n_used):
        columns.column_of[columns.items[column]] = -1
