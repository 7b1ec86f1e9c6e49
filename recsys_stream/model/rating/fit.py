"""Training of the rating head."""

from dataclasses import replace

import numpy as np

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
) -> RatingHead:
    """Learn from the rows that have a rating. Features have one row for each item or user, of zeros where unknown.

    `initial_factors` are the item factors from which plain ALS starts.
    """
    data = rated(data)
    if not len(data):
        return RatingHead.untrained(n_items, params.factors)
    item_features, user_features = _usable(item_features, n_items), _usable(user_features, data.n_users)
    blank = _blank(data, n_items, params.factors)
    if params.regularisation is None:
        head, objective = fit_tuned(data, blank, params, seed, progress, item_features, user_features)
    else:
        head, objective = fit_plain(data, blank, params, seed, progress, initial_factors)
    head = replace(head, objective=tuple(objective))
    if item_features is not None:
        head = _with_placed_items(head, item_features)
    if user_features is not None:
        head = _with_user_placement(head, data, user_features)
    return head


def _usable(features: Floats | None, rows: int) -> Floats | None:
    return checked(features, rows) if features is not None and np.any(features) else None


def _blank(data: Interactions, n_items: int, rank: int) -> RatingHead:
    """The head with the ratings' totals and nothing learned."""
    return replace(
        RatingHead.untrained(n_items, rank),
        mean=float(data.ratings.mean(dtype=np.float64)),
        spread=float(data.ratings.std(dtype=np.float64)),
        counts=np.bincount(data.items, minlength=n_items),
        sums=np.bincount(data.items, data.ratings, n_items).astype(np.float64),
        mean_shrinkage=float(len(data)),
    )


def _with_placed_items(head: RatingHead, features: Floats) -> RatingHead:
    vectors = np.column_stack([head.item_factors, head.item_biases])
    head, unrated = replace(head, item_placement=Placement.fit(features, head.counts, vectors)), head.counts == 0
    vectors[unrated] = head.place_items(features[unrated])
    return replace(head, item_factors=vectors[:, :-1].copy(), item_biases=vectors[:, -1].copy())


def _with_user_placement(head: RatingHead, data: Interactions, features: Floats) -> RatingHead:
    # A map that places nobody yet lets the fold-in read the features.
    empty = np.zeros((features.shape[1], head.rank + 1), np.float32)
    vectors = replace(head, user_placement=Placement(empty, empty[0])).fold_in(data, features)
    return replace(head, user_placement=Placement.fit(features, np.diff(data.starts), vectors))
