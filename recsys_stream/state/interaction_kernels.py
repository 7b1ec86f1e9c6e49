"""The kernel behind `history.py` that reduces histories to interactions: one row for each user and item.

Indexes are cast to unsigned types, which spares Numba's handling of negative ones.
"""

import numpy as np

from recsys_stream.numerics.jit import borrowing, inline, kernel
from recsys_stream.schema.arrays import Floats, Ints, Longs, Records, Words
from recsys_stream.schema.kinds import Kind

_RATING = int(Kind.RATING)
_PURCHASE = int(Kind.PURCHASE)
_CART = int(Kind.CART)
_RETRACT = int(Kind.RETRACT)
_REFUND = int(Kind.REFUND)
_REMOVE_FROM_CART = int(Kind.REMOVE_FROM_CART)
_IMPRESSION = int(Kind.IMPRESSION)
_LIKE_OR_DISLIKE = 1 << Kind.LIKE | 1 << Kind.DISLIKE

_UNSIGNED_ONE = np.uint64(1)
# What `interaction_columns` knows of an item that has no row.
_NOT_MET = 0
_RETRACTED = -1
# The row of an entry that is no feedback, or that does not stand.
_NO_ROW = -1

# The fields of `Interactions`, in order. Plain tuples pass between Python and Numba faster than named ones.
PlainRows = tuple[Longs, Ints, Words, Floats, Longs]
PlainEntries = tuple[Longs, Records, Ints, Longs, Records]


@kernel
def interaction_columns(starts: Longs, entries: Records, n_items: int) -> tuple[PlainRows, PlainEntries]:
    """Reduce histories to one row for each user and item. Returns the arrays of `Interactions`: of rows and of entries.

    `starts` is [users + 1] and `entries` is [entries]. A retraction hides the item's earlier entries, a refund or a
    removal from the cart hides one entry, and of a like and a dislike only the newer counts.
    """
    size = len(entries)
    items = np.empty(size, np.int32)
    kinds = np.empty(size, np.uint32)
    ratings = np.empty(size, np.float32)
    times = np.empty(size, np.int64)
    row_starts = np.empty(len(starts), np.int64)
    row_starts[-1] = size
    # For each item, its row plus one, _NOT_MET or _RETRACTED. Only the entries' own items are ever cleared, so that the
    # cost does not grow with the catalogue.
    row_of = np.empty(n_items, np.int32)
    # For each entry, its row or _NO_ROW.
    entry_rows = np.zeros(size, np.int32)
    # Entries are read newest first, so that a retraction is met before what it hides. Rows are written from the end.
    first_row = size
    n_standing = 0
    n_shown = 0
    for user in range(len(starts) - 2, -1, -1):
        first = np.uint64(starts[user])
        end = np.uint64(starts[user + 1])
        if _clear_items(entries, first, end, row_of):
            _withdraw(entries[first:end], row_of, entry_rows[first:end])
        for back in range(end - first):
            n = end - _UNSIGNED_ONE - back
            entry = entries[n]
            item = np.uint32(entry["item"])
            kind = entry["kind"]
            if kind == _RETRACT:
                row_of[item] = _RETRACTED
            if kind >= _RETRACT or row_of[item] == _RETRACTED or entry_rows[n] == _NO_ROW:
                entry_rows[n] = _NO_ROW
                n_shown += kind == _IMPRESSION
                continue
            row = np.uint64(row_of[item] - 1)
            bit = 1 << kind
            if row_of[item] == _NOT_MET:
                first_row -= 1
                row_of[item] = first_row + 1
                row = np.uint64(first_row)
                items[row] = item
                times[row] = entry["time"]
                kinds[row] = 0
                ratings[row] = 0
            elif bit & _LIKE_OR_DISLIKE and kinds[row] & _LIKE_OR_DISLIKE:
                entry_rows[n] = _NO_ROW
                continue
            kinds[row] |= bit
            if kind == _RATING:
                ratings[row] = entry["rating"]
            entry_rows[n] = row
            n_standing += 1
        row_starts[user] = first_row
    kept = _divide_entries(starts, entries, entry_rows, row_starts, n_standing, n_shown)
    for user in range(len(row_starts)):
        row_starts[user] -= first_row
    return (row_starts, items[first_row:], kinds[first_row:], ratings[first_row:], times[first_row:]), kept


@borrowing
def _clear_items(entries: Records, first: np.uint64, end: np.uint64, row_of: Ints) -> bool:
    """Set the items of `entries[first:end]` to _NOT_MET. Returns whether there is a refund or a removal among them."""
    withdraws = False
    for n in range(first, end):
        row_of[np.uint32(entries[n]["item"])] = _NOT_MET
        withdraws |= _withdrawn_kind(entries[n]) != _RETRACT
    return withdraws


@borrowing
def _withdrawn_kind(entry: np.void) -> int:
    """Return the kind of which this entry withdraws one, or _RETRACT if it does not."""
    if entry["kind"] == _REFUND:
        return _PURCHASE
    return _CART if entry["kind"] == _REMOVE_FROM_CART else _RETRACT


@inline
def _withdraw(history: Records, newest_of: Ints, entry_rows: Ints) -> None:
    """Set `entry_rows` to _NO_ROW for the purchases that are refunded, and the carts that are removed.

    A refund takes its item's purchases in its order. If there is none, it takes the latest earlier one that is left.
    `newest_of` [all items] is scratch space, which holds _NOT_MET for the history's items before and after.
    """
    # Each item's purchases and carts are chained, newest first, by their places plus one.
    older = np.empty(len(history), np.int32)
    for n in range(len(history)):
        if history[n]["kind"] == _PURCHASE or history[n]["kind"] == _CART:
            older[n] = newest_of[history[n]["item"]]
            newest_of[history[n]["item"]] = n + 1

    is_settled = np.zeros(len(history), np.bool_)
    for by_order in (True, False):
        for n in range(len(history)):
            entry = history[n]
            kind = _withdrawn_kind(entry)
            if kind == _RETRACT or is_settled[n] or (by_order and not entry["order"]):
                continue
            other = newest_of[entry["item"]] - 1
            while other >= 0 and (by_order or not is_settled[n]):
                in_order = history[other]["order"] == entry["order"]
                is_left = other < n and entry_rows[other] != _NO_ROW
                if history[other]["kind"] == kind and (in_order if by_order else is_left):
                    entry_rows[other] = _NO_ROW
                    is_settled[n] = True
                other = older[other] - 1

    for n in range(len(history)):
        newest_of[history[n]["item"]] = _NOT_MET


@inline
def _divide_entries(
    starts: Longs, entries: Records, entry_rows: Ints, row_starts: Longs, n_standing: int, n_shown: int
) -> PlainEntries:
    """Return the entries that have a row, with those rows counted from their user's first, and the impressions."""
    all_stand = n_standing == len(entries)
    events = entries if all_stand else np.empty(n_standing, entries.dtype)
    impressions = np.empty(n_shown, entries.dtype)
    event_starts = np.zeros(len(starts), np.int64)
    impression_starts = np.zeros(len(starts), np.int64)
    n_events = np.uint64(0)
    n_impressions = 0
    for user in range(len(starts) - 1):
        for n in range(np.uint64(starts[user]), np.uint64(starts[user + 1])):
            if entry_rows[n] != _NO_ROW:
                entry_rows[n_events] = entry_rows[n] - row_starts[user]
                if not all_stand:
                    events[n_events] = entries[n]
                n_events += _UNSIGNED_ONE
            elif entries[n]["kind"] == _IMPRESSION:
                impressions[n_impressions] = entries[n]
                n_impressions += 1
        event_starts[user + 1] = n_events
        impression_starts[user + 1] = n_impressions
    return event_starts, events, entry_rows[:n_standing], impression_starts, impressions
