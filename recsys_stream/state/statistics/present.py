"""The present and the gaps of a snapshot. `state/statistics/present_kernels.py` says what they are, and keeps them up to date."""

import numpy as np

from recsys_stream.numerics.blocks import Blocks
from recsys_stream.schema.arrays import Longs
from recsys_stream.schema.interactions import Interactions
from recsys_stream.state.statistics.watermark import DAY, MOST_GAPS, present_at


def present_of(data: Interactions, blocks: Blocks) -> Longs:
    """The `present` after all blocks' rows."""
    last_rows = data.starts[1:][np.diff(data.starts) > 0] - 1
    latest_times = np.sort(blocks.join(np.sort(data.times[last_rows])[-2:]))
    if len(latest_times) < 2:
        return present_at(0)
    time = int(latest_times[-2])
    return present_at(time, _longest_gaps(data, time // DAY, blocks))


def _longest_gaps(data: Interactions, today: int, blocks: Blocks) -> Longs:
    """The start and end of the longest runs of days before `today` on which fewer than two users did anything."""
    days = data.times // DAY
    is_users_first_of_day = np.diff(days, prepend=-1) != 0
    is_users_first_of_day[data.starts[data.starts < len(data)]] = True
    users_by_day = np.bincount(days[is_users_first_of_day].clip(0, today), minlength=today + 1)
    active_days = np.append(np.flatnonzero(blocks.sum(users_by_day)[:today] >= 2), today)
    gaps = np.column_stack([active_days[:-1] + 1, active_days[1:]])
    longest = np.argsort(gaps[:, 0] - gaps[:, 1], kind="stable")[:MOST_GAPS]
    return np.asarray(gaps[longest] * DAY, np.int64)
