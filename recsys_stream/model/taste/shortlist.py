"""Choose the shortlist: the items of a large catalogue that are worth scoring for every user.

ALS gives an item with few events a short vector, and x·q ≤ |x||q|, so the best items of any user are nearly all among
those with the longest vectors. How many of those it takes is measured on a sample of each training's own users.
"""

import numpy as np

from recsys_stream.numerics.blocks import ONE_BLOCK, Blocks
from recsys_stream.numerics.topk import top_k_rows
from recsys_stream.schema.arrays import Floats, Ints

# These limits were set by judgement. `benchmarks.catalogue` measures the speed and the recall that they give.
# A catalogue with fewer items is scored whole.
LARGE_FROM = 30_000
# The least size of a shortlist, and the share of the catalogue beyond which it saves too little.
_SMALLEST = 4096
_LARGEST_SHARE = 0.25
# The users in the sample, and how many are scored at once, which limits memory.
_USERS = 256
_USERS_AT_ONCE = 16
# The shortlist must hold _COVERED of their best _DEPTH items. That is twice a stored list's depth, as a user's very
# best are mostly items that they have seen.
_DEPTH = 200
_COVERED = 0.99


def fit_shortlist(users: Floats, items: Floats, lengths: Floats, blocks: Blocks = ONE_BLOCK) -> Ints:
    """The shortlist's item numbers, in order. There are none where the catalogue is small, or no short list would do.

    `users` and `items` are the trained factors. `lengths` orders the items: the longest are taken first.
    """
    none = np.zeros(0, np.int32)
    if len(items) < LARGE_FROM:
        return none
    sample = blocks.join(users[blocks.thinned(len(users), _USERS)])
    if not len(sample):
        return none
    longest_first = np.argsort(-lengths, kind="stable")
    rank_by_length = np.argsort(longest_first)
    needed = int(np.quantile(rank_by_length[_best_items(sample, items)], _COVERED))
    size = max(needed, _SMALLEST)
    if size > _LARGEST_SHARE * len(items):
        return none
    return np.sort(longest_first[:size]).astype(np.int32)


def _best_items(users: Floats, items: Floats) -> Ints:
    """Each user's best items: [users, _DEPTH]."""
    tie_order = np.arange(len(items), dtype=np.int32)
    parts = []
    for first in range(0, len(users), _USERS_AT_ONCE):
        best, _, _ = top_k_rows(users[first : first + _USERS_AT_ONCE] @ items.T, _DEPTH, tie_order)
        parts.append(best)
    return np.concatenate(parts)
