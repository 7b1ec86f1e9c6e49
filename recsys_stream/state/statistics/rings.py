"""Writing the two ring buffers that each item has, which give the ranker live co-occurrence between retrains.

When a user chooses an item, their context items (a sample of what they chose earlier) go into a slot of the item's
first buffer. The item also goes into the second buffer of each near context item, as a follower: something that was
chosen soon after. `trends.py` gives the layout.

A user holds at most one slot of an item, and one of its followers for each distance. A slot that a user has left is
filled before any other is overwritten. So whatever one user repeats, they displace no more than they can hold.

Every write is recorded in `undo_log`, an array of RING_WRITE, so that it can be reverted. The functions take the number
of its records that are in use, `n_logged`, and return the new number.
"""

import numpy as np

from recsys_stream.numerics.jit import borrowing
from recsys_stream.schema.arrays import Integer, Ints, Records
from recsys_stream.state.row_kernels import weigh
from recsys_stream.state.statistics.changes import CONTEXT_ITEMS, NEAR
from recsys_stream.state.statistics.trends import FIRST_ENTRY, FOLLOWERS, STEP_BITS, USERS, Trends, entries_end

RING_WRITE = np.dtype([("item", "<i4"), ("column", "<i4"), ("old_value", "<i4")])
"""One overwritten cell of `Trends.rings`."""

MOST_WRITES = (CONTEXT_ITEMS + 2) + 2 * NEAR * 3
"""The most cells that one change writes: a slot with its owner and count, and twice NEAR followers with theirs."""

# The owner of a slot that nobody holds. Users' numbers start at 1.
_FREE = 0
_STEP_MASK = (1 << STEP_BITS) - 1


@borrowing
def join_rings(trends: Trends, change: Records, undo_log: Records, n_logged: int) -> int:
    """Enter a user who has chosen an item, as one CHANGE tells it. Context items that they disliked are left out."""
    if change["depth"] == 0:
        return n_logged
    rings = trends.rings
    item = np.int64(change["item"])
    user = np.int64(change["user"])
    slot = _find_slot(trends, item, user)
    if slot < 0:
        slot = _find_slot(trends, item, np.int64(_FREE))
    if slot < 0:
        slot = rings[item, USERS] % trends.slots
        n_logged = _write(rings, item, np.int64(USERS), rings[item, USERS] + 1, undo_log, n_logged)
    n_logged = _write(rings, item, _slot_owners_start(trends) + slot, user, undo_log, n_logged)

    for place in range(CONTEXT_ITEMS):
        other = np.int64(change["company"][place])
        is_liked = other >= 0 and weigh(1.0, change["company_ratings"][place], trends.low, trends.high) > 0
        entry = _entry(other, place) if is_liked else 0
        n_logged = _write(rings, item, _context_column(slot, place), entry, undo_log, n_logged)
        if is_liked and place < NEAR:
            n_logged = _add_follower(trends, other, user, _entry(item, place), undo_log, n_logged)
    return n_logged


@borrowing
def leave_rings(trends: Trends, item: Integer, user: Integer, undo_log: Records, n_logged: int) -> int:
    """Remove a user from an item: their followers of it, their slot, and the followers entered with that slot."""
    rings = trends.rings
    for follower in range(_followers_in_use(trends, item) - 1, -1, -1):
        if rings[item, _follower_owners_start(trends) + follower] == user:
            n_logged = _free_follower(trends, item, follower, undo_log, n_logged)

    slot = _find_slot(trends, item, user)
    if slot < 0:
        return n_logged
    for place in range(CONTEXT_ITEMS):
        column = _context_column(slot, place)
        if place < NEAR and rings[item, column]:
            other = np.int64(rings[item, column] >> STEP_BITS)
            follower = _find_follower(trends, other, user, place + 1)
            if follower >= 0 and rings[other, _followers_start(trends) + follower] >> STEP_BITS == item:
                n_logged = _free_follower(trends, other, follower, undo_log, n_logged)
        n_logged = _write(rings, item, column, np.int64(0), undo_log, n_logged)
    n_logged = _write(rings, item, _slot_owners_start(trends) + slot, np.int64(_FREE), undo_log, n_logged)
    if slot == rings[item, USERS] - 1:
        n_logged = _write(rings, item, np.int64(USERS), slot, undo_log, n_logged)
    return n_logged


@borrowing
def _add_follower(
    trends: Trends, item: Integer, user: Integer, entry: Integer, undo_log: Records, n_logged: int
) -> int:
    """Write the entry over the user's own follower at that distance, else over a free one, else over the oldest."""
    rings = trends.rings
    owners_start = _follower_owners_start(trends)
    # Nearly always there is neither an own nor a free one, which this one vector pass can tell.
    has_own = False
    has_free = False
    for column in range(np.uint64(owners_start), np.uint64(owners_start + _followers_in_use(trends, item))):
        owner = rings[np.uint64(item), column]
        has_own |= owner == np.int32(user)
        has_free |= owner == np.int32(_FREE)

    follower = _find_follower(trends, item, user, entry & _STEP_MASK) if has_own else -1
    if follower < 0 and has_free:
        follower = _find_follower(trends, item, np.int64(_FREE), np.int64(0))
    if follower < 0:
        follower = rings[item, FOLLOWERS] % (trends.slots * NEAR)
        n_logged = _write(rings, item, np.int64(FOLLOWERS), rings[item, FOLLOWERS] + 1, undo_log, n_logged)
    n_logged = _write(rings, item, owners_start + follower, user, undo_log, n_logged)
    return _write(rings, item, _followers_start(trends) + follower, entry, undo_log, n_logged)


@borrowing
def _free_follower(trends: Trends, item: Integer, follower: int, undo_log: Records, n_logged: int) -> int:
    rings = trends.rings
    n_logged = _write(rings, item, _followers_start(trends) + follower, np.int64(0), undo_log, n_logged)
    n_logged = _write(rings, item, _follower_owners_start(trends) + follower, np.int64(_FREE), undo_log, n_logged)
    if follower == rings[item, FOLLOWERS] - 1:
        n_logged = _write(rings, item, np.int64(FOLLOWERS), follower, undo_log, n_logged)
    return n_logged


@borrowing
def _find_slot(trends: Trends, item: Integer, user: Integer) -> int:
    """Return the user's slot among those in use in the item's first buffer, or -1."""
    for slot in range(min(trends.rings[item, USERS], trends.slots)):
        if trends.rings[item, _slot_owners_start(trends) + slot] == user:
            return slot
    return -1


@borrowing
def _find_follower(trends: Trends, item: Integer, user: Integer, step_bits: Integer) -> int:
    """Return the position in the item's second buffer of the user's entry that has these low bits, or -1."""
    for follower in range(_followers_in_use(trends, item)):
        is_users = trends.rings[item, _follower_owners_start(trends) + follower] == user
        if is_users and trends.rings[item, _followers_start(trends) + follower] & _STEP_MASK == step_bits:
            return follower
    return -1


@borrowing
def _followers_in_use(trends: Trends, item: Integer) -> int:
    return int(min(trends.rings[item, FOLLOWERS], trends.slots * NEAR))


@borrowing
def _entry(item: Integer, place: int) -> Integer:
    return item << STEP_BITS | (place + 1)


@borrowing
def _context_column(slot: int, place: int) -> int:
    return FIRST_ENTRY + slot * CONTEXT_ITEMS + place


@borrowing
def _followers_start(trends: Trends) -> int:
    return FIRST_ENTRY + trends.slots * CONTEXT_ITEMS


@borrowing
def _slot_owners_start(trends: Trends) -> int:
    return entries_end(trends.slots)


@borrowing
def _follower_owners_start(trends: Trends) -> int:
    return entries_end(trends.slots) + trends.slots


@borrowing
def _write(rings: Ints, item: Integer, column: Integer, value: Integer, undo_log: Records, n_logged: int) -> int:
    logged = undo_log[n_logged]
    logged["item"] = item
    logged["column"] = column
    logged["old_value"] = rings[item, column]
    rings[item, column] = value
    return n_logged + 1
