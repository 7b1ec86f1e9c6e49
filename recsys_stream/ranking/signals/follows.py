"""What follows a user's latest rows, summed for each column: by the trained table, and by the live rings."""

import numpy as np

from recsys_stream.numerics.jit import borrowing
from recsys_stream.numerics.prefetch import fetch_run
from recsys_stream.ranking.columns import Columns, column_for
from recsys_stream.ranking.signals.user_profile import LATEST, RECENT
from recsys_stream.schema.arrays import Floats, Ints, Longs
from recsys_stream.state.statistics.changes import CONTEXT_ITEMS, NEAR, NEAR_STEPS
from recsys_stream.state.statistics.trends import FIRST_ENTRY, FOLLOWERS, STEP_BITS, USERS, Trends, entries_end

# A ring entry's strength, by its low bits. A far step also stands for the skipped steps around it.
_BY_PLACE = np.append(0, NEAR_STEPS**-0.25).astype(np.float32)

# A liked row with less than this share of the latest brings only its strongest neighbours in the table.
_LEAST_SHARE = 0.01
_FEW_NEIGHBOURS = 32

FollowTable = tuple[Longs, Ints, Floats]


@borrowing
def fetch_follows(trends: Trends, follows: FollowTable, items: Ints, shares: Floats) -> None:
    """Ask for the start of all that `gather_follows` will read."""
    starts, neighbours, strengths = follows
    for row in range(len(items)):
        item = np.int64(items[row])
        if item + 1 < len(starts):
            fetch_run(neighbours, starts[item], np.int64(_FEW_NEIGHBOURS))
            fetch_run(strengths, starts[item], np.int64(_FEW_NEIGHBOURS))
        if shares[LATEST, row] > _LEAST_SHARE:
            fetch_run(trends.rings, item * trends.rings.shape[1], entries_end(trends.slots))


@borrowing
def gather_follows(
    trends: Trends,
    follows: FollowTable,
    items: Ints,
    shares: Floats,
    near: Floats,
    columns: Columns,
    used: int,
) -> int:
    """Sum the neighbours of the remembered rows: in the follow table, twice, and in the live rings.

    Returns the number of columns in use.
    """
    (starts, neighbours, strengths) = follows
    rings = trends.rings
    for kind in range(3):
        for n in range(used):
            near[kind, n] = 0
    for row in range(len(items)):
        item = items[row]
        latest = shares[LATEST, row]
        recent = shares[RECENT, row]
        if recent != 0 and item + 1 < len(starts):
            faded = recent > 0 and latest <= _LEAST_SHARE
            end = min(starts[item + 1], starts[item] + _FEW_NEIGHBOURS) if faded else starts[item + 1]
            for n in range(np.uint64(starts[item]), np.uint64(end)):
                other, used = column_for(columns, np.uint32(neighbours[n]), used, near)
                near[0, other] += latest * strengths[n]
                near[1, other] += recent * strengths[n]
        if latest > _LEAST_SHARE:
            users = min(rings[item, USERS], trends.slots)
            followers = min(rings[item, FOLLOWERS], trends.slots * NEAR)
            share = np.float32(latest / np.sqrt(users * NEAR + followers + 24))
            ring = rings[np.uint32(item)]
            for seat in range(users):
                first = FIRST_ENTRY + seat * CONTEXT_ITEMS
                used = _add_entries(ring, first, np.int64(NEAR), share / np.float32(2), near, columns, used)
            used = _add_entries(ring, FIRST_ENTRY + trends.slots * CONTEXT_ITEMS, followers, share, near, columns, used)
    return used


@borrowing
def _add_entries(
    ring: Ints, first: int, count: np.int64 | int, share: np.float32, near: Floats, columns: Columns, used: int
) -> int:
    for n in range(np.uint64(first), np.uint64(first + count)):
        entry = np.uint32(ring[n])
        other, used = column_for(columns, np.uint32(entry >> STEP_BITS), used, near)
        near[2, other] += share * _BY_PLACE[np.uint32(entry & (1 << STEP_BITS) - 1)]
    return used
