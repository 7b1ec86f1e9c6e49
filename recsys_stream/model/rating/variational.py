"""The sweeps of the self-tuning rating head: ALS by variational Bayes.

After Lim and Teh, "Variational Bayesian Approach to Movie Rating Prediction", 2007. On ratings that are scaled to a
mean of 0 and a variance of 1,

    r = α_u + (1 + s_u) β_i + p_u·q_i + noise

A user's vector is (p, s, α) and an item's is (q, β), so β is also the last of the `rank` factors. The slope s lets each
user follow the crowd more or less.

Each half-sweep is a ridge solve for each row. Its system also holds the other side's variances, which is what stops
overfitting. The noise and both sides' priors are estimated again as the sweeps go, so there is no λ.
"""

from dataclasses import dataclass

import numpy as np

from recsys_stream.model.rating.priors import EMBEDDING_SIZE, Regression, features_of
from recsys_stream.model.rating.solver import FixedSide, padded_zeros, residuals, solve
from recsys_stream.numerics.blocks import ONE_BLOCK, Blocks, Transposed
from recsys_stream.numerics.sparse import SparseRows
from recsys_stream.schema.arrays import Doubles, Floats, Longs

# These constants were chosen on validation splits of ml-latest-small and MovieTweetings.
# Where the estimates start: the prior variance of a factor and of a bias, the noise variance, and the items' factors
# as a multiple of their embeddings.
_FACTOR_VARIANCE = 0.2
_BIAS_VARIANCE = 0.2
_FIRST_NOISE = 0.5
_FIRST_FACTORS = 0.35
# The least noise variance, so that ratings that can be fitted exactly still leave a penalty.
_LEAST_NOISE = 1e-3
# The strength, in rows, of the prior that shrinks a side's covariance towards its first one.
_COVARIANCE_ROWS = 20
# The strength, in ratings, of the prior that shrinks a user's noise towards the average user's.
_NOISE_RATINGS = 20


@dataclass(frozen=True)
class RatingMatrix:
    """The ratings of this block's users, and those of the items that it solves. `total` counts all blocks' ratings."""

    by_user: SparseRows
    by_item: Transposed
    total: int

    @classmethod
    def of(cls, by_user: SparseRows, n_items: int, blocks: Blocks) -> "RatingMatrix":
        """Arrange this block's ratings both ways."""
        by_item = Transposed.of(by_user, n_items, blocks)
        return cls(by_user, by_item, total=int(by_item.counts.sum()))


@dataclass
class Side:
    """The estimates for the users, or for the items.

    A row's prior is normal, with the mean `features[row] @ prior_map` and the `covariance`. Its posterior is normal
    too, with the mean `vectors[row]` and the `variances[row]`.
    """

    features: Floats
    regression: Regression
    prior_map: Floats
    covariance: Doubles
    vectors: Floats
    variances: Floats

    @classmethod
    def start(cls, features: Floats, counts: Longs, rank: int, size: int, blocks: Blocks) -> "Side":
        """A side with vectors of zeros, of which `size` numbers are learned. `counts` are its rows' ratings."""
        return cls(
            features=features,
            regression=Regression.of(features, counts, blocks),
            prior_map=np.zeros((features.shape[1], size), np.float32),
            covariance=_first_covariance(size),
            vectors=padded_zeros(len(counts), rank),
            variances=padded_zeros(len(counts), rank),
        )

    def penalty(self, noise: float) -> Floats:
        """The ridge penalty that the prior amounts to, at this noise variance."""
        return np.asarray(noise * np.linalg.inv(self.covariance), np.float32)

    def update(self, rows: SparseRows, fixed: FixedSide, noise: float, own: slice = slice(None)) -> Floats:
        """Solve for the posterior of the `own` rows, whose ratings are `rows`. Returns each one's cost."""
        vectors = self.vectors[own]
        variances = self.variances[own]
        np.matmul(self.features[own], self.prior_map, out=vectors[:, : len(self.covariance)])
        costs = solve(rows, fixed, self.penalty(noise), vectors, variances)
        variances *= np.float32(noise)
        return costs

    def learn_prior(self, precisions: Floats) -> None:
        """Estimate the prior's map and covariance again from the posterior. `precisions` weigh the rows."""
        size = len(self.covariance)
        rows = self.regression.rows
        trust = self.regression.trust
        blocks = self.regression.blocks
        self.prior_map = self.regression.fit(self.vectors[:, :size])
        errors = self.vectors[rows, :size] - self.regression.features @ self.prior_map
        own_scatter = errors.T * (trust * precisions[rows]) @ errors + np.diag(trust @ self.variances[rows, :size])
        scatter = blocks.sum(own_scatter)
        total_trust = blocks.sum(trust.sum())
        self.covariance = (scatter + _COVARIANCE_ROWS * _first_covariance(size)) / (total_trust + _COVARIANCE_ROWS)


def _first_covariance(size: int) -> Doubles:
    return np.diag(np.append(np.full(size - 1, _FACTOR_VARIANCE), _BIAS_VARIANCE))


class Posterior:
    """Everything that the sweeps estimate, for this block's users and all items.

    Column `rank - 1` of the vectors holds a user's s and an item's β. Column `rank` holds a user's α and, for an
    item, the constant 1 that multiplies it.
    """

    def __init__(self, matrix: RatingMatrix, embeddings: Floats, rank: int, seed: int) -> None:
        self.blocks = matrix.by_item.blocks
        self.rank = rank
        self.noise = _FIRST_NOISE
        by_user = matrix.by_user
        per_user = np.diff(by_user.starts)
        per_item = matrix.by_item.counts
        n_items = len(per_item)
        user_features = features_of(by_user.starts, by_user.columns, embeddings, per_user)
        # An item's features come from one embedding, its own.
        item_features = features_of(np.arange(n_items + 1), np.arange(n_items, dtype=np.int32), embeddings, per_item)
        self.users = Side.start(user_features, per_user, rank, size=rank + 1, blocks=self.blocks)
        # Every block has all items, so their prior needs no exchange.
        self.items = Side.start(item_features, per_item, rank, size=rank, blocks=ONE_BLOCK)
        self._item_weights = np.ones(n_items, np.float32)
        self._start_items(by_user, per_item, seed)

    def sweep(self, matrix: RatingMatrix) -> None:
        """Update every user, then every item, and with them both priors and the noise."""
        precisions = self._update_users(matrix)
        self._update_items(matrix, precisions)

    def errors(self, by_user: SparseRows) -> Floats:
        """Each rating less its prediction."""
        return residuals(by_user, self._fixed_items(), self.users.vectors)

    def _start_items(self, by_user: SparseRows, counts: Longs, seed: int) -> None:
        """Factors start as the items' embeddings, and biases as their shrunk mean ratings."""
        # Factors beyond the embedding's size start as random mixtures of it.
        mix = np.eye(EMBEDDING_SIZE, self.rank - 1)
        beyond = mix[:, EMBEDDING_SIZE:]
        beyond[:] = np.random.default_rng(seed).normal(0, EMBEDDING_SIZE**-0.5, beyond.shape)
        sums = self.blocks.sum(np.bincount(by_user.columns, by_user.values, len(counts)))
        vectors = self.items.vectors
        vectors[:, : self.rank - 1] = _FIRST_FACTORS * self.items.features[:, :EMBEDDING_SIZE] @ mix
        vectors[:, self.rank - 1] = sums / (counts + 1 / _BIAS_VARIANCE)
        vectors[:, self.rank] = 1

    def _fixed_items(self) -> FixedSide:
        biases = self.items.vectors[:, self.rank - 1].copy()
        return FixedSide(self.items.vectors, self.items.variances, biases, self._item_weights, slope=1.0)

    def _update_users(self, matrix: RatingMatrix) -> Floats:
        """Returns each user's precision: erratic raters count for less in what is learned about items."""
        costs = self.users.update(matrix.by_user, self._fixed_items(), self.noise)
        counts = np.diff(matrix.by_user.starts)
        average_noise = max(self.blocks.sum(costs.sum()) / matrix.total, _LEAST_NOISE)
        precisions = np.asarray((_NOISE_RATINGS + counts) / (_NOISE_RATINGS + costs / average_noise), np.float32)
        self.users.learn_prior(precisions)
        return precisions

    def _update_items(self, matrix: RatingMatrix, precisions: Floats) -> None:
        by_item = matrix.by_item
        # An item's β is multiplied by 1 + s. The 1 is added in place, and taken off below, which spares a copy.
        slopes = self.users.vectors[:, self.rank - 1]
        slopes += 1
        design = by_item.fetch(self.users.vectors)
        fixed = FixedSide(
            design=design,
            variances=by_item.fetch(self.users.variances),
            offsets=design[:, self.rank].copy(),
            weights=by_item.fetch(precisions),
        )
        costs = self.items.update(by_item.rows, fixed, self.noise, by_item.own)
        by_item.share(self.items.vectors)
        by_item.share(self.items.variances)
        slopes -= 1
        self.items.learn_prior(self._item_weights)
        self.noise = max(self.blocks.sum(float(costs.sum())) / matrix.total, _LEAST_NOISE)
