"""Time counted in rows, so that "recent" scales with traffic."""

import numpy as np

from recsys_stream.schema.arrays import Longs
from recsys_stream.schema.interactions import Interactions

# A file may repeat an event, so its row numbers can run well past the rows that stand.
_LINES_PER_ROW = 100


def real_times(data: Interactions) -> Longs:
    """The rows' times, with 0 for the row numbers that stand in for time when a file has none."""
    return np.where(data.times < _LINES_PER_ROW * len(data), 0, data.times)


def rows_before(times: Longs) -> Longs:
    """For each row, the number of rows with an earlier time."""
    by_time, clocks = np.argsort(times), np.empty(len(times), np.int64)
    ordered = times[by_time]
    clocks[by_time] = np.searchsorted(ordered, ordered)
    return clocks
