"""Kernels that always run in turn, as one call each. For one user, going back to Python costs more than they do."""

import numpy as np

from recsys_stream.model.blend import blend_scores
from recsys_stream.model.rating.fold_in import RatingTables, fold_in_ratings
from recsys_stream.numerics.jit import kernel
from recsys_stream.numerics.kernel_tables import KernelTables
from recsys_stream.numerics.ridge import MOST_STEPS, conjugate_gradients
from recsys_stream.numerics.simd import Width
from recsys_stream.numerics.vectors import first_columns
from recsys_stream.ranking.blend import write_lists
from recsys_stream.ranking.candidates import Layout, Rows, Trained, Vectors, pick_candidates
from recsys_stream.ranking.cold_items import penalise_eventless
from recsys_stream.ranking.signals.items import Live
from recsys_stream.schema.arrays import Bytes, Floats, Ints, Longs, Mask
from recsys_stream.state.row_kernels import mark_seen, weigh_rows

Heads = KernelTables[tuple[tuple[Floats, float, float, float], bool, tuple[float, Floats, int, Width], RatingTables]]
"""The weighting, whether purchases may repeat, the taste head's α, factors, rank and width, and the rating head."""


@kernel
def fold_in_both(
    starts: Longs, items: Ints, kinds: Bytes, ratings: Floats, heads: Heads
) -> tuple[Floats, Mask, Floats, Floats, int, bool]:
    """The rows' weights and marks, both fold-ins, what `mark_seen` returns, and whether every row converged."""
    weighting, repeat_purchases, (alpha, factors, rank, width), rating_tables = heads.tables
    weights = weigh_rows(kinds, ratings, *weighting)
    seen = np.empty(len(items), np.bool_)
    n_items = mark_seen(items, kinds, weights, repeat_purchases, seen)
    taste = np.zeros((len(starts) - 1, factors.shape[1]), np.float32)
    unsettled = np.empty(len(starts) - 1, np.bool_)
    # Given a bare constant, Numba would compile `conjugate_gradients` again for that one value.
    conjugate_gradients(starts, items, weights, alpha, factors, taste, int(np.int64(MOST_STEPS)), 1.0, unsettled, width)
    settled = True
    for user in range(len(unsettled)):
        settled &= not unsettled[user]
    rating = fold_in_ratings(starts, items, kinds, ratings, rating_tables)
    return weights, seen, first_columns(taste, rank), rating, n_items, settled


@kernel
def write_blended(
    live: Live,
    trained: Trained,
    layout: Layout,
    rows: Rows,
    vectors: Vectors,
    block: tuple[int, int],
    penalty: np.float32,
    allowed: Mask,
    lists: tuple[Ints, Floats, Ints],
) -> None:
    """Both stages and `write_lists`, for a `block` of so many users and candidates at a time.

    With a shortlist, a list ends with its candidates. `penalty` is the `crowding_penalty`.
    """
    (starts, items, weights, times, seen) = rows
    (taste, rating, leanings) = vectors
    (step, width) = block
    for first in range(0, len(taste), step):
        end = min(first + step, len(taste))
        own = starts[first : end + 1]
        candidates = np.empty((end - first, width), np.int32)
        users = (own, items, weights, times, seen), (taste[first:end], rating[first:end], leanings[first:end])
        counts, signals, profiles, scores = pick_candidates(live, trained, layout, *users, candidates, np.True_)
        blended = blend_scores(signals, profiles[4], *trained.tables[4])
        if penalty:
            penalise_eventless(live, penalty, candidates, blended)
        picked = candidates, counts, blended
        rest = np.empty((end - first, 0), np.float32) if len(layout[0][1]) else scores
        write_lists(rest, picked, (own, items, seen), allowed, layout[4], lists, first)
