"""The difference between two versions of some users' histories."""

import numpy as np

from recsys_stream.numerics.jit import inline, kernel
from recsys_stream.schema.arrays import Bytes, Floats, Ints, Longs, Records
from recsys_stream.state.row_kernels import depths_of, rating_in

# A change carries some of the user's earlier items: those these many rows back, and as many from all over the history.
NEAR_STEPS = np.array([1, 2, 3, 5, 8, 12, 18, 27])
NEAR = len(NEAR_STEPS)
CONTEXT_ITEMS = 2 * NEAR

_GOLDEN = (5**0.5 - 1) / 2

CHANGE = np.dtype(
    [
        ("time", "<i8"),
        ("item", "<i4"),
        ("count", "<i4"),  # 1 for a new row, -1 for one that is gone, else 0
        ("implicit", "<f4", 2),  # the weight of the row's events other than a rating, before and after
        ("rating", "<f4", 2),  # before and after; NaN for none
        ("depth", "<f4"),  # rows before this one in the history
        ("company", "<i4", CONTEXT_ITEMS),  # some items that the user chose earlier; -1 for none
        ("company_ratings", "<f4", CONTEXT_ITEMS),
        ("user", "<i4"),  # a number above 0 that tells this user's changes from other users'
    ]
)
"""One user's row for one item has changed. It holds no user's id, and depends on no model."""

Columns = tuple[Longs, Ints, Bytes, Floats, Longs]


@inline
def _differing_rows(before: Columns, after: Columns) -> Longs:
    """(user, row before, row after) for each row that says something else now. -1 is a row that is not there."""
    old_starts, old_items, old_kinds, old_ratings, _ = before
    starts, items, kinds, ratings, _ = after
    found = np.empty((len(old_items) + len(items), 3), np.int64)
    count = 0
    largest = 0
    for n in range(len(old_items)):
        largest = max(largest, old_items[n])
    # Left uninitialised, so that the cost does not grow with the catalogue: an entry counts only if it points back.
    row_of = np.empty(largest + 1, np.int32)
    kept = np.zeros(len(old_items), np.bool_)
    for user in range(len(starts) - 1):
        first = old_starts[user]
        end = old_starts[user + 1]
        for row in range(np.uint64(first), np.uint64(end)):
            row_of[np.uint32(old_items[row])] = row
        for new in range(np.uint64(starts[user]), np.uint64(starts[user + 1])):
            old = row_of[np.uint32(items[new])] if items[new] <= largest else -1
            was = np.uint64(old)
            if first <= old < end and old_items[was] == items[new]:
                kept[was] = True
            else:
                old = -1
            if old < 0 or old_kinds[was] != kinds[new] or old_ratings[was] != ratings[new]:
                found[count, 0] = user
                found[count, 1] = old
                found[count, 2] = new
                count += 1
        for row in range(np.uint64(first), np.uint64(end)):
            if not kept[row]:
                found[count, 0] = user
                found[count, 1] = row
                found[count, 2] = -1
                count += 1
    return found[:count]


@kernel
def find_changes(before: Columns, after: Columns, by_kinds: Floats) -> Records:
    """A change's `user` is the user's position, counted from 1."""
    found = _differing_rows(before, after)
    depths = depths_of(after[0], after[4])
    changes = np.zeros(len(found), CHANGE)
    for n in range(len(found)):
        change = changes[n]
        user = found[n, 0]
        old = found[n, 1]
        new = found[n, 2]
        change["user"] = user + 1
        change["count"] = (new >= 0) - (old >= 0)
        for side, (_, items, kinds, ratings, times), row in ((0, before, old), (1, after, new)):
            change["rating"][side] = np.nan
            if row >= 0:
                change["item"] = items[row]
                change["time"] = times[row]
                change["implicit"][side] = by_kinds[kinds[row]]
                change["rating"][side] = rating_in(kinds[row], ratings[row])
        change["depth"] = depths[new] if new >= 0 else 0
        _note_company(change, after, by_kinds, after[0][user], new)
    return changes


@inline
def _note_company(change: Records, after: Columns, by_kinds: Floats, first: int, row: int) -> None:
    """The rows at NEAR_STEPS before `row`, then an even sample of all before it, which starts elsewhere each time."""
    _, items, kinds, ratings, _ = after
    earlier = row - first
    phase = (row - first) * _GOLDEN % 1
    for seat in range(CONTEXT_ITEMS):
        if seat < NEAR:
            other = row - NEAR_STEPS[seat]
        else:
            other = first + int((seat - NEAR + phase) * max(earlier / (CONTEXT_ITEMS - NEAR), 1))
        change["company"][seat] = -1
        if first <= other < row:
            implicit = by_kinds[kinds[other]]
            rating = rating_in(kinds[other], ratings[other])
            if implicit > 0 or (implicit == 0 and not np.isnan(rating)):
                change["company"][seat] = items[other]
                change["company_ratings"][seat] = rating
