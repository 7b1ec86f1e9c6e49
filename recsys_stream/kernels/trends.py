"""Live item statistics: decayed popularity, rating totals, and the company that items keep.

A popularity is stored as log Σ weight · e^(rate · clock), so an event touches only its own item, and nothing ever
needs decaying. The clock counts rows.
"""

from typing import NamedTuple

import numpy as np

from recsys_stream.kernels.changes import COMPANY
from recsys_stream.kernels.jit import inline, kernel
from recsys_stream.kernels.rows import weigh
from recsys_stream.schema.arrays import Doubles, Floats, Ints, Longs, Records

HALF_LIVES = np.array([1 / 3000, 1 / 300, 1 / 30, 1 / 3, np.inf, 1 / 3, 1 / 300, 1 / 10, 1 / 30, 1 / 3])
"""Each popularity's half-life, as a share of the rows in the baseline."""

LEVELS = len(HALF_LIVES)
ALL_TIME, NEWCOMERS, BRIEF_FAST, BRIEF_SLOW, LIKED, NOTICED = range(4, LEVELS)
BORN, RATING_SUM = LEVELS, LEVELS + 1
NEVER = -1e30

# The rows of `tallies`, and the entries of `clock`: rows so far, rows before the latest time, that time, and a
# number that every `apply` and `revert` raises.
COUNT, RATING_COUNT, STAMP = range(3)
ROWS, NOW, TIME, VERSION = range(4)

# An item's row of `rings` has two rings and their write counts. One holds the company of its latest users, the other
# what users chose soon after it. An entry is item * 8 + steps apart, or 0.
AUDIENCE = 8
RING = AUDIENCE * COMPANY
USERS_WRITTEN, FOLLOWERS_WRITTEN, RING_ROW = 2 * RING, 2 * RING + 1, 2 * RING + 2


class Trends(NamedTuple):
    totals: Doubles
    tallies: Longs
    rings: Ints
    clock: Longs
    rates: Doubles
    low: float
    high: float


@inline
def _pulse(
    trends: Trends, item: int, now: int, old: float, new: float, fresh: bool, depth: float, streak: float
) -> None:
    """Add a row whose weight went from `old` to `new`. Only gains count, so repeating an event adds nothing."""
    gain = max(new, 0.0) - max(old, 0.0)
    for level in range(LEVELS):
        weight = gain
        if level == NEWCOMERS:
            weight *= 0.5 ** (depth / 15)
        elif level in (BRIEF_FAST, BRIEF_SLOW):
            weight *= 2 / (2 + streak)
        elif level == LIKED:
            weight = 1.0 if old < 1 <= new else 0.0
        elif level == NOTICED:
            weight = 1.0 if fresh else 0.0
        if weight > 0:
            held, added = trends.totals[level, item], np.log(weight) + trends.rates[level] * now
            trends.totals[level, item] = max(held, added) + np.log1p(np.exp(max(-abs(held - added), -40.0)))
    trends.totals[BORN, item] = min(trends.totals[BORN, item], now)


@kernel
def add_baseline(trends: Trends, items: Ints, weights: Floats, clocks: Longs, depths: Floats, streaks: Floats) -> None:
    for row in range(len(items)):
        _pulse(trends, items[row], clocks[row], 0.0, float(weights[row]), row >= 0, depths[row], streaks[row])


@kernel
def apply_changes(trends: Trends, changes: Records) -> tuple[Doubles, Longs]:
    """Apply the changes in order. Returns what `revert_changes` needs: the old totals, and the old ring entries."""
    saved, journal = np.empty((len(changes), LEVELS + 2)), np.empty((len(changes) * (3 * COMPANY + 1), 3), np.int64)
    clock, written = trends.clock, np.int64(0)
    clock[VERSION] += 1
    for n in range(len(changes)):
        change, item = changes[n], changes[n]["item"]
        for total in range(LEVELS + 2):
            saved[n, total] = trends.totals[total, item]
        _tally(trends, change, np.int64(1))
        if change["count"] < 0:
            continue
        if change["time"] != clock[TIME]:
            clock[NOW], clock[TIME] = clock[ROWS], change["time"]
        clock[ROWS] += change["count"]
        old = weigh(change["implicit"][0], change["rating"][0], trends.low, trends.high)
        new = weigh(change["implicit"][1], change["rating"][1], trends.low, trends.high)
        _pulse(trends, item, clock[NOW], old, new, change["count"] > 0, change["depth"], change["streak"])
        if old <= 0 < new:
            written = _join_company(trends, change, journal, written)
    return saved, journal[:written]


@kernel
def revert_changes(trends: Trends, changes: Records, saved: Doubles, journal: Longs) -> None:
    trends.clock[VERSION] += 1
    for n in range(len(journal) - 1, -1, -1):
        trends.rings[journal[n, 0], journal[n, 1]] = journal[n, 2]
    for n in range(len(changes) - 1, -1, -1):
        _tally(trends, changes[n], np.int64(-1))
        for total in range(LEVELS + 2):
            trends.totals[total, changes[n]["item"]] = saved[n, total]


@inline
def _tally(trends: Trends, change: Records, sign: int) -> None:
    item = change["item"]
    trends.tallies[COUNT, item] += sign * change["count"]
    trends.tallies[STAMP, item] = trends.clock[VERSION]
    for side in range(2):
        if not np.isnan(change["rating"][side]):
            trends.tallies[RATING_COUNT, item] += sign * (2 * side - 1)
            trends.totals[RATING_SUM, item] += sign * (2 * side - 1) * change["rating"][side]


@inline
def _join_company(trends: Trends, change: Records, journal: Longs, written: int) -> int:
    rings, item, joined = trends.rings, np.int64(change["item"]), 0
    seat = rings[item, USERS_WRITTEN] % AUDIENCE * COMPANY
    for step in range(COMPANY):
        other = np.int64(change["company"][step])
        if other >= 0 and weigh(np.float32(1), change["company_ratings"][step], trends.low, trends.high) > 0:
            followers = rings[other, FOLLOWERS_WRITTEN]
            written = _write(rings, other, RING + followers % RING, item * 8 + step + 1, journal, written)
            written = _write(rings, other, np.int64(FOLLOWERS_WRITTEN), followers + 1, journal, written)
            written = _write(rings, item, seat + joined, other * 8 + step + 1, journal, written)
            joined += 1
    if joined:
        for empty in range(joined, COMPANY):
            written = _write(rings, item, seat + empty, np.int64(0), journal, written)
        written = _write(rings, item, np.int64(USERS_WRITTEN), rings[item, USERS_WRITTEN] + 1, journal, written)
    return written


@inline
def _write(rings: Ints, item: int, column: int, value: int, journal: Longs, written: int) -> int:
    journal[written, 0], journal[written, 1], journal[written, 2] = item, column, rings[item, column]
    rings[item, column] = value
    return written + 1
