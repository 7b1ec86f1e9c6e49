"""What ranking derives from a user's history before it looks at any candidate.

That is the user's short-term, lasting and disliked directions in the space of the taste factors, the share that each
recent row has in them, and the context features of the visit, on which the blend's weights depend.

A row is one item of a history. These functions are compiled by Numba: `numerics/jit.py` explains the decorators.
"""

from typing import NamedTuple

import numpy as np

from recsys_stream.numerics.jit import borrowing, inline
from recsys_stream.numerics.vectors import dot
from recsys_stream.ranking.signals.tables import FactorTables, LiveTables, TasteMoments, inverse_length_of, is_trained
from recsys_stream.schema.arrays import Floats, Ints, Longs, Mask
from recsys_stream.schema.event import SECOND
from recsys_stream.schema.visits import VISIT_GAP
from recsys_stream.state.row_kernels import depths_of
from recsys_stream.state.statistics.watermark import time_since

# The tuned constants here are judgements, not measurements.
RECENT_ROWS = 32
"""How many of a history's last rows count as recent. Older rows have no share in short-term taste, nor in
the signals of which items are usually chosen next."""
# A row's latest share is its part in short-term taste. It halves with each this many rows after it.
_HALF_LIFE_ROWS = np.float32(3)
# What is left of a row's latest share if it lies before the last session that has a liked row.
_EARLIER_SESSION_FACTOR = 0.1
# How many standard deviations the first stage turns away from the disliked direction, if all rows are disliked.
_AVOIDANCE = 4
# Added to the recent rows' weight, so that one faint dislike does not make the disliked share 1.
_DISLIKE_SHRINKAGE = 0.1

# The rows of a user's `directions`. All but FOLDED are weighted means of unit vectors of items.
#   LATEST    of the liked items, by their latest share, so that the last few dominate
#   LASTING   of the liked items of the whole history, by their weight
#   FOLDED    the user's ALS fold-in
#   DISLIKED  of the disliked items
_N_DIRECTIONS = 4
LATEST, LASTING, FOLDED, DISLIKED = range(_N_DIRECTIONS)

# The entries of a user's `scales`. An item's standard score is gain · (FOLDED · its factors) − offset. The last is
# the disliked share of the recent rows' weight.
_N_SCALES = 3
TASTE_GAIN, TASTE_OFFSET, DISLIKED_SHARE = range(_N_SCALES)

# The rows of a user's `shares`. A latest share decays with the row's age, and is 0 for a dislike. A recent share is in
# proportion to the row's weight, and is negative for a dislike.
_N_SHARES = 2
LATEST_SHARE, RECENT_SHARE = range(_N_SHARES)

# The context features. Stored models index their weights by this order.
N_CONTEXT = 10
(
    CONSTANT,
    _LOG_LENGTH,
    _IS_EMPTY,
    _IS_IN_SESSION,
    LOG_IDLE_HOURS,
    _LOG_SESSION_LENGTH,
    _LIKED_LAST,
    _INVERSE_LENGTH,
    _LOG_LAST_GAP,
    _LOG_MEAN_GAP,
) = range(N_CONTEXT)


class UserBatch(NamedTuple):
    """Users' histories and fold-ins, as kernels read them. User u has the rows `starts[u]:starts[u + 1]`."""

    starts: Longs
    items: Ints
    """[row], oldest first, like the next four."""
    weights: Floats
    """How much the user cared for the item. Negative means disliked."""
    times: Longs
    seen: Mask
    """Whether the row keeps its item out of the user's list."""
    reserved: Mask
    """Whether the first stage must not pick the row's item: it is seen, or is a candidate for a return."""
    taste: Floats
    """[user, rank]: the fold-ins by the taste head."""
    rating: Floats
    """[user, rating rank + 1]: the fold-ins by the rating head."""
    taste_prior: Floats
    """[user, rank]: what the users' attributes say of their taste. It has no rows if they have no attributes."""
    sequence: Floats
    """[user, network rank]: the next-item network's queries. It has no columns if the model has no network."""


class UserFeatures(NamedTuple):
    """What `user_features` derives. The constants above name the positions in each array."""

    queries: Floats
    """[user, rank]: the vector whose product with an item's factors is its taste score in the first stage."""
    directions: Floats
    """[user, 4, rank]: unit vectors or zeros, with the attribute prior added to all but the disliked one."""
    scales: Floats
    """[user, 3]"""
    shares: Floats
    """[user, 2, RECENT_ROWS]: for the recent rows, oldest first, and then zeros."""
    contexts: Floats
    """[user, N_CONTEXT]"""


@inline
def user_features(live: LiveTables, users: UserBatch, moments: TasteMoments) -> UserFeatures:
    """The features of each of these users."""
    n_users, rank = users.taste.shape
    queries = np.empty((n_users, rank), np.float32)
    directions = np.zeros((n_users, _N_DIRECTIONS, rank), np.float32)
    scales = np.empty((n_users, _N_SCALES), np.float32)
    shares = np.zeros((n_users, _N_SHARES, RECENT_ROWS), np.float32)
    contexts = np.zeros((n_users, N_CONTEXT), np.float32)
    items = users.items
    weights = users.weights
    times = users.times
    # A depth is the number of earlier rows in the history. Rows of one time share theirs, so none counts as newer.
    depths = depths_of(users.starts, times)
    for user in range(n_users):
        first = users.starts[user]
        end = users.starts[user + 1]
        recent = max(first, end - RECENT_ROWS)
        disliked_share = _set_shares(weights[recent:end], depths[recent:end], times[recent:end], shares[user])

        _sum_directions(
            live.factors, items[first:end], weights[first:end], shares[user, LATEST_SHARE], directions[user]
        )
        for k in range(rank):
            directions[user, FOLDED, k] = users.taste[user, k]
        _normalise(directions[user])

        gain = _inverse_deviation(directions[user, FOLDED], moments.covariance)
        scales[user, TASTE_GAIN] = gain
        scales[user, TASTE_OFFSET] = gain * dot(directions[user, FOLDED], moments.mean)
        scales[user, DISLIKED_SHARE] = disliked_share

        avoidance = _AVOIDANCE * disliked_share**2 / moments.deviation
        for k in range(rank):
            queries[user, k] = gain * directions[user, FOLDED, k] - avoidance * directions[user, DISLIKED, k]
        if len(users.taste_prior):
            _add_prior(users.taste_prior[user], moments.deviation, directions[user], scales[user], queries[user])
        _set_context(weights[first:end], times[first:end], live.trends.watermark, contexts[user])
    return UserFeatures(queries, directions, scales, shares, contexts)


@borrowing
def _set_shares(weights: Floats, depths: Floats, times: Longs, shares: Floats) -> float:
    """Fill shares[2, row] for one user's recent rows. Returns the disliked share of their weight."""
    latest_total = 1e-20
    liked = 0.0
    disliked = 0.0
    session_factor = 1.0
    for row in range(len(weights) - 1, -1, -1):
        if liked and times[row + 1] - times[row] > VISIT_GAP:
            session_factor = _EARLIER_SESSION_FACTOR
        decay = np.exp2((depths[row] - depths[-1]) / _HALF_LIFE_ROWS)
        shares[LATEST_SHARE, row] = max(weights[row], 0) * session_factor * decay
        latest_total += shares[LATEST_SHARE, row]
        liked += max(weights[row], 0)
        disliked -= min(weights[row], 0)
    for row in range(len(weights)):
        shares[LATEST_SHARE, row] /= latest_total
        shares[RECENT_SHARE, row] = weights[row] / (liked + disliked + 1e-20)
    return disliked / (liked + disliked + _DISLIKE_SHRINKAGE)


@borrowing
def _sum_directions(factors: FactorTables, items: Ints, weights: Floats, latest: Floats, directions: Floats) -> None:
    """Add the unit vectors of one user's items, trained or placed, to their LATEST, LASTING and DISLIKED directions."""
    first_recent = max(len(items) - RECENT_ROWS, 0)
    for row in range(len(items)):
        item = np.uint32(items[row])
        vector = factors.taste[item] if is_trained(factors, item) else factors.placed[factors.placed_rows[item]]
        inverse_length = inverse_length_of(factors, item)
        direction = LASTING if weights[row] > 0 else DISLIKED
        scale = abs(weights[row]) * inverse_length
        for k in range(len(vector)):
            directions[direction, k] += scale * vector[k]
        if row >= first_recent:
            scale = latest[row - first_recent] * inverse_length
            for k in range(len(vector)):
                directions[LATEST, k] += scale * vector[k]


@borrowing
def _add_prior(prior: Floats, usual_deviation: float, directions: Floats, scales: Floats, query: Floats) -> None:
    """Add what a user's attributes say of their taste to their vectors.

    The taste signals are linear in these vectors, so each signal gains what is expected of such a user.
    """
    for k in range(len(prior)):
        # A user with no history has no scores of their own to standardise by.
        if prior[k] != 0 and scales[TASTE_GAIN] == 0:
            scales[TASTE_GAIN] = 1 / usual_deviation
        directions[LATEST, k] += prior[k]
        directions[LASTING, k] += prior[k]
        directions[FOLDED, k] += prior[k]
        query[k] += scales[TASTE_GAIN] * prior[k]


@borrowing
def _inverse_deviation(vector: Floats, covariance: Floats) -> float:
    """One over the standard deviation of the vector's scores over all items, or 0 if they do not differ."""
    variance = 0.0
    for k in range(len(vector)):
        variance += vector[k] * dot(covariance[k], vector)
    return float(1 / np.sqrt(variance)) if variance > 1e-30 else 0.0


@borrowing
def _normalise(vectors: Floats) -> None:
    """Scale each row to length 1. A row of zeros stays as it is."""
    for n in range(len(vectors)):
        inverse_length = np.float32(1) / np.sqrt(dot(vectors[n], vectors[n]) + np.float32(1e-30))
        for k in range(vectors.shape[1]):
            vectors[n, k] *= inverse_length


@borrowing
def _set_context(weights: Floats, times: Longs, watermark: Longs, context: Floats) -> None:
    """Fill one user's context features, which start as zeros. The divisors bring each to a size of about 1."""
    length = len(times)
    context[CONSTANT] = 1
    context[_LOG_LENGTH] = np.log1p(length) / 3
    context[_IS_EMPTY] = length == 0
    if length == 0:
        return
    session_start = length - 1
    while session_start > 0 and times[session_start] - times[session_start - 1] <= VISIT_GAP:
        session_start -= 1
    idle_seconds = time_since(watermark, times[-1]) / SECOND
    context[_IS_IN_SESSION] = np.exp(-idle_seconds * SECOND / VISIT_GAP)
    context[LOG_IDLE_HOURS] = np.log1p(idle_seconds / 3600) / 4
    context[_LOG_SESSION_LENGTH] = np.log(length - session_start) / 3
    context[_LIKED_LAST] = weights[-1] > 0
    context[_INVERSE_LENGTH] = 1 / length
    if length > 1:
        n_recent = min(length, RECENT_ROWS)
        context[_LOG_LAST_GAP] = np.log1p((times[-1] - times[-2]) / SECOND) / 8
        context[_LOG_MEAN_GAP] = np.log1p((times[-1] - times[length - n_recent]) / SECOND / (n_recent - 1)) / 8
