"""What is expected of a user or an item before their ratings are read: linear maps from what else is known."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from recsys_stream.errors import InputError
from recsys_stream.kernels.als import gram
from recsys_stream.kernels.blocks import ONE_BLOCK, Blocks
from recsys_stream.kernels.priors import FEATURES, WHO_RANK, describe_rows
from recsys_stream.kernels.ridge import Rows
from recsys_stream.kernels.simd import aligned_zeros
from recsys_stream.schema.arrays import Doubles, Floats, Longs, Mask

_DAMPING = 20
_POWER_STEPS = 4
# The ridge penalty of a map, in rows, for features scaled to a mean square of 1.
_RIDGE = 100.0
# A row with this many ratings counts half in a map: with fewer, its vector mostly repeats the map.
_HALF_TRUST = 3
_MOST_ROWS = 100_000


def who_rated_what(rows: Rows, n_items: int, seed: int, blocks: Blocks) -> Floats:
    """Each item's place in a truncated SVD of the normalised binary matrix, by subspace iteration.

    A user's place is the sum over their items. Only users start at random, so item numbers do not matter.
    """
    per_user, per_item = np.diff(rows.starts), blocks.sum(np.bincount(rows.columns, minlength=n_items))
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


def describe(rows: Rows, places: Floats, counts: Longs, extra: Floats | None = None) -> Floats:
    """Each row's features: the direction of the sum of its `places`, its log count, a 1, and any `extra` ones."""
    features = np.empty((len(counts), FEATURES + (0 if extra is None else extra.shape[1])), np.float32)
    describe_rows(rows.starts, rows.columns, places, counts, features)
    if extra is not None:
        features[:, FEATURES:] = extra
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
    def of(cls, features: Floats, counts: Longs, scales: Doubles, blocks: Blocks) -> "Regression":
        """`scales` is the mean square that each feature is taken to have. Near 0 it leaves a feature unpenalised."""
        rows = np.flatnonzero(counts)
        rows = rows[blocks.thinned(len(rows), _MOST_ROWS)]
        trust, sample = (counts[rows] / (counts[rows] + _HALF_TRUST)).astype(np.float32), features[rows]
        system = blocks.sum(gram(sample * np.sqrt(trust)[:, None])) + np.diag(_RIDGE * scales + 1e-12)
        return cls(rows, trust, sample, np.linalg.inv(system).astype(np.float32) @ (sample.T * trust), blocks)

    def fit(self, vectors: Floats) -> Floats:
        return self.blocks.sum(self.solver @ vectors[self.rows])


def feature_scales(extra: Floats | None, blocks: Blocks) -> Doubles:
    """The scales of `describe`'s features."""
    return np.concatenate([np.ones(WHO_RANK), [0.1, 0.1], [] if extra is None else _common_scale(extra, blocks)])


def _common_scale(features: Floats, blocks: Blocks) -> Doubles:
    """One scale for all the columns, which keeps the weights that their maker gave them."""
    entries = max(1, blocks.sum(int(features.any(axis=1).sum())) * features.shape[1])
    squares = blocks.sum(float(np.einsum("nk,nk->", features, features, dtype=np.float64)))
    return np.full(features.shape[1], squares / entries)


@dataclass(frozen=True)
class Placement:
    """Factors and a bias from features alone, for those with no ratings."""

    weights: Floats
    intercept: Floats

    @classmethod
    def fit(cls, features: Floats, counts: Longs, vectors: Floats, blocks: Blocks = ONE_BLOCK) -> "Placement":
        scales, known = np.append(_common_scale(features, blocks), 0.01), features.any(axis=1)
        with_one = np.pad(features, ((0, 0), (0, 1)), constant_values=1)
        weights = Regression.of(with_one, counts * known, scales, blocks).fit(vectors)
        return cls(weights[:-1], weights[-1])

    def place(self, features: Floats) -> tuple[Floats, Mask]:
        """The vectors, and which rows have one. A row of zeros says nothing, and gets zeros."""
        features = checked(features, len(features), len(self.weights))
        known = np.asarray(features.any(axis=1))
        return features @ self.weights + known[:, None] * self.intercept, known


def checked(features: Floats, rows: int, columns: int | None = None) -> Floats:
    features = np.asarray(features, np.float32)
    if features.ndim != 2 or len(features) != rows or columns not in (None, features.shape[1]):
        raise InputError(f"the features have shape {features.shape}; expected ({rows}, {columns or 'any'})")
    if not np.isfinite(features).all():
        raise InputError("the features hold NaN or infinity; use a row of zeros where nothing is known")
    return features
