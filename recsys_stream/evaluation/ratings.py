"""How well held-out ratings are predicted."""

import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from recsys_stream.evaluation.groups import LENGTH_BANDS, USER_GROUPS, Group, grouped
from recsys_stream.evaluation.metrics import RatingScores, rating_scores, root_mean_square
from recsys_stream.evaluation.splits import Holdout
from recsys_stream.schema.arrays import Doubles, Longs
from recsys_stream.schema.event import SECOND, Kind
from recsys_stream.schema.progress import Progress, silent
from recsys_stream.schema.table import EventTable

GLOBAL_MEAN = "global mean"
_CURVE_SHARES = (0.1, 0.25, 0.5, 1.0)
_CURVE_SAMPLE = 100_000


class Predictor(Protocol):
    """The product's `Recommender`, or a method chosen by name."""

    def fit(self, events: EventTable, /) -> Any: ...

    def predict(self, users: Iterable[Any], items: Iterable[Any], timestamps: Iterable[Any], /) -> Doubles: ...


@dataclass(frozen=True)
class Seconds:
    fit: float
    predict: float


@dataclass(frozen=True)
class CurvePoint:
    ratings: int
    training_rmse: float
    held_out_rmse: float


@dataclass(frozen=True)
class RatingResults:
    """The groups' figures are RMSE."""

    trained_on: int
    held_out: int
    scores: dict[str, RatingScores]
    seconds: dict[str, Seconds]
    groups: list[Group]
    by_history_length: list[Group]


def evaluate_ratings(
    split: Holdout, contenders: Mapping[str, Callable[[], Predictor]], progress: Progress = silent
) -> RatingResults:
    known = split.train.ratings[split.train.kinds == Kind.RATING]
    errors: dict[str, Doubles] = {}
    seconds = {}
    for done, (name, make) in enumerate(contenders.items()):
        progress(f"Predicting ratings: {name}", done, len(contenders))
        errors[name], seconds[name] = _timed_errors(make, split)
    errors.setdefault(GLOBAL_MEAN, known.mean(dtype=np.float64) - split.test.ratings.astype(np.float64))
    scores = {name: rating_scores(split.test.users, error) for name, error in errors.items()}
    lengths = _history_lengths(split)
    squares = {name: error**2 for name, error in errors.items()}
    groups, bands = (grouped(edges, lengths, squares, power=0.5) for edges in (USER_GROUPS, LENGTH_BANDS))
    return RatingResults(len(known), len(split.test), scores, seconds, groups, bands)


def prediction_errors(predictor: Predictor, ratings: EventTable) -> Doubles:
    return predictor.predict(*_queries(ratings)) - ratings.ratings


def held_out_rmse(predictor: Predictor, split: Holdout) -> float:
    predictor.fit(split.train)
    return root_mean_square(prediction_errors(predictor, split.test))


def learning_curve(split: Holdout, make: Callable[[], Predictor], progress: Progress = silent) -> list[CurvePoint]:
    """Training and held-out error when only a random share of the training events is used."""
    draws = np.random.default_rng(0).random(len(split.train))
    points = []
    for done, share in enumerate(_CURVE_SHARES):
        progress("Training on parts of the data", done, len(_CURVE_SHARES))
        part = split.train.take(draws < share)
        predictor = make()
        rated = np.flatnonzero(part.kinds == Kind.RATING)
        if len(rated):
            held_out = held_out_rmse(predictor, Holdout(part, split.test))
            training = prediction_errors(predictor, part.take(rated[:: 1 + len(rated) // _CURVE_SAMPLE]))
            points.append(CurvePoint(len(rated), root_mean_square(training), held_out))
    return points


def _queries(ratings: EventTable) -> tuple[list[str], list[str], list[float]]:
    users = (ratings.user_ids[n] for n in ratings.users)
    items = (ratings.item_ids[n] for n in ratings.items)
    return list(users), list(items), (ratings.times / SECOND).tolist()


def _timed_errors(make: Callable[[], Predictor], split: Holdout) -> tuple[Doubles, Seconds]:
    # A small run first loads or compiles the kernels, which is no part of a method's time.
    held_out_rmse(make(), Holdout(split.train.take(slice(200)), split.test.take(slice(10))))
    predictor = make()
    questions = _queries(split.test)
    start = time.perf_counter()
    predictor.fit(split.train)
    fitted = time.perf_counter()
    errors = predictor.predict(*questions) - split.test.ratings
    return errors, Seconds(fitted - start, time.perf_counter() - fitted)


def _history_lengths(split: Holdout) -> Longs:
    counts = dict(zip(split.train.user_ids, np.bincount(split.train.users).tolist(), strict=True))
    return np.array([counts.get(user, 0) for user in split.test.user_ids])[split.test.users]
