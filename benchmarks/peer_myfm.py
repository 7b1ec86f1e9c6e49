"""myFM's Bayesian SVD++ flipped (Rendle, Zhang and Koren, 2019), fitted by Gibbs sampling.

Its features are the user, the item, the items that the user rated and the users who rated the item.
"""

import io
from collections.abc import Callable
from contextlib import redirect_stderr

import numpy as np
from myfm import MyFMRegressor, RelationBlock
from scipy import sparse

from benchmarks.rating_splits import Split
from benchmarks.results import QUICK
from recsys_stream.schema.arrays import Doubles, Ints, Longs
from recsys_stream.schema.event import SECOND

RANK = 10
ITERATIONS = 10 if QUICK else 200
# myFM's own default: the prediction is the mean of all samples but the first five.
BURN_IN = 5
DAY = 86_400 * SECOND
# With times, each user has a feature for every period of these lengths. They are those of our user time bias.
PERIODS = (300 * SECOND, DAY, 30 * DAY)


class Peer:
    """The features of one split, ready to be fitted. `with_times` adds the day, and each user's own periods."""

    def __init__(self, split: Split, with_times: bool) -> None:
        train = split.train
        n_users = len(train.user_ids) + 1
        n_items = len(train.item_ids) + 1
        rated = sparse.csr_matrix((np.ones(len(train)), (train.users, train.items)), (n_users, n_items))
        sides = [_own_and_partners(rated), _own_and_partners(rated.T.tocsr())]
        periods = _time_features(split) if with_times else []
        times = sparse.hstack([sparse.csr_matrix((len(train) + len(split.test), 0)), *periods], "csr")
        self._train = times[: len(train)], train.ratings.astype(np.float64), _blocks(sides, train.users, train.items)
        self._test = times[len(train) :], _blocks(sides, *split.test_numbers())
        self._groups = [*(period.shape[1] for period in periods), n_users, n_items, n_items, n_users]

    def fit(self, iterations: int, on_sample: Callable[..., None] = lambda sample: None) -> None:
        def callback(iteration, sample, hyperparameters, history):
            on_sample(sample)
            return False, None

        model = MyFMRegressor(rank=RANK, random_seed=0)
        with redirect_stderr(io.StringIO()):  # Its progress bar cannot be turned off.
            model.fit(*self._train, n_iter=iterations, n_kept_samples=1, group_shapes=self._groups, callback=callback)

    def samples(self) -> Doubles:
        """Iterations × test rows: what each of the sampler's models predicts."""
        predicted = []
        self.fit(ITERATIONS, lambda sample: predicted.append(sample.predict_score(*self._test)))
        return np.array(predicted)


def predictions(split: Split, with_times: bool) -> Doubles:
    return Peer(split, with_times).samples()[BURN_IN:].mean(axis=0)


def _own_and_partners(rated: sparse.csr_matrix) -> sparse.csr_matrix:
    """Each row's one-hot id, beside its row of `rated` at unit length."""
    unit_rows = sparse.diags(np.maximum(rated.getnnz(axis=1), 1) ** -0.5) @ rated
    return sparse.hstack([sparse.eye(rated.shape[0]), unit_rows], "csr")


def _blocks(sides: list[sparse.csr_matrix], users: Ints, items: Ints) -> list[RelationBlock]:
    return [RelationBlock(column.tolist(), side) for column, side in zip((users, items), sides, strict=True)]


def _time_features(split: Split) -> list[sparse.csr_matrix]:
    """One-hot groups, each with the training rows and then the test rows."""
    users = np.concatenate([split.train.users, split.test_numbers()[0]])
    times = np.concatenate([split.train.times, split.test.times])
    return [_one_hot(times // DAY), *(_one_hot(np.column_stack([users, times // period])) for period in PERIODS)]


def _one_hot(keys: Longs) -> sparse.csr_matrix:
    distinct, codes = np.unique(keys, axis=0, return_inverse=True)
    return sparse.eye(len(distinct), format="csr")[codes]
