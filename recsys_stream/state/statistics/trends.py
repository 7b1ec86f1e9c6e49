"""Live item statistics: decayed popularity, rating totals, and the company that items keep.

A popularity is stored as log Σ weight · e^(rate · clock), so an event touches only its own item, and nothing ever
needs decaying. The clock counts rows. `state/statistics/updates.py` applies changes.
"""

from typing import NamedTuple

import numpy as np

from recsys_stream.numerics.jit import borrowing, inline, kernel
from recsys_stream.schema.arrays import Doubles, Floats, Ints, Longs
from recsys_stream.state.statistics.changes import CONTEXT_ITEMS, NEAR

HALF_LIVES = np.array([1 / 3000, 1 / 300, 1 / 30, 1 / 3, np.inf, 1 / 3])
"""Each popularity's half-life, as a share of the rows in the baseline. The last counts newcomers' rows."""

# The rows of `totals`: the popularities, the clock at the item's first event, and the sum of its ratings.
LEVELS = len(HALF_LIVES)
NEWCOMERS, BORN, RATING_SUM, TOTALS = range(LEVELS - 1, LEVELS + 3)
NEVER = -1e30
# From this row on, `totals` holds the popularities and the first event's clock again, as they were at the baseline.
AT_BASELINE = TOTALS

# The rows of `tallies`. A stamp is the version that last touched the item.
COUNT, RATING_COUNT, STAMP = range(3)

# The entries of `clock`: rows so far, the clock at the last change's time, that time, and a count of all calls.
ROWS, NOW, TIME, VERSION = range(4)

# An item's row of `rings` has two write counts and then two rings. The first has a seat with the company of each of
# the item's latest users. The second holds what users chose soon after the item. An entry is
# `item << STEP_BITS | 1 + its place in the company`, or 0. Last come the users who own the slots and the followers.
USERS, FOLLOWERS, FIRST_ENTRY = range(3)
STEP_BITS = 5

_NEWCOMER_HALF_LIFE = 15
# What is left of a popularity below this share is rounding: a logarithm of 10⁸ is exact to about 10⁻⁸.
_ROUNDING = 1e-7


class Trends(NamedTuple):
    """The state, with a column or a ring for each item. Ratings are placed between `low` and `high`."""

    totals: Doubles
    tallies: Longs
    rings: Ints
    clock: Longs
    watermark: Longs
    rates: Doubles
    slots: int
    low: float
    high: float


def ring_width(slots: int) -> int:
    return FIRST_ENTRY + slots * (CONTEXT_ITEMS + NEAR) + slots * (1 + NEAR)


@borrowing
def entries_end(slots: int) -> int:
    """The column of `rings` at which the entries end and their owners begin."""
    return FIRST_ENTRY + slots * (CONTEXT_ITEMS + NEAR)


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
        trends.totals[BORN, items[row]] = min(trends.totals[BORN, items[row]], clocks[row])
        add_weight(trends.totals, exponents, items[row], np.float64(weights[row]), depths[row])


@inline
def add_weight(totals: Doubles, exponents: Doubles, item: int, weight: float, depth: float) -> None:
    """Add a row's weight to each popularity. `exponents` holds rate · clock for each."""
    if weight > 0:
        log_weight = np.log(weight)
        for level in range(LEVELS):
            held = totals[level, item]
            added = _log_term(log_weight, exponents, level, depth)
            apart = abs(held - added)
            totals[level, item] = max(held, added) + (np.log(1 + np.exp(-apart)) if apart < 36 else 0)


@inline
def remove_weight(totals: Doubles, exponents: Doubles, item: int, weight: float, depth: float) -> None:
    """Take back an `add_weight` that had the same arguments."""
    if weight > 0:
        log_weight = np.log(weight)
        for level in range(LEVELS):
            held = totals[level, item]
            share_left = -np.expm1(_log_term(log_weight, exponents, level, depth) - held)
            totals[level, item] = held + np.log(share_left) if share_left > _ROUNDING else NEVER


@inline
def _log_term(log_weight: float, exponents: Doubles, level: int, depth: float) -> float:
    discount = depth * np.log(2) / _NEWCOMER_HALF_LIFE if level == NEWCOMERS else 0
    return float(log_weight + exponents[level] - discount)
