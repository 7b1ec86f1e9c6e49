"""Compaction of the live item statistics: recomputing them without the history rows that have been removed.

Popularity decays by a clock that ticks once for each new history row. Removing a row subtracts its weight at once, but
its tick stays, and goes on ageing every item. A compaction takes those ticks out, so that a user who adds and retracts
without end cannot age everybody's items. `updates.py` decides when one is due.
"""

from typing import NamedTuple

import numpy as np

from recsys_stream.schema.arrays import Doubles, Ints, Longs, Records
from recsys_stream.state.statistics.contributions import (
    BASELINE_NOW,
    BASELINE_ROWS,
    NONE,
    REMOVED,
    USED,
    Contributions,
    contributions_of,
)
from recsys_stream.state.statistics.trends import BASELINE_TOTALS, CLOCKED_TOTALS, NOW, ROWS, Trends
from recsys_stream.state.statistics.updates import MOST_CONTRIBUTIONS, add_contributions


class Compaction(NamedTuple):
    """What a compaction replaced, so that it can be reverted."""

    contributions: Contributions
    items: Ints
    """The items that had contributions."""
    totals: Doubles
    """Their columns of `Trends.totals`."""


def compact(trends: Trends, contributions: Contributions) -> tuple[Contributions, Compaction]:
    """Recompute the clock and the totals in place, from the baseline and the contributions that remain.

    Returns the new table, and what was replaced. A full table is folded into the baseline, and starts again empty.
    """
    rows = contributions.rows[: contributions.counts[USED]]
    items = np.unique(rows["item"])
    replaced = Compaction(contributions, items, trends.totals[:, items])
    is_full = len(rows) >= MOST_CONTRIBUTIONS

    counts = contributions.counts.copy()
    counts[REMOVED] = 0
    remaining = rows[rows["in_baseline"] | (rows["added"] != NONE)]
    _renumber_ticks(remaining, trends.clock, counts)
    trends.totals[CLOCKED_TOTALS, items] = trends.totals[BASELINE_TOTALS, items]
    add_contributions(trends, remaining)

    if is_full:
        trends.totals[BASELINE_TOTALS, items] = trends.totals[CLOCKED_TOTALS, items]
        counts[BASELINE_ROWS] = trends.clock[ROWS]
        counts[BASELINE_NOW] = trends.clock[NOW]
        remaining = remaining[:0]
    return contributions_of(remaining, counts), replaced


def _renumber_ticks(rows: Records, clock: Longs, counts: Longs) -> None:
    """Make the rows' clocks, and `clock` itself, count only the baseline's ticks and those of these rows."""
    ticks = np.sort(rows["added"][rows["added"] != NONE])
    for field in ("added", "clock"):
        rows[field] = np.minimum(rows[field], counts[BASELINE_ROWS] + np.searchsorted(ticks, rows[field]))
    clock[ROWS] = counts[BASELINE_ROWS] + len(ticks)
    latest_gain = rows["clock"][rows["gain"] > 0].max(initial=counts[BASELINE_NOW])
    clock[NOW] = rows["added"].max(initial=latest_gain)
