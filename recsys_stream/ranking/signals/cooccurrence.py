"""Co-occurrence embeddings: an item described by what else its latest users chose.

The statistics keep, for each of an item's latest users, some *context items* from that user's history. With q̂ the unit
vector of a context item's taste factors, and n context items in all:

    embedding = Σ (q̂ − the mean q̂ of the training rows) / (n + 48)

It moves with every event, so it describes a new item long before a retrain does. The signals that use it are in
`taste.py`.
"""

import numpy as np

from recsys_stream.numerics.jit import inline, kernel
from recsys_stream.numerics.kernel_tables import KernelTables
from recsys_stream.numerics.prefetch import fetch_row
from recsys_stream.ranking.signals.tables import LiveTables
from recsys_stream.schema.arrays import Ints, Longs, Mask
from recsys_stream.state.statistics.changes import CONTEXT_ITEMS
from recsys_stream.state.statistics.trends import FIRST_ENTRY, STAMP, STEP_BITS, USERS, Trends

# Strength of the prior, in context items, that shrinks an embedding towards the mean. A judgement: three users' worth.
_SHRINKAGE = 3 * CONTEXT_ITEMS
# Changed items are looked for in runs of this many. Most runs hold none, which one vectorised pass can tell.
_RUN = 128
# A context item's factors are prefetched this many entries before they are read, as in the taste signals.
_PREFETCH_DISTANCE = 8


@kernel
def update_cooccurrence(live: KernelTables[LiveTables], version: int, is_active: Mask) -> tuple[Ints, Ints, bool]:
    """Recompute the embedding of each item that has changed since this version of the statistics.

    Returns those items, and the ones among them that the model does not know, whose factors must be folded in again.
    It also sets is_active[item] for them all, and tells whether that was new for any.
    """
    trends = live.tables.trends
    factors = live.tables.factors
    changed = _changed_since(trends.tallies[STAMP], version)
    unknown = np.empty(len(changed), np.int32)
    n_unknown = 0
    has_new_active = False
    for item in changed:
        has_new_active |= not is_active[item]
        is_active[item] = True
        # The item's ring buffer: the number of users who have entered it, and then the context items of the latest.
        # An entry is 0 if empty, and otherwise holds an item's number above its lowest STEP_BITS bits.
        ring = trends.rings[item]
        embedding = factors.cooccurrence[item]
        embedding[:] = 0
        count = 0
        n_users = min(ring[USERS], trends.slots)
        end = FIRST_ENTRY + n_users * CONTEXT_ITEMS
        for column in range(FIRST_ENTRY, end):
            fetch_row(factors.taste, np.int64(ring[min(column + _PREFETCH_DISTANCE, end - 1)] >> STEP_BITS))
            other = np.uint32(ring[column] >> STEP_BITS)
            if ring[column] and other < len(factors.taste) and factors.inverse_lengths[other] > 0:
                inverse_length = factors.inverse_lengths[other]
                count += 1
                for k in range(len(embedding)):
                    embedding[k] += inverse_length * factors.taste[other, k]
        for k in range(len(embedding)):
            embedding[k] = (embedding[k] - count * factors.mean_direction[k]) / (count + _SHRINKAGE)
        is_known = item < len(factors.known) and factors.known[item]
        if not is_known and (count > 0 or factors.placed_rows[item] > 0):
            unknown[n_unknown] = item
            n_unknown += 1
    return changed, unknown[:n_unknown], has_new_active


@inline
def _changed_since(stamps: Longs, version: int) -> Ints:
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
                # Always write, and keep the entry by counting it: that needs no branch.
                items[found] = item
                found += stamps[item] > version
    return items[:found]


@kernel
def context_items_of(trends: Trends, items: Ints) -> tuple[Longs, Longs, Ints]:
    """The context items of these items' latest users, as `item_starts, user_starts, context_items`.

    The users of `items[n]` are `item_starts[n]:item_starts[n + 1]`. User u has the context items
    `context_items[user_starts[u]:user_starts[u + 1]]`.
    """
    item_starts = np.zeros(len(items) + 1, np.int64)
    user_starts = np.zeros(len(items) * trends.slots + 1, np.int64)
    context_items = np.empty(len(user_starts) * CONTEXT_ITEMS, np.int32)
    n_users = 0
    count = 0
    for n in range(len(items)):
        ring = trends.rings[items[n]]
        for slot in range(min(ring[USERS], trends.slots)):
            first = FIRST_ENTRY + slot * CONTEXT_ITEMS
            for column in range(first, first + CONTEXT_ITEMS):
                context_items[count] = ring[column] >> STEP_BITS
                count += ring[column] != 0
            n_users += 1
            user_starts[n_users] = count
        item_starts[n + 1] = n_users
    return item_starts, user_starts[: n_users + 1], context_items[:count]
