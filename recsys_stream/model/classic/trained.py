"""From a method's name to its trainer, and from what that learns to lists."""

from dataclasses import dataclass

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


@dataclass(frozen=True)
class TrainedMethod:
    """A method and the histories that it learned from. Item-item k-NN has a `table`, and needs no ratings."""

    data: Interactions
    predictor: Factors | Neighbours | None
    table: tuple[NeighbourTable, Weighting] | None
    unused: Ints
    order: Ints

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
        """`initial` are the item factors to start from."""
        ratings = rated(data)
        counts = np.bincount(data.items, minlength=n_items)
        table = None
        if name == "knn":
            users_are_fewer = len(ratings) and np.count_nonzero(np.diff(data.starts)) < np.count_nonzero(counts)
            name = "user-knn" if users_are_fewer else "item-knn"
        if name == "item-knn" and isinstance(params, methods.NeighbourParams) and len(data):
            weighting = Weighting.of(data, RankingParams())
            table = fit_neighbour_table(data, weighting.weigh(data), n_items, params), weighting
        elif not len(ratings):
            raise InputError(f"method {name} needs ratings, and the events have none; item-knn needs only events")
        predictor = _predictor(name, params, ratings, n_items, seed, initial) if len(ratings) else None
        by_popularity = np.argsort(np.argsort(-counts, kind="stable")).astype(np.int32)
        return cls(data, predictor, table, np.flatnonzero(counts == 0).astype(np.int32), by_popularity)

    def top(self, user: int, k: int) -> tuple[Ints, Floats]:
        """The user's best unseen items and their scores. Ties go to the more popular."""
        history = self.data.between(user, user + 1)
        n_items = len(self.order)
        if self.table is not None:
            table, weighting = self.table
            scores = table.scores(history, weighting.weigh(history), n_items)[0]
        else:
            assert self.predictor is not None
            pairs = np.full(n_items, user, np.int32), np.arange(n_items, dtype=np.int32)
            scores = self.predictor.predict(*pairs).astype(np.float32)
        scores[history.items] = scores[self.unused] = -np.inf
        items = top_k(scores, min(k, n_items), self.order)
        return items, scores[items]


def _predictor(
    name: str, params: methods.MethodParams, ratings: Interactions, n_items: int, seed: int, initial: Floats | None
) -> Factors | Neighbours:
    match params:
        case methods.AlsParams(factors, regularisation, centred, iterations, tolerance):
            plain = RatingParams(factors, iterations, regularisation, name == "biased-als", centred, tolerance)
            return Factors.of_head(fit_rating_head(ratings, n_items, plain, seed, initial_factors=initial), ratings)
        case methods.DescentParams():
            return fit_descent(ratings, n_items, params, seed, initial)
        case methods.SgdParams():
            return fit_sgd(ratings, n_items, params, name != "svd", seed, initial)
        case _ if initial is not None:
            raise InputError(f"method {name} takes no initial factors")
        case methods.SelfTuningParams(factors):
            return Factors.of_head(fit_rating_head(ratings, n_items, RatingParams(factors), seed), ratings)
        case methods.NeighbourParams():
            return Neighbours.fit(ratings, n_items, params, of_items=name == "item-knn")
        case methods.BaselineParams():
            return fit_baseline(ratings, n_items, params)
    return fit_baseline(ratings, n_items, methods.BaselineParams(iterations=0))
