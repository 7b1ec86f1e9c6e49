"""Applying changes to the live item statistics, and taking them back.

A history row counts once, with the weight that it has now: a change first takes back what the row added before.
"""

import numpy as np

from recsys_stream.numerics.jit import inline, kernel
from recsys_stream.schema.arrays import Doubles, Ints, Records
from recsys_stream.state.row_kernels import weigh
from recsys_stream.state.statistics.changes import CONTEXT_ITEMS
from recsys_stream.state.statistics.ledger import (
    LEDGER_ROW,
    NONE,
    USED,
    VACATED,
    Ledger,
    append_row,
    find_row,
    truncate,
)
from recsys_stream.state.statistics.watermark import note_time
from recsys_stream.state.statistics.rings import MOST_WRITES, join_rings, leave_rings
from recsys_stream.state.statistics.trends import (
    BORN,
    COUNT,
    LEVELS,
    NOW,
    RATING_COUNT,
    RATING_SUM,
    ROWS,
    STAMP,
    TIME,
    TOTALS,
    VERSION,
    Trends,
    add_weight,
    remove_weight,
)

MOST_LEDGER_ROWS = 1_000_000
"""A ledger of this many rows is folded into the baseline, which keeps it under about 100 MB."""

# A compaction is due when the rows that are gone pass this share of the ledger. It bounds how far they age other
# items, and makes a removal cost, on average, as much as adding the weights of 64 rows.
_VACATED_SHARE = 1 / 64


@kernel
def names_unknown_item(changes: Records, n_items: int) -> bool:
    for change in changes:
        for place in range(CONTEXT_ITEMS):
            if change["item"] < 0 or max(change["item"], change["company"][place]) >= n_items:
                return True
    return False


@kernel
def apply_changes(trends: Trends, ledger: Ledger, changes: Records) -> tuple[Doubles, Records, Ints, bool]:
    """Apply the changes in order, until the ledger is due for a compaction. It has room for a row for each change.

    Returns what `revert_changes` needs, which is the old totals and the old ledger row for each change that was
    applied, and the old ring entries. The last value says whether a compaction is due.
    """
    old_totals = np.empty((len(changes), TOTALS))
    old_rows = np.empty(len(changes), LEDGER_ROW)
    journal = np.empty((len(changes) * MOST_WRITES, 3), np.int32)
    exponents = np.empty(LEVELS)
    done = written = int(np.int64(0))
    due = False
    trends.clock[VERSION] += 1
    while done < len(changes) and not due:
        change = changes[done]
        item = np.int64(change["item"])
        user = np.int64(change["user"])
        old = max(weigh(change["implicit"][0], change["rating"][0], trends.low, trends.high), 0.0)
        new = max(weigh(change["implicit"][1], change["rating"][1], trends.low, trends.high), 0.0)
        position = find_row(ledger, user, item)
        if position == NONE:
            position = append_row(ledger, user, item, change["count"] <= 0, old)
        old_rows[done] = ledger.rows[position]
        for total in range(TOTALS):
            old_totals[done, total] = trends.totals[total, item]

        _tally(trends, change, np.int64(1))
        _move_clock(trends, ledger, ledger.rows[position], change)
        _replace_gain(trends, ledger.rows[position], new, change["depth"], exponents)
        if old == 0 < new:
            written = join_rings(trends, change, journal, written)
        elif new == 0 < old:
            written = leave_rings(trends, item, user, journal, written)
        done += 1
        due = ledger.counts[VACATED] > _VACATED_SHARE * ledger.counts[USED] or ledger.counts[USED] >= MOST_LEDGER_ROWS
    return old_totals[:done], old_rows[:done], journal[:written], due


@kernel
def revert_changes(
    trends: Trends, ledger: Ledger, changes: Records, old_totals: Doubles, old_rows: Records, journal: Ints, used: int
) -> None:
    """Take back one `apply_changes`, but for the clock and the counts. The ledger had `used` rows before it."""
    trends.clock[VERSION] += 1
    for n in range(len(journal) - 1, -1, -1):
        trends.rings[journal[n, 0], journal[n, 1]] = journal[n, 2]
    for n in range(len(changes) - 1, -1, -1):
        _tally(trends, changes[n], np.int64(-1))
        item = np.int64(changes[n]["item"])
        for total in range(TOTALS):
            trends.totals[total, item] = old_totals[n, total]
        position = find_row(ledger, np.int64(changes[n]["user"]), item)
        # The ledger may have grown since, which links its rows anew.
        old_rows[n]["next"] = ledger.rows[position]["next"]
        ledger.rows[position] = old_rows[n]
    truncate(ledger, used)


@kernel
def add_ledger_rows(trends: Trends, rows: Records) -> None:
    """Add what these rows of a ledger add to the totals."""
    exponents = np.empty(LEVELS)
    for row in rows:
        if row["added"] != NONE:
            trends.totals[BORN, row["item"]] = min(trends.totals[BORN, row["item"]], row["added"])
        _set_exponents(trends, row["clock"], exponents)
        add_weight(trends.totals, exponents, row["item"], np.float64(row["gain"]), row["depth"])


@inline
def _move_clock(trends: Trends, ledger: Ledger, row: np.void, change: np.void) -> None:
    """A new row is one tick. Rows that arrive together with one time share the clock at the first of them."""
    clock = trends.clock
    if change["count"] < 0:
        ledger.counts[VACATED] += row["added"] != NONE
        row["added"] = NONE
        return
    note_time(trends.watermark, change["user"], change["time"])
    if change["time"] != clock[TIME]:
        clock[NOW] = clock[ROWS]
        clock[TIME] = change["time"]
    if row["added"] == NONE and not row["in_baseline"]:
        row["added"] = clock[NOW]
        clock[ROWS] += 1
        trends.totals[BORN, row["item"]] = min(trends.totals[BORN, row["item"]], clock[NOW])


@inline
def _replace_gain(trends: Trends, row: np.void, weight: float, depth: float, exponents: Doubles) -> None:
    """Count the row with this weight from now on. What the baseline holds of it stays there until the next one."""
    gain = np.float32(max(np.float32(weight) - row["baseline_weight"], 0))
    if gain == row["gain"]:
        return
    _set_exponents(trends, row["clock"], exponents)
    remove_weight(trends.totals, exponents, row["item"], np.float64(row["gain"]), row["depth"])
    row["gain"] = gain
    row["clock"] = trends.clock[NOW]
    row["depth"] = depth
    _set_exponents(trends, row["clock"], exponents)
    add_weight(trends.totals, exponents, row["item"], np.float64(gain), row["depth"])


@inline
def _set_exponents(trends: Trends, clock: int, exponents: Doubles) -> None:
    for level in range(LEVELS):
        exponents[level] = trends.rates[level] * clock


@inline
def _tally(trends: Trends, change: Records, sign: np.int64) -> None:
    item = change["item"]
    trends.tallies[COUNT, item] += sign * change["count"]
    trends.tallies[STAMP, item] = trends.clock[VERSION]
    for side in range(2):
        if not np.isnan(change["rating"][side]):
            trends.tallies[RATING_COUNT, item] += sign * (2 * side - 1)
            trends.totals[RATING_SUM, item] += sign * (2 * side - 1) * change["rating"][side]
