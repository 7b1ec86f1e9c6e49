"""The items of a large catalogue that are worth scoring for every user.

ALS gives an item with few events a short vector, and p·q ≤ |p||q|, so the best items of any user are nearly all among
the longest. How many it takes is measured on each training's own users.
"""

import numpy as np

from recsys_stream.numerics.blocks import ONE_BLOCK, Blocks
from recsys_stream.numerics.topk import top_k_rows
from recsys_stream.schema.arrays import Floats, Ints

LARGE_FROM = 30_000
_SMALLEST = 4096
_LARGEST_SHARE = 0.25
_USERS = 256
_USERS_AT_ONCE = 16
# Twice a stored list's depth, as a user's very best are mostly items that they have seen.
_DEPTH = 200
_COVERED = 0.99


def fit_shortlist(users: Floats, items: Floats, lengths: Floats, blocks: Blocks = ONE_BLOCK) -> Ints:
    """Item numbers, in order. There are none where the catalogue is small, or no short list would do."""
    none = np.zeros(0, np.int32)
    order = np.arange(len(items), dtype=np.int32)
    if len(items) < LARGE_FROM or not len(sample := blocks.join(users[blocks.thinned(len(users), _USERS)])):
        return none
    by_length = np.argsort(-lengths, kind="stable")
    groups = (sample[first : first + _USERS_AT_ONCE] for first in range(0, len(sample), _USERS_AT_ONCE))
    best = np.concatenate([top_k_rows(group @ items.T, _DEPTH, order)[0] for group in groups])
    size = max(int(np.quantile(np.argsort(by_length)[best], _COVERED)), _SMALLEST)
    return np.sort(by_length[:size]).astype(np.int32) if size <= _LARGEST_SHARE * len(items) else none
