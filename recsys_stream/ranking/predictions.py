"""Predicted ratings as they are served: the rating head's, with the live biases and two cold-start corrections.

    rating(u, i) = μ + b_i + b_u + p_u · q_i + time biases

Item descriptions and user attributes stand in for the factors that the head lacks. For an item that the head has no
rating of, the prediction also moves towards the user's own mean rating. In every function here, prediction n is for
`items[n]` by `users[n]`, who is a position in `data`. Item -1 is unknown.
"""

import numpy as np

from recsys_stream.model.rating import live_biases
from recsys_stream.model.rating.head import USUAL_SHRINKAGE, rated
from recsys_stream.numerics.ridge import gather
from recsys_stream.ranking.attribute_prior import AttributePrior
from recsys_stream.ranking.scoring_state import ScoringState
from recsys_stream.schema.arrays import Doubles, Floats, Ints, Longs, Records
from recsys_stream.schema.interactions import Interactions
from recsys_stream.schema.scale import Scale

# How far the prediction for an item with no ratings moves towards the user's mean. People tend to choose what they
# will rate as they usually do, and such an item gives little else to go by. Halfway is a judgement.
_OWN_MEAN_SHARE = 0.5


def predict_by_live_biases(
    state: ScoringState, data: Interactions, users: Ints, items: Ints, times: Longs | None, scale: Scale | None
) -> Doubles:
    """The formula without the corrections. It also serves before the rating head is trained, from biases alone."""
    return live_biases.predict(state.model.rating, state.live_biases(), data, users, items, times, scale)


def predict_by_rating_head(
    state: ScoringState, data: Interactions, users: Ints, items: Ints, times: Longs | None
) -> Doubles:
    """The trained rating head's predictions with both corrections, unclipped."""
    ratings = predict_by_live_biases(state, data, users, items, times, scale=None)
    ratings += _from_features(state, data, users, items)
    is_plain_als = state.model.rating.item_variances is None
    if not is_plain_als:  # Plain ALS keeps to its textbook formula.
        ratings += _pull_towards_own_mean(state, rated(data), users, items, ratings)
    return ratings


def shrunk_user_means(data: Interactions, values: Floats, shrinkage: float) -> Doubles:
    """[users]: the mean of `values` over each user's rows, as if they had `shrinkage` more rows with the value 0."""
    sums = np.bincount(data.users(), values, data.n_users)
    return sums / np.maximum(np.diff(data.starts) + shrinkage, 1)


def values_at(column: Records, items: Ints) -> Doubles:
    """`column[items]`, with 0 for an item that is unknown or past the column's end."""
    return gather(column[:, None], items)[:, 0]


def _from_features(state: ScoringState, data: Interactions, users: Ints, items: Ints) -> Doubles:
    """What the item's description and the user's attributes add to p · q and to the user's bias."""
    head = state.model.rating
    with_described = state.live_factors.rating
    added = np.zeros(len(items))
    if with_described is not head:
        is_unrated = values_at(head.counts, items) == 0
        if is_unrated.any():
            user_factors = head.fold_in(data)[users[is_unrated], :-1]
            added[is_unrated] = np.vecdot(user_factors, gather(with_described.item_factors, items[is_unrated]))
    prior = AttributePrior.of(state.model, data)
    if prior is not None:
        item_factors = gather(with_described.item_factors, items)
        added += np.vecdot(prior.rating[users, :-1], item_factors) + prior.rating[users, -1]
    return added


def _pull_towards_own_mean(
    state: ScoringState, data: Interactions, users: Ints, items: Ints, ratings: Doubles
) -> Doubles:
    """What to add to `ratings` for the items that the head has no rating of. It fades as their live ratings arrive."""
    head = state.model.rating
    is_unrated = values_at(head.counts, items) == 0
    user_has_ratings = np.diff(data.starts)[users] > 0
    applies = is_unrated & user_has_ratings
    if not applies.any():
        return np.zeros(len(items))
    mean = state.live_biases().mean
    own_means = mean + shrunk_user_means(data, data.ratings - np.float32(mean), USUAL_SHRINKAGE)[users]
    live_counts = values_at(state.statistics.rating_counts, items)
    shares = applies * _OWN_MEAN_SHARE * head.item_shrinkage / (head.item_shrinkage + live_counts)
    return np.asarray(shares * (own_means - ratings))
