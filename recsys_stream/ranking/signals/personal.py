"""The signals of a user's candidates that depend on the user."""

import numpy as np

from recsys_stream.numerics.jit import borrowing
from recsys_stream.numerics.prefetch import fetch_row
from recsys_stream.ranking.signals import items as s
from recsys_stream.ranking.signals.items import Factors, Ratings, is_trained
from recsys_stream.ranking.signals.user_profile import DISLIKED, FOLDED, LASTING, LATEST
from recsys_stream.schema.arrays import Floats, Ints

# A candidate's factors are asked for this many candidates before they are read.
_AHEAD = 8


@borrowing
def follow_signals(near: Floats, columns: Ints, signals: Floats) -> None:
    for n in range(len(columns)):
        column = np.uint32(columns[n])
        for kind in range(3):
            signals[s.FOLLOWS + kind, n] = near[kind, column]
    for n in range(len(columns)):
        signals[s.AVERSION, n] = np.sqrt(max(-signals[s.FOLLOWS + 1, n], np.float32(0)))
    for kind in range(3):
        for n in range(len(columns)):
            signals[s.FOLLOWS + kind, n] = np.sqrt(max(signals[s.FOLLOWS + kind, n], np.float32(0)))


@borrowing
def taste_signals(factors: Factors, directions: Floats, scales: Floats, items: Ints, signals: Floats) -> None:
    """Call after `follow_signals`, whose part of the aversion this weighs and adds to."""
    gain = scales[0]
    mean = scales[1]
    disliked = scales[2]
    audiences = factors.audiences
    for n in range(len(items)):
        item = np.uint32(items[n])
        soon = np.int64(items[min(n + _AHEAD, len(items) - 1)])
        fetch_row(factors.taste, soon)
        fetch_row(audiences, soon)
        own = factors.taste[item] if is_trained(factors, item) else factors.placed[factors.placed_rows[item]]
        square = latest = lasting = folded = against = latest_audience = lasting_audience = np.float32(0)
        for k in range(len(own)):
            square += own[k] * own[k]
            latest += own[k] * directions[LATEST, k]
            lasting += own[k] * directions[LASTING, k]
            folded += own[k] * directions[FOLDED, k]
            against += own[k] * directions[DISLIKED, k]
            latest_audience += audiences[item, k] * directions[LATEST, k]
            lasting_audience += audiences[item, k] * directions[LASTING, k]
        inverse = np.float32(1) / np.sqrt(square + np.float32(1e-30))
        standard = folded * gain - mean
        signals[s.TASTE, n] = standard
        signals[s.TASTE_ROOT, n] = standard / np.sqrt(np.float32(1) + abs(standard))
        signals[s.TASTE_ANGLE, n] = folded * inverse
        signals[s.LATEST_TASTE, n] = latest * inverse
        signals[s.LASTING_TASTE, n] = lasting * inverse
        signals[s.LATEST_AUDIENCE, n] = latest_audience
        signals[s.LASTING_AUDIENCE, n] = lasting_audience
        signals[s.TURN, n] = max(latest - lasting, 0) * inverse
        by_taste = max(disliked * against - (1 - disliked) * max(folded, 0), 0) * inverse
        signals[s.AVERSION, n] = by_taste + disliked * signals[s.AVERSION, n]


@borrowing
def personal_ratings(ratings: Ratings, vector: Floats, items: Ints, signals: Floats) -> None:
    factors = ratings.factors
    for n in range(len(items)):
        item = np.uint32(items[n])
        personal = np.float32(0)
        fetch_row(factors, np.int64(items[min(n + 2 * _AHEAD, len(items) - 1)]))
        for k in range(factors.shape[1] if item < len(factors) and ratings.unit else 0):
            personal += factors[item, k] * vector[k]
        signals[s.PERSONAL, n] = personal * ratings.unit
