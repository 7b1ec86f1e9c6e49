"""ALS that tunes itself, by variational Bayes (Lim and Teh, 2007).

On ratings scaled to a variance of 1, r = α_u + (1 + s_u) β_i + p_u·q_i. A user's vector is (p, s, α) and an
item's is (q, β): the slope s lets each user follow the crowd more or less. Each half-sweep is a ridge solve per row
whose system also holds the other side's variances, which is what stops overfitting. The noise and both sides' priors
are estimated again after it, so there is no λ.
"""

from dataclasses import dataclass

import numpy as np

from recsys_stream.model.rating.prior_kernels import WHO_RANK
from recsys_stream.model.rating.priors import Regression, describe
from recsys_stream.model.rating.solver import Fixed, residuals, solve, table
from recsys_stream.numerics.blocks import ONE_BLOCK, Blocks, ByItem
from recsys_stream.numerics.sparse import SparseRows
from recsys_stream.schema.arrays import Doubles, Floats, Longs

_FACTOR_VARIANCE = 0.2
_BIAS_VARIANCE = 0.2
_FIRST_NOISE = 0.5
_FIRST_FACTORS = 0.35
_LEAST_NOISE = 1e-3
# The rows that a side's first covariance is worth, and the ratings that a user's usual noise is worth.
_COVARIANCE_ROWS = 20
_NOISE_RATINGS = 20


@dataclass(frozen=True)
class Matrix:
    """The ratings of this block's users, and those of its items. `total` counts all blocks' ratings."""

    by_user: SparseRows
    by_item: ByItem
    total: int

    @classmethod
    def of(cls, by_user: SparseRows, n_items: int, blocks: Blocks) -> "Matrix":
        by_item = ByItem.of(by_user, n_items, blocks)
        return cls(by_user, by_item, int(by_item.counts.sum()))


@dataclass
class Side:
    """Users or items. The prior of a row is normal, with the mean `features[row] @ weights` and `covariance`."""

    features: Floats
    regression: Regression
    weights: Floats
    covariance: Doubles
    vectors: Floats
    variances: Floats

    @classmethod
    def start(cls, features: Floats, counts: Longs, rank: int, size: int, blocks: Blocks) -> "Side":
        regression = Regression.of(features, counts, blocks)
        weights = np.zeros((features.shape[1], size), np.float32)
        return cls(features, regression, weights, _first_covariance(size), *(table(len(counts), rank) for _ in "ab"))

    def penalty(self, noise: float) -> Floats:
        return np.asarray(noise * np.linalg.inv(self.covariance), np.float32)

    def update(self, rows: SparseRows, fixed: Fixed, noise: float, own: slice = slice(None)) -> Floats:
        """Solve the `own` rows, and return their costs."""
        vectors = self.vectors[own]
        variances = self.variances[own]
        np.matmul(self.features[own], self.weights, out=vectors[:, : len(self.covariance)])
        costs = solve(rows, fixed, self.penalty(noise), vectors, variances)
        variances *= np.float32(noise)
        return costs

    def learn_prior(self, precisions: Floats) -> None:
        size = len(self.covariance)
        (rows, trust) = (self.regression.rows, self.regression.trust)
        self.weights = self.regression.fit(self.vectors[:, :size])
        errors = self.vectors[rows, :size] - self.regression.features @ self.weights
        scatter = errors.T * (trust * precisions[rows]) @ errors + np.diag(trust @ self.variances[rows, :size])
        scatter = self.regression.blocks.sum(scatter)
        trusted = self.regression.blocks.sum(trust.sum())
        self.covariance = (scatter + _COVARIANCE_ROWS * _first_covariance(size)) / (trusted + _COVARIANCE_ROWS)


def _first_covariance(size: int) -> Doubles:
    return np.diag(np.append(np.full(size - 1, _FACTOR_VARIANCE), _BIAS_VARIANCE))


class Posterior:
    """Everything that the sweeps estimate, for this block's users and all items."""

    def __init__(self, matrix: Matrix, places: Floats, rank: int, seed: int) -> None:
        self.blocks = matrix.by_item.blocks
        per_user = np.diff(matrix.by_user.starts)
        per_item = matrix.by_item.counts
        itself = SparseRows(np.arange(len(places) + 1), np.arange(len(places), dtype=np.int32), places[:0, 0])
        user_features = describe(matrix.by_user, places, per_user)
        item_features = describe(itself, places, per_item)
        self.users = Side.start(user_features, per_user, rank, rank + 1, self.blocks)
        self.items = Side.start(item_features, per_item, rank, rank, ONE_BLOCK)
        self.rank = rank
        self.noise = _FIRST_NOISE
        self._ones = np.ones(len(per_item), np.float32)
        self._start_items(matrix.by_user, per_item, seed)

    def _start_items(self, rows: SparseRows, counts: Longs, seed: int) -> None:
        """Factors start as who rated what, and biases as shrunk means."""
        mix = np.eye(WHO_RANK, self.rank - 1)
        mix[:, WHO_RANK:] = np.random.default_rng(seed).normal(0, WHO_RANK**-0.5, mix[:, WHO_RANK:].shape)
        vectors = self.items.vectors
        shrunk = counts + 1 / _BIAS_VARIANCE
        vectors[:, : self.rank - 1] = _FIRST_FACTORS * self.items.features[:, :WHO_RANK] @ mix
        vectors[:, self.rank - 1] = self.blocks.sum(np.bincount(rows.columns, rows.values, len(counts))) / shrunk
        vectors[:, self.rank] = 1

    def fixed_items(self) -> Fixed:
        biases = self.items.vectors[:, self.rank - 1].copy()
        return Fixed(self.items.vectors, self.items.variances, biases, self._ones, slope=1.0)

    def errors(self, rows: SparseRows) -> Floats:
        return residuals(rows, self.fixed_items(), self.users.vectors)

    def sweep(self, matrix: Matrix) -> None:
        self._update_items(matrix, self._update_users(matrix))

    def _update_users(self, matrix: Matrix) -> Floats:
        """Returns each user's precision: erratic raters count for less in what is learned about items."""
        costs = self.users.update(matrix.by_user, self.fixed_items(), self.noise)
        counts = np.diff(matrix.by_user.starts)
        usual = max(self.blocks.sum(costs.sum()) / matrix.total, _LEAST_NOISE)
        precisions = np.asarray((_NOISE_RATINGS + counts) / (_NOISE_RATINGS + costs / usual), np.float32)
        self.users.learn_prior(precisions)
        return precisions

    def _update_items(self, matrix: Matrix, precisions: Floats) -> None:
        vectors = self.users.vectors
        by_item = matrix.by_item
        vectors[:, self.rank - 1] += 1
        design, doubts, precisions = map(by_item.users, (vectors, self.users.variances, precisions))
        fixed = Fixed(design, doubts, design[:, self.rank].copy(), precisions)
        costs = self.items.update(by_item.rows, fixed, self.noise, by_item.items)
        by_item.share(self.items.vectors)
        by_item.share(self.items.variances)
        vectors[:, self.rank - 1] -= 1
        self.items.learn_prior(self._ones)
        self.noise = max(self.blocks.sum(float(costs.sum())) / matrix.total, _LEAST_NOISE)
