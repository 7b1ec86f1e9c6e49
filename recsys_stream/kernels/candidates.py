"""The first stage: pick each user's candidates by fixed weights, and work out all their signals."""

import numpy as np

from recsys_stream.kernels import signals as s
from recsys_stream.kernels.changes import COMPANY
from recsys_stream.kernels.jit import inline, kernel
from recsys_stream.kernels.profiles import (
    DISLIKED,
    LATEST,
    LONG_TERM,
    MEMORY,
    RECENT,
    SITUATION,
    Profiles,
    dot,
    factors_of,
)
from recsys_stream.kernels.signals import Catalogue, item_signals
from recsys_stream.kernels.topk import select_k
from recsys_stream.kernels.trends import FOLLOWERS_WRITTEN, RING, USERS_WRITTEN, Trends
from recsys_stream.schema.arrays import Floats, Ints, Longs, Mask

_BY_STEP = np.array([0, *np.arange(1, 8) ** -0.5], np.float32)
_N_SIGNALS = len(s.SIGNALS)


@kernel
def pick_candidates(
    trends: Trends,
    catalogue: Catalogue,
    rows: tuple[Longs, Ints, Mask],
    profiles: Profiles,
    ratings: Floats,
    first_stage: tuple[Floats, Floats],
    scores: Floats,
    candidates: Ints,
    select: bool,
) -> tuple[Ints, Floats]:
    """Turn `scores` from products with the users' queries into first-stage scores, and describe the candidates.

    `rows` are (starts, items, seen), and `first_stage` the trending scores and the weights. Unless `select` is set,
    `candidates` are given. Returns how many each user has, and signals[user, signal, candidate].
    """
    (starts, items, seen), (n_users, width) = rows, candidates.shape
    counts, signals = np.full(n_users, width, np.int32), np.empty((n_users, _N_SIGNALS, width), np.float32)
    near, held = np.empty((4, scores.shape[1]), np.float32), np.empty(len(items), np.float32)
    for user in range(n_users):
        first, end, row = starts[user], starts[user + 1], scores[user]
        _gather_follows(trends, catalogue, items[max(first, end - MEMORY) : end], profiles.shares[user], near)
        _first_stage(first_stage[0], first_stage[1], near, row)
        if select:
            for n in range(first, end):
                held[n], row[items[n]] = row[items[n]], -np.inf if seen[n] else row[items[n]]
            best = select_k(row, width, catalogue.order)
            for n in range(first, end):
                row[items[n]] = held[n]
            counts[user] = len(best)
            for n in range(width):
                candidates[user, n] = best[n] if n < len(best) else 0
        item_signals(trends, catalogue, candidates[user], signals[user])
        _factor_signals(catalogue, profiles, user, ratings[user, :-1], candidates[user], signals[user])
        _history_signals(near, profiles.contexts[user], profiles.shares[user], candidates[user], signals[user])
    return counts, signals


@inline
def _gather_follows(trends: Trends, catalogue: Catalogue, items: Ints, shares: Floats, near: Floats) -> None:
    """Sum the neighbours of the remembered rows: in the follow table, then in the live rings."""
    near[:] = 0
    for row in range(len(items)):
        item, latest, recent = items[row], shares[LATEST, row], shares[RECENT, row]
        if recent == 0:
            continue
        if item + 1 < len(catalogue.follow_starts):
            for n in range(np.uint64(catalogue.follow_starts[item]), np.uint64(catalogue.follow_starts[item + 1])):
                other, strength = np.uint32(catalogue.follow_items[n]), catalogue.follow_strengths[n]
                near[0, other] += latest * strength
                near[1, other] += recent * strength
        ring = trends.rings[item]
        before, after = min(ring[USERS_WRITTEN] * COMPANY, RING), min(ring[FOLLOWERS_WRITTEN], RING)
        scale = np.float32(1) / np.sqrt(np.float32(before + after + 24))
        for start, count, weight in ((0, before, np.float32(0.5) * scale), (RING, after, scale)):
            for n in range(np.uint64(start), np.uint64(start + count)):
                other, strength = np.uint32(ring[n] >> 3), weight * _BY_STEP[np.uint32(ring[n] & 7)]
                near[2, other] += latest * strength
                near[3, other] += recent * strength


@inline
def _first_stage(trending: Floats, weights: Floats, near: Floats, scores: Floats) -> None:
    taste, table, live = weights[s.TASTE], weights[s.FOLLOWS], weights[s.FOLLOWS + 2]
    for item in range(len(scores)):
        follows = table * np.sqrt(near[0, item]) + live * np.sqrt(near[2, item])
        scores[item] = trending[item] + taste * scores[item] + follows


@inline
def _factor_signals(
    catalogue: Catalogue, profiles: Profiles, user: int, rating: Floats, items: Ints, signals: Floats
) -> None:
    directions, (gain, mean, disliked) = profiles.directions[user], profiles.scales[user]
    for n in range(len(items)):
        factors = factors_of(catalogue, items[n])
        norm = latest = recent = taste = against = np.float32(0)
        for k in range(len(factors)):
            norm += factors[k] * factors[k]
            latest += factors[k] * directions[LATEST, k]
            recent += factors[k] * directions[RECENT, k]
            taste += factors[k] * directions[LONG_TERM, k]
            against += factors[k] * directions[DISLIKED, k]
        inverse = np.float32(1) / np.sqrt(norm + np.float32(1e-30))
        signals[s.TASTE, n], signals[s.TASTE_ANGLE, n] = taste * gain - mean, taste * inverse
        signals[s.LATEST_TASTE, n], signals[s.RECENT_TASTE, n] = latest * inverse, recent * inverse
        signals[s.AVERSION, n] = max(disliked * against - (1 - disliked) * max(taste, 0), 0) * inverse
        rated = items[n] < len(catalogue.rating)
        signals[s.PERSONAL, n] = dot(catalogue.rating[items[n]], rating) * catalogue.rating_unit if rated else 0
    for n in range(len(items)):
        signals[s.TASTE_ROOT, n] = signals[s.TASTE, n] / np.sqrt(np.float32(1) + abs(signals[s.TASTE, n]))


@inline
def _history_signals(near: Floats, context: Floats, shares: Floats, items: Ints, signals: Floats) -> None:
    for kind in range(len(near)):
        for n in range(len(items)):
            signals[s.FOLLOWS + kind, n] = np.sqrt(near[kind, np.uint32(items[n])])
    has_past = dot(shares[RECENT], shares[RECENT]) > 0
    for gap in range(2 * len(s.TRAITS)):
        own, trait, gaps = context[SITUATION + gap], signals[s.TRAITS[gap % len(s.TRAITS)]], signals[s.GAPS + gap]
        for n in range(len(items)):
            gaps[n] = abs(trait[n] - own) if has_past else np.float32(0)
