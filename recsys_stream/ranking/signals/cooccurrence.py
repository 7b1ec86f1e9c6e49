"""What an item's latest users are like, from the company in its ring."""

import numpy as np

from recsys_stream.numerics.jit import inline, kernel
from recsys_stream.ranking.signals.items import Live
from recsys_stream.schema.arrays import Ints, Longs
from recsys_stream.state.statistics.changes import CONTEXT_ITEMS
from recsys_stream.state.statistics.trends import FIRST_ENTRY, STAMP, STEP_BITS, USERS, Trends

# The company that the usual taste is worth.
_SHRINKAGE = 3 * CONTEXT_ITEMS
# Most runs of this many items hold none that was touched, which one vector pass can tell.
_RUN = 128


@kernel
def average_audiences(live: Live, version: int) -> tuple[Ints, Ints]:
    """For each item touched since `version`, set how its company's mean unit vector differs from the usual, shrunk.

    Returns the items, and those of them that need placing, as the model does not know them.
    """
    trends, (known, taste, inverse_lengths, usual, placed_rows, _, audiences) = live.tables
    items = _touched_since(trends.tallies[STAMP], version)
    unknown = np.empty(len(items), np.int32)
    n_unknown = 0
    for item in items:
        ring = trends.rings[item]
        audience = audiences[item]
        count = 0
        audience[:] = 0
        for column in range(FIRST_ENTRY, FIRST_ENTRY + min(ring[USERS], trends.slots) * CONTEXT_ITEMS):
            other = np.uint32(ring[column] >> STEP_BITS)
            if ring[column] and other < len(taste) and inverse_lengths[other] > 0:
                scale = inverse_lengths[other]
                count = count + 1
                for k in range(len(audience)):
                    audience[k] += scale * taste[other, k]
        for k in range(len(audience)):
            audience[k] = (audience[k] - count * usual[k]) / (count + _SHRINKAGE)
        if (count or placed_rows[item]) and not (item < len(known) and known[item]):
            unknown[n_unknown] = item
            n_unknown += 1
    return items, unknown[:n_unknown]


@inline
def _touched_since(stamps: Longs, version: int) -> Ints:
    items = np.empty(len(stamps), np.int32)
    found = 0
    for first in range(0, len(stamps), _RUN):
        start = np.uint64(first)
        end = np.uint64(min(first + _RUN, len(stamps)))
        latest = 0
        for item in range(start, end):
            latest = max(latest, stamps[item])
        if latest > version:
            for item in range(start, end):
                items[found] = item
                found += stamps[item] > version
    return items[:found]


@kernel
def seated_users(trends: Trends, items: Ints) -> tuple[Longs, Longs, Ints]:
    """Where each item's users start, where each user's company starts, and the company."""
    item_starts = np.zeros(len(items) + 1, np.int64)
    user_starts = np.zeros(len(items) * trends.slots + 1, np.int64)
    company = np.empty(len(user_starts) * CONTEXT_ITEMS, np.int32)
    users = 0
    count = 0
    for n in range(len(items)):
        ring = trends.rings[items[n]]
        for seat in range(min(ring[USERS], trends.slots)):
            for column in range(FIRST_ENTRY + seat * CONTEXT_ITEMS, FIRST_ENTRY + (seat + 1) * CONTEXT_ITEMS):
                company[count] = ring[column] >> STEP_BITS
                count += ring[column] != 0
            users += 1
            user_starts[users] = count
        item_starts[n + 1] = users
    return item_starts, user_starts[: users + 1], company[:count]
