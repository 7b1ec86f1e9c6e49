"""What a user's latest rows say about them: short-term taste, aversion, and the context of the visit."""

from typing import NamedTuple

import numpy as np

from recsys_stream.kernels.jit import inline, kernel
from recsys_stream.kernels.rows import positions
from recsys_stream.kernels.signals import ITEM_SIGNALS, TRAITS, Catalogue, is_known, item_signals
from recsys_stream.kernels.trends import TIME, Trends
from recsys_stream.schema.arrays import Floats, Ints, Longs
from recsys_stream.schema.event import SECOND

MEMORY = 32
"""The latest rows that make up a profile."""

LATEST, RECENT, LONG_TERM, DISLIKED = range(4)
SITUATION = 10
CONTEXT = SITUATION + 2 * len(TRAITS)

_HALF_LIFE = 3
_AVOIDANCE = 4


class Profiles(NamedTuple):
    """A row for each user."""

    queries: Floats  # its product with an item's factors ranks candidates
    directions: Floats  # unit vectors: LATEST, RECENT, LONG_TERM and DISLIKED
    scales: Floats  # (long-term vector's length, mean score) ÷ the scores' deviation, and the disliked share
    shares: Floats  # of each remembered row, oldest first, in the LATEST and the RECENT signals
    contexts: Floats


@inline
def dot(left: Floats, right: Floats) -> np.float32:
    total = np.float32(0)
    for k in range(len(left)):
        total += left[k] * right[k]
    return total


@inline
def factors_of(catalogue: Catalogue, item: int) -> Floats:
    """From the model, else from the live placement, whose row 0 is zeros."""
    return catalogue.taste[item] if is_known(catalogue, item) else catalogue.placed[catalogue.placed_rows[item]]


@kernel
def build_profiles(
    trends: Trends,
    catalogue: Catalogue,
    rows: tuple[Longs, Ints, Floats, Longs],
    vectors: Floats,
    moments: tuple[Floats, Floats],
    spread: float,
) -> tuple[Floats, Floats, Floats, Floats, Floats]:
    """`moments` are each user's mean and deviation of taste scores, and `spread` that deviation for a unit vector."""
    (starts, items, weights, times), (n_users, rank) = rows, vectors.shape
    queries, directions = np.zeros((n_users, rank), np.float32), np.zeros((n_users, 4, rank), np.float32)
    scales, shares = np.zeros((n_users, 3), np.float32), np.zeros((n_users, 2, MEMORY), np.float32)
    contexts, signals = np.zeros((n_users, CONTEXT), np.float32), np.zeros((ITEM_SIGNALS, MEMORY), np.float32)
    depths, streaks = positions(starts, times)
    for user in range(n_users):
        end = starts[user + 1]
        first = max(starts[user], end - MEMORY)
        disliked = _share_out(weights[first:end], depths[first:end], shares[user])
        _add_directions(catalogue, items[first:end], weights[first:end], shares[user], directions[user])
        inverse = 1 / moments[1][user] if moments[1][user] > 0 else 0.0
        for k in range(rank):
            directions[user, LONG_TERM, k] = vectors[user, k]
        length = _normalise(directions[user])
        scales[user, 0], scales[user, 1], scales[user, 2] = length * inverse, moments[0][user] * inverse, disliked
        away = _AVOIDANCE * disliked**2 / spread
        for k in range(rank):
            queries[user, k] = vectors[user, k] * inverse - away * directions[user, DISLIKED, k]
        _situation(trends, end - starts[user], weights[first:end], times[first:end], streaks[first:end], contexts[user])
        item_signals(trends, catalogue, items[first:end], signals)
        for trait in range(len(TRAITS)):
            for span in range(2):
                contexts[user, SITUATION + span * len(TRAITS) + trait] = dot(shares[user, span], signals[TRAITS[trait]])
    return queries, directions, scales, shares, contexts


@inline
def _share_out(weights: Floats, depths: Floats, shares: Floats) -> float:
    """Give each liked row its share. Returns the part of all weight that is dislike."""
    latest, recent, disliked = 1e-20, 1e-20, 0.0
    for row in range(len(weights)):
        shares[RECENT, row] = max(weights[row], 0)
        shares[LATEST, row] = shares[RECENT, row] * np.exp2((depths[row] - depths[-1]) / np.float32(_HALF_LIFE))
        latest, recent = latest + shares[LATEST, row], recent + shares[RECENT, row]
        disliked -= min(weights[row], 0)
    for row in range(len(weights)):
        shares[LATEST, row] /= latest
        shares[RECENT, row] /= recent
    return disliked / (disliked + recent + 0.1)


@inline
def _add_directions(catalogue: Catalogue, items: Ints, weights: Floats, shares: Floats, directions: Floats) -> None:
    for row in range(len(items)):
        factors = factors_of(catalogue, items[row])
        inverse = np.float32(1) / np.sqrt(dot(factors, factors) + np.float32(1e-30))
        for k in range(len(factors)):
            directions[LATEST, k] += shares[LATEST, row] * inverse * factors[k]
        for k in range(len(factors)):
            directions[RECENT, k] += shares[RECENT, row] * inverse * factors[k]
        if weights[row] < 0:
            for k in range(len(factors)):
                directions[DISLIKED, k] -= weights[row] * inverse * factors[k]


@inline
def _normalise(directions: Floats) -> float:
    """Make unit vectors. Returns the length that the long-term one had."""
    length = np.sqrt(dot(directions[LONG_TERM], directions[LONG_TERM]))
    for n in range(len(directions)):
        inverse = np.float32(1) / np.sqrt(dot(directions[n], directions[n]) + np.float32(1e-30))
        for k in range(directions.shape[1]):
            directions[n, k] *= inverse
    return length


@inline
def _situation(trends: Trends, length: int, weights: Floats, times: Longs, streaks: Floats, context: Floats) -> None:
    context[0], context[1] = 1, np.log1p(length) / 3
    if length == 0:
        context[2] = 1
        return
    idle = max(trends.clock[TIME] - times[-1], 0) / SECOND
    context[3], context[4], context[5] = np.exp(-idle / 1800), np.log1p(idle / 3600) / 4, np.log1p(streaks[-1]) / 3
    context[6] = weights[-1] > 0
    if length > 1:
        context[7] = np.log1p((times[-1] - times[-2]) / SECOND) / 8
        context[8] = np.log1p((times[-1] - times[0]) / SECOND / (len(times) - 1)) / 8
    context[9] = 1 / length
