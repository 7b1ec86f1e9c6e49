"""The follow signals: how often an item is chosen soon after the user's latest items (item-to-item transitions).

    follows_latest = √Σ latest share · follow(history item, item)
    follows_recent = √max(Σ recent share · follow(history item, item), 0)
    live_follows = as follows_latest, but from the events since training

`follow` is the trained follow table. The live counterpart is each item's ring buffers in the statistics. The shares of
a history's rows come from `user_features.py`. The first stage picks candidates by these sums too, so `sum_follows`
makes them for every column before there are any candidates.
"""

import numpy as np

from recsys_stream.numerics.jit import borrowing
from recsys_stream.numerics.prefetch import fetch_run
from recsys_stream.ranking.columns import ItemColumns, find_or_add_column
from recsys_stream.ranking.signals.signal import Signal, SignalInputs, SignalRows
from recsys_stream.ranking.signals.tables import FollowTable
from recsys_stream.ranking.signals.user_features import LATEST_SHARE, RECENT_SHARE
from recsys_stream.schema.arrays import Floats, Ints
from recsys_stream.state.statistics.changes import CONTEXT_ITEMS, NEAR, NEAR_STEPS
from recsys_stream.state.statistics.trends import FIRST_ENTRY, FOLLOWERS, STEP_BITS, USERS, Trends, entries_end

# The rows of the follow sums.
N_SUMS = 3
LATEST_SUM, RECENT_SUM, LIVE_SUM = range(N_SUMS)

# A ring entry's strength, indexed by its low bits, which are 0 for an empty entry. It falls only slowly with the
# distance, because a far step also stands for the skipped steps around it.
_STRENGTH_BY_STEP = np.append(0, NEAR_STEPS**-0.25).astype(np.float32)
_STEP_MASK = (1 << STEP_BITS) - 1

# The next three are judgements, not measurements.
# A liked row with no more than this latest share is faded. To save time, it brings only this many of its strongest
# neighbours in the table, and none from the rings.
_FADED_SHARE = 0.01
_FADED_NEIGHBOURS = 32
# Added to a ring's number of entries, so that an item with few entries says little. It is three users' worth.
_RING_SHRINKAGE = 24


@borrowing
def _follow_signals(inputs: SignalInputs, row: SignalRows, signals: Floats) -> None:
    _write_roots(inputs.follow_sums[LATEST_SUM], inputs.columns, signals[row.follows_latest])
    _write_roots(inputs.follow_sums[RECENT_SUM], inputs.columns, signals[row.follows_recent])
    _write_roots(inputs.follow_sums[LIVE_SUM], inputs.columns, signals[row.live_follows])


FOLLOWS_LATEST = Signal("follows_latest", _follow_signals, part="follows", weight=3.5, first_stage_weight=4.5)
FOLLOWS_RECENT = Signal("follows_recent", _follow_signals, part="follows", weight=0.5)
LIVE_FOLLOWS = Signal("live_follows", _follow_signals, part="follows", weight=2.5, first_stage_weight=3.5)


@borrowing
def _write_roots(sums: Floats, columns: Ints, values: Floats) -> None:
    # Reading first lets the arithmetic vectorise.
    for n in range(len(columns)):
        values[n] = sums[np.uint32(columns[n])]
    for n in range(len(columns)):
        values[n] = np.sqrt(max(values[n], np.float32(0)))


@borrowing
def prefetch_follows(trends: Trends, table: FollowTable, items: Ints, shares: Floats) -> None:
    """Prefetch the start of everything that `sum_follows` reads, given the same arguments."""
    for row in range(len(items)):
        item = np.int64(items[row])
        if item + 1 < len(table.starts):
            fetch_run(table.neighbours, table.starts[item], np.int64(_FADED_NEIGHBOURS))
            fetch_run(table.strengths, table.starts[item], np.int64(_FADED_NEIGHBOURS))
        if shares[LATEST_SHARE, row] > _FADED_SHARE:
            fetch_run(trends.rings, item * trends.rings.shape[1], entries_end(trends.slots))


@borrowing
def sum_follows(
    trends: Trends, table: FollowTable, items: Ints, shares: Floats, sums: Floats, columns: ItemColumns, n_used: int
) -> int:
    """Fill sums[N_SUMS, column] for one user, from their recent items[row] and shares[2, row].

    The first `n_used` columns are in use. A neighbour that has no column is given one. Returns the number then in use.
    """
    # The same call twice. Each is compiled for its own case, so the first never asks whether a neighbour has a column.
    if len(columns.column_of) == 0:
        return _sum_follows(trends, table, items, shares, sums, columns, n_used)
    return _sum_follows(trends, table, items, shares, sums, columns, n_used)


@borrowing
def _sum_follows(
    trends: Trends, table: FollowTable, items: Ints, shares: Floats, sums: Floats, columns: ItemColumns, n_used: int
) -> int:
    for kind in range(N_SUMS):
        for column in range(n_used):
            sums[kind, column] = 0
    for row in range(len(items)):
        item = items[row]
        latest = shares[LATEST_SHARE, row]
        recent = shares[RECENT_SHARE, row]
        if recent != 0 and item + 1 < len(table.starts):
            first = table.starts[item]
            end = table.starts[item + 1]
            if recent > 0 and latest <= _FADED_SHARE:
                end = min(end, first + _FADED_NEIGHBOURS)
            for n in range(np.uint64(first), np.uint64(end)):
                other, n_used = find_or_add_column(columns, np.uint32(table.neighbours[n]), n_used, sums)
                sums[LATEST_SUM, other] += latest * table.strengths[n]
                sums[RECENT_SUM, other] += recent * table.strengths[n]
        if latest > _FADED_SHARE:
            n_used = _add_rings(trends.rings[np.uint32(item)], trends.slots, latest, sums, columns, n_used)
    return n_used


@borrowing
def _add_rings(ring: Ints, slots: int, latest: np.float32, sums: Floats, columns: ItemColumns, n_used: int) -> int:
    """Add what users chose just after one item, and at half the strength what they chose just before it."""
    n_users = min(ring[USERS], slots)
    n_followers = min(ring[FOLLOWERS], slots * NEAR)
    share = np.float32(latest / np.sqrt(n_users * NEAR + n_followers + _RING_SHRINKAGE))
    for slot in range(n_users):
        first = FIRST_ENTRY + slot * CONTEXT_ITEMS
        n_used = _add_entries(ring, first, np.int64(NEAR), share / np.float32(2), sums, columns, n_used)
    return _add_entries(ring, FIRST_ENTRY + slots * CONTEXT_ITEMS, n_followers, share, sums, columns, n_used)


@borrowing
def _add_entries(
    ring: Ints, first: int, count: np.int64 | int, share: np.float32, sums: Floats, columns: ItemColumns, n_used: int
) -> int:
    for n in range(np.uint64(first), np.uint64(first + count)):
        entry = np.uint32(ring[n])
        column, n_used = find_or_add_column(columns, np.uint32(entry >> STEP_BITS), n_used, sums)
        sums[LIVE_SUM, column] += share * _STRENGTH_BY_STEP[np.uint32(entry & _STEP_MASK)]
    return n_used
