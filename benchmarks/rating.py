"""The RMSE of predicted ratings against myFM's. In each comparison, both sides have the same information."""

from typing import NamedTuple

import numpy as np

from benchmarks import datasets, peer_myfm
from benchmarks.rating_splits import Split, ids_of
from benchmarks.results import Results
from benchmarks.scores import paired, record, two_at_a_time
from recsys_stream import Recommender
from recsys_stream.evaluation.metrics import rating_scores
from recsys_stream.schema.arrays import Doubles
from recsys_stream.schema.event import SECOND

SITTING = 300 * SECOND


class Comparison(NamedTuple):
    """A data set, how it is split, and whether both sides are told when each test rating was given."""

    data: str
    condition: str
    by_time: bool
    with_times: bool

    def split(self) -> Split:
        return Split.by_time(self.data) if self.by_time else Split.of(self.data)


# myFM is slowest with times, so those start first.
COMPARISONS = [
    *(Comparison(data, "with times", by_time=False, with_times=True) for data in datasets.RATED),
    *(Comparison(data, "without times", by_time=False, with_times=False) for data in datasets.RATED),
    *(Comparison(data, "by time", by_time=True, with_times=False) for data in datasets.RATED),
]


def share_in_a_training_sitting(split: Split) -> float:
    """The share of the test ratings that lie within five minutes of a training rating by the same user."""
    near = [
        (np.abs(split.train.times[split.train.users == user] - time) <= SITTING).any()
        for user, time in zip(split.test_numbers()[0], split.test.times, strict=True)
    ]
    return float(np.mean(near))


def errors_in(comparison: Comparison) -> dict[str, Doubles]:
    split = comparison.split()
    times = split.test.times / SECOND if comparison.with_times else None
    predictions = {
        "mean": np.full(len(split.test), split.train.ratings.mean(dtype=np.float64)),
        "myFM": peer_myfm.predictions(split, comparison.with_times),
        "ours": Recommender().fit(split.train).predict(*ids_of(split.test), times),
    }
    return {contender: split.errors(predicted) for contender, predicted in predictions.items()}


def record_comparison(results: Results, comparison: Comparison, errors: dict[str, Doubles]) -> None:
    split = comparison.split()
    label = f"{comparison.data} {comparison.condition}"
    for contender, error in errors.items():
        record(results, f"{label}: {contender}", rating_scores(split.test.users, error).rmse)
    squares = errors["ours"] ** 2, errors["myFM"] ** 2
    record(results, f"{label}: difference", paired(split.test.users, *squares, lambda a, b: a**0.5 - b**0.5))
    if comparison.with_times:
        results.record_score(f"{comparison.data} in a sitting", 100 * share_in_a_training_sitting(split), decimals=0)
    if comparison.by_time:
        is_new = split.test_numbers()[0] == len(split.train.user_ids)
        results.record_score(f"{comparison.data} by new users", 100 * is_new.mean(), decimals=0)


if __name__ == "__main__":
    with Results("rating") as results:
        for comparison, errors in two_at_a_time(errors_in, COMPARISONS):
            record_comparison(results, comparison, errors)
