"""The first stage of ranking (candidate generation): pick each user's candidates, and compute their signals.

Only a few signals are cheap enough to compute for every item. With fixed weights w, the candidates are the best by

    trending score + w · taste + w · follows_latest + w · live_follows + w · sequence

The two dense terms are approximate (`item_codes.py`). The second stage, `model/blend.py`, then orders the
candidates by all signals.
"""

from typing import NamedTuple

import numpy as np

from recsys_stream.model.blend import Blend, SecondStage
from recsys_stream.model.model import Model
from recsys_stream.model.rating import RatingHead
from recsys_stream.model.sequence.network import NO_EMBEDDINGS, Embeddings
from recsys_stream.numerics.jit import borrowing, inline, kernel
from recsys_stream.numerics.kernel_tables import KernelTables, hold
from recsys_stream.numerics.quantised import QuantisedMatrix, quantised_products
from recsys_stream.numerics.topk import select_k
from recsys_stream.ranking.cold_items import promote_cold_items
from recsys_stream.ranking.columns import (
    ItemColumns,
    columns_of,
    find_or_add_column,
    release_added_columns,
    score_added_columns,
    with_spare_columns,
)
from recsys_stream.ranking.item_codes import PartWeights, joined_queries
from recsys_stream.ranking.signals.follows import LATEST_SUM, LIVE_SUM, N_SUMS, prefetch_follows, sum_follows
from recsys_stream.ranking.signals.registry import ROW, compute_signals
from recsys_stream.ranking.signals.signal import SignalInputs
from recsys_stream.ranking.signals.tables import FollowTable, LiveTables, RatingSignalTables, TasteMoments
from recsys_stream.ranking.signals.user_features import RECENT_ROWS, UserBatch, UserFeatures, user_features
from recsys_stream.schema.arrays import Floats, Ints, Mask


class TrainedTables(NamedTuple):
    """What the kernels of both stages read from a model."""

    ratings: RatingSignalTables
    follows: FollowTable
    moments: TasteMoments
    embeddings: Embeddings
    first_stage: tuple[np.float32, ...]
    """A weight for each signal. A tuple's length is part of its Numba type, so when a signal is added, the kernels
    are compiled again instead of being loaded from Numba's cache."""
    second_stage: SecondStage


class CandidatePool(NamedTuple):
    """The items that candidates are picked from: the whole catalogue, or a shortlist."""

    columns: ItemColumns
    codes: QuantisedMatrix
    """The `ItemCodes` of each column's item."""
    units: PartWeights
    """`ItemCodes.units`"""
    cold_columns: Ints
    """The columns of the cold items, which compete for the places that `cold_items.py` reserves."""
    trending: Floats
    """[item]: the trending score of every item, whether it has a column or not."""
    order: Ints
    """[item]: every item's rank among equal scores."""


class Candidates(NamedTuple):
    """The first stage's result. User u's candidates are `items[u, :counts[u]]`, in no order."""

    items: Ints
    counts: Ints
    signals: Floats
    """[user, signal, candidate]"""
    features: UserFeatures
    scores: Floats
    """[user, column]: the first stage's scores. They are complete only if the pool is the whole catalogue."""
    item_scores: Floats
    """[user, candidate]: the first stage's scores of `items`."""

    @property
    def contexts(self) -> Floats:
        """[user, context feature]: the second stage's other input."""
        return self.features.contexts


def trained_tables(model: Model, rating: RatingHead, blend: Blend) -> KernelTables[TrainedTables]:
    """The model's tables, with a rating head and a blend in place of its own.

    The head may know more items than the model's, and the blend has a weight for every signal.
    """
    ratings = RatingSignalTables(
        factors=rating.item_factors,
        biases=rating.item_biases,
        counts=rating.counts,
        sums=rating.sums,
        mean=float(rating.mean),
        unrated_bias=float(rating.unrated_bias),
        shrinkage=float(rating.item_shrinkage),
        unit=float(model.rating_unit),
    )
    follows = FollowTable(model.follows.starts, model.follows.items, model.follows.strengths)
    covariance = model.taste.item_covariance
    deviation = float(np.sqrt(np.trace(covariance) / len(covariance)))
    moments = TasteMoments(
        mean=model.taste.item_mean.astype(np.float32),
        covariance=covariance.astype(np.float32),
        deviation=deviation or 1.0,
    )
    embeddings = NO_EMBEDDINGS if model.network is None else model.network.embeddings
    return hold(TrainedTables(ratings, follows, moments, embeddings, tuple(blend.first_stage), blend.second_stage))


@kernel
def pick_candidates(
    live: KernelTables[LiveTables],
    trained: KernelTables[TrainedTables],
    held_pool: KernelTables[CandidatePool],
    users: UserBatch,
    items: Ints,
    n_selected: int,
) -> Candidates:
    """Fill items[user, :n_selected] with each user's best unseen items, and compute the signals of all `items`.

    Those in the other places are given, and only described. The counts leave them out.
    """
    live_tables = live.tables
    model = trained.tables
    pool = held_pool.tables
    n_users, n_candidates = items.shape
    features = user_features(live_tables, users, model.moments)
    taste_weight = model.first_stage[ROW.taste]
    weights = PartWeights(taste_weight * pool.units.taste, model.first_stage[ROW.sequence] * pool.units.sequence)
    queries = joined_queries(features.queries, users.sequence, weights, pool.codes.rows.codes.shape[1])
    scores = quantised_products(queries, pool.codes)
    counts = np.empty(n_users, np.int32)
    item_scores = np.empty((n_users, n_candidates), np.float32)
    signals = np.empty((n_users, len(model.first_stage), n_candidates), np.float32)

    is_shortlist = len(pool.columns.column_of) > 0
    has_cold_items = len(pool.cold_columns) > 0
    n_shared = scores.shape[1]
    columns = with_spare_columns(pool.columns) if is_shortlist else pool.columns
    follow_sums = np.empty((N_SUMS, len(columns.order)), np.float32)
    # Scratch space for one user: their scores with the added columns, and their candidates' columns.
    scratch = np.empty(len(columns.items), np.float32)
    chosen_columns = np.empty(n_candidates if is_shortlist else 0, np.int32)

    for user in range(n_users):
        first = users.starts[user]
        end = users.starts[user + 1]
        recent = users.items[max(first, end - RECENT_ROWS) : end]
        shares = features.shares[user]
        prefetch_follows(live_tables.trends, model.follows, recent, shares)
        n_used = sum_follows(live_tables.trends, model.follows, recent, shares, follow_sums, columns, n_shared)

        user_scores = scores[user]
        history = users.items[first:end]
        seen = users.reserved[first:end]
        chosen = items[user]
        if has_cold_items:
            promote_cold_items(user_scores, taste_weight, pool.cold_columns, pool.columns.order)
        if is_shortlist:
            for n in range(n_selected, n_candidates):
                chosen_columns[n], n_used = find_or_add_column(columns, np.uint32(chosen[n]), n_used, follow_sums)
            user_scores = scratch[:n_used]
            rows = pool.codes.rows
            score_added_columns(scores[user], user_scores, columns, queries, user, rows, pool.trending, pool.order)
            history, seen = columns_of(history, seen, columns.column_of)
            chosen = chosen_columns
        _add_other_terms(model.first_stage, columns.trending, follow_sums, user_scores)

        selected = chosen[:n_selected]
        counts[user] = _select_unseen(user_scores, history, seen, columns.order, selected) if n_selected else 0
        for n in range(n_candidates):
            # Past the last spare column there is no score.
            item_scores[user, n] = user_scores[chosen[n]] if chosen[n] < len(user_scores) else -np.inf
        if is_shortlist:
            for n in range(n_selected):
                items[user, n] = columns.items[chosen[n]]
            release_added_columns(columns, n_shared, n_used)
        _describe(
            live_tables, model, users, features, user, items[user], chosen, follow_sums, has_cold_items, signals[user]
        )
    return Candidates(items, counts, signals, features, scores, item_scores)


@borrowing
def _add_other_terms(weights: tuple[np.float32, ...], trending: Floats, follow_sums: Floats, scores: Floats) -> None:
    """Add the trending and the follow terms to one user's scores[column], which hold the other two."""
    latest_weight = weights[ROW.follows_latest]
    live_weight = weights[ROW.live_follows]
    for column in range(len(scores)):
        latest = latest_weight * np.sqrt(follow_sums[LATEST_SUM, column])
        live = live_weight * np.sqrt(follow_sums[LIVE_SUM, column])
        scores[column] += trending[column] + (latest + live)


@inline
def _select_unseen(scores: Floats, history: Ints, seen: Mask, order: Ints, chosen: Ints) -> int:
    """Fill `chosen` with the best columns that are not seen, and any places left with 0. Returns how many are real."""
    saved_scores = np.empty(len(history), np.float32)
    for row in range(len(history)):
        saved_scores[row] = scores[history[row]]
        scores[history[row]] = -np.inf if seen[row] else scores[history[row]]
    best = select_k(scores, len(chosen), order)
    for row in range(len(history)):
        scores[history[row]] = saved_scores[row]
    for n in range(len(chosen)):
        chosen[n] = best[n] if n < len(best) else 0
    return len(best)


@borrowing
def _describe(
    live: LiveTables,
    model: TrainedTables,
    users: UserBatch,
    features: UserFeatures,
    user: int,
    items: Ints,
    columns: Ints,
    follow_sums: Floats,
    has_cold_items: bool,
    signals: Floats,
) -> None:
    """Fill one user's signals[signal, candidate]. The inputs are gathered here, where no references are counted."""
    first = users.starts[user]
    end = users.starts[user + 1]
    inputs = SignalInputs(
        items=items,
        trends=live.trends,
        factors=live.factors,
        ratings=model.ratings,
        history_items=users.items[first:end],
        history_weights=users.weights[first:end],
        history_times=users.times[first:end],
        directions=features.directions[user],
        scales=features.scales[user],
        rating_vector=users.rating[user],
        sequence_query=users.sequence[user],
        embeddings=model.embeddings,
        follow_sums=follow_sums,
        columns=columns,
        has_cold_items=has_cold_items,
    )
    compute_signals(inputs, signals)
