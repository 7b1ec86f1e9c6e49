"""Each method that Surprise also has, with the same settings: RMSE, and the time to fit and predict.

Run `python -m benchmarks.methods [WORD ...]` for the cases whose names hold one of the words; with none, all run,
which takes about three minutes and several GB, mostly Surprise's. "large" is item-item k-NN on ten million ratings.
Surprise's time starts from its own Trainset. Ours starts from the events, and includes building the histories.
"""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import surprise

from benchmarks import datasets
from benchmarks.rating import Split, time_and_memory
from benchmarks.timing import Row, clock, medians, show
from recsys_stream.datasets import power_law_events
from recsys_stream.methods import Method
from recsys_stream.schema.table import EventTable

TOLERATED_RMSE = 0.003


@dataclass(frozen=True)
class Case:
    name: str
    ours: Callable[[], Method]
    peer: Callable[[], Any]
    goal: float
    only: str | None = None


def knn(side: str, peer: type, similarity: str, prediction: str, only: str | None = None) -> Case:
    corrected = similarity == "bias-corrected"
    settings = {"min_support": 2 if corrected else 1, "shrinkage": 100 if corrected else 0}
    ours = partial(Method, f"{side}-knn", neighbours=40, similarity=similarity, prediction=prediction, **settings)
    options = {"name": "pearson_baseline" if corrected else similarity, "user_based": side == "user", **settings}
    theirs = partial(peer, k=40, sim_options=options, verbose=False)
    return Case(f"{side}-knn {similarity}, {prediction}", ours, theirs, 10, only)


def sgd(name: str, peer: Callable[..., Any], factors: int, rate: float, goal: float) -> Case:
    ours = partial(Method, name, factors=factors, learning_rate=rate, regularisation=0.02, iterations=20, tolerance=0)
    return Case(name, ours, partial(peer, n_factors=factors, lr_all=rate, reg_all=0.02, random_state=0), goal)


NEIGHBOURS = [
    (surprise.KNNBasic, "pearson", "weighted"),
    (surprise.KNNWithMeans, "pearson", "mean-corrected"),
    (surprise.KNNBaseline, "bias-corrected", "bias-corrected"),
]
CASES = [
    Case("baseline", partial(Method, "baseline", iterations=10), partial(surprise.BaselineOnly, verbose=False), 3),
    *(knn("item", *variant) for variant in NEIGHBOURS),
    # Surprise's cosine divides by zero on MovieTweetings, whose scale starts at 0.
    knn("item", surprise.KNNBasic, "cosine", "weighted", only="ml-latest-small"),
    # Surprise's dense tables for MovieTweetings' 15,000 users would take over 10 GB.
    *(knn("user", *variant, only="ml-latest-small") for variant in NEIGHBOURS),
    sgd("svd", surprise.SVD, 100, 0.005, 3),
    sgd("svd++", partial(surprise.SVDpp, cache_ratings=True), 20, 0.007, 10),
]


def ids_of(events: EventTable) -> tuple[list[str], list[str]]:
    return [events.user_ids[n] for n in events.users], [events.item_ids[n] for n in events.items]


def compare(case: Case, split: Split) -> Row:
    users, items = ids_of(split.test)
    frame = pd.DataFrame(dict(zip("uir", (*ids_of(split.train), split.train.ratings.tolist()), strict=True)))
    reader = surprise.Reader(rating_scale=(split.scale.low, split.scale.high))
    trainset = surprise.Dataset.load_from_df(frame, reader).build_full_trainset()

    rmse = split.rmse(case.ours().fit(split.train).predict(users, items))
    (time,) = medians(lambda: case.ours().fit(split.train).predict(users, items), repeats=3, warm_up=False)
    start, peer = clock(), case.peer().fit(trainset)
    estimates = np.array([peer.predict(user, item).est for user, item in zip(users, items, strict=True)])
    peer_time, peer_rmse = clock() - start, split.rmse(estimates)
    verdict = "" if rmse <= peer_rmse + TOLERATED_RMSE else " WORSE"
    return Row(case.name, time, peer_time, goal=case.goal, note=f"RMSE {rmse:.4f}, peer {peer_rmse:.4f}{verdict}")


def large() -> None:
    events = power_law_events(10_000_000, 200_000, 50_000)
    cost = time_and_memory(lambda: Method("item-knn").fit(events))
    print(f"item-knn, 10 million synthetic ratings of {len(events.item_ids):,} items: {cost}")


def main(words: list[str]) -> None:
    for name in datasets.RATED:
        cases = [case for case in CASES if case.only in (None, name) and any(word in case.name for word in words)]
        if cases:
            split = Split.of(name)
            show(f"Fit and predict on {name}, against Surprise", [compare(case, split) for case in cases])
    if any(word in "large" for word in words):
        large()


if __name__ == "__main__":
    main(sys.argv[1:] or [""])
