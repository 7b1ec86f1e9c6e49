"""The kernels that apply changes of histories to the live item statistics, and revert them.

A history row (one user on one item) counts once, with the weight that it has now: a change first subtracts what the
row added before, which `contributions.py` remembers. `live.Statistics` is the only caller from Python.
"""

from typing import Any, NamedTuple

import numpy as np

from recsys_stream.numerics.jit import inline, kernel
from recsys_stream.schema.arrays import Doubles, Longs, Records
from recsys_stream.state.row_kernels import weigh
from recsys_stream.state.statistics.changes import AFTER, BEFORE, CONTEXT_ITEMS
from recsys_stream.state.statistics.contributions import (
    CONTRIBUTION,
    NONE,
    REMOVED,
    USED,
    Contributions,
    append_row,
    find_row,
    truncate,
)
from recsys_stream.state.statistics.impressions import SHOWN
from recsys_stream.state.statistics.rings import MOST_WRITES, RING_WRITE, join_rings, leave_rings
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
from recsys_stream.state.statistics.watermark import advance_watermark

MOST_CONTRIBUTIONS = 1_000_000
"""A table of this many contributions is folded into the baseline, which keeps it under about 100 MB."""

# A compaction is due when the removed rows pass this share of the contributions. It bounds how far they age other
# items, and makes a removal cost, on average, as much as adding the weights of 64 rows.
_REMOVED_SHARE = 1 / 64


class Applied(NamedTuple):
    """The changes that one `apply_changes` applied, and what they overwrote."""

    changes: Records
    """[changes] of CHANGE"""
    old_totals: Doubles
    """[changes, TOTALS]: the item's totals before each change."""
    old_contributions: Records
    """[changes] of CONTRIBUTION"""
    ring_writes: Records
    """[writes] of RING_WRITE"""
    old_counts: Longs
    """`Contributions.counts` before the first change."""


@kernel
def survey_changes(changes: Records, n_items: int) -> tuple[bool, bool]:
    """Tell whether any change names an item outside 0 to `n_items`, and whether any is of impressions.

    The other kernels check no bounds, and take only changes of rows.
    """
    has_unknown_item = False
    has_shown = False
    for change in changes:
        has_shown |= change["count"] == SHOWN
        for place in range(CONTEXT_ITEMS):
            has_unknown_item |= change["item"] < 0 or max(change["item"], change["company"][place]) >= n_items
    return has_unknown_item, has_shown


@kernel
def apply_changes(
    plain_trends: tuple[Any, ...], plain_contributions: tuple[Any, ...], changes: Records
) -> tuple[Doubles, Records, Records, bool]:
    """Apply CHANGE records in order, stopping early if a compaction becomes due.

    The `Trends` and the `Contributions` come as plain tuples, which Numba takes faster. The latter must have room for
    one row more for each change. Returns the `old_totals`, `old_contributions` and `ring_writes` of `Applied`, and
    whether a compaction is due.
    """
    trends = Trends(*plain_trends)
    contributions = Contributions(*plain_contributions)
    old_totals = np.empty((len(changes), TOTALS))
    old_contributions = np.empty(len(changes), CONTRIBUTION)
    ring_writes = np.empty(len(changes) * MOST_WRITES, RING_WRITE)
    exponents = np.empty(LEVELS)
    n_applied = 0
    # Given a bare 0, Numba would compile the ring functions again for that one value.
    n_writes = int(np.int64(0))
    is_compaction_due = False
    trends.clock[VERSION] += 1
    while n_applied < len(changes) and not is_compaction_due:
        change = changes[n_applied]
        item = np.int64(change["item"])
        user = np.int64(change["user"])
        old_weight = max(weigh(change["implicit"][BEFORE], change["rating"][BEFORE], trends.low, trends.high), 0.0)
        new_weight = max(weigh(change["implicit"][AFTER], change["rating"][AFTER], trends.low, trends.high), 0.0)
        position = find_row(contributions, user, item)
        if position == NONE:
            in_baseline = change["count"] <= 0
            position = append_row(contributions, user, item, in_baseline, old_weight)

        old_contributions[n_applied] = contributions.rows[position]
        for total in range(TOTALS):
            old_totals[n_applied, total] = trends.totals[total, item]

        _tally(trends, change, np.int64(1))
        _move_clock(trends, contributions, contributions.rows[position], change)
        _replace_gain(trends, contributions.rows[position], new_weight, change["depth"], exponents)
        if old_weight == 0 and new_weight > 0:
            n_writes = join_rings(trends, change, ring_writes, n_writes)
        elif old_weight > 0 and new_weight == 0:
            n_writes = leave_rings(trends, item, user, ring_writes, n_writes)

        n_applied += 1
        n_used = contributions.counts[USED]
        is_compaction_due = contributions.counts[REMOVED] > _REMOVED_SHARE * n_used or n_used >= MOST_CONTRIBUTIONS
    return old_totals[:n_applied], old_contributions[:n_applied], ring_writes[:n_writes], is_compaction_due


@kernel
def revert_changes(trends: Trends, contributions: Contributions, applied: Applied) -> None:
    """Revert the latest `apply_changes`. The caller restores the clock, the watermark and `contributions.counts`."""
    trends.clock[VERSION] += 1
    for n in range(len(applied.ring_writes) - 1, -1, -1):
        write = applied.ring_writes[n]
        trends.rings[write["item"], write["column"]] = write["old_value"]
    for n in range(len(applied.changes) - 1, -1, -1):
        change = applied.changes[n]
        item = np.int64(change["item"])
        _tally(trends, change, np.int64(-1))
        for total in range(TOTALS):
            trends.totals[total, item] = applied.old_totals[n, total]
        position = find_row(contributions, np.int64(change["user"]), item)
        # The table may have grown since, which links its rows anew.
        applied.old_contributions[n]["next"] = contributions.rows[position]["next"]
        contributions.rows[position] = applied.old_contributions[n]
    truncate(contributions, applied.old_counts[USED])


@kernel
def add_contributions(trends: Trends, rows: Records) -> None:
    """Add CONTRIBUTION records to the items' popularities and BORN."""
    exponents = np.empty(LEVELS)
    for row in rows:
        if row["added"] != NONE:
            trends.totals[BORN, row["item"]] = min(trends.totals[BORN, row["item"]], row["added"])
        _set_exponents(trends, row["clock"], exponents)
        add_weight(trends.totals, exponents, row["item"], np.float64(row["gain"]), row["depth"])


@inline
def _move_clock(trends: Trends, contributions: Contributions, row: np.void, change: np.void) -> None:
    """Tick once for a new history row. Rows that arrive together with one time share the clock at the first of them."""
    clock = trends.clock
    if change["count"] < 0:
        if row["added"] != NONE:
            contributions.counts[REMOVED] += 1
        row["added"] = NONE
        return
    advance_watermark(trends.watermark, change["user"], change["time"])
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
    """Add a change to the item's exact counts and its sum of ratings, or with a `sign` of -1 subtract it."""
    item = change["item"]
    trends.tallies[COUNT, item] += sign * change["count"]
    trends.tallies[STAMP, item] = trends.clock[VERSION]
    old_rating = change["rating"][BEFORE]
    if not np.isnan(old_rating):
        trends.tallies[RATING_COUNT, item] -= sign
        trends.totals[RATING_SUM, item] -= sign * old_rating
    new_rating = change["rating"][AFTER]
    if not np.isnan(new_rating):
        trends.tallies[RATING_COUNT, item] += sign
        trends.totals[RATING_SUM, item] += sign * new_rating
