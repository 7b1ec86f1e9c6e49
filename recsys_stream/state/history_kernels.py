"""The two kernels behind `history.py`: merging events into histories, and reducing histories to interactions.

A history is a run of entries (`history.ENTRY`: time, item, rating and type), oldest first. Indexes are cast to unsigned
types, which spares Numba's handling of negative ones.
"""

from typing import NamedTuple

import numpy as np

from recsys_stream.numerics.jit import borrowing, kernel
from recsys_stream.schema.arrays import Bytes, Floats, Ints, Longs, Records
from recsys_stream.schema.event import Kind

_RATING = int(Kind.RATING)
_RETRACT = int(Kind.RETRACT)
_ERASE = int(Kind.ERASE)  # This type and those above it make no entry.
_LIKE_OR_DISLIKE = 1 << Kind.LIKE | 1 << Kind.DISLIKE
_BROWSING = 1 << Kind.VIEW | 1 << Kind.CLICK | 1 << Kind.INTERACTION

# One place in this many goes by time alone, so that a history full of ratings still learns what the user saw lately.
# A judgement: a tenth of the usual limit is 1,000 entries, which is many visits' worth.
_UNPROTECTED_ONE_IN = 10

_UNSIGNED_ONE = np.uint64(1)
# What `interaction_columns` knows of an item that has no row.
_NOT_MET = 0
_RETRACTED = -1


class HistoryColumns(NamedTuple):
    """The arrays of `Histories`. User u owns `entries[starts[u]:starts[u + 1]]`."""

    starts: Longs
    """[users + 1]"""
    entries: Records
    """[entries]"""
    erased: Longs
    """[users]: the time up to which each user has been erased."""


class EventColumns(NamedTuple):
    """The arrays of `EventTable`, each [events]."""

    users: Ints
    items: Ints
    kinds: Bytes
    ratings: Floats
    times: Longs


# Plain tuples pass between Python and Numba faster than named ones, so the calls that each event or read makes use
# these. They hold the fields of `HistoryColumns`, `EventColumns` and `Interactions`, in order.
PlainHistories = tuple[Longs, Records, Longs]
PlainEvents = tuple[Ints, Ints, Bytes, Floats, Longs]
PlainInteractions = tuple[Longs, Ints, Bytes, Floats, Longs]


@kernel
def merge_entries(
    old: HistoryColumns, events: EventColumns, item_numbers: Ints, item_order: Ints, limit: int
) -> HistoryColumns:
    """Return the histories after the events, each with at most `limit` entries.

    `item_numbers` [items of the events] turns `events.items` into item numbers. `item_order` [all items] is each
    number's place among the sorted ids, which breaks ties in time.
    """
    n_users = len(old.starts) - 1
    erased = np.empty(n_users, np.int64)
    n_new = np.zeros(n_users, np.int64)
    for user in range(n_users):
        erased[user] = old.erased[user]
    _count_events(events, n_new, erased)

    # Lay out each user's old entries, and behind them their new ones.
    entries = np.empty(len(old.entries) + len(events.users), old.entries.dtype)
    firsts = np.zeros(n_users + 1, np.int64)
    ends = n_new  # The array is used again: each count is read before its place is written.
    longest = 0
    for user in range(n_users):
        length = old.starts[user + 1] - old.starts[user] + n_new[user]
        longest = max(longest, length)
        firsts[user + 1] = firsts[user] + length
        ends[user] = _copy(old.entries, old.starts[user], old.starts[user + 1], entries, firsts[user])
    _append_events(events, item_numbers, entries, ends)

    # Put each history in order, drop what it does not keep, and close the gaps.
    spare = np.empty(longest, old.entries.dtype)
    kinds_met = np.empty(len(item_order), np.uint8)
    starts = np.zeros(n_users + 1, np.int64)
    for user in range(n_users):
        _sort(entries, firsts[user], ends[user], spare, item_order)
        first_kept = _keep_newest(entries, firsts[user], ends[user], erased[user], kinds_met)
        first_kept = _evict(entries, first_kept, ends[user], limit)
        starts[user + 1] = _copy(entries, first_kept, ends[user], entries, starts[user])
    return HistoryColumns(starts, entries[: starts[-1]], erased)


@kernel
def interaction_columns(starts: Longs, entries: Records, n_items: int) -> PlainInteractions:
    """Reduce histories to one row for each user and item, and return the arrays of `Interactions`.

    `starts` is [users + 1] and `entries` is [entries]. A retraction hides the item's earlier entries, and of a like and
    a dislike only the newer counts.
    """
    size = len(entries)
    items = np.empty(size, np.int32)
    kinds = np.empty(size, np.uint8)
    ratings = np.empty(size, np.float32)
    times = np.empty(size, np.int64)
    row_starts = np.empty(len(starts), np.int64)
    row_starts[-1] = size
    # For each item, its row plus one, _NOT_MET or _RETRACTED. Only the entries' own items are ever cleared, so that the
    # cost does not grow with the catalogue.
    row_of = np.empty(n_items, np.int32)
    # Entries are read newest first, so that a retraction is met before what it hides. Rows are written from the end.
    first_row = size
    for user in range(len(starts) - 2, -1, -1):
        first = np.uint64(starts[user])
        end = np.uint64(starts[user + 1])
        for n in range(first, end):
            row_of[np.uint32(entries[n]["item"])] = _NOT_MET
        for back in range(end - first):
            entry = entries[end - _UNSIGNED_ONE - back]
            item = np.uint32(entry["item"])
            kind = entry["kind"]
            if kind == _RETRACT or row_of[item] == _RETRACTED:
                row_of[item] = _RETRACTED
                continue
            row = np.uint64(row_of[item] - 1)
            bit = 1 << kind
            if row_of[item] == _NOT_MET:
                first_row -= 1
                row_of[item] = first_row + 1
                row = np.uint64(first_row)
                items[row] = item
                times[row] = entry["time"]
                kinds[row] = bit
                ratings[row] = 0
            elif not (bit & _LIKE_OR_DISLIKE and kinds[row] & _LIKE_OR_DISLIKE):
                kinds[row] |= bit
            if kind == _RATING:
                ratings[row] = entry["rating"]
        row_starts[user] = first_row
    for user in range(len(row_starts)):
        row_starts[user] -= first_row
    return row_starts, items[first_row:], kinds[first_row:], ratings[first_row:], times[first_row:]


@borrowing
def _count_events(events: EventColumns, n_new: Longs, erased: Longs) -> None:
    """Count each user's new entries into `n_new`, and raise `erased` to the time of their latest erasure."""
    for n in range(len(events.users)):
        user = events.users[n]
        if events.kinds[n] < _ERASE:
            n_new[user] += 1
        elif events.kinds[n] == _ERASE:
            erased[user] = max(erased[user], events.times[n])


@borrowing
def _append_events(events: EventColumns, item_numbers: Ints, entries: Records, ends: Longs) -> None:
    """Write each event as an entry at its user's place in `ends`, and move that place on."""
    for n in range(len(events.users)):
        if events.kinds[n] < _ERASE:
            user = events.users[n]
            entry = entries[ends[user]]
            entry["time"] = events.times[n]
            entry["item"] = item_numbers[events.items[n]]
            entry["rating"] = events.ratings[n]
            entry["kind"] = events.kinds[n]
            ends[user] += 1


@borrowing
def _sort(entries: Records, first: int, end: int, spare: Records, item_order: Ints) -> None:
    """Sort `entries[first:end]`. This merge sort leaves ordered runs alone, so that appending costs one pass."""
    width = 1
    while width < end - first:
        for low in range(first, end - width, 2 * width):
            right = low + width
            high = min(low + 2 * width, end)
            if _in_order(entries[np.uint64(right - 1)], entries[np.uint64(right)], item_order):
                continue
            _copy(entries, low, right, spare, 0)
            left = 0
            out = low
            while left < width:
                if right == high or _in_order(spare[left], entries[right], item_order):
                    entries[out] = spare[left]
                    left += 1
                else:
                    entries[out] = entries[right]
                    right += 1
                out += 1
        width *= 2


@borrowing
def _in_order(a: np.void, b: np.void, item_order: Ints) -> bool:
    """Compare entries by (time, item id, type). Of two ratings at one time the higher comes last, and so wins."""
    if a["time"] != b["time"]:
        return bool(a["time"] < b["time"])
    if a["item"] != b["item"]:
        return bool(item_order[a["item"]] < item_order[b["item"]])
    if a["kind"] != b["kind"]:
        return bool(a["kind"] < b["kind"])
    return bool(a["rating"] <= b["rating"])


@borrowing
def _keep_newest(entries: Records, first: int, end: int, erased: int, kinds_met: Bytes) -> int:
    """Move the newest entry of each item and type to the end of the range, and return where they start.

    Entries at or before the time `erased` are dropped. `kinds_met` [all items] is scratch space.
    """
    first_kept = end
    for n in range(np.uint64(first), np.uint64(end)):
        kinds_met[np.uint32(entries[n]["item"])] = 0
    for back in range(end - first):
        entry = entries[np.uint64(end - 1 - back)]
        if entry["time"] <= erased:
            break
        item = np.uint32(entry["item"])
        bit = 1 << entry["kind"]
        if not kinds_met[item] & bit:
            kinds_met[item] |= bit
            first_kept -= 1
            entries[np.uint64(first_kept)] = entry
    return first_kept


@borrowing
def _evict(entries: Records, first: int, end: int, limit: int) -> int:
    """Move the `limit` entries that stay to the end of the range, and return where they start.

    The newest entries other than views, clicks and interactions are protected, and the other places go by time.
    Retractions, likes and dislikes are all protected alike, so none is dropped before an entry that it overrides.
    """
    if end - first <= limit:
        return first
    protected_places = 0
    for n in range(first, end):
        if not _is_browsing(entries[n]):
            protected_places += 1
    protected_places = min(protected_places, limit - limit // _UNPROTECTED_ONE_IN)
    other_places = limit - protected_places
    first_kept = end
    for n in range(end - 1, first - 1, -1):
        if protected_places and not _is_browsing(entries[n]):
            protected_places -= 1
        elif other_places:
            other_places -= 1
        else:
            continue
        first_kept -= 1
        entries[first_kept] = entries[n]
    return first_kept


@borrowing
def _is_browsing(entry: np.void) -> bool:
    return bool(_BROWSING >> entry["kind"] & 1)


@borrowing
def _copy(source: Records, first: int, end: int, target: Records, at: int) -> int:
    """Copy `source[first:end]` to `target[at:]`, and return where the copy ends."""
    for n in range(np.uint64(end - first)):
        target[np.uint64(at) + n] = source[np.uint64(first) + n]
    return at + end - first
