"""The inner loop of training the follow table: sum each item's neighbours in users' histories, and keep the best."""

from typing import NamedTuple

import numpy as np

from recsys_stream.numerics.jit import kernel
from recsys_stream.numerics.sparse import SparseRows
from recsys_stream.numerics.topk import top_k
from recsys_stream.schema.arrays import Floats, Ints, Longs


class Sequences(NamedTuple):
    """All users' histories end to end, each in order of time. Each array has one entry for each row."""

    users: Ints
    items: Ints
    weights: Floats


@kernel
def strongest_neighbours(
    item_starts: Longs,
    item_rows: Ints,
    sequences: Sequences,
    by_step: Floats,
    scales: Floats,
    tie_order: Ints,
    out: SparseRows,
) -> None:
    """For a range of n items, write each one's strongest neighbours to its row of `out`, strongest first.

    Two rows of one user add the product of their weights and of `by_step` for their distance. A pair's sum is then
    multiplied by both items' `scales`. Spare places in `out` are left alone.

    Shapes:
        item_starts  [n + 1]: the m-th item occurs in the rows `item_rows[item_starts[m]:item_starts[m + 1]]`
        by_step      [2 · reach + 1], whose middle entry is for a distance of 0
        scales       [all items], like `tie_order`
        out          n rows, each as long as the most neighbours that its item may keep
    """
    users, items, weights = sequences
    reach = len(by_step) // 2
    # `sums` is indexed by item, and is all zeros between items. The others list the neighbours that were met.
    sums = np.zeros(len(scales), np.float32)
    met = np.empty(len(scales), np.int32)
    met_order = np.empty(len(scales), np.int32)
    strengths = np.empty_like(sums)
    for n in range(len(out.starts) - 1):
        count = 0
        own_scale = np.float32(0)
        for row in item_rows[item_starts[n] : item_starts[n + 1]]:
            own_scale = scales[items[row]]
            for other in range(max(row - reach, 0), min(row + reach + 1, len(items))):
                gain = weights[row] * weights[other] * by_step[other - row + reach]
                if users[other] == users[row] and gain > 0:
                    if sums[items[other]] == 0:
                        met[count] = items[other]
                        count += 1
                    sums[items[other]] += gain
        for m in range(count):
            strengths[m] = sums[met[m]] * own_scale * scales[met[m]]
            met_order[m] = tie_order[met[m]]
            sums[met[m]] = 0
        first = out.starts[n]
        best = top_k(strengths[:count], out.starts[n + 1] - first, met_order[:count])
        for place in range(len(best)):
            out.columns[first + place] = met[best[place]]
            out.values[first + place] = strengths[best[place]]
