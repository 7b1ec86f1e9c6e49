"""Time counted in rows, so that "recent" scales with traffic."""

import numpy as np

from recsys_stream.numerics.blocks import ONE_BLOCK, Blocks
from recsys_stream.schema.arrays import Longs
from recsys_stream.schema.interactions import Interactions

# A file may repeat an event, so its row numbers can run well past the rows that stand.
_LINES_PER_ROW = 100


def real_times(data: Interactions, blocks: Blocks = ONE_BLOCK) -> Longs:
    """The rows' times, with 0 for the row numbers that stand in for time when a file has none."""
    return np.where(data.times < _LINES_PER_ROW * blocks.sum(len(data)), 0, data.times)


def rows_before(times: Longs, blocks: Blocks = ONE_BLOCK) -> Longs:
    """For each row, the number of rows with an earlier time."""
    by_time = np.argsort(times)
    clocks = np.empty(len(times), np.int64)
    clocks[by_time] = blocks.smaller(times[by_time])
    return clocks


def stretches(times: Longs, blocks: Blocks) -> tuple[Longs, Longs]:
    """For each row, the number of rows with an earlier time, and with the same time."""
    clocks = rows_before(times, blocks)
    if blocks.count == 1:
        return clocks, np.bincount(clocks)[clocks]
    return clocks, (blocks.sum(len(times)) - clocks - rows_before(-times, blocks)).clip(1)
