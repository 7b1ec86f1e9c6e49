"""The first stage: pick each user's candidates by fixed weights, and work out all their signals."""

import numpy as np

from recsys_stream.numerics.gemm import TILE, PanelMatrix, products
from recsys_stream.numerics.jit import borrowing, inline, kernel
from recsys_stream.numerics.kernel_tables import KernelTables
from recsys_stream.numerics.topk import select_k
from recsys_stream.ranking.cold_items import mask_novelty, promote
from recsys_stream.ranking.columns import Columns, back_to_items, columns_of, widen, with_spare
from recsys_stream.ranking.signals import items as s
from recsys_stream.ranking.signals.follows import FollowTable, fetch_follows, gather_follows
from recsys_stream.ranking.signals.items import Live, Ratings, item_signals
from recsys_stream.ranking.signals.personal import follow_signals, personal_ratings, taste_signals
from recsys_stream.ranking.signals.user_profile import MEMORY, build_profiles
from recsys_stream.schema.arrays import Floats, Ints, Longs, Mask

_N_SIGNALS = len(s.SIGNALS)

Trained = KernelTables[
    tuple[Ratings, FollowTable, tuple[Floats, Floats, float], Floats, tuple[Floats, Floats, Floats, Floats]]
]
"""The last three are the moments for `build_profiles`, the first stage's weights, and those of `blend_scores`."""
Layout = tuple[tuple[Ints, Ints, Floats, Ints], PanelMatrix, Ints, Floats, Ints]
"""`Columns`, their factors, the columns to `promote`, and every item's trending score and order."""
Rows = tuple[Longs, Ints, Floats, Longs, Mask]
"""The starts, items, weights and times of the users' rows, and whether each hides its item."""
Vectors = tuple[Floats, Floats, Floats]
"""The users' fold-ins by the taste and the rating head, and their leanings, which may have no rows."""


@kernel
def pick_candidates(
    live: Live, trained: Trained, layout: Layout, rows: Rows, vectors: Vectors, candidates: Ints, select: np.bool_
) -> tuple[Ints, Floats, tuple[Floats, Floats, Floats, Floats, Floats], Floats]:
    """Fill `candidates`, unless they are given and `select` is not set, and describe them.

    Returns how many each user has, signals[user, signal, candidate], the `Profiles`, and the first stage's scores,
    which mean something only where every item has a column.
    """
    (trends, factors) = live.tables
    (ratings, follows, moments, weights, _) = trained.tables
    columns = Columns(*layout[0])
    (_, table, unproven, trending, order) = layout
    (n_users, width) = candidates.shape
    (starts, items, _, _, seen) = rows
    (taste_vectors, rating_vectors, leanings) = vectors
    profiles = queries, directions, scales, shares, _ = build_profiles(live, rows[:4], taste_vectors, leanings, moments)
    scores = products(queries, table, TILE)
    counts = np.empty(n_users, np.int32)
    signals = np.empty((n_users, _N_SIGNALS, width), np.float32)
    narrow = len(columns.column_of) > 0
    fixed = scores.shape[1]
    own = with_spare(columns) if narrow else columns
    near = np.empty((3, len(own.order)), np.float32)
    wide = np.empty(len(own.items), np.float32)
    for user in range(n_users):
        first = starts[user]
        end = starts[user + 1]
        chosen = candidates[user]
        remembered = items[max(first, end - MEMORY) : end]
        fetch_follows(trends, follows, remembered, shares[user])
        used = gather_follows(trends, follows, remembered, shares[user], near, own, fixed)
        row = scores[user]
        held = items[first:end]
        hides = seen[first:end]
        if len(unproven):
            promote(row, unproven, columns.order)
        if narrow:
            row = wide[:used]
            widen(scores[user], row, own, queries[user], factors, trending, order)
            held, hides = columns_of(held, hides, own.column_of)
        _add_to_taste(own.trending, weights, near, row)
        counts[user] = _select(row, held, hides, own.order, chosen) if select else width
        follow_signals(near, chosen, signals[user])
        if narrow:
            back_to_items(own, fixed, used, chosen)
        item_signals(trends, factors.known, ratings, chosen, signals[user])
        taste_signals(factors, directions[user], scales[user], chosen, signals[user])
        personal_ratings(ratings, rating_vectors[user], chosen, signals[user])
        if len(unproven):
            mask_novelty(trends, chosen, signals[user])
    return counts, signals, profiles, scores


@borrowing
def _add_to_taste(trending: Floats, weights: Floats, near: Floats, scores: Floats) -> None:
    taste = weights[s.TASTE]
    table = weights[s.FOLLOWS]
    live = weights[s.LIVE_FOLLOWS]
    for item in range(len(scores)):
        follows = table * np.sqrt(near[0, item]) + live * np.sqrt(near[2, item])
        scores[item] = trending[item] + taste * scores[item] + follows


@inline
def _select(scores: Floats, items: Ints, seen: Mask, order: Ints, chosen: Ints) -> int:
    """Fill `chosen` with the best unseen items, and then with item 0. Returns how many are real."""
    held = np.empty(len(items), np.float32)
    for n in range(len(items)):
        held[n] = scores[items[n]]
        scores[items[n]] = -np.inf if seen[n] else scores[items[n]]
    best = select_k(scores, len(chosen), order)
    for n in range(len(items)):
        scores[items[n]] = held[n]
    for n in range(len(chosen)):
        chosen[n] = best[n] if n < len(best) else 0
    return len(best)
