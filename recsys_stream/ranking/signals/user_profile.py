"""What a user's rows say about them: short-term and lasting taste, aversion, and the context of the visit."""

from typing import NamedTuple

import numpy as np

from recsys_stream.numerics.jit import borrowing, inline
from recsys_stream.numerics.vectors import dot
from recsys_stream.ranking.signals.items import Factors, Live
from recsys_stream.schema.arrays import Floats, Ints, Longs
from recsys_stream.schema.event import SECOND
from recsys_stream.state.row_kernels import depths_of
from recsys_stream.state.statistics.watermark import time_since

MEMORY = 32
"""The latest rows whose followers count."""

LATEST, RECENT = range(2)
LASTING, FOLDED, DISLIKED = range(1, 4)
CONTEXT = 10

_HALF_LIFE = np.float32(3)
_SESSION_GAP = 1800
_EARLIER_SESSIONS = 0.1
_AVOIDANCE = 4


class Profiles(NamedTuple):
    """A row for each user."""

    queries: Floats  # the product with an item's factors picks candidates
    directions: Floats  # unit vectors: LATEST, LASTING, FOLDED and DISLIKED
    scales: Floats  # (1, the mean) ÷ the deviation of FOLDED's scores, and the disliked part of the remembered rows
    shares: Floats  # of each remembered row, oldest first, among the LATEST and among the RECENT
    contexts: Floats


@inline
def build_profiles(
    live: Live,
    rows: tuple[Longs, Ints, Floats, Longs],
    vectors: Floats,
    leanings: Floats,
    moments: tuple[Floats, Floats, float],
) -> tuple[Floats, Floats, Floats, Floats, Floats]:
    """`moments` are the item factors' mean and covariance, and the usual deviation of a unit vector's scores.

    `leanings` are what the users' attributes say of their taste, and may have no rows.
    """
    (starts, items, weights, times) = rows
    (mean, covariance, spread) = moments
    (n_users, rank) = vectors.shape
    trends, factors = live.tables
    queries = np.empty((n_users, rank), np.float32)
    directions = np.zeros((n_users, 4, rank), np.float32)
    scales = np.empty((n_users, 3), np.float32)
    shares = np.zeros((n_users, 2, MEMORY), np.float32)
    contexts = np.zeros((n_users, CONTEXT), np.float32)
    depths = depths_of(starts, times)
    for user in range(n_users):
        first = starts[user]
        end = starts[user + 1]
        remembered = max(first, end - MEMORY)
        disliked = _share_out(weights[remembered:end], depths[remembered:end], times[remembered:end], shares[user])
        _add_directions(factors, items[first:end], weights[first:end], shares[user, LATEST], directions[user])
        for k in range(rank):
            directions[user, FOLDED, k] = vectors[user, k]
        _normalise(directions[user])
        gain = _inverse_deviation(directions[user, FOLDED], covariance)
        away = _AVOIDANCE * disliked**2 / spread
        scales[user, 0] = gain
        scales[user, 1] = gain * dot(directions[user, FOLDED], mean)
        scales[user, 2] = disliked
        for k in range(rank):
            queries[user, k] = gain * directions[user, FOLDED, k] - away * directions[user, DISLIKED, k]
        if len(leanings):
            _lean(leanings[user], spread, directions[user], scales[user], queries[user])
        _describe_visit(weights[first:end], times[first:end], trends.watermark, contexts[user])
    return queries, directions, scales, shares, contexts


@borrowing
def _share_out(weights: Floats, depths: Floats, times: Longs, shares: Floats) -> float:
    """Give each row its shares, of which a disliked row has only a negative RECENT one. Returns the disliked part."""
    latest = 1e-20
    liked = 0.0
    disliked = 0.0
    faded = 1.0
    for row in range(len(weights) - 1, -1, -1):
        if liked and times[row + 1] - times[row] > _SESSION_GAP * SECOND:
            faded = _EARLIER_SESSIONS
        shares[LATEST, row] = max(weights[row], 0) * faded * np.exp2((depths[row] - depths[-1]) / _HALF_LIFE)
        latest = latest + shares[LATEST, row]
        liked = liked + max(weights[row], 0)
        disliked -= min(weights[row], 0)
    for row in range(len(weights)):
        shares[LATEST, row] /= latest
        shares[RECENT, row] = weights[row] / (liked + disliked + 1e-20)
    return disliked / (liked + disliked + 0.1)


@borrowing
def _add_directions(factors: Factors, items: Ints, weights: Floats, latest: Floats, directions: Floats) -> None:
    taste = factors.taste
    inverse_lengths = factors.inverse_lengths
    remembered = max(len(items) - MEMORY, 0)
    for row in range(len(items)):
        item = np.uint32(items[row])
        if item < len(taste):
            side = LASTING if weights[row] > 0 else DISLIKED
            scale = abs(weights[row]) * inverse_lengths[item]
            for k in range(taste.shape[1]):
                directions[side, k] += scale * taste[item, k]
            if row >= remembered:
                scale = latest[row - remembered] * inverse_lengths[item]
                for k in range(taste.shape[1]):
                    directions[LATEST, k] += scale * taste[item, k]


@borrowing
def _lean(leaning: Floats, spread: float, directions: Floats, scales: Floats, query: Floats) -> None:
    """The taste signals are linear in these vectors, so each gains what is expected of such a user."""
    for k in range(len(leaning)):
        if leaning[k] and not scales[0]:
            scales[0] = 1 / spread
        for side in range(DISLIKED):
            directions[side, k] += leaning[k]
        query[k] += scales[0] * leaning[k]


@borrowing
def _inverse_deviation(vector: Floats, covariance: Floats) -> float:
    """Of the vector's scores over all items. It is 0 if they do not differ."""
    variance = 0.0
    for k in range(len(vector)):
        variance += vector[k] * dot(covariance[k], vector)
    return float(1 / np.sqrt(variance)) if variance > 1e-30 else 0.0


@borrowing
def _normalise(directions: Floats) -> None:
    for n in range(len(directions)):
        inverse = np.float32(1) / np.sqrt(dot(directions[n], directions[n]) + np.float32(1e-30))
        for k in range(directions.shape[1]):
            directions[n, k] *= inverse


@borrowing
def _describe_visit(weights: Floats, times: Longs, present: Longs, context: Floats) -> None:
    """A constant, the history's length, the time since its last row, and the length and pace of that session."""
    length = len(times)
    streak = 1
    context[0] = 1
    context[1] = np.log1p(length) / 3
    context[2] = length == 0
    if length == 0:
        return
    while streak < length and times[length - streak] - times[length - streak - 1] <= _SESSION_GAP * SECOND:
        streak += 1
    idle = time_since(present, times[-1]) / SECOND
    few = min(length, MEMORY)
    context[3] = np.exp(-idle / _SESSION_GAP)
    context[4] = np.log1p(idle / 3600) / 4
    context[5] = np.log(streak) / 3
    context[6] = weights[-1] > 0
    context[7] = 1 / length
    if length > 1:
        context[8] = np.log1p((times[-1] - times[-2]) / SECOND) / 8
        context[9] = np.log1p((times[-1] - times[length - few]) / SECOND / (few - 1)) / 8
