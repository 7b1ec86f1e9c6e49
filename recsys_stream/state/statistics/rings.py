"""Entering a user in the ring buffers of an item, and removing them. `state/statistics/trends.py` gives the layout.

A user holds at most one seat of an item, and one of its followers for each step. A slot that a user has left is
filled before any other is overwritten. So whatever one user repeats, they displace no more than they can hold.

Each write is noted in `journal` as (item, column, old value). `written` counts the notes, and is returned.
"""

import numpy as np

from recsys_stream.numerics.jit import borrowing
from recsys_stream.schema.arrays import Integer, Ints, Records
from recsys_stream.state.row_kernels import weigh
from recsys_stream.state.statistics.changes import CONTEXT_ITEMS, NEAR
from recsys_stream.state.statistics.trends import FIRST_ENTRY, FOLLOWERS, STEP_BITS, USERS, Trends, entries_end

MOST_WRITES = CONTEXT_ITEMS + 2 + 6 * NEAR
"""The most that one change writes: a seat with its owner and count, and twice NEAR followers with theirs."""

_FREE = 0
_STEP_MASK = (1 << STEP_BITS) - 1


@borrowing
def join_rings(trends: Trends, change: Records, journal: Ints, written: int) -> int:
    """Seat the change's company, less what was disliked, and enter its item among the followers of the near ones."""
    if change["depth"] == 0:
        return written
    rings = trends.rings
    item = np.int64(change["item"])
    user = np.int64(change["user"])
    seat = _seat_of(trends, item, user)
    if seat < 0:
        seat = _seat_of(trends, item, np.int64(_FREE))
    if seat < 0:
        seat = rings[item, USERS] % trends.slots
        written = _write(rings, item, np.int64(USERS), rings[item, USERS] + 1, journal, written)
    written = _write(rings, item, entries_end(trends.slots) + seat, user, journal, written)
    for place in range(CONTEXT_ITEMS):
        other = np.int64(change["company"][place])
        liked = other >= 0 and weigh(1.0, change["company_ratings"][place], trends.low, trends.high) > 0
        entry = other << STEP_BITS | place + 1 if liked else 0
        written = _write(rings, item, FIRST_ENTRY + seat * CONTEXT_ITEMS + place, entry, journal, written)
        if liked and place < NEAR:
            written = _add_follower(trends, other, user, item << STEP_BITS | place + 1, journal, written)
    return written


@borrowing
def leave_rings(trends: Trends, item: Integer, user: Integer, journal: Ints, written: int) -> int:
    """Free the user's seat, the followers that were entered with it, and the user's own followers of this item."""
    rings = trends.rings
    for slot in range(_followers_in_use(trends, item) - 1, -1, -1):
        if rings[item, _follower_owners(trends) + slot] == user:
            written = _free_follower(trends, item, slot, journal, written)
    seat = _seat_of(trends, item, user)
    if seat < 0:
        return written
    for place in range(CONTEXT_ITEMS):
        column = FIRST_ENTRY + seat * CONTEXT_ITEMS + place
        if place < NEAR and rings[item, column]:
            other = np.int64(rings[item, column] >> STEP_BITS)
            slot = _follower_of(trends, other, user, place + 1)
            if slot >= 0 and rings[other, _followers(trends) + slot] >> STEP_BITS == item:
                written = _free_follower(trends, other, slot, journal, written)
        written = _write(rings, item, column, np.int64(0), journal, written)
    written = _write(rings, item, entries_end(trends.slots) + seat, np.int64(_FREE), journal, written)
    if seat == rings[item, USERS] - 1:
        written = _write(rings, item, np.int64(USERS), seat, journal, written)
    return written


@borrowing
def _add_follower(trends: Trends, item: Integer, user: Integer, entry: Integer, journal: Ints, written: int) -> int:
    rings = trends.rings
    owners = _follower_owners(trends)
    # Nearly always neither is there, which this one vector pass can tell.
    has_own = has_free = False
    for column in range(np.uint64(owners), np.uint64(owners + _followers_in_use(trends, item))):
        owner = rings[np.uint64(item), column]
        has_own |= owner == np.int32(user)
        has_free |= owner == np.int32(_FREE)
    slot = _follower_of(trends, item, user, entry & _STEP_MASK) if has_own else -1
    if slot < 0 and has_free:
        slot = _follower_of(trends, item, np.int64(_FREE), np.int64(0))
    if slot < 0:
        slot = rings[item, FOLLOWERS] % (trends.slots * NEAR)
        written = _write(rings, item, np.int64(FOLLOWERS), rings[item, FOLLOWERS] + 1, journal, written)
    written = _write(rings, item, owners + slot, user, journal, written)
    return _write(rings, item, _followers(trends) + slot, entry, journal, written)


@borrowing
def _free_follower(trends: Trends, item: Integer, slot: int, journal: Ints, written: int) -> int:
    rings = trends.rings
    written = _write(rings, item, _followers(trends) + slot, np.int64(0), journal, written)
    written = _write(rings, item, _follower_owners(trends) + slot, np.int64(_FREE), journal, written)
    if slot == rings[item, FOLLOWERS] - 1:
        written = _write(rings, item, np.int64(FOLLOWERS), slot, journal, written)
    return written


@borrowing
def _seat_of(trends: Trends, item: Integer, user: Integer) -> int:
    """The user's seat among those in use, or -1."""
    for seat in range(min(trends.rings[item, USERS], trends.slots)):
        if trends.rings[item, entries_end(trends.slots) + seat] == user:
            return seat
    return -1


@borrowing
def _follower_of(trends: Trends, item: Integer, user: Integer, step_bits: Integer) -> int:
    """The slot of the user's follower whose entry has these low bits, or -1."""
    for slot in range(_followers_in_use(trends, item)):
        is_users = trends.rings[item, _follower_owners(trends) + slot] == user
        if is_users and trends.rings[item, _followers(trends) + slot] & _STEP_MASK == step_bits:
            return slot
    return -1


@borrowing
def _followers_in_use(trends: Trends, item: Integer) -> int:
    return int(min(trends.rings[item, FOLLOWERS], trends.slots * NEAR))


@borrowing
def _followers(trends: Trends) -> int:
    """The column of the first follower."""
    return FIRST_ENTRY + trends.slots * CONTEXT_ITEMS


@borrowing
def _follower_owners(trends: Trends) -> int:
    """The column of the first follower's owner."""
    return entries_end(trends.slots) + trends.slots


@borrowing
def _write(rings: Ints, item: Integer, column: Integer, value: Integer, journal: Ints, written: int) -> int:
    journal[written, 0] = item
    journal[written, 1] = column
    journal[written, 2] = rings[item, column]
    rings[item, column] = value
    return written + 1
