"""What is expected of a user or an item before their ratings are read: a linear map of who rated what."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from recsys_stream.model.rating.prior_kernels import FEATURES, WHO_RANK, describe_rows
from recsys_stream.model.taste.als import gram
from recsys_stream.numerics.blocks import Blocks
from recsys_stream.numerics.simd import aligned_zeros
from recsys_stream.numerics.sparse import SparseRows
from recsys_stream.schema.arrays import Doubles, Floats, Longs

_DAMPING = 20
_POWER_STEPS = 4
# The ridge penalty of a map, in rows, for features scaled to a mean square of 1.
_RIDGE = 100.0
# The mean square that each feature is taken to have. The log count and the constant are penalised less.
_SCALES = np.concatenate([np.ones(WHO_RANK), [0.1, 0.1]])
# A row with this many ratings counts half in a map: with fewer, its vector mostly repeats the map.
_HALF_TRUST = 3
_MOST_ROWS = 100_000


def who_rated_what(rows: SparseRows, n_items: int, seed: int, blocks: Blocks) -> Floats:
    """Each item's place in a truncated SVD of the normalised binary matrix, by subspace iteration.

    A user's place is the sum over their items. Only users start at random, so item numbers do not matter.
    """
    per_user = np.diff(rows.starts)
    per_item = blocks.sum(np.bincount(rows.columns, minlength=n_items))
    user_scale, item_scale = (
        (counts + _DAMPING).astype(np.float32)[:, None] ** -0.5 for counts in (per_user, per_item)
    )
    starts = rows.starts.astype(np.int32) if rows.starts[-1] < 2**31 else rows.starts
    rated = csr_array((np.ones(len(rows.columns), np.float32), rows.columns, starts), (len(per_user), n_items))
    rng = np.random.default_rng(seed)
    users = blocks.draw(len(per_user), lambda count: rng.standard_normal((count, WHO_RANK + 16), np.float32))
    for _ in range(_POWER_STEPS):
        users *= user_scale
        items = blocks.sum(rated.T @ users) * item_scale
        items = items @ blocks.first(_principal_axes(gram(items))) * item_scale
        del users
        users = rated @ items
        users *= user_scale
    places = aligned_zeros(n_items, WHO_RANK)
    np.matmul(items, blocks.first(_principal_axes(blocks.sum(gram(users))))[:, :WHO_RANK], out=places)
    return places


def _principal_axes(products: Doubles) -> Floats:
    """From FᵀF, the map that makes F orthonormal, strongest first. Directions at the level of rounding become 0."""
    values, axes = np.linalg.eigh(products)
    real = values > 1e-6 * values[-1]
    scales = np.where(real, values, np.inf) ** -0.5
    return np.asarray((axes * scales)[:, ::-1], np.float32)


def describe(rows: SparseRows, places: Floats, counts: Longs) -> Floats:
    """Each row's features: the direction of the sum of its `places`, its log count and a 1."""
    features = np.empty((len(counts), FEATURES), np.float32)
    describe_rows(rows.starts, rows.columns, places, counts, features)
    return features


@dataclass(frozen=True)
class Regression:
    """A weighted ridge regression from fixed features, on an even sample of the rows that have ratings."""

    rows: Longs
    trust: Floats
    features: Floats
    solver: Floats
    blocks: Blocks

    @classmethod
    def of(cls, features: Floats, counts: Longs, blocks: Blocks) -> "Regression":
        rows = np.flatnonzero(counts)
        rows = rows[blocks.thinned(len(rows), _MOST_ROWS)]
        trust = (counts[rows] / (counts[rows] + _HALF_TRUST)).astype(np.float32)
        sample = features[rows]
        system = blocks.sum(gram(sample * np.sqrt(trust)[:, None])) + np.diag(_RIDGE * _SCALES + 1e-12)
        return cls(rows, trust, sample, np.linalg.inv(system).astype(np.float32) @ (sample.T * trust), blocks)

    def fit(self, vectors: Floats) -> Floats:
        return self.blocks.sum(self.solver @ vectors[self.rows])
