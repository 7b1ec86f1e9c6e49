"""Methods that Surprise also has, with the same settings: the time to fit and predict on one thread, and the RMSE.

Surprise's time starts from its own Trainset. Ours starts from the events, and includes building the histories.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import surprise
from threadpoolctl import threadpool_limits

from benchmarks.rating_splits import Split, ids_of
from benchmarks.results import Results
from benchmarks.timing import in_turns
from recsys_stream.methods import Method

ROUNDS = 3
MOVIELENS = "ml-latest-small"
MOVIETWEETINGS = "movietweetings-100k"


@dataclass(frozen=True)
class Case:
    data: str
    ours: Callable[[], Method]
    peer: Callable[[], surprise.AlgoBase]


def knn(side: str) -> Case:
    """On MovieLens, as Surprise's dense tables for MovieTweetings' 15,000 users would take over 10 GB."""
    options = {"name": "pearson_baseline", "user_based": side == "user", "min_support": 2, "shrinkage": 100}
    peer = partial(surprise.KNNBaseline, k=40, sim_options=options, verbose=False)
    return Case(MOVIELENS, partial(Method, f"{side}-knn", neighbours=40, min_support=2, shrinkage=100), peer)


def sgd(data: str, name: str, peer: Callable[..., surprise.AlgoBase], factors: int, rate: float) -> Case:
    """With Surprise's default settings."""
    ours = partial(Method, name, factors=factors, learning_rate=rate, regularisation=0.02, iterations=20, tolerance=0)
    return Case(data, ours, partial(peer, n_factors=factors, lr_all=rate, reg_all=0.02, random_state=0))


CASES = {
    "baseline": Case(
        MOVIELENS, partial(Method, "baseline", iterations=10), partial(surprise.BaselineOnly, verbose=False)
    ),
    "item-knn": knn("item"),
    "user-knn": knn("user"),
    "svd": sgd(MOVIELENS, "svd", surprise.SVD, factors=100, rate=0.005),
    # Surprise's SVD++ slows with the square of a history's length, so it gets the set with short histories.
    "svd++": sgd(MOVIETWEETINGS, "svd++", partial(surprise.SVDpp, cache_ratings=True), factors=20, rate=0.007),
}


def measure(results: Results, name: str, case: Case) -> None:
    split = Split.of(case.data)
    users, items = ids_of(split.test)
    frame = pd.DataFrame(zip(*ids_of(split.train), split.train.ratings.tolist(), strict=True))
    reader = surprise.Reader(rating_scale=(split.scale.low, split.scale.high))
    trainset = surprise.Dataset.load_from_df(frame, reader).build_full_trainset()
    predictions = {}

    def ours() -> None:
        predictions["ours"] = case.ours().fit(split.train).predict(users, items)

    def theirs() -> None:
        peer = case.peer().fit(trainset)
        predictions["Surprise"] = [peer.predict(user, item).est for user, item in zip(users, items, strict=True)]

    ours()  # This loads the kernels.
    our_seconds, their_seconds = in_turns(ours, theirs, rounds=ROUNDS, warm_up=False)
    results.record_text(f"{name} data", case.data)
    results.record(f"{name} ours", our_seconds, "s")
    results.record(f"{name} Surprise", their_seconds, "s")
    results.record_ratio(f"{name} ratio", their_seconds, our_seconds)
    for contender, predicted in predictions.items():
        results.record_score(f"{name} RMSE of {contender}", split.rmse(np.asarray(predicted)))


if __name__ == "__main__":
    os.environ["RECSYS_THREADS"] = "1"
    with Results("methods_speed") as results, threadpool_limits(1):
        for name, case in CASES.items():
            measure(results, name, case)
