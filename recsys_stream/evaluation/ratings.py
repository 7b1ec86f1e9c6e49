"""Scores rating prediction: each contender is fitted on four fifths of the ratings, and predicts the rest."""

import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from recsys_stream.evaluation.groups import LENGTH_BANDS, USER_GROUPS, Group, grouped
from recsys_stream.evaluation.metrics import RatingScores, rating_scores, root_mean_square
from recsys_stream.evaluation.splits import RatingSplit
from recsys_stream.schema.arrays import Doubles, Longs
from recsys_stream.schema.event import SECOND, Kind
from recsys_stream.schema.progress import Progress, silent
from recsys_stream.schema.table import EventTable

GLOBAL_MEAN = "global mean"

# The learning curve trains on these shares of the training events.
_CURVE_SHARES = (0.1, 0.25, 0.5, 1.0)
# Its training error is measured on at most this many ratings, to bound the time.
_CURVE_SAMPLE = 100_000


class Predictor(Protocol):
    """Anything that predicts ratings: a `Recommender`, or a classic `Method`."""

    def fit(self, events: EventTable, /) -> Any:
        """Train on these events."""

    def predict(self, users: Iterable[Any], items: Iterable[Any], timestamps: Iterable[Any], /) -> Doubles:
        """Return the predicted rating for each user, item and time in seconds."""


@dataclass(frozen=True)
class Seconds:
    """How long a contender took to fit, and to predict all the held-out ratings."""

    fit: float
    predict: float


@dataclass(frozen=True)
class CurvePoint:
    """One point of a learning curve: the errors of a model that was trained on this many `ratings`."""

    ratings: int
    training_rmse: float
    held_out_rmse: float


@dataclass(frozen=True)
class RatingResults:
    """Every contender's errors and times. `trained_on` and `held_out` count ratings. The groups' figures are RMSE."""

    trained_on: int
    held_out: int
    scores: dict[str, RatingScores]
    seconds: dict[str, Seconds]
    groups: list[Group]
    by_history_length: list[Group]


def evaluate_ratings(
    split: RatingSplit, contenders: Mapping[str, Callable[[], Predictor]], progress: Progress = silent
) -> RatingResults:
    """Fit and score each contender, and the global mean as a baseline. Each is given as a function that makes it."""
    training_ratings = split.train.ratings[split.train.kinds == Kind.RATING]
    errors: dict[str, Doubles] = {}
    seconds = {}
    for done, (name, make) in enumerate(contenders.items()):
        progress(f"Predicting ratings: {name}", done, len(contenders))
        errors[name], seconds[name] = _timed_errors(make, split)
    if GLOBAL_MEAN not in errors:
        errors[GLOBAL_MEAN] = training_ratings.mean(dtype=np.float64) - split.test.ratings.astype(np.float64)
    lengths = _history_lengths(split)
    squared_errors = {name: error**2 for name, error in errors.items()}
    return RatingResults(
        trained_on=len(training_ratings),
        held_out=len(split.test),
        scores={name: rating_scores(split.test.users, error) for name, error in errors.items()},
        seconds=seconds,
        groups=grouped(USER_GROUPS, lengths, squared_errors, power=0.5),
        by_history_length=grouped(LENGTH_BANDS, lengths, squared_errors, power=0.5),
    )


def prediction_errors(predictor: Predictor, ratings: EventTable) -> Doubles:
    """Return predicted minus true rating, for each of these rating events."""
    return predictor.predict(*_queries(ratings)) - ratings.ratings


def held_out_rmse(predictor: Predictor, split: RatingSplit) -> float:
    """Fit the predictor on the training part, and return its RMSE on the test part."""
    predictor.fit(split.train)
    return root_mean_square(prediction_errors(predictor, split.test))


def learning_curve(split: RatingSplit, make: Callable[[], Predictor], progress: Progress = silent) -> list[CurvePoint]:
    """Measure training and held-out error when only a random share of the training events is used."""
    draws = np.random.default_rng(0).random(len(split.train))
    points = []
    for done, share in enumerate(_CURVE_SHARES):
        progress("Training on parts of the data", done, len(_CURVE_SHARES))
        part = split.train.take(draws < share)
        rated = np.flatnonzero(part.kinds == Kind.RATING)
        if not len(rated):
            continue
        predictor = make()
        held_out = held_out_rmse(predictor, RatingSplit(part, split.test))
        sample = part.take(rated[:: 1 + len(rated) // _CURVE_SAMPLE])
        training = root_mean_square(prediction_errors(predictor, sample))
        points.append(CurvePoint(ratings=len(rated), training_rmse=training, held_out_rmse=held_out))
    return points


def _queries(ratings: EventTable) -> tuple[list[str], list[str], list[float]]:
    """Return the arguments of `Predictor.predict` for these events: user ids, item ids and times in seconds."""
    users = (ratings.user_ids[n] for n in ratings.users)
    items = (ratings.item_ids[n] for n in ratings.items)
    return list(users), list(items), (ratings.times / SECOND).tolist()


def _timed_errors(make: Callable[[], Predictor], split: RatingSplit) -> tuple[Doubles, Seconds]:
    """Fit a new predictor, and return its errors on the test part and the time that it took."""
    # A small run first loads or compiles the kernels, which is no part of a method's time.
    held_out_rmse(make(), RatingSplit(split.train.take(slice(200)), split.test.take(slice(10))))
    predictor = make()
    queries = _queries(split.test)
    start = time.perf_counter()
    predictor.fit(split.train)
    fitted = time.perf_counter()
    errors = predictor.predict(*queries) - split.test.ratings
    return errors, Seconds(fit=fitted - start, predict=time.perf_counter() - fitted)


def _history_lengths(split: RatingSplit) -> Longs:
    """Return, for each held-out rating, how many training events its user has."""
    counts = dict(zip(split.train.user_ids, np.bincount(split.train.users).tolist(), strict=True))
    length_by_test_user = np.array([counts.get(user, 0) for user in split.test.user_ids])
    return length_by_test_user[split.test.users]
