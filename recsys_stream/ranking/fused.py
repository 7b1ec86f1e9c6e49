"""Fused kernels: steps of ranking that always run one after another, as one call from Python.

For a single user, returning to Python between the steps would cost more than the steps themselves.
"""

from typing import Any, NamedTuple

import numpy as np

from recsys_stream.model.blend import blend_scores
from recsys_stream.model.rating.fold_in import RatingTables, fold_in_ratings
from recsys_stream.model.taste.head import TasteTables
from recsys_stream.numerics.jit import inline, kernel
from recsys_stream.numerics.kernel_tables import KernelTables
from recsys_stream.numerics.ridge import MOST_STEPS, conjugate_gradients
from recsys_stream.numerics.vectors import first_columns
from recsys_stream.ranking.candidates import CandidatePool, TrainedTables, pick_candidates
from recsys_stream.ranking.cold_items import penalise_eventless
from recsys_stream.ranking.lists import ListArrays, StageScores, write_lists
from recsys_stream.ranking.returning import ReturnTables, add_returns, places_for
from recsys_stream.ranking.signals.returns import OwnBatch, own_candidates
from recsys_stream.ranking.signals.tables import LiveTables
from recsys_stream.ranking.signals.user_features import UserBatch
from recsys_stream.schema.arrays import Floats, Ints, Longs, Mask, Words
from recsys_stream.state.row_kernels import mark_seen, weigh_rows


class FoldInTables(NamedTuple):
    """What `fold_in_both` reads from a model."""

    weighting: tuple[Floats, float, float, float]
    """The last arguments of `weigh_rows`."""
    repeat_purchases: bool
    taste: TasteTables
    rating: RatingTables
    uses_ratings: bool
    """Without it, the rating vectors are zeros."""


@kernel
def fold_in_both(
    starts: Longs, items: Ints, kinds: Words, ratings: Floats, held: KernelTables[FoldInTables]
) -> tuple[Floats, Mask, Floats, Floats, int, bool]:
    """Weigh users' history rows, mark their seen items, and fold them into the taste head and the rating head.

    User u has the rows `starts[u]:starts[u + 1]`. Returns weights[row], seen[row], taste[user, rank],
    rating[user, rating rank + 1], one more than the largest item, and whether every taste solve converged.
    """
    tables = held.tables
    taste = tables.taste
    n_users = len(starts) - 1
    weights = weigh_rows(kinds, ratings, *tables.weighting)
    seen = np.empty(len(items), np.bool_)
    n_items = mark_seen(items, kinds, weights, tables.repeat_purchases, seen)

    vectors = np.zeros((n_users, taste.factors.shape[1]), np.float32)
    unconverged = np.empty(n_users, np.bool_)
    # Given a bare constant, Numba would compile `conjugate_gradients` again for that one value.
    steps = int(np.int64(MOST_STEPS))
    conjugate_gradients(
        starts, items, weights, taste.alpha, taste.factors, vectors, steps, 1.0, unconverged, taste.width
    )
    has_converged = True
    for user in range(n_users):
        has_converged &= not unconverged[user]

    if tables.uses_ratings:
        rating_vectors = fold_in_ratings(starts, items, kinds, ratings, tables.rating)
    else:
        rating_vectors = np.zeros((n_users, len(tables.rating.penalty)), np.float32)
    return weights, seen, first_columns(vectors, taste.rank), rating_vectors, n_items, has_converged


PlainUsers = tuple[tuple[Any, ...], tuple[Any, ...]]
"""The fields of a `UserBatch` and of an `OwnBatch`. Numba takes plain tuples from Python faster than named ones."""


class BlendTables(NamedTuple):
    """All that `write_blended` reads beside the users."""

    live: KernelTables[LiveTables]
    trained: KernelTables[TrainedTables]
    pool: KernelTables[CandidatePool]
    returns: ReturnTables
    n_candidates: int
    penalty: np.float32
    """The `crowding_penalty`."""


@kernel
def write_blended(
    held: KernelTables[BlendTables],
    held_users: KernelTables[PlainUsers],
    block_size: int,
    allowed: Mask,
    lists: ListArrays,
) -> None:
    """Run both stages and `write_lists`, for `block_size` users at a time.

    With a shortlist, a list ends with its candidates.
    """
    plain_users, plain_own = held_users.tables
    live, trained, pool, returns, n_new, penalty = held.tables
    users = UserBatch(*plain_users)
    own_batch = OwnBatch(*plain_own)
    order = pool.tables.order
    n_users = len(users.taste)
    is_shortlist = len(pool.tables.columns.column_of) > 0
    for first in range(0, n_users, block_size):
        end = min(first + block_size, n_users)
        block = _users_between(users, first, end)
        own_block = _own_between(own_batch, first, end)
        watermark = live.tables.trends.watermark
        own = own_candidates(block.starts, block.items, block.weights, own_block, returns.rates, watermark, order)
        items = places_for(n_new, own.items)
        found = pick_candidates(live, trained, pool, block, items, n_new)
        contexts = found.features.contexts
        blended = blend_scores(found.signals, contexts, trained.tables.second_stage)
        if penalty:
            penalise_eventless(live, penalty, items, blended)
        all_items = np.empty((end - first, 0), np.float32) if is_shortlist else found.scores
        scores = StageScores(all_items, items, found.counts, blended)
        if own_batch.most:
            network = returns.later_network if own_batch.later else returns.next_network
            add_returns(scores, own, found.signals, contexts, network)
        write_lists(scores, block.starts, block.items, block.seen, allowed, order, lists, first)


@inline
def _users_between(users: UserBatch, first: int, end: int) -> UserBatch:
    """The users `first:end`. The arrays of rows stay whole, so that `starts` still points into them."""
    return UserBatch(
        starts=users.starts[first : end + 1],
        items=users.items,
        weights=users.weights,
        times=users.times,
        seen=users.seen,
        reserved=users.reserved,
        taste=users.taste[first:end],
        rating=users.rating[first:end],
        taste_prior=users.taste_prior[first:end],
        sequence=users.sequence[first:end],
    )


@inline
def _own_between(own: OwnBatch, first: int, end: int) -> OwnBatch:
    """The same for an `OwnBatch`."""
    event_starts = own.event_starts[first : end + 1]
    return OwnBatch(own.kinds, own.returning, event_starts, own.events, own.event_rows, own.most, own.later)
