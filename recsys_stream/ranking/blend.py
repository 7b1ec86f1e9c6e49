"""The second stage: score the candidates, and write lists."""

import numpy as np

from recsys_stream.numerics.jit import kernel
from recsys_stream.numerics.topk import top_k
from recsys_stream.schema.arrays import Floats, Ints, Longs, Mask

# The distance between the worst candidate and the best of the other items.
_STEP_DOWN = 0.01


@kernel
def merge_stages(scores: Floats, candidates: Ints, blended: Floats) -> None:
    """Put one user's candidates' scores into their first-stage `scores`, and shift all other items below them."""
    threshold = np.float32(np.inf)
    worst = np.float32(np.inf)
    for n in range(len(candidates)):
        threshold = min(threshold, scores[candidates[n]])
        worst = min(worst, blended[n])
    if len(candidates):
        for item in range(len(scores)):
            scores[item] = min(scores[item] - threshold, np.float32(0)) + (worst - np.float32(_STEP_DOWN))
    for n in range(len(candidates)):
        scores[candidates[n]] = blended[n]


@kernel
def write_lists(
    scores: Floats,
    picked: tuple[Ints, Ints, Floats],
    rows: tuple[Longs, Ints, Mask],
    allowed: Mask,
    order: Ints,
    lists: tuple[Ints, Floats, Ints],
    first: int,
) -> None:
    """Each user's best unseen items that are allowed: the candidates first, then the rest by `scores`.

    `picked` is (candidates, how many, their blended scores). Items past the end of `allowed` are allowed. These users'
    `lists` begin at row `first`.
    """
    (candidates, counts, blended) = picked
    (starts, items, seen) = rows
    (listed, values, lengths) = lists
    listed = listed[first:]
    values = values[first:]
    lengths = lengths[first:]
    k = listed.shape[1]
    own = np.empty(blended.shape[1], np.float32)
    ties = np.empty(blended.shape[1], np.int32)
    for user in range(len(scores)):
        count = counts[user]
        row = scores[user]
        for n in range(count):
            item = candidates[user, n]
            own[n] = blended[user, n] if item >= len(allowed) or allowed[item] else -np.inf
            ties[n] = order[item]
        best = top_k(own[:count], k, ties[:count])
        for place in range(len(best)):
            listed[user, place] = candidates[user, best[place]]
            values[user, place] = own[best[place]]
        if len(best) < k and len(row):
            merge_stages(row, candidates[user, :count], blended[user])
            for n in range(starts[user], starts[user + 1]):
                row[items[n]] = -np.inf if seen[n] else row[items[n]]
            for item in range(min(len(allowed), len(row))):
                row[item] = row[item] if allowed[item] else -np.inf
            best = top_k(row, k, order)
            for place in range(len(best)):
                listed[user, place] = best[place]
                values[user, place] = row[best[place]]
        lengths[user] = len(best)
        for place in range(len(best), k):
            listed[user, place] = -1
            values[user, place] = -np.inf
