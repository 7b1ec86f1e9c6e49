"""The first stage: pick each user's candidates by fixed weights, and work out all their signals."""

import numpy as np

from recsys_stream.kernels import signals as s
from recsys_stream.kernels.columns import Columns, back_to_items, columns_of, widen, with_spare
from recsys_stream.kernels.held import Held
from recsys_stream.kernels.jit import borrowing, inline, kernel
from recsys_stream.kernels.nearby import FollowTable, fetch_follows, gather_follows
from recsys_stream.kernels.personal import follow_signals, personal_ratings, taste_signals
from recsys_stream.kernels.profiles import MEMORY
from recsys_stream.kernels.signals import Live, Ratings, item_signals
from recsys_stream.kernels.topk import select_k
from recsys_stream.schema.arrays import Floats, Ints, Longs, Mask

_N_SIGNALS = len(s.SIGNALS)


@kernel
def pick_candidates(
    live: Live,
    trained: Held[tuple[Ratings, FollowTable, Floats]],
    layout: tuple[tuple[Ints, Ints, Floats, Ints], Floats, Ints],
    rows: tuple[Longs, Ints, Mask],
    profiles: tuple[Floats, Floats, Floats, Floats],
    rating_vectors: Floats,
    scores: Floats,
    candidates: Ints,
    select: bool,
) -> tuple[Ints, Floats]:
    """Pick candidates from `scores`, the columns' products with the users' queries, and describe them.

    `trained` ends in the first stage's weights. `layout` is (`Columns`, every item's trending score and order), `rows`
    are (starts, items, seen), and `profiles` are the first four of `Profiles`. Where every item has a column, `scores`
    become first-stage scores, and unless `select` is set `candidates` are given. Returns how many each user has, and
    signals[user, signal, candidate].
    """
    (trends, factors), (ratings, follows, weights) = live.tables, trained.tables
    columns, (_, trending, order), (queries, directions, scales, shares) = Columns(*layout[0]), layout, profiles
    (starts, items, seen), (n_users, width) = rows, candidates.shape
    counts, signals = np.empty(n_users, np.int32), np.empty((n_users, _N_SIGNALS, width), np.float32)
    narrow, fixed = len(columns.column_of) > 0, scores.shape[1]
    own = with_spare(columns) if narrow else columns
    near, wide = np.empty((3, len(own.order)), np.float32), np.empty(len(own.items), np.float32)
    for user in range(n_users):
        first, end, chosen = starts[user], starts[user + 1], candidates[user]
        remembered = items[max(first, end - MEMORY) : end]
        fetch_follows(trends, follows, remembered, shares[user])
        used = gather_follows(trends, follows, remembered, shares[user], near, own, fixed)
        row, held, hides = scores[user], items[first:end], seen[first:end]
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
    return counts, signals


@borrowing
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
