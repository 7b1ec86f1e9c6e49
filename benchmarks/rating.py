"""The RMSE of predicted ratings against myFM's. In each comparison, both sides have the same information."""

from concurrent.futures import ProcessPoolExecutor
from itertools import product
from multiprocessing import get_context
from typing import NamedTuple

import numpy as np

from benchmarks import datasets, peer_myfm
from benchmarks.rating_splits import Split, ids_of
from benchmarks.results import Results
from benchmarks.scores import paired, record
from recsys_stream import Recommender
from recsys_stream.evaluation.metrics import rating_scores
from recsys_stream.schema.arrays import Doubles
from recsys_stream.schema.event import SECOND

SITTING = 300 * SECOND


class Condition(NamedTuple):
    """How the ratings are split, and whether both sides are told when each test rating was given."""

    name: str
    by_time: bool
    with_times: bool


CONDITIONS = (
    Condition("with times", by_time=False, with_times=True),
    Condition("without times", by_time=False, with_times=False),
    Condition("by time", by_time=True, with_times=False),
)


def share_in_a_training_sitting(split: Split) -> float:
    """The share of the test ratings that lie within five minutes of a training rating by the same user."""
    near = [
        (np.abs(split.train.times[split.train.users == user] - time) <= SITTING).any()
        for user, time in zip(split.test_numbers()[0], split.test.times, strict=True)
    ]
    return float(np.mean(near))


def measure(results: Results, label: str, split: Split, with_times: bool, peer_predictions: Doubles) -> None:
    times = split.test.times / SECOND if with_times else None
    predictions = {
        "mean": np.full(len(split.test), split.train.ratings.mean(dtype=np.float64)),
        "myFM": peer_predictions,
        "ours": Recommender().fit(split.train).predict(*ids_of(split.test), times),
    }
    errors = {contender: split.errors(predicted) for contender, predicted in predictions.items()}
    for contender, error in errors.items():
        record(results, f"{label}: {contender}", rating_scores(split.test.users, error).rmse)
    squares = errors["ours"] ** 2, errors["myFM"] ** 2
    record(results, f"{label}: difference", paired(split.test.users, *squares, lambda a, b: a**0.5 - b**0.5))


def main() -> None:
    with Results("rating") as results, ProcessPoolExecutor(2, get_context("spawn")) as pool:
        runs = []
        for name, condition in product(datasets.RATED, CONDITIONS):
            split = Split.by_time(name) if condition.by_time else Split.of(name)
            runs.append((name, condition, split, pool.submit(peer_myfm.predictions, split, condition.with_times)))
        for name, condition, split, peer in runs:
            measure(results, f"{name} {condition.name}", split, condition.with_times, peer.result())
            if condition.with_times:
                results.record_score(f"{name} in a sitting", 100 * share_in_a_training_sitting(split), decimals=0)
            if condition.by_time:
                is_new = split.test_numbers()[0] == len(split.train.user_ids)
                results.record_score(f"{name} by new users", 100 * is_new.mean(), decimals=0)


if __name__ == "__main__":
    main()
