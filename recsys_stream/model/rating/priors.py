"""Prior means for the rating head: what to expect of a user or an item, knowing only who rated what.

Which items someone chose to rate says much about their taste, as in SVD++ (Koren, 2008). It is used in three steps:

1. `embed_items` gives each item an embedding, from a truncated SVD of the binary matrix of who rated what.
2. `features_of` gives each user 34 features: the direction of the sum of their items' embeddings, the logarithm of
   their number of ratings, and a 1. An item's features are made in the same way from its own embedding.
3. A `Regression` from those features to the trained vectors gives the prior mean of each vector.
"""

from dataclasses import dataclass

import numpy as np

from recsys_stream.numerics.blocks import Blocks
from recsys_stream.numerics.jit import borrowing, kernel
from recsys_stream.numerics.simd import LANES, add_scaled, aligned_zeros, dot, load, store, zeros
from recsys_stream.numerics.sparse import SparseRows, to_scipy
from recsys_stream.numerics.whitening import gram
from recsys_stream.schema.arrays import Doubles, Floats, Ints, Longs

# The model's constants were chosen on validation splits of ml-latest-small and MovieTweetings.
EMBEDDING_SIZE = 32
_N_FEATURES = EMBEDDING_SIZE + 2
_EMBEDDING_WIDTH = (0,) * (EMBEDDING_SIZE // LANES)
# The SVD's matrix is divided by √(count + _DAMPING) on both sides, so that neither the busiest nor the rarest dominate.
_DAMPING = 20
# The SVD's rounds of subspace iteration, and the spare directions that make the wanted ones converge sooner.
_POWER_STEPS = 4
_OVERSAMPLING = 16
# The regression's ridge penalty, in rows, and its share for each feature. The log count and the 1 are penalised less.
_RIDGE = 100.0
_RIDGE_SHARES = np.concatenate([np.ones(EMBEDDING_SIZE), [0.1, 0.1]])
# A row with this many ratings counts half in the regression: with fewer, its vector mostly repeats its prior.
_HALF_TRUST = 3
# The most rows in the regression, which limits the work.
_MOST_ROWS = 100_000


def embed_items(rows: SparseRows, n_items: int, seed: int, blocks: Blocks) -> Floats:
    """Each item's embedding, [items, 32], by a randomised SVD of the normalised matrix of who rated what.

    Only users start at random, so the result does not depend on how items are numbered.
    """
    per_user = np.diff(rows.starts)
    per_item = blocks.sum(np.bincount(rows.columns, minlength=n_items))
    user_scale = (per_user + _DAMPING).astype(np.float32)[:, None] ** -0.5
    item_scale = (per_item + _DAMPING).astype(np.float32)[:, None] ** -0.5
    rated = to_scipy(rows._replace(values=np.ones(len(rows.columns), np.float32)), n_items)
    rng = np.random.default_rng(seed)
    n_directions = EMBEDDING_SIZE + _OVERSAMPLING
    users = blocks.draw(len(per_user), lambda count: rng.standard_normal((count, n_directions), np.float32))
    for _ in range(_POWER_STEPS):
        users *= user_scale
        items = blocks.sum(rated.T @ users) * item_scale
        items = items @ blocks.first(_principal_axes(gram(items))) * item_scale
        del users  # Or two copies would be in memory at once.
        users = rated @ items
        users *= user_scale
    axes = blocks.first(_principal_axes(blocks.sum(gram(users))))
    embeddings = aligned_zeros(n_items, EMBEDDING_SIZE)
    np.matmul(items, axes[:, :EMBEDDING_SIZE], out=embeddings)
    return embeddings


def _principal_axes(gram_matrix: Doubles) -> Floats:
    """From FᵀF, the map that makes F orthonormal, strongest first. Directions at the level of rounding become 0."""
    values, axes = np.linalg.eigh(gram_matrix)
    above_rounding = values > 1e-6 * values[-1]
    scales = np.where(above_rounding, values, np.inf) ** -0.5
    return np.asarray((axes * scales)[:, ::-1], np.float32)


def features_of(starts: Longs, items: Ints, embeddings: Floats, counts: Longs) -> Floats:
    """Each row's features, [rows, 34]. Row r has `counts[r]` ratings, of `items[starts[r]:starts[r + 1]]`."""
    features = np.empty((len(counts), _N_FEATURES), np.float32)
    _fill_features(starts, items, embeddings, counts, features)
    return features


@kernel
def _fill_features(starts: Longs, items: Ints, embeddings: Floats, counts: Longs, features: Floats) -> None:
    for row in range(len(features)):
        _write_features(items[starts[row] : starts[row + 1]], embeddings, counts[row], features[row])


@kernel
def add_prior_means(starts: Longs, items: Ints, embeddings: Floats, prior_map: Floats, vectors: Floats) -> None:
    """Add each user's prior mean, which is their features times `prior_map`, to the front of their vector.

    Shapes: `starts` [users + 1]; `items` [ratings]; `embeddings` [items, 32]; `prior_map` [34, size]; `vectors`
    [users, at least size].
    """
    features = np.empty(_N_FEATURES, np.float32)
    for row in range(len(vectors)):
        _write_features(items[starts[row] : starts[row + 1]], embeddings, starts[row + 1] - starts[row], features)
        for feature in range(_N_FEATURES):
            for k in range(prior_map.shape[1]):
                vectors[row, k] += features[feature] * prior_map[feature, k]


@borrowing
def _write_features(items: Ints, embeddings: Floats, count: int, features: Floats) -> None:
    """The sum of the items' embeddings, scaled to a mean square of 1; then the log count, and a 1."""
    total = zeros(_EMBEDDING_WIDTH)
    for n in range(len(items)):
        total = add_scaled(total, 1, load(embeddings, items[n] * EMBEDDING_SIZE, _EMBEDDING_WIDTH))
    scale = np.float32(1) / np.sqrt((dot(total, total) + np.float32(1e-30)) / np.float32(EMBEDDING_SIZE))
    store(features, 0, add_scaled(zeros(_EMBEDDING_WIDTH), scale, total))
    features[EMBEDDING_SIZE] = np.log1p(count)
    features[EMBEDDING_SIZE + 1] = 1


@dataclass(frozen=True)
class Regression:
    """A weighted ridge regression from fixed features, prepared once so that each sweep can `fit` it to new vectors."""

    rows: Longs
    """An even sample of the rows that have ratings. The other fields cover only these."""
    trust: Floats
    """Each row's weight, which grows with its ratings."""
    features: Floats
    solver: Floats
    """[34, rows]: (XᵀTX + ridge)⁻¹ XᵀT, for the features X and the trusts T."""
    blocks: Blocks

    @classmethod
    def of(cls, features: Floats, counts: Longs, blocks: Blocks) -> "Regression":
        """Prepare the regression for rows with these features and these numbers of ratings."""
        rows = np.flatnonzero(counts)
        rows = rows[blocks.thinned(len(rows), _MOST_ROWS)]
        trust = (counts[rows] / (counts[rows] + _HALF_TRUST)).astype(np.float32)
        sample = features[rows]
        system = blocks.sum(gram(sample * np.sqrt(trust)[:, None])) + np.diag(_RIDGE * _RIDGE_SHARES + 1e-12)
        solver = np.linalg.inv(system).astype(np.float32) @ (sample.T * trust)
        return cls(rows, trust, sample, solver, blocks)

    def fit(self, vectors: Floats) -> Floats:
        """The map, [34, size], that best predicts `vectors`, [all rows, size], from the features."""
        return self.blocks.sum(self.solver @ vectors[self.rows])
