"""Variety: greedy re-ranking of the head of a list, after maximal marginal relevance (Carbonell and Goldstein, 1998).

Each of the first places goes to the item with the highest

    score − 10 · variety · Σ max(likeness to an item in an earlier place, 0)²

and that is its listed score. Penalties only grow from place to place, so the listed scores never rise. The square
spares items that merely suit the same taste, and the sum makes a third of a kind cost more than a second.
"""

import numpy as np

from recsys_stream.numerics.jit import borrowing, kernel
from recsys_stream.numerics.simd import LANES, integer_dot, load_pairs
from recsys_stream.ranking.rules.sketches import SKETCH_LENGTH, SKETCH_RUN, Sketches
from recsys_stream.schema.arrays import Floats, Ints

VARIED_PLACES = 20
"""How many places are chosen in this way: two pages of ten. The work grows with its square."""
VARIETY_POOL = 48
"""They are chosen among this many of the best items. The others follow in their own order."""
FULL_PENALTY = 10.0
"""What an exact duplicate loses at `variety = 1`, in log-odds. That is more than the scores of a pool span."""

_PER_SQUARED_LENGTH = np.float32(1 / SKETCH_LENGTH**2)
_RUN_WIDTH = (0,) * (SKETCH_RUN // 2 // LANES)


@borrowing
def _redundancy(sketches: Sketches, item: int, other: int) -> np.float32:
    """The square of two items' likeness, or 0 if that is negative."""
    width = sketches.shape[1]
    product = 0
    for first in range(0, width, SKETCH_RUN):
        run = load_pairs(sketches, item * width + first, _RUN_WIDTH)
        product += integer_dot(run, load_pairs(sketches, other * width + first, _RUN_WIDTH))
    likeness = np.float32(max(product, 0)) * _PER_SQUARED_LENGTH
    return np.float32(likeness * likeness)


@kernel
def vary(items: Ints, scores: Floats, lengths: Ints, penalties: Floats, sketches: Sketches, n_read: int) -> None:
    """Reorder the head of each list in place, and lower its scores. Items that score -inf stay last.

    `items` and `scores` are [lists, width], best first, and `lengths` is [lists]. `penalties` [lists] is what an exact
    duplicate loses. An item is compared with the earlier places only once it could take the next one. Only the
    first `n_read` places are sure to be right afterwards.
    """
    lowered = np.empty(VARIETY_POOL, np.float32)
    n_compared = np.empty(VARIETY_POOL, np.int64)
    for row in range(len(lengths)):
        pool = min(lengths[row], VARIETY_POOL)
        while pool and scores[row, pool - 1] == -np.inf:
            pool -= 1
        for n in range(pool):
            lowered[n] = scores[row, n]
            n_compared[n] = 0

        n_places = min(pool, VARIED_PLACES, n_read)
        for place in range(n_places):
            best = place
            best_score = np.float32(-np.inf)
            for n in range(place, pool):
                if scores[row, n] <= best_score:
                    break
                while n_compared[n] < place and lowered[n] > best_score:
                    lowered[n] -= penalties[row] * _redundancy(sketches, items[row, n], items[row, n_compared[n]])
                    n_compared[n] += 1
                if lowered[n] > best_score:
                    best = n
                    best_score = lowered[n]

            # The items that were passed over move down one place, and keep their order.
            best_item = items[row, best]
            for n in range(best, place, -1):
                items[row, n] = items[row, n - 1]
                scores[row, n] = scores[row, n - 1]
                lowered[n] = lowered[n - 1]
                n_compared[n] = n_compared[n - 1]
            items[row, place] = best_item
            scores[row, place] = best_score

        for n in range(max(n_places, 1), lengths[row]):
            if scores[row, n] <= scores[row, n - 1]:
                break
            scores[row, n] = scores[row, n - 1]
