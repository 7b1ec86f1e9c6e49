"""Training of the rating head."""

from dataclasses import replace

import numpy as np

from recsys_stream.kernels.blocks import ONE_BLOCK, Blocks
from recsys_stream.model.rating.head import RatingHead, rated
from recsys_stream.model.rating.plain import fit_plain
from recsys_stream.model.rating.priors import Placement, checked
from recsys_stream.model.rating.tuned import fit_tuned
from recsys_stream.params.rating import RatingParams
from recsys_stream.schema.arrays import Floats
from recsys_stream.schema.interactions import Interactions
from recsys_stream.schema.progress import Progress, silent


def fit_rating_head(
    data: Interactions,
    n_items: int,
    params: RatingParams,
    seed: int,
    progress: Progress = silent,
    item_features: Floats | None = None,
    user_features: Floats | None = None,
    initial_factors: Floats | None = None,
    blocks: Blocks = ONE_BLOCK,
) -> RatingHead:
    """Learn from the rows that have a rating. Features have one row for each item or user, of zeros where unknown.

    `initial_factors` are the item factors from which plain ALS starts.
    """
    data = rated(data)
    if not blocks.sum(len(data)):
        return RatingHead.untrained(n_items, params.factors)
    item_features, user_features = _usable(item_features, n_items), _usable(user_features, data.n_users, blocks)
    blank = _blank(data, n_items, params.factors, blocks)
    if params.regularisation is None:
        head, objective = fit_tuned(data, blank, params, seed, progress, item_features, user_features, blocks)
    else:
        head, objective = fit_plain(data, blank, params, seed, progress, initial_factors, blocks)
    head = replace(head, objective=tuple(objective))
    if item_features is not None:
        head = _with_placed_items(head, item_features)
    if user_features is not None:
        head = _with_user_placement(head, data, user_features, blocks)
    return head


def _usable(features: Floats | None, rows: int, blocks: Blocks = ONE_BLOCK) -> Floats | None:
    return checked(features, rows) if features is not None and blocks.sum(int(np.any(features))) else None


def _blank(data: Interactions, n_items: int, rank: int, blocks: Blocks) -> RatingHead:
    """The head with the ratings' totals and nothing learned."""
    mean, counts = blocks.mean(data.ratings), blocks.sum(np.bincount(data.items, minlength=n_items))
    return replace(
        RatingHead.untrained(n_items, rank),
        mean=mean,
        spread=blocks.mean((data.ratings - np.float64(mean)) ** 2) ** 0.5,
        counts=counts,
        sums=blocks.sum(np.bincount(data.items, data.ratings, n_items).astype(np.float64)),
        mean_shrinkage=float(counts.sum()),
    )


def _with_placed_items(head: RatingHead, features: Floats) -> RatingHead:
    vectors = np.column_stack([head.item_factors, head.item_biases])
    head, unrated = replace(head, item_placement=Placement.fit(features, head.counts, vectors)), head.counts == 0
    vectors[unrated] = head.place_items(features[unrated])
    return replace(head, item_factors=vectors[:, :-1].copy(), item_biases=vectors[:, -1].copy())


def _with_user_placement(head: RatingHead, data: Interactions, features: Floats, blocks: Blocks) -> RatingHead:
    # A map that places nobody yet lets the fold-in read the features.
    empty = np.zeros((features.shape[1], head.rank + 1), np.float32)
    vectors = replace(head, user_placement=Placement(empty, empty[0])).fold_in(data, features)
    return replace(head, user_placement=Placement.fit(features, np.diff(data.starts), vectors, blocks))
