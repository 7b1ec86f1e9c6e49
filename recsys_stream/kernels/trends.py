"""Live item statistics: decayed popularity, rating totals, and the company that items keep.

A popularity is stored as log Σ weight · e^(rate · clock), so an event touches only its own item, and nothing ever
needs decaying. The clock counts rows.
"""

from typing import NamedTuple

import numpy as np

from recsys_stream.kernels.changes import COMPANY, NEAR
from recsys_stream.kernels.jit import inline, kernel
from recsys_stream.kernels.rows import weigh
from recsys_stream.schema.arrays import Doubles, Floats, Ints, Longs, Records

HALF_LIVES = np.array([1 / 3000, 1 / 300, 1 / 30, 1 / 3, np.inf, 1 / 3])
"""Each popularity's half-life, as a share of the rows in the baseline. The last counts newcomers' rows."""

# The rows of `totals`: the popularities, the clock at the item's first event, and the sum of its ratings.
LEVELS = len(HALF_LIVES)
NEWCOMERS, BORN, RATING_SUM, TOTALS = range(LEVELS - 1, LEVELS + 3)
NEVER = -1e30

# The rows of `tallies`. A stamp is the version that last touched the item.
COUNT, RATING_COUNT, STAMP = range(3)

# The entries of `clock`: rows so far, the clock at the latest time, that time, and a number that every call raises.
ROWS, NOW, TIME, VERSION = range(4)

# An item's row of `rings` has two write counts and then two rings. The first has a seat with the company of each of
# the item's latest users. The second holds what users chose soon after the item. An entry is
# `item << STEP_BITS | 1 + its place in the company`, or 0.
USERS, FOLLOWERS, FIRST_ENTRY = range(3)
STEP_BITS = 5

_NEWCOMER_HALF_LIFE = 15


class Trends(NamedTuple):
    """The state, with a column or a ring for each item. Ratings are placed between `low` and `high`."""

    totals: Doubles
    tallies: Longs
    rings: Ints
    clock: Longs
    rates: Doubles
    seats: int
    low: float
    high: float


def ring_width(seats: int) -> int:
    return FIRST_ENTRY + seats * (COMPANY + NEAR)


@kernel
def add_baseline(trends: Trends, items: Ints, weights: Floats, clocks: Longs, ties: Longs, depths: Floats) -> None:
    """Rows that share a time have no order, so each is spread evenly over the stretch of clock that they take up."""
    exponents = np.empty(LEVELS)
    for row in range(len(items)):
        n = ties[row]
        for level in range(LEVELS):
            rate = trends.rates[level]
            spread = np.log(np.expm1(-rate * n) / (n * np.expm1(-rate))) if n > 1 and rate else 0.0
            exponents[level] = rate * (clocks[row] + n - 1) + spread
        _pulse(trends.totals, exponents, items[row], clocks[row], np.float64(weights[row]), depths[row])


@kernel
def apply_changes(trends: Trends, changes: Records, n_items: int) -> tuple[Doubles, Ints]:
    """Apply the changes in order. Returns what `revert_changes` needs: the old totals, and the old ring entries."""
    saved, journal = np.empty((len(changes), TOTALS)), np.empty((len(changes) * (COMPANY + 2 * NEAR + 1), 3), np.int32)
    clock, written, exponents = trends.clock, np.int64(0), np.empty(LEVELS)
    for change in changes:
        for place in range(COMPANY):
            if change["item"] < 0 or max(change["item"], change["company"][place]) >= n_items:
                raise ValueError("a change names an item that has no number")
    clock[VERSION] += 1
    for n in range(len(changes)):
        change, item = changes[n], changes[n]["item"]
        for total in range(TOTALS):
            saved[n, total] = trends.totals[total, item]
        _tally(trends, change, np.int64(1))
        if change["count"] < 0:
            continue
        if change["time"] != clock[TIME]:
            clock[NOW], clock[TIME] = clock[ROWS], change["time"]
        clock[ROWS] += change["count"]
        old = weigh(change["implicit"][0], change["rating"][0], trends.low, trends.high)
        new = weigh(change["implicit"][1], change["rating"][1], trends.low, trends.high)
        for level in range(LEVELS):
            exponents[level] = trends.rates[level] * clock[NOW]
        _pulse(trends.totals, exponents, item, clock[NOW], new - max(old, 0.0), change["depth"])
        if old <= 0 < new:
            written = _join_company(trends, change, journal, written)
    return saved, journal[:written]


@kernel
def revert_changes(trends: Trends, changes: Records, saved: Doubles, journal: Ints) -> None:
    trends.clock[VERSION] += 1
    for n in range(len(journal) - 1, -1, -1):
        trends.rings[journal[n, 0], journal[n, 1]] = journal[n, 2]
    for n in range(len(changes) - 1, -1, -1):
        _tally(trends, changes[n], np.int64(-1))
        for total in range(TOTALS):
            trends.totals[total, changes[n]["item"]] = saved[n, total]


@inline
def _pulse(totals: Doubles, exponents: Doubles, item: int, now: int, gain: float, depth: float) -> None:
    """Add what a row's weight has gained. Repeating an event gains nothing, so nobody can push an item that way."""
    totals[BORN, item] = min(totals[BORN, item], now)
    if gain > 0:
        log_gain = np.log(gain)
        for level in range(LEVELS):
            held, added = totals[level, item], log_gain + exponents[level]
            added -= depth * np.log(2) / _NEWCOMER_HALF_LIFE if level == NEWCOMERS else 0
            apart = abs(held - added)
            totals[level, item] = max(held, added) + (np.log(1 + np.exp(-apart)) if apart < 36 else 0)


@inline
def _tally(trends: Trends, change: Records, sign: np.int64) -> None:
    item = change["item"]
    trends.tallies[COUNT, item] += sign * change["count"]
    trends.tallies[STAMP, item] = trends.clock[VERSION]
    for side in range(2):
        if not np.isnan(change["rating"][side]):
            trends.tallies[RATING_COUNT, item] += sign * (2 * side - 1)
            trends.totals[RATING_SUM, item] += sign * (2 * side - 1) * change["rating"][side]


@inline
def _join_company(trends: Trends, change: Records, journal: Ints, written: np.int64) -> np.int64:
    """Seat the change's company, less what was disliked, and enter its item among the followers of the near ones."""
    rings, item = trends.rings, np.int64(change["item"])
    if change["depth"] == 0:
        return written
    seat, followers = FIRST_ENTRY + rings[item, USERS] % trends.seats * COMPANY, FIRST_ENTRY + trends.seats * COMPANY
    for place in range(COMPANY):
        other = np.int64(change["company"][place])
        liked = other >= 0 and weigh(1.0, change["company_ratings"][place], trends.low, trends.high) > 0
        written = _write(rings, item, seat + place, other << STEP_BITS | place + 1 if liked else 0, journal, written)
        if liked and place < NEAR:
            column = followers + rings[other, FOLLOWERS] % (trends.seats * NEAR)
            written = _write(rings, other, column, item << STEP_BITS | place + 1, journal, written)
            written = _write(rings, other, np.int64(FOLLOWERS), rings[other, FOLLOWERS] + 1, journal, written)
    return _write(rings, item, np.int64(USERS), rings[item, USERS] + 1, journal, written)


@inline
def _write(
    rings: Ints, item: np.int64, column: np.int64, value: np.int64 | int, journal: Ints, written: np.int64
) -> np.int64:
    journal[written, 0], journal[written, 1], journal[written, 2] = item, column, rings[item, column]
    rings[item, column] = value
    return written + 1
