"""What follows what: each item's strongest neighbours in users' histories."""

import numpy as np

from recsys_stream.numerics.jit import kernel
from recsys_stream.numerics.topk import top_k
from recsys_stream.schema.arrays import Floats, Ints, Longs


@kernel
def strongest_neighbours(
    item_starts: Longs,
    item_rows: Ints,
    users: Ints,
    items: Ints,
    weights: Floats,
    by_step: Floats,
    scales: Floats,
    order: Ints,
    starts: Longs,
    neighbours: Ints,
    strengths: Floats,
) -> None:
    """Fill `neighbours` and `strengths` between `starts`, for the items whose rows `item_starts` delimits.

    Two rows of one user add the product of their weights and `by_step`, whose middle entry is for a distance of 0.
    """
    reach = len(by_step) // 2
    sums = np.zeros(len(scales), np.float32)
    met = np.empty(len(scales), np.int32)
    ties = np.empty(len(scales), np.int32)
    scaled = np.empty_like(sums)
    for n in range(len(starts) - 1):
        count = 0
        scale = np.float32(0)
        for row in item_rows[item_starts[n] : item_starts[n + 1]]:
            scale = scales[items[row]]
            for other in range(max(row - reach, 0), min(row + reach + 1, len(items))):
                gain = weights[row] * weights[other] * by_step[other - row + reach]
                if users[other] == users[row] and gain > 0:
                    if sums[items[other]] == 0:
                        met[count] = items[other]
                        count += 1
                    sums[items[other]] += gain
        for m in range(count):
            scaled[m] = sums[met[m]] * scale * scales[met[m]]
            ties[m] = order[met[m]]
            sums[met[m]] = 0
        best = top_k(scaled[:count], starts[n + 1] - starts[n], ties[:count])
        for place in range(len(best)):
            neighbours[starts[n] + place] = met[best[place]]
            strengths[starts[n] + place] = scaled[best[place]]
