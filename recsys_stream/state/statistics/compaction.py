"""Compacting the ledger of the live statistics, so that rows that are gone no longer age any item."""

from typing import NamedTuple

import numpy as np

from recsys_stream.schema.arrays import Doubles, Ints, Longs, Records
from recsys_stream.state.statistics.ledger import BASELINE_NOW, BASELINE_ROWS, NONE, USED, VACATED, Ledger, ledger_of
from recsys_stream.state.statistics.trends import AT_BASELINE, BORN, NOW, ROWS, Trends
from recsys_stream.state.statistics.updates import MOST_LEDGER_ROWS, add_ledger_rows

_LIVE = slice(BORN + 1)


class Compaction(NamedTuple):
    """What a compaction replaced: the ledger, and the totals of its items."""

    ledger: Ledger
    items: Ints
    totals: Doubles


def compact(trends: Trends, ledger: Ledger) -> tuple[Ledger, Compaction]:
    """Work out the clock and the totals again, from the baseline and the rows that stand. Returns the new ledger."""
    rows = ledger.rows[: ledger.counts[USED]]
    items = np.unique(rows["item"])
    replaced = Compaction(ledger, items, trends.totals[:, items])
    counts = ledger.counts.copy()
    counts[VACATED] = 0
    is_full = len(rows) >= MOST_LEDGER_ROWS

    rows = rows[rows["in_baseline"] | (rows["added"] != NONE)]
    _renumber(rows, trends.clock, counts)
    trends.totals[_LIVE, items] = trends.totals[AT_BASELINE:, items]
    add_ledger_rows(trends, rows)
    if is_full:
        trends.totals[AT_BASELINE:, items] = trends.totals[_LIVE, items]
        counts[BASELINE_ROWS] = trends.clock[ROWS]
        counts[BASELINE_NOW] = trends.clock[NOW]
        rows = rows[:0]
    return ledger_of(rows, counts), replaced


def _renumber(rows: Records, clock: Longs, counts: Longs) -> None:
    """Make the rows' clocks, and `clock` itself, count only the baseline's rows and those of these that stand."""
    ticks = np.sort(rows["added"][rows["added"] != NONE])
    for field in ("added", "clock"):
        rows[field] = np.minimum(rows[field], counts[BASELINE_ROWS] + np.searchsorted(ticks, rows[field]))
    clock[ROWS] = counts[BASELINE_ROWS] + len(ticks)
    latest_gain = rows["clock"][rows["gain"] > 0].max(initial=counts[BASELINE_NOW])
    clock[NOW] = rows["added"].max(initial=latest_gain)
