"""The arrays of the live item statistics, as the ranker reads them, and the arithmetic of decayed popularity.

An item's popularity is the sum of its users' weights, each decayed exponentially by its age. Age is measured on a clock
that ticks once for each new history row (one user on one item), so that "recent" scales with the traffic. There is one
popularity for each of several half-lives, which are called levels. Each is stored as

    log Σ weight · exp(rate · clock),    rate = log 2 / half-life

so an event touches only its own item, and nothing ever needs decaying: a reader subtracts rate · now. This is forward
decay (Cormode, Shkapenyuk, Srivastava and Xu, "Forward Decay: A Practical Time Decay Model for Streaming Systems",
2009). `updates.py` applies changes to these arrays.
"""

from typing import NamedTuple

import numpy as np

from recsys_stream.numerics.jit import borrowing, inline, kernel
from recsys_stream.schema.arrays import Doubles, Floats, Ints, Longs
from recsys_stream.state.statistics.changes import CONTEXT_ITEMS, NEAR

HALF_LIVES = np.array([1 / 3000, 1 / 300, 1 / 30, 1 / 3, np.inf, 1 / 3])
"""Each level's half-life, as a share of the rows in the baseline. The last level is the popularity among new users.

They are a factor of ten apart, which is a judgement. The blend learns from each data set how much each level counts.
"""
LEVELS = len(HALF_LIVES)

# The rows of `Trends.totals`. The first LEVELS are the popularities.
NEWCOMERS = LEVELS - 1  # the popularity in which a row counts less the later it comes in its user's history
BORN = LEVELS  # the clock at the item's first event
RATING_SUM = LEVELS + 1
TOTALS = LEVELS + 2
CLOCKED_TOTALS = slice(0, BORN + 1)
"""The rows of `totals` that depend on the clock: the popularities and BORN."""
BASELINE_TOTALS = slice(TOTALS, TOTALS + BORN + 1)
"""The last rows of `totals`: a copy of CLOCKED_TOTALS as they were at the baseline, from which a compaction starts."""

NEVER = -1e30
"""The logarithm of a popularity of 0. An item with no events has -NEVER for BORN."""

# The rows of `Trends.tallies`.
COUNT = 0  # the users who have an event on the item
RATING_COUNT = 1
STAMP = 2  # the VERSION that last touched the item
N_TALLIES = 3

# The entries of `Trends.clock`.
ROWS = 0  # the ticks so far
NOW = 1  # the clock at the last change's time
TIME = 2  # that time, in microseconds
VERSION = 3  # rises whenever changes are applied or reverted
CLOCK_SIZE = 4

# An item's row of `Trends.rings` holds two ring buffers, which `rings.py` writes. Its columns are, in order:
#
#   USERS                   how far the first buffer has been written; modulo its size, that is the next slot
#   FOLLOWERS               the same for the second
#   slots * CONTEXT_ITEMS   the first buffer: in each slot, the context items of one of the item's latest users
#   slots * NEAR            the second: followers, which are items that users chose soon after this one
#   slots                   the user who owns each slot of the first buffer, or 0
#   slots * NEAR            the user who owns each follower, or 0
#
# An entry of either buffer is `item << STEP_BITS | 1 + its place among the context items`, or 0 for none.
USERS = 0
FOLLOWERS = 1
FIRST_ENTRY = 2
STEP_BITS = 5

# At the NEWCOMERS level, a row counts half with this many rows before it in its history. A judgement.
_NEWCOMER_HALF_LIFE = 15
# What is left of a popularity below this share is rounding: a logarithm of 10⁸ is exact to about 10⁻⁸.
_ROUNDING = 1e-7
# Where two logarithms are this far apart, the smaller term is about as small as float64's rounding.
_NEGLIGIBLE_LOG_RATIO = 36


class Trends(NamedTuple):
    """The live item statistics. The arrays may have room for more items than there are. Their layout is stored."""

    totals: Doubles
    """[TOTALS and BASELINE_TOTALS, items]"""
    tallies: Longs
    """[N_TALLIES, items]"""
    rings: Ints
    """[items, ring_width(slots)]"""
    clock: Longs
    """[CLOCK_SIZE]"""
    watermark: Longs
    """The current time as the events tell it. See `watermark.py`."""
    rates: Doubles
    """[LEVELS]: the decay for each tick."""
    slots: int
    """How many of an item's latest users its ring buffers hold."""
    low: float
    """The rating that means worst."""
    high: float
    """The rating that means best."""


def ring_width(slots: int) -> int:
    """Return the number of columns of `Trends.rings`."""
    n_entries = slots * (CONTEXT_ITEMS + NEAR)
    n_owners = slots * (1 + NEAR)
    return FIRST_ENTRY + n_entries + n_owners


@borrowing
def entries_end(slots: int) -> int:
    """Return the column of `Trends.rings` at which the entries end and their owners begin."""
    return FIRST_ENTRY + slots * (CONTEXT_ITEMS + NEAR)


@kernel
def add_baseline(trends: Trends, items: Ints, weights: Floats, clocks: Longs, ties: Longs, depths: Floats) -> None:
    """Add a snapshot's rows to the popularities, and set each item's BORN. All five arrays are [rows].

    `clocks` counts the rows with an earlier time, `ties` those with the same time, and `depths` those earlier in the
    same history. Rows that share a time have no order, so each is spread evenly over the ticks that they take up.
    """
    exponents = np.empty(LEVELS)
    for row in range(len(items)):
        n_tied = ties[row]
        last_tick = clocks[row] + n_tied - 1
        for level in range(LEVELS):
            rate = trends.rates[level]
            log_mean_decay = 0.0
            if n_tied > 1 and rate:
                log_mean_decay = np.log(np.expm1(-rate * n_tied) / (n_tied * np.expm1(-rate)))
            exponents[level] = rate * last_tick + log_mean_decay
        trends.totals[BORN, items[row]] = min(trends.totals[BORN, items[row]], clocks[row])
        add_weight(trends.totals, exponents, items[row], np.float64(weights[row]), depths[row])


@inline
def add_weight(totals: Doubles, exponents: Doubles, item: int, weight: float, depth: float) -> None:
    """Add a row's weight to each of the item's popularities. `exponents` [LEVELS] holds rate · clock for each."""
    if weight > 0:
        log_weight = np.log(weight)
        for level in range(LEVELS):
            held = totals[level, item]
            added = _log_term(log_weight, exponents, level, depth)
            # This is log(exp(held) + exp(added)), without overflow.
            apart = abs(held - added)
            total = max(held, added)
            if apart < _NEGLIGIBLE_LOG_RATIO:
                total += np.log(1 + np.exp(-apart))
            totals[level, item] = total


@inline
def remove_weight(totals: Doubles, exponents: Doubles, item: int, weight: float, depth: float) -> None:
    """Subtract what an `add_weight` with the same arguments added."""
    if weight > 0:
        log_weight = np.log(weight)
        for level in range(LEVELS):
            held = totals[level, item]
            share_left = -np.expm1(_log_term(log_weight, exponents, level, depth) - held)
            totals[level, item] = held + np.log(share_left) if share_left > _ROUNDING else NEVER


@inline
def _log_term(log_weight: float, exponents: Doubles, level: int, depth: float) -> float:
    """Return the logarithm of one row's term in the popularity at this level."""
    discount = depth * np.log(2) / _NEWCOMER_HALF_LIFE if level == NEWCOMERS else 0
    return float(log_weight + exponents[level] - discount)
