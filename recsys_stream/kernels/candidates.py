"""The first stage: pick each user's candidates by fixed weights, and work out all their signals."""

from typing import NamedTuple

import numpy as np

from recsys_stream.kernels import signals as s
from recsys_stream.kernels.ahead import fetch_row, fetch_run
from recsys_stream.kernels.changes import COMPANY, NEAR, NEAR_STEPS
from recsys_stream.kernels.held import Held
from recsys_stream.kernels.jit import borrowing, inline, kernel
from recsys_stream.kernels.profiles import DISLIKED, FOLDED, LASTING, LATEST, MEMORY, RECENT, dot
from recsys_stream.kernels.signals import Factors, Live, Ratings, item_signals
from recsys_stream.kernels.topk import select_k
from recsys_stream.kernels.trends import FIRST_ENTRY, FOLLOWERS, STEP_BITS, USERS, Trends
from recsys_stream.schema.arrays import Floats, Ints, Longs, Mask

_N_SIGNALS = len(s.SIGNALS)

# A ring entry's strength, by its low bits. A far step also stands for the skipped steps around it.
_BY_PLACE = np.append(0, NEAR_STEPS**-0.25).astype(np.float32)

# A liked row with less than this share of the latest brings only its strongest neighbours in the table.
_LEAST_SHARE, _FEW_NEIGHBOURS = 0.01, 32

# Room for the neighbours of a user's rows that have no column.
_MOST_ADDED = 12_000

# A candidate's factors are asked for this many candidates before they are read.
_AHEAD = 8

FollowTable = tuple[Longs, Ints, Floats]


class Columns(NamedTuple):
    """The items that the first stage scores, with their trending scores and their order in ties.

    `column_of[item]` is -1 for the others. Where it is empty, column n is item n, and `items` is empty too.
    """

    items: Ints
    column_of: Ints
    trending: Floats
    order: Ints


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
    own = _with_room(columns) if narrow else columns
    near, wide = np.empty((3, len(own.order)), np.float32), np.empty(len(own.items), np.float32)
    for user in range(n_users):
        first, end, chosen = starts[user], starts[user + 1], candidates[user]
        remembered = items[max(first, end - MEMORY) : end]
        _fetch_follows(trends, follows, remembered, shares[user])
        used = _gather_follows(trends, follows, remembered, shares[user], near, own, fixed)
        row, held, hides = scores[user], items[first:end], seen[first:end]
        if narrow:
            row = wide[:used]
            _widen(scores[user], row, own, queries[user], factors, trending, order)
            held, hides = columns_of(held, hides, own.column_of)
        _add_to_taste(own.trending, weights, near, row)
        counts[user] = _select(row, held, hides, own.order, chosen) if select else width
        _follow_signals(near, chosen, signals[user])
        if narrow:
            _back_to_items(own, fixed, used, chosen)
        item_signals(trends, factors.known, ratings, chosen, signals[user])
        _taste_signals(factors, directions[user], scales[user], chosen, signals[user])
        _personal_ratings(ratings, rating_vectors[user], chosen, signals[user])
    return counts, signals


@kernel
def columns_of(items: Ints, seen: Mask, column_of: Ints) -> tuple[Ints, Mask]:
    """Rows by column. One whose item has no column hides nothing."""
    columns, hides = np.empty(len(items), np.int32), np.empty(len(items), np.bool_)
    for n in range(len(items)):
        columns[n], hides[n] = max(column_of[items[n]], 0), seen[n] and column_of[items[n]] >= 0
    return columns, hides


@inline
def _with_room(columns: Columns) -> Columns:
    """A copy to which each user's neighbours can be added in turn."""
    size = len(columns.items) + _MOST_ADDED
    items, trending, order = np.empty(size, np.int32), np.empty(size, np.float32), np.empty(size, np.int32)
    for n in range(len(columns.items)):
        items[n], trending[n], order[n] = columns.items[n], columns.trending[n], columns.order[n]
    return Columns(items, columns.column_of.copy(), trending, order)


@borrowing
def _widen(
    scores: Floats, wide: Floats, columns: Columns, query: Floats, factors: Factors, trending: Floats, order: Ints
) -> None:
    """Fill `wide` with `scores`, followed by those of the columns that were added for this user."""
    for n in range(len(scores)):
        wide[n] = scores[n]
    for n in range(len(scores), len(wide)):
        item = np.uint32(columns.items[n])
        own = factors.taste[item] if _is_trained(factors, item) else factors.placed[factors.placed_rows[item]]
        wide[n], columns.trending[n], columns.order[n] = dot(query, own), trending[item], order[item]


@borrowing
def _back_to_items(columns: Columns, fixed: int, used: int, chosen: Ints) -> None:
    for n in range(len(chosen)):
        chosen[n] = columns.items[chosen[n]]
    for n in range(fixed, used):
        columns.column_of[columns.items[n]] = -1


@borrowing
def _column(columns: Columns, item: np.uint32, used: int, near: Floats) -> tuple[np.uint32, int]:
    """The item's column, which is added if it has none, and the number in use. The last column takes any overflow."""
    if not len(columns.column_of):
        return item, used
    if columns.column_of[item] >= 0:
        return np.uint32(columns.column_of[item]), used
    near[0, used] = near[1, used] = near[2, used] = 0
    if used == len(columns.items) - 1:
        return np.uint32(used), used
    columns.column_of[item], columns.items[used] = used, item
    return np.uint32(used), used + 1


@borrowing
def _fetch_follows(trends: Trends, follows: FollowTable, items: Ints, shares: Floats) -> None:
    """Ask for the start of all that `_gather_follows` will read."""
    starts, neighbours, strengths = follows
    for row in range(len(items)):
        item = np.int64(items[row])
        if item + 1 < len(starts):
            fetch_run(neighbours, starts[item], np.int64(_FEW_NEIGHBOURS))
            fetch_run(strengths, starts[item], np.int64(_FEW_NEIGHBOURS))
        if shares[LATEST, row] > _LEAST_SHARE:
            fetch_row(trends.rings, item)


@borrowing
def _gather_follows(
    trends: Trends,
    follows: FollowTable,
    items: Ints,
    shares: Floats,
    near: Floats,
    columns: Columns,
    used: int,
) -> int:
    """Sum the neighbours of the remembered rows: in the follow table, twice, and in the live rings.

    Returns the number of columns in use.
    """
    (starts, neighbours, strengths), rings = follows, trends.rings
    for kind in range(3):
        for n in range(used):
            near[kind, n] = 0
    for row in range(len(items)):
        item, latest, recent = items[row], shares[LATEST, row], shares[RECENT, row]
        if recent != 0 and item + 1 < len(starts):
            faded = recent > 0 and latest <= _LEAST_SHARE
            end = min(starts[item + 1], starts[item] + _FEW_NEIGHBOURS) if faded else starts[item + 1]
            for n in range(np.uint64(starts[item]), np.uint64(end)):
                other, used = _column(columns, np.uint32(neighbours[n]), used, near)
                near[0, other] += latest * strengths[n]
                near[1, other] += recent * strengths[n]
        if latest > _LEAST_SHARE:
            users, followers = min(rings[item, USERS], trends.seats), min(rings[item, FOLLOWERS], trends.seats * NEAR)
            share, ring = np.float32(latest / np.sqrt(users * NEAR + followers + 24)), rings[np.uint32(item)]
            for seat in range(users):
                first = FIRST_ENTRY + seat * COMPANY
                used = _add_entries(ring, first, np.int64(NEAR), share / np.float32(2), near, columns, used)
            used = _add_entries(ring, FIRST_ENTRY + trends.seats * COMPANY, followers, share, near, columns, used)
    return used


@borrowing
def _add_entries(
    ring: Ints, first: int, count: np.int64 | int, share: np.float32, near: Floats, columns: Columns, used: int
) -> int:
    for n in range(np.uint64(first), np.uint64(first + count)):
        entry = np.uint32(ring[n])
        other, used = _column(columns, np.uint32(entry >> STEP_BITS), used, near)
        near[2, other] += share * _BY_PLACE[np.uint32(entry & (1 << STEP_BITS) - 1)]
    return used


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


@borrowing
def _is_trained(factors: Factors, item: np.uint32) -> bool:
    return bool(item < min(len(factors.known), len(factors.taste)) and factors.known[item])


@borrowing
def _follow_signals(near: Floats, columns: Ints, signals: Floats) -> None:
    for n in range(len(columns)):
        column = np.uint32(columns[n])
        for kind in range(3):
            signals[s.FOLLOWS + kind, n] = np.sqrt(max(near[kind, column], np.float32(0)))
        signals[s.AVERSION, n] = np.sqrt(max(-near[1, column], np.float32(0)))


@borrowing
def _taste_signals(factors: Factors, directions: Floats, scales: Floats, items: Ints, signals: Floats) -> None:
    """Call after `_follow_signals`, whose part of the aversion this weighs and adds to."""
    gain, mean, disliked, audiences = scales[0], scales[1], scales[2], factors.audiences
    for n in range(len(items)):
        item, soon = np.uint32(items[n]), np.int64(items[min(n + _AHEAD, len(items) - 1)])
        fetch_row(factors.taste, soon)
        fetch_row(audiences, soon)
        own = factors.taste[item] if _is_trained(factors, item) else factors.placed[factors.placed_rows[item]]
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
        by_taste = max(disliked * against - (1 - disliked) * max(folded, 0), 0) * inverse
        signals[s.AVERSION, n] = by_taste + disliked * signals[s.AVERSION, n]


@borrowing
def _personal_ratings(ratings: Ratings, vector: Floats, items: Ints, signals: Floats) -> None:
    factors = ratings.factors
    for n in range(len(items)):
        item, personal = np.uint32(items[n]), np.float32(0)
        fetch_row(factors, np.int64(items[min(n + 2 * _AHEAD, len(items) - 1)]))
        for k in range(factors.shape[1] if item < len(factors) and ratings.unit else 0):
            personal += factors[item, k] * vector[k]
        signals[s.PERSONAL, n] = personal * ratings.unit
