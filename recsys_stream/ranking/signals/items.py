"""The signals of the blend: their names, and those that are the same for every user."""

from typing import NamedTuple

import numpy as np

from recsys_stream.numerics.jit import borrowing, inline, kernel
from recsys_stream.numerics.kernel_tables import KernelTables
from recsys_stream.schema.arrays import Doubles, Floats, Ints, Longs, Mask
from recsys_stream.state.statistics.trends import BORN, COUNT, LEVELS, NOW, RATING_COUNT, RATING_SUM, ROWS, Trends

SIGNALS = (
    *("popular_now", "popular_lately", "popular_this_season", "popular_this_era", "popular_ever"),
    *("popular_with_newcomers", "age", "youth", "unknown_to_model", "item_bias"),
    *("taste", "taste_root", "taste_angle", "latest_taste", "lasting_taste", "latest_audience", "lasting_audience"),
    *("personal_rating", "follows_latest", "follows_recent", "live_follows", "turn_of_taste", "aversion"),
)
AGE, YOUTH, UNKNOWN, BIAS, TASTE, TASTE_ROOT, TASTE_ANGLE, LATEST_TASTE, LASTING_TASTE = range(LEVELS, LEVELS + 9)
LATEST_AUDIENCE, LASTING_AUDIENCE, PERSONAL, FOLLOWS, _, LIVE_FOLLOWS, TURN, AVERSION = range(LEVELS + 9, len(SIGNALS))

# Popularity below this many events counts for little.
_FLOOR = np.log(0.3)
_YOUNG = np.float32(0.02)


class Factors(NamedTuple):
    """Taste factors from the model, for the `known` items, and what the live statistics add."""

    known: Mask
    taste: Floats
    inverse_lengths: Floats
    usual: Floats
    placed_rows: Ints
    placed: Floats
    audiences: Floats


Live = KernelTables[tuple[Trends, Factors]]


class Ratings(NamedTuple):
    """The parts of the rating head that ranking uses. `unit` is one over the deviation of ratings."""

    factors: Floats
    biases: Floats
    counts: Longs
    sums: Doubles
    mean: float
    unrated_bias: float
    shrinkage: float
    unit: float


@borrowing
def is_trained(factors: Factors, item: np.uint32) -> bool:
    return bool(item < min(len(factors.known), len(factors.taste)) and factors.known[item])


@inline
def soften(excess: float) -> np.float32:
    """About log(1 + eˣ), from a square root, which vectorises. Its slow tail still tells old events from older."""
    x = max(np.float32(excess), np.float32(-40))
    return np.float32(np.float32(0.5) * (x + np.sqrt(x * x + np.float32(2))))


@borrowing
def popularity_offset(trends: Trends, level: int) -> float:
    """What is taken from a stored popularity to give the logarithm of its value now, over the floor."""
    return float(trends.rates[level] * trends.clock[NOW] + _FLOOR)


@kernel
def trending_scores(live: Live, known: Mask, weights: Floats, n_items: int) -> Floats:
    """Each item's weighted popularities, or -inf for an item that may not be listed."""
    trends = live.tables[0]
    scores = np.empty(n_items, np.float32)
    counts = trends.tallies[COUNT]
    for item in range(n_items):
        scores[item] = np.float32(0) if counts[item] > 0 else np.float32(-np.inf)
    for item in range(min(len(known), n_items)):
        scores[item] = np.float32(0) if known[item] else scores[item]
    for level in range(LEVELS):
        totals = trends.totals[level]
        offset = popularity_offset(trends, level)
        weight = weights[level]
        if weight != 0:
            for item in range(n_items):
                scores[item] += weight * soften(totals[item] - offset)
    return scores


@borrowing
def item_signals(trends: Trends, known: Mask, ratings: Ratings, items: Ints, signals: Floats) -> None:
    """Fill the rows of `signals` up to BIAS, a column for each item."""
    totals = trends.totals
    tallies = trends.tallies
    now = trends.clock[NOW]
    for level in range(LEVELS):
        offset = popularity_offset(trends, level)
        for n in range(len(items)):
            signals[level, n] = totals[level, np.uint32(items[n])] - offset
        for n in range(len(items)):
            signals[level, n] = soften(signals[level, n])
    for n in range(len(items)):
        item = np.uint32(items[n])
        signals[AGE, n] = max(now - totals[BORN, item], 0.0) / (trends.clock[ROWS] + 1)
        signals[YOUTH, n] = _YOUNG / (_YOUNG + signals[AGE, n])
        signals[UNKNOWN, n] = not (item < len(known) and known[item])
        bias = ratings.unrated_bias
        count = 0
        total = 0.0
        if item < len(ratings.biases):
            bias = ratings.biases[item]
            count = ratings.counts[item]
            total = ratings.sums[item]
        # The live bias, but for the drift of the global mean: it moves as the item's shrunk average rating does.
        prior = ratings.shrinkage * (ratings.mean + bias)
        moved = (totals[RATING_SUM, item] + prior) / (tallies[RATING_COUNT, item] + ratings.shrinkage)
        signals[BIAS, n] = (bias + (moved - (total + prior) / (count + ratings.shrinkage))) * ratings.unit
