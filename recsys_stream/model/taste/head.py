"""The taste head: which items a user tends to choose, learned by implicit ALS.

A history row of weight w has confidence 1 + α|w|. A positive weight says "wanted", a negative one "not wanted", and 0
leaves the row out.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from recsys_stream.model.taste import als
from recsys_stream.model.taste.shortlist import fit_shortlist
from recsys_stream.numerics import gemm as panels
from recsys_stream.numerics import ridge
from recsys_stream.numerics.blocks import ONE_BLOCK, Blocks
from recsys_stream.numerics.simd import Width, aligned, width_of
from recsys_stream.numerics.sparse import SparseRows
from recsys_stream.params.taste import TasteParams
from recsys_stream.schema.arrays import Doubles, Floats, Ints, Longs
from recsys_stream.schema.interactions import Interactions
from recsys_stream.schema.progress import Progress, silent


@dataclass(frozen=True)
class TasteHead:
    """A user's scores are `fold_in(...) @ item_factors.T`.

    `item_factors` are whitened for folding in users, and are zero for items without events. `item_panels` holds them
    again, laid out for `panels.products`. `user_whitener` whitens the users' vectors in turn, for folding in items.
    `shortlist` holds the items of a large catalogue that are scored for every user, and is empty where all are.
    """

    alpha: float
    item_factors: Floats
    item_panels: Floats
    item_mean: Doubles
    item_covariance: Doubles
    user_whitener: Floats
    shortlist: Ints

    @staticmethod
    def untrained(rank: int = 1) -> "TasteHead":
        """A head that knows no item."""
        factors = np.zeros((0, rank), np.float32)
        return TasteHead.of(factors, factors, TasteParams(factors=rank))

    @staticmethod
    def of(users: Floats, items: Floats, params: TasteParams, blocks: Blocks = ONE_BLOCK) -> "TasteHead":
        """The head for the two sides' factors as ALS leaves them."""
        rank = items.shape[1]
        has_events = items.any(axis=1)
        whitened = als.whiten(items, params.regularisation)
        factors = np.ascontiguousarray(whitened.factors[:, :rank])
        # Items that are only in the catalogue must not move the others' standard scores.
        placed = factors[has_events]
        count = max(int(has_events.sum()), 1)
        mean = placed.sum(axis=0, dtype=np.float64) / count
        covariance = als.gram(placed - mean.astype(np.float32)) / count
        # Users fold in as X L. With XᵀX + λI = M Mᵀ, the matrix L⁻¹ M⁻ᵀ takes them on to X M⁻ᵀ.
        user_root = als.root(blocks.sum(als.gram(users)) + params.regularisation * np.eye(rank))
        user_whitener = (whitened.inverse @ np.linalg.inv(user_root).T).astype(np.float32)
        shortlist = fit_shortlist(users, items, np.vecdot(factors, factors), blocks)
        laid_out = panels.to_panels(factors)
        return TasteHead(float(params.alpha), factors, laid_out, mean, covariance, user_whitener, shortlist)

    def fold_in(self, data: Interactions, weights: Floats) -> Floats:
        """Each user's vector. Rows with items that the head does not know are ignored."""
        vectors = ridge.solve(SparseRows(data.starts, data.items, weights), self.alpha, self._aligned_factors)
        return np.ascontiguousarray(vectors[:, : self.item_factors.shape[1]])

    def fold_in_items(self, starts: Longs, user_vectors: Floats, weights: Floats) -> Floats:
        """Factors for new items. Item i has events from the users `user_vectors[starts[i]:starts[i + 1]]`."""
        rows = SparseRows(starts, np.arange(len(user_vectors), dtype=np.int32), weights)
        placed = ridge.solve(rows, self.alpha, aligned(user_vectors @ self.user_whitener))
        return placed[:, : len(self.user_whitener)] @ self.user_whitener.T

    def contributions(self, data: Interactions, weights: Floats, items: Ints) -> Doubles:
        """For one user, each history row's share of each item's score: [items, rows]. The shares sum to the score."""
        shares = ridge.shares(data.items, weights, self.alpha, self.item_factors)
        return ridge.gather(self.item_factors, items) @ shares

    @property
    def tables(self) -> tuple[float, Floats, int, Width]:
        return float(self.alpha), self._aligned_factors, self.item_factors.shape[1], width_of(self._aligned_factors)

    @cached_property
    def _aligned_factors(self) -> Floats:
        return aligned(self.item_factors)


def fit_taste(
    data: Interactions,
    weights: Floats,
    n_items: int,
    params: TasteParams,
    seed: int,
    progress: Progress = silent,
    blocks: Blocks = ONE_BLOCK,
) -> TasteHead:
    used = (weights != 0) & (data.items >= 0) & (data.items < n_items)
    if not used.all():
        data = data.where(used)
        weights = weights[used]
    # Users without rows are dropped, so that they do not shift the others' random start.
    rows = SparseRows(np.unique(data.starts), data.items, weights.astype(np.float32, copy=False))
    for done, factors in enumerate(als.sweeps(rows, n_items, params, seed, blocks), 1):  # noqa: B007
        progress("taste", done, params.sweeps)
    return TasteHead.of(*factors, params, blocks)
