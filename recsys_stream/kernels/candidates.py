"""The first stage: pick each user's candidates by fixed weights, and work out all their signals."""

import numpy as np

from recsys_stream.kernels import signals as s
from recsys_stream.kernels.changes import COMPANY, NEAR, NEAR_STEPS
from recsys_stream.kernels.jit import inline, kernel
from recsys_stream.kernels.profiles import DISLIKED, FOLDED, LASTING, LATEST, MEMORY, RECENT, Profiles
from recsys_stream.kernels.signals import Factors, Ratings, item_signals
from recsys_stream.kernels.topk import select_k
from recsys_stream.kernels.trends import FIRST_ENTRY, FOLLOWERS, STEP_BITS, USERS, Trends
from recsys_stream.schema.arrays import Floats, Ints, Longs, Mask

_N_SIGNALS = len(s.SIGNALS)

# A ring entry's strength, by its low bits. A far step also stands for the skipped steps around it.
_BY_PLACE = np.append(0, NEAR_STEPS**-0.25).astype(np.float32)

# A liked row with less than this share of the latest brings only its strongest neighbours in the table.
_LEAST_SHARE, _FEW_NEIGHBOURS = 0.01, 32


@kernel
def pick_candidates(
    tables: tuple[Trends, Factors, Ratings, tuple[Longs, Ints, Floats]],
    first_stage: tuple[Floats, Floats, Ints],
    rows: tuple[Longs, Ints, Mask],
    profiles: Profiles,
    rating_vectors: Floats,
    scores: Floats,
    candidates: Ints,
    select: bool,
) -> tuple[Ints, Floats]:
    """Turn `scores` from products with the users' queries into first-stage scores, and describe the candidates.

    `first_stage` is (trending scores, weights, order of ties), and `rows` are (starts, items, seen). Unless `select`
    is set, `candidates` are given. Returns how many each user has, and signals[user, signal, candidate].
    """
    (trends, factors, ratings, follows), (trending, weights, order) = tables, first_stage
    (starts, items, seen), (n_users, width) = rows, candidates.shape
    counts, signals = np.empty(n_users, np.int32), np.empty((n_users, _N_SIGNALS, width), np.float32)
    near = np.empty((3, scores.shape[1]), np.float32)
    for user in range(n_users):
        first, end, chosen = starts[user], starts[user + 1], candidates[user]
        _gather_follows(trends, follows, items[max(first, end - MEMORY) : end], profiles.shares[user], near)
        _add_to_taste(trending, weights, near, scores[user])
        counts[user] = _select(scores[user], items[first:end], seen[first:end], order, chosen) if select else width
        item_signals(trends, factors.known, ratings, chosen, signals[user])
        _taste_signals(factors, profiles.directions[user], profiles.scales[user], chosen, signals[user])
        _other_signals(ratings, rating_vectors[user], profiles.scales[user, 2], near, chosen, signals[user])
    return counts, signals


@inline
def _gather_follows(
    trends: Trends, follows: tuple[Longs, Ints, Floats], items: Ints, shares: Floats, near: Floats
) -> None:
    """Sum the neighbours of the remembered rows: in the follow table, twice, and in the live rings."""
    (starts, neighbours, strengths), rings = follows, trends.rings
    near[:] = 0
    for row in range(len(items)):
        item, latest, recent = items[row], shares[LATEST, row], shares[RECENT, row]
        if recent != 0 and item + 1 < len(starts):
            faded = recent > 0 and latest <= _LEAST_SHARE
            end = min(starts[item + 1], starts[item] + _FEW_NEIGHBOURS) if faded else starts[item + 1]
            for n in range(np.uint64(starts[item]), np.uint64(end)):
                other, strength = np.uint32(neighbours[n]), strengths[n]
                near[0, other] += latest * strength
                near[1, other] += recent * strength
        if latest > _LEAST_SHARE:
            users, followers = min(rings[item, USERS], trends.seats), min(rings[item, FOLLOWERS], trends.seats * NEAR)
            share = np.float32(latest / np.sqrt(users * NEAR + followers + 24))
            for seat in range(users):
                _add_entries(rings, item, FIRST_ENTRY + seat * COMPANY, np.int64(NEAR), share / np.float32(2), near)
            _add_entries(rings, item, FIRST_ENTRY + trends.seats * COMPANY, followers, share, near)


@inline
def _add_entries(rings: Ints, item: int, first: int, count: int, share: np.float32, near: Floats) -> None:
    for n in range(np.uint64(first), np.uint64(first + count)):
        entry = np.uint32(rings[np.uint32(item), n])
        near[2, np.uint32(entry >> STEP_BITS)] += share * _BY_PLACE[np.uint32(entry & (1 << STEP_BITS) - 1)]


@inline
def _add_to_taste(trending: Floats, weights: Floats, near: Floats, scores: Floats) -> None:
    taste, table, live = weights[s.TASTE], weights[s.FOLLOWS], weights[s.LIVE_FOLLOWS]
    for item in range(len(scores)):
        follows = table * np.sqrt(near[0, item]) + live * np.sqrt(near[2, item])
        scores[item] = trending[item] + taste * scores[item] + follows


@inline
def _select(scores: Floats, items: Ints, seen: Mask, order: Ints, chosen: Ints) -> int:
    """Fill `chosen` with the best unseen items, and then with item 0. Returns how many are real."""
    held = np.empty(len(items), np.float32)
    for n in range(len(items)):
        held[n], scores[items[n]] = scores[items[n]], -np.inf if seen[n] else scores[items[n]]
    best = select_k(scores, len(chosen), order)
    for n in range(len(items)):
        scores[items[n]] = held[n]
    for n in range(len(chosen)):
        chosen[n] = best[n] if n < len(best) else 0
    return len(best)


@inline
def _taste_signals(factors: Factors, directions: Floats, scales: Floats, items: Ints, signals: Floats) -> None:
    known, taste, _, _, placed_rows, placed, audiences = factors
    gain, mean, disliked = scales[0], scales[1], scales[2]
    for n in range(len(items)):
        item = np.uint32(items[n])
        own = taste[item] if item < min(len(known), len(taste)) and known[item] else placed[placed_rows[item]]
        square = latest = lasting = folded = against = latest_audience = lasting_audience = np.float32(0)
        for k in range(len(own)):
            square += own[k] * own[k]
            latest += own[k] * directions[LATEST, k]
            lasting += own[k] * directions[LASTING, k]
            folded += own[k] * directions[FOLDED, k]
            against += own[k] * directions[DISLIKED, k]
            latest_audience += audiences[item, k] * directions[LATEST, k]
            lasting_audience += audiences[item, k] * directions[LASTING, k]
        inverse, standard = np.float32(1) / np.sqrt(square + np.float32(1e-30)), folded * gain - mean
        signals[s.TASTE, n], signals[s.TASTE_ROOT, n] = standard, standard / np.sqrt(np.float32(1) + abs(standard))
        signals[s.TASTE_ANGLE, n] = folded * inverse
        signals[s.LATEST_TASTE, n], signals[s.LASTING_TASTE, n] = latest * inverse, lasting * inverse
        signals[s.LATEST_AUDIENCE, n], signals[s.LASTING_AUDIENCE, n] = latest_audience, lasting_audience
        signals[s.TURN, n] = max(latest - lasting, 0) * inverse
        signals[s.AVERSION, n] = max(disliked * against - (1 - disliked) * max(folded, 0), 0) * inverse


@inline
def _other_signals(
    ratings: Ratings, vector: Floats, disliked: float, near: Floats, items: Ints, signals: Floats
) -> None:
    factors = ratings.factors
    for n in range(len(items)):
        item, personal = np.uint32(items[n]), np.float32(0)
        for k in range(factors.shape[1] if item < len(factors) and ratings.unit else 0):
            personal += factors[item, k] * vector[k]
        signals[s.PERSONAL, n] = personal * ratings.unit
        for kind in range(3):
            signals[s.FOLLOWS + kind, n] = np.sqrt(max(near[kind, item], np.float32(0)))
        signals[s.AVERSION, n] += disliked * np.sqrt(max(-near[1, item], np.float32(0)))
