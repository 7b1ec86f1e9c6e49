"""The best k of a row of scores. Ties go to the smaller `order[item]`, and -inf is never chosen."""

import numpy as np

from recsys_stream.kernels.jit import kernel
from recsys_stream.schema.arrays import Floats, Ints


@kernel
def top_k(scores: Floats, k: int, order: Ints) -> Ints:
    """The at most k best items, best first."""
    best, count = np.empty(min(k, len(scores)) + 1, np.int32), 0
    for item in range(len(scores)):
        if scores[item] > -np.inf:
            at = count
            while at and (
                scores[item] > scores[best[at - 1]]
                or (scores[item] == scores[best[at - 1]] and order[item] < order[best[at - 1]])
            ):
                best[at] = best[at - 1]
                at -= 1
            best[at] = item
            count = min(count + 1, k)
    return best[:count]


@kernel
def select_k(scores: Floats, k: int, order: Ints) -> Ints:
    """The same items as `top_k`, in no particular order."""
    return top_k(scores, k, order)


@kernel
def top_k_rows(scores: Floats, k: int, order: Ints) -> tuple[Ints, Floats, Ints]:
    """`top_k` of each row: items, their scores and the lists' lengths. Short lists are filled with -1 and -inf."""
    items = np.full((len(scores), k), -1, np.int32)
    best = np.full((len(scores), k), -np.inf, np.float32)
    lengths = np.empty(len(scores), np.int32)
    for row in range(len(scores)):
        top = top_k(scores[row], k, order)
        lengths[row] = len(top)
        for place in range(len(top)):
            items[row, place], best[row, place] = top[place], scores[row, top[place]]
    return items, best, lengths
