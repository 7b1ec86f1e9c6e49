"""The last step of ranking: from a block of users' scores to their top-k lists.

A list has the user's candidates first, in the order of their own scores. All other items follow in the order of the
first stage. So an item's place does not depend on k or on a filter, and pages neither repeat nor skip.
"""

from typing import NamedTuple

import numpy as np

from recsys_stream.numerics.jit import kernel
from recsys_stream.numerics.topk import top_k
from recsys_stream.schema.arrays import Floats, Ints, Longs, Mask

# The gap between the worst candidate's score and the best other item's. Any value that survives rounding would do.
_STEP_DOWN = np.float32(0.01)

ListArrays = tuple[Ints, Floats, Ints]
"""The items, scores and lengths of `ranker.Lists`, as a plain tuple, which is cheaper to pass to a kernel."""


class StageScores(NamedTuple):
    """A block of users' scores. A list has the user's candidates first, and then the other items by `all_items`."""

    all_items: Floats
    """[users, items]; -inf for an item that may not be listed. With no columns, a list ends with its candidates."""
    candidates: Ints
    """[users, width]; the width is 0 for a scorer that picks no candidates."""
    counts: Ints
    """[users]; only the first `counts[u]` of user u's candidates are real."""
    candidate_scores: Floats
    """[users, width]"""


@kernel
def merge_stages(scores: Floats, candidates: Ints, candidate_scores: Floats) -> None:
    """Turn one user's first-stage scores[item] into final ones.

    The `candidates` get their `candidate_scores`, and all other items are shifted to lie below the worst of those.
    """
    threshold = np.float32(np.inf)
    worst = np.float32(np.inf)
    for n in range(len(candidates)):
        threshold = min(threshold, scores[candidates[n]])
        worst = min(worst, candidate_scores[n])
    if len(candidates):
        for item in range(len(scores)):
            scores[item] = min(scores[item] - threshold, np.float32(0)) + (worst - _STEP_DOWN)
    for n in range(len(candidates)):
        scores[candidates[n]] = candidate_scores[n]


@kernel
def write_lists(
    scores: StageScores,
    starts: Longs,
    history: Ints,
    seen: Mask,
    allowed: Mask,
    order: Ints,
    lists: ListArrays,
    first: int,
) -> None:
    """Write each user's best unseen, allowed items into `lists`, from row `first` on. It overwrites `scores.all_items`.

    User u has the rows `starts[u]:starts[u + 1]` of the items history[row] and of seen[row]. Items past the end of
    allowed[item] are allowed, and order[item] breaks ties. A short list is padded with item -1 and score -inf.
    """
    list_items, list_scores, lengths = lists
    k = list_items.shape[1]
    width = scores.candidate_scores.shape[1]
    allowed_scores = np.empty(width, np.float32)
    candidate_order = np.empty(width, np.int32)
    for user in range(len(scores.all_items)):
        target = first + user
        count = scores.counts[user]
        for n in range(count):
            item = scores.candidates[user, n]
            is_allowed = item >= len(allowed) or allowed[item]
            allowed_scores[n] = scores.candidate_scores[user, n] if is_allowed else -np.inf
            candidate_order[n] = order[item]
        best = top_k(allowed_scores[:count], k, candidate_order[:count])
        for place in range(len(best)):
            list_items[target, place] = scores.candidates[user, best[place]]
            list_scores[target, place] = allowed_scores[best[place]]

        by_item = scores.all_items[user]
        if len(best) < k and len(by_item):
            # The candidates do not fill the list, so select again from the whole catalogue.
            merge_stages(by_item, scores.candidates[user, :count], scores.candidate_scores[user])
            for row in range(starts[user], starts[user + 1]):
                by_item[history[row]] = -np.inf if seen[row] else by_item[history[row]]
            for item in range(min(len(allowed), len(by_item))):
                by_item[item] = by_item[item] if allowed[item] else -np.inf
            best = top_k(by_item, k, order)
            for place in range(len(best)):
                list_items[target, place] = best[place]
                list_scores[target, place] = by_item[best[place]]

        lengths[target] = len(best)
        for place in range(len(best), k):
            list_items[target, place] = -1
            list_scores[target, place] = -np.inf
