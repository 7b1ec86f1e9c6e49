"""Predicted ratings as they are served: the rating head's or item k-NN's, with what is known of new items and users."""

import numpy as np

from recsys_stream.model.classic.neighbour_table import NeighbourTable
from recsys_stream.model.rating import live_biases as biases
from recsys_stream.model.rating.head import USUAL_SHRINKAGE, rated
from recsys_stream.numerics.ridge import gather
from recsys_stream.ranking.attribute_prior import AttributePrior
from recsys_stream.ranking.scoring import Scorer
from recsys_stream.schema.arrays import Doubles, Floats, Ints, Longs, Records
from recsys_stream.schema.interactions import Interactions
from recsys_stream.schema.scale import Scale

# People tend to choose what they will rate as they usually do, and an unrated item gives little else to go by.
_OWN_MEAN_SHARE = 0.5


def predict(
    scorer: Scorer, data: Interactions, users: Ints, items: Ints, times: Longs | None, scale: Scale | None
) -> Doubles:
    """The rating of each of `items` by the matching one of `users`, who are positions in `data`. Item -1 is unknown."""
    model = scorer.model
    live = scorer.live_biases()
    if not model.rating.trained:
        return biases.predict(model.rating, live, data, users, items, times, scale)
    if model.neighbours is not None:
        ratings = _by_neighbours(scorer, model.neighbours, rated(data), users, items)
    else:
        ratings = biases.predict(model.rating, live, data, users, items, times, None)
        ratings += _from_features(scorer, data, users, items)
        if model.rating.item_variances is not None:  # Plain ALS keeps to its formula.
            ratings += _pull_of_own_mean(scorer, rated(data), users, items, ratings)
    return ratings if scale is None else ratings.clip(scale.low, scale.high)


def _from_features(scorer: Scorer, data: Interactions, users: Ints, items: Ints) -> Doubles:
    """What the item's description and the user's attributes add to p·q and the user's bias."""
    head = scorer.model.rating
    placed = scorer.placement.rating
    added = np.zeros(len(items))
    if placed is not head and (new := _at(head.counts, items) == 0).any():
        added[new] = np.vecdot(head.fold_in(data)[users[new], :-1], gather(placed.item_factors, items[new]))
    if (leanings := AttributePrior.of(scorer.model, data)) is not None:
        added += np.vecdot(leanings.rating[users, :-1], gather(placed.item_factors, items)) + leanings.rating[users, -1]
    return added


def _pull_of_own_mean(scorer: Scorer, data: Interactions, users: Ints, items: Ints, ratings: Doubles) -> Doubles:
    """For the items that the head has no rating of. It fades as theirs arrive."""
    head = scorer.model.rating
    mean = scorer.live_biases().mean
    counts = _at(scorer.statistics.rating_counts, items)
    if not (new := (_at(head.counts, items) == 0) & (np.diff(data.starts)[users] > 0)).any():
        return np.zeros(len(items))
    own = mean + _shrunk_means(data, data.ratings - np.float32(mean), USUAL_SHRINKAGE)[users]
    return np.asarray(new * _OWN_MEAN_SHARE * head.item_shrinkage / (head.item_shrinkage + counts) * (own - ratings))


def _by_neighbours(scorer: Scorer, table: NeighbourTable, data: Interactions, users: Ints, items: Ints) -> Doubles:
    """b_ui + Σ s (r_uj - b_uj) / Σ s, where the baseline b has the live mean and item biases."""
    live = scorer.live_biases()
    params = scorer.model.params.neighbours
    residuals = data.ratings - np.float32(live.mean) - live.items[data.items]
    user_biases = _shrunk_means(data, residuals, params.user_regularisation)
    near = table.weighted_means(data, residuals - user_biases[data.users()], users, items, params.neighbours)
    return np.asarray(live.mean + _at(live.items, items) + user_biases[users] + near)


def _shrunk_means(data: Interactions, values: Floats, shrinkage: float) -> Doubles:
    return np.bincount(data.users(), values, data.n_users) / np.maximum(np.diff(data.starts) + shrinkage, 1)


def _at(column: Records, items: Ints) -> Doubles:
    return gather(column[:, None], items)[:, 0]
