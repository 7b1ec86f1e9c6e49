"""The rating head: its error and fitting time against myFM, its fold-in, and its memory on ten million ratings.

Run `python -m benchmarks.rating [accuracy] [myfm] [fold-in] [large]`; with no name, all run. myFM takes about a
minute. RECSYS_TEST_DATA names the folder of the real data sets.
"""

import sys
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from benchmarks import datasets
from benchmarks.timing import Row, medians, seconds, show
from recsys_stream import Recommender
from recsys_stream.datasets import power_law_events
from recsys_stream.model.rating import fit_rating_head
from recsys_stream.online.biases import live_biases, predict
from recsys_stream.online.history import interactions_of
from recsys_stream.params.rating import RatingParams
from recsys_stream.schema.arrays import Doubles, Ints
from recsys_stream.schema.event import SECOND
from recsys_stream.schema.scale import Scale
from recsys_stream.schema.table import EventTable

RMSE_GOALS = {"ml-latest-small": 0.800, "movietweetings-100k": 1.495}
MYFM_RANK, MYFM_ITERATIONS = 10, 200


@dataclass(frozen=True)
class Split:
    """The test rows are those whose position in the file is 4 modulo 5."""

    train: EventTable
    test: EventTable

    @classmethod
    def of(cls, name: str) -> "Split":
        events = datasets.load(name).events
        held_out = np.arange(len(events)) % 5 == 4
        return cls(events.take(~held_out), events.take(held_out))

    @property
    def scale(self) -> Scale:
        return Scale(float(self.train.ratings.min()), float(self.train.ratings.max()))

    def test_numbers(self) -> tuple[Ints, Ints]:
        """The test rows' users and items as the training rows number them. Unknown ones get the next number."""
        return (
            _renumber(self.test.user_ids, self.train.user_ids)[self.test.users],
            _renumber(self.test.item_ids, self.train.item_ids)[self.test.items],
        )

    def rmse(self, predicted: Doubles) -> float:
        errors = np.clip(predicted, self.scale.low, self.scale.high) - self.test.ratings
        return float(np.sqrt(np.mean(errors**2)))


def _renumber(ids: list[str], known: list[str]) -> Ints:
    numbers = {name: number for number, name in enumerate(known)}
    return np.array([numbers.get(name, len(known)) for name in ids], np.int32)


def head_rmse(split: Split) -> float:
    """The error through the fold-in and the prediction that the stream uses."""
    data, items = interactions_of(split.train)
    data = replace(data, starts=np.append(data.starts, len(data)))
    head = fit_rating_head(data, len(items), RatingParams(), seed=0)
    asked = split.test_numbers()[0], items.number(split.test.item_ids)[split.test.items], split.test.times
    return split.rmse(predict(head, live_biases(head, head.counts, head.sums), data, *asked, split.scale))


def ours(split: Split) -> tuple[float, float]:
    """The RMSE, and the seconds to fit."""
    rmse, (data, items) = head_rmse(split), interactions_of(split.train)
    (fitting,) = medians(lambda: fit_rating_head(data, len(items), RatingParams(), seed=0), repeats=3, warm_up=False)
    return rmse, fitting


def myfm_time_svd(split: Split) -> tuple[float, float]:
    """Bayesian timeSVD++ flipped: one-hot day, user and item, with each user's items and each item's users."""
    from myfm import MyFMRegressor, RelationBlock

    train, n_users, n_items = split.train, len(split.train.user_ids) + 1, len(split.train.item_ids) + 1
    rated = sparse.csr_matrix((np.ones(len(train)), (train.users, train.items)), (n_users, n_items))
    sides = [sparse.hstack([sparse.eye(m.shape[0]), _unit_rows(m)]).tocsr() for m in (rated, rated.T.tocsr())]
    days, numbers = np.unique(np.concatenate([train.times, split.test.times]) // (86_400 * SECOND), return_inverse=True)
    one_hot = sparse.eye(len(days), format="csr")[numbers]

    def blocks(*columns: Ints) -> list[RelationBlock]:
        return [RelationBlock(column.tolist(), side) for column, side in zip(columns, sides, strict=True)]

    model, groups = MyFMRegressor(rank=MYFM_RANK, random_seed=0), [len(days), n_users, n_items, n_items, n_users]
    inputs = one_hot[: len(train)], train.ratings.astype(np.float64), blocks(train.users, train.items)
    fitting = seconds(lambda: model.fit(*inputs, n_iter=MYFM_ITERATIONS, group_shapes=groups))
    return split.rmse(model.predict(one_hot[len(train) :], blocks(*split.test_numbers()))), fitting


def _unit_rows(matrix: sparse.csr_matrix) -> sparse.csr_matrix:
    return sparse.diags(np.maximum(matrix.getnnz(axis=1), 1) ** -0.5) @ matrix


def accuracy() -> None:
    for name in datasets.RATED:
        rmse, fitting = ours(Split.of(name))
        print(f"{name}: RMSE {rmse:.4f} (goal {RMSE_GOALS[name]:.3f}), fitted in {fitting:.2f} s")


def against_myfm() -> None:
    rows = []
    for name in datasets.RATED:
        split = Split.of(name)
        (rmse, fitting), (peer_rmse, peer_fitting) = ours(split), myfm_time_svd(split)
        (whole,) = medians(lambda train=split.train: Recommender().fit(train), repeats=1)
        rows.append(Row(f"{name}: head", fitting, peer_fitting, goal=20, note=f"RMSE {rmse:.4f}, peer {peer_rmse:.4f}"))
        rows.append(Row(f"{name}: whole fit", whole, peer_fitting, goal=5))
    show("Fitting, against myFM's Bayesian timeSVD++ flipped", rows)


def fold_in() -> None:
    data, items = interactions_of(datasets.load("ml-latest-small").events)
    head = fit_rating_head(data, len(items), RatingParams(), seed=0)
    batches = [data.between(first, min(first + 64, data.n_users)) for first in range(0, data.n_users, 64)]
    singles = [data.between(user, user + 1) for user in range(data.n_users)]
    times = medians(lambda: list(map(head.fold_in, batches)), lambda: list(map(head.fold_in, singles)))
    batched, alone = (1e6 * total / data.n_users for total in times)
    print(
        f"fold-in, {len(data) / data.n_users:.0f} ratings a user: {batched:.1f} µs in batches of 64, {alone:.0f} alone"
    )


def time_and_memory(work: Callable[[], object]) -> str:
    """The memory is the most that the work had allocated at once, beyond its input."""
    tracemalloc.start()
    elapsed, peak = seconds(work), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return f"{elapsed:.1f} s, {peak / 1e9:.2f} GB"


def large() -> None:
    data, items = interactions_of(power_law_events(10_000_000, 1_000_000, 50_000))
    cost = time_and_memory(lambda: fit_rating_head(data, len(items), RatingParams(), seed=0))
    print(f"10 million synthetic ratings, {data.n_users:,} users, {len(items):,} items: {cost}")


PARTS = {"accuracy": accuracy, "myfm": against_myfm, "fold-in": fold_in, "large": large}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(PARTS):
        sys.exit(f"There is no part {unknown.pop()!r}; choose from {', '.join(PARTS)}.")
    for part in sys.argv[1:] or PARTS:
        PARTS[part]()
