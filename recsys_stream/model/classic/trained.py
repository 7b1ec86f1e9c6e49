"""Train a classic method by its name, and rank items with the result. Users and items are numbers here, not ids."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from recsys_stream.errors import InputError
from recsys_stream.model.classic.baseline import fit_baseline
from recsys_stream.model.classic.descent import fit_descent
from recsys_stream.model.classic.factors import Factors
from recsys_stream.model.classic.neighbour_table import NeighbourTable, fit_neighbour_table
from recsys_stream.model.classic.neighbours import Neighbours
from recsys_stream.model.classic.sgd import fit_sgd
from recsys_stream.model.rating import fit_rating_head
from recsys_stream.model.rating.head import rated
from recsys_stream.numerics.topk import top_k
from recsys_stream.params import methods
from recsys_stream.params.ranking import RankingParams
from recsys_stream.params.rating import RatingParams
from recsys_stream.schema.arrays import Floats, Ints
from recsys_stream.schema.interactions import Interactions
from recsys_stream.state.weights import Weighting


class _ItemKnn(NamedTuple):
    """Item k-NN as it ranks: the neighbours, and what gives each history row its weight."""

    table: NeighbourTable
    weighting: Weighting


@dataclass(frozen=True)
class TrainedMethod:
    """A trained method, with the histories that it learned from."""

    data: Interactions
    predictor: Factors | Neighbours | None
    """What predicts ratings. It is None where item k-NN was trained on events that have none."""
    item_knn: _ItemKnn | None
    """Item k-NN ranks by this. Every other method ranks by its predicted ratings."""
    eventless: Ints
    """The items without events, which are never listed."""
    tie_order: Ints
    """Each item's rank by popularity."""

    @classmethod
    def fit(
        cls,
        name: str,
        params: methods.MethodParams,
        data: Interactions,
        n_items: int,
        seed: int,
        initial: Floats | None,
    ) -> "TrainedMethod":
        """Train the method `name`. `initial` are item factors to start from."""
        ratings = rated(data)
        counts = np.bincount(data.items, minlength=n_items)
        if name == "knn":
            # Compare whichever there are fewer of. Without ratings, only items can be compared.
            users_are_fewer = np.count_nonzero(np.diff(data.starts)) < np.count_nonzero(counts)
            name = "user-knn" if len(ratings) and users_are_fewer else "item-knn"
        item_knn = None
        if name == "item-knn" and isinstance(params, methods.NeighbourParams) and len(data):
            weighting = Weighting.of(data, RankingParams())
            item_knn = _ItemKnn(fit_neighbour_table(data, weighting.weigh(data), n_items, params), weighting)
        elif not len(ratings):
            raise InputError(f"method {name} needs ratings, and the events have none; item-knn needs only events")
        return cls(
            data=data,
            predictor=_fit_predictor(name, params, ratings, n_items, seed, initial) if len(ratings) else None,
            item_knn=item_knn,
            eventless=np.flatnonzero(counts == 0).astype(np.int32),
            tie_order=np.argsort(np.argsort(-counts, kind="stable")).astype(np.int32),
        )

    def top(self, user: int, k: int) -> tuple[Ints, Floats]:
        """The user's best k unseen items and their scores. Ties go to the more popular."""
        history = self.data.between(user, user + 1)
        n_items = len(self.tie_order)
        if self.item_knn is not None:
            weights = self.item_knn.weighting.weigh(history)
            scores = self.item_knn.table.scores(history, weights, n_items)[0]
        else:
            assert self.predictor is not None
            users = np.full(n_items, user, np.int32)
            scores = self.predictor.predict(users, np.arange(n_items, dtype=np.int32)).astype(np.float32)
        scores[history.items] = -np.inf
        scores[self.eventless] = -np.inf
        items = top_k(scores, min(k, n_items), self.tie_order)
        return items, scores[items]


def _fit_predictor(
    name: str, params: methods.MethodParams, ratings: Interactions, n_items: int, seed: int, initial: Floats | None
) -> Factors | Neighbours:
    """The type of `params` chooses the trainer, and `name` its variant."""
    match params:
        case methods.AlsParams():
            plain = RatingParams(
                factors=params.factors,
                sweeps=params.iterations,
                regularisation=params.regularisation,
                biases=name == "biased-als",
                centred=params.centred,
                tolerance=params.tolerance,
            )
            return Factors.of_head(fit_rating_head(ratings, n_items, plain, seed, initial_factors=initial), ratings)
        case methods.DescentParams():
            return fit_descent(ratings, n_items, params, seed, initial)
        case methods.SgdParams():
            return fit_sgd(ratings, n_items, params, implicit=name != "svd", seed=seed, initial=initial)
        case _ if initial is not None:
            raise InputError(f"method {name} takes no initial factors")
        case methods.SelfTuningParams():
            head = fit_rating_head(ratings, n_items, RatingParams(factors=params.factors), seed)
            return Factors.of_head(head, ratings)
        case methods.NeighbourParams():
            return Neighbours.fit(ratings, n_items, params, of_items=name == "item-knn")
        case methods.BaselineParams():
            return fit_baseline(ratings, n_items, params)
    # The global mean is the baseline before its first iteration.
    return fit_baseline(ratings, n_items, methods.BaselineParams(iterations=0))
