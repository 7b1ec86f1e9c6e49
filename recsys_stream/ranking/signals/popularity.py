"""The popularity signals: an item's exponentially decayed count of events, at several half-lives.

    popularity = soften(log(Σ weight · 2^(−age / half-life) / 0.3))

`state/statistics/trends.py` keeps the sums, one for each half-life or *level*. An item's *trending score* is the
weighted sum of its popularities. It is the same for every user, and the first stage starts from it.
"""

import numpy as np

from recsys_stream.numerics.jit import borrowing, inline, kernel
from recsys_stream.numerics.kernel_tables import KernelTables
from recsys_stream.ranking.signals.signal import Signal, SignalInputs, SignalRows
from recsys_stream.ranking.signals.tables import LiveTables
from recsys_stream.schema.arrays import Floats, Ints, Mask
from recsys_stream.state.statistics.live import Statistics
from recsys_stream.state.statistics.trends import COUNT, LEVELS, NOW, Trends

# A decayed count below 0.3 events counts for little. A judgement: that is the default weight of one view.
_LOG_FLOOR = np.log(0.3)
# An item with no events has a huge negative logarithm, whose square float32 cannot hold.
_LEAST_LOG = np.float32(-40)
# The trending clock moves in steps of this share of the baseline's rows. That is 1/33 of the shortest half-life that
# has a weight in the trending score, in which a count falls by 2%.
_CLOCK_STEPS = 10_000


@borrowing
def _popularity_signals(inputs: SignalInputs, row: SignalRows, signals: Floats) -> None:
    items = inputs.items
    trends = inputs.trends
    for level in range(LEVELS):
        values = signals[row.popular_now + level]
        offset = _offset(trends, level, trends.clock[NOW])
        # Reading first lets the arithmetic vectorise.
        for n in range(len(items)):
            values[n] = trends.totals[level, np.uint32(items[n])] - offset
        for n in range(len(items)):
            values[n] = _soften(values[n])


def _popularity(name: str, weight: float = 0, first_stage_weight: float = 0, untrained_weight: float = 0) -> Signal:
    return Signal(
        name,
        _popularity_signals,
        part="popularity",
        weight=weight,
        first_stage_weight=first_stage_weight,
        untrained_weight=untrained_weight,
    )


POPULARITY_SIGNALS = (
    _popularity("popular_now"),
    _popularity("popular_lately", weight=0.25, first_stage_weight=0.3, untrained_weight=0.2),
    _popularity("popular_this_season", weight=0.5, first_stage_weight=0.4, untrained_weight=0.3),
    _popularity("popular_this_era", weight=0.1, first_stage_weight=0.2, untrained_weight=0.3),
    _popularity("popular_ever"),
    _popularity("popular_with_newcomers"),
)
"""One for each level, in the order of the statistics' `HALF_LIVES`."""


def trending_clock(statistics: Statistics) -> int:
    """The clock at which trending scores are read: that of the statistics, rounded down.

    While it stands still, an event changes only its own item's score.
    """
    step = max(statistics.size // _CLOCK_STEPS, 1)
    return int(statistics.trends.clock.item(NOW) // step * step)


@kernel
def update_trending(
    live: KernelTables[LiveTables], listable: Mask, weights: Floats, clock: int, items: Ints, scores: Floats
) -> None:
    """Set `scores[items]` to their popularities at this clock times weights[level], or -inf if they may not be listed.

    An item may be listed if it has events or is marked in `listable`, which may be shorter than the catalogue.
    """
    trends = live.tables.trends
    sums = np.zeros(len(items), np.float32)
    logs = np.empty(len(items), np.float32)
    for level in range(LEVELS):
        if weights[level] != 0:
            totals = trends.totals[level]
            offset = _offset(trends, level, clock)
            # Reading first lets the arithmetic vectorise.
            for n in range(len(items)):
                logs[n] = totals[np.uint32(items[n])] - offset
            for n in range(len(items)):
                sums[n] += weights[level] * _soften(logs[n])
    for n in range(len(items)):
        item = np.uint32(items[n])
        is_listable = (item < len(listable) and listable[item]) or trends.tallies[COUNT, item] > 0
        scores[item] = sums[n] if is_listable else -np.inf


@borrowing
def _offset(trends: Trends, level: int, clock: int) -> float:
    """What to subtract from a stored popularity to get log(its decayed count at this clock / the floor)."""
    return float(trends.rates[level] * clock + _LOG_FLOOR)


@inline
def _soften(log_count: float) -> np.float32:
    """About the softplus log(1 + eˣ), from a square root, which vectorises.

    Its tail falls more slowly, and so still tells old events from older ones.
    """
    x = max(np.float32(log_count), _LEAST_LOG)
    return np.float32(np.float32(0.5) * (x + np.sqrt(x * x + np.float32(2))))
