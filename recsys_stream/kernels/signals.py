"""The signals of the blend: their names, and those that are the same for every user."""

from typing import NamedTuple

import numpy as np

from recsys_stream.kernels.jit import inline, kernel
from recsys_stream.kernels.trends import ALL_TIME, BORN, COUNT, LEVELS, NOW, ROWS, Trends
from recsys_stream.schema.arrays import Floats, Ints, Longs, Mask

SIGNALS = (
    *("popular_now", "popular_lately", "popular_this_season", "popular_this_era", "popular_ever"),
    *("popular_with_newcomers", "popular_in_brief_visits_lately", "popular_in_brief_visits", "liked", "noticed"),
    *("age", "youth", "unknown_to_model", "item_bias"),
    *("taste", "taste_root", "taste_angle", "latest_taste", "recent_taste", "personal_rating"),
    *("follows_latest", "follows_recent", "live_follows_latest", "live_follows_recent"),
    *("latest_popularity_gap", "latest_age_gap", "latest_bias_gap", "latest_trend_gap"),
    *("usual_popularity_gap", "usual_age_gap", "usual_bias_gap", "usual_trend_gap"),
    "aversion",
)
AGE, YOUTH, UNKNOWN, BIAS = range(LEVELS, LEVELS + 4)
ITEM_SIGNALS = LEVELS + 4
TASTE, TASTE_ROOT, TASTE_ANGLE, LATEST_TASTE, RECENT_TASTE, PERSONAL = range(ITEM_SIGNALS, ITEM_SIGNALS + 6)
FOLLOWS, GAPS, AVERSION = PERSONAL + 1, PERSONAL + 5, len(SIGNALS) - 1

TRAITS = (ALL_TIME, AGE, BIAS, 2)
"""The item signals in which users tend to stay close to their own past."""

_FLOOR = np.log(0.3)


class Catalogue(NamedTuple):
    """What the model and the live state hold for each item. Arrays may stop short of the newest items."""

    known: Mask
    taste: Floats
    rating: Floats
    rating_unit: float
    follow_starts: Longs
    follow_items: Ints
    follow_strengths: Floats
    placed_rows: Ints
    placed: Floats
    biases: Floats
    order: Ints


@inline
def soften(excess: float) -> np.float32:
    """About log(1 + eˣ), from a square root, which vectorises. Its slow tail still tells old events from older."""
    x = np.float32(max(excess, -40.0))
    return np.float32(0.5) * (x + np.sqrt(x * x + np.float32(2)))


@inline
def is_known(catalogue: Catalogue, item: int) -> bool:
    return item < len(catalogue.known) and bool(catalogue.known[item])


@kernel
def trending_scores(trends: Trends, known: Mask, weights: Floats, n_items: int) -> Floats:
    """Each item's weighted popularities, or -inf for an item that may not be listed."""
    scores, counts = np.zeros(n_items, np.float32), trends.tallies[COUNT]
    for level in range(LEVELS):
        totals, offset, weight = trends.totals[level], trends.rates[level] * trends.clock[NOW] + _FLOOR, weights[level]
        if weight != 0:
            for item in range(n_items):
                scores[item] += weight * soften(totals[item] - offset)
    for item in range(n_items):
        if counts[item] <= 0 and not (item < len(known) and known[item]):
            scores[item] = -np.inf
    return scores


@kernel
def item_signals(trends: Trends, catalogue: Catalogue, items: Ints, signals: Floats) -> None:
    """Fill the first ITEM_SIGNALS rows of `signals`, a column for each item."""
    for level in range(LEVELS):
        totals, offset = trends.totals[level], trends.rates[level] * trends.clock[NOW] + _FLOOR
        row = signals[level]
        for n in range(len(items)):
            row[n] = totals[np.uint32(items[n])] - offset
        for n in range(len(items)):
            row[n] = soften(row[n])
    now, per_row = trends.clock[NOW], 1 / (trends.clock[ROWS] + 1)
    for n in range(len(items)):
        item = np.uint32(items[n])
        signals[AGE, n] = max(now - trends.totals[BORN, item], 0.0) * per_row
        signals[UNKNOWN, n] = not is_known(catalogue, item)
        signals[BIAS, n] = catalogue.biases[item] * catalogue.rating_unit if item < len(catalogue.biases) else 0
    for n in range(len(items)):
        signals[YOUTH, n] = np.float32(0.02) / (np.float32(0.02) + signals[AGE, n])
