"""What the model keeps of implicit-feedback ALS: the item factors, from which any user's vector can be solved.

Nothing is kept for a user. Their vector is *folded in*: it is the ridge regression that ALS would solve for them, given
their history and the item factors. A history row of weight w has the confidence 1 + α|w|. A positive weight says
"wanted", a negative one "not wanted", and 0 leaves the row out.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from recsys_stream.model.taste import als
from recsys_stream.model.taste.shortlist import fit_shortlist
from recsys_stream.numerics import ridge
from recsys_stream.numerics.blocks import ONE_BLOCK, Blocks
from recsys_stream.numerics.gemm import to_panels
from recsys_stream.numerics.simd import Width, aligned, width_of
from recsys_stream.numerics.sparse import SparseRows
from recsys_stream.numerics.whitening import cholesky, gram, whiten
from recsys_stream.params.taste import TasteParams
from recsys_stream.schema.arrays import Doubles, Floats, Ints, Longs
from recsys_stream.schema.interactions import Interactions
from recsys_stream.schema.progress import Progress, silent


class TasteTables(NamedTuple):
    """What a kernel needs to fold in users with `ridge.conjugate_gradients`."""

    alpha: float
    factors: Floats
    """[items, 16 · len(width)]: the whitened item factors, aligned."""
    rank: int
    width: Width


@dataclass(frozen=True)
class TasteHead:
    """The trained taste model. A user's scores are `fold_in(...) @ item_factors.T`."""

    alpha: float
    item_factors: Floats
    """[items, rank], whitened for folding in users. An item without events has zeros."""
    item_panels: Floats
    """The item factors again, packed for `gemm.products`."""
    item_mean: Doubles
    """The mean factors of the items with events. With their covariance, it gives any user's mean score and spread."""
    item_covariance: Doubles
    user_whitener: Floats
    """[rank, rank]: whitens folded-in user vectors in turn, for folding in items."""
    shortlist: Ints
    """The items of a large catalogue that are scored for every user. It is empty where all are."""

    @staticmethod
    def untrained(rank: int = 1) -> "TasteHead":
        """A head that knows no item."""
        factors = np.zeros((0, rank), np.float32)
        return TasteHead.of(factors, factors, TasteParams(factors=rank))

    @staticmethod
    def of(users: Floats, items: Floats, params: TasteParams, blocks: Blocks = ONE_BLOCK) -> "TasteHead":
        """The head for the two sides' factors, as ALS leaves them."""
        rank = items.shape[1]
        whitened = whiten(items, params.regularisation)
        factors = np.ascontiguousarray(whitened.factors[:, :rank])
        # Items that are only in the catalogue must not move the others' standard scores.
        with_events = factors[items.any(axis=1)]
        count = max(len(with_events), 1)
        mean = with_events.sum(axis=0, dtype=np.float64) / count
        covariance = gram(with_events - mean.astype(np.float32)) / count
        # Users fold in as X L. With XᵀX + λI = M Mᵀ, the matrix L⁻¹ M⁻ᵀ takes them on to X M⁻ᵀ.
        user_root = cholesky(blocks.sum(gram(users)) + params.regularisation * np.eye(rank))
        user_whitener = (whitened.inverse @ np.linalg.inv(user_root).T).astype(np.float32)
        shortlist = fit_shortlist(users, items, np.vecdot(factors, factors), blocks)
        return TasteHead(
            alpha=float(params.alpha),
            item_factors=factors,
            item_panels=to_panels(factors),
            item_mean=mean,
            item_covariance=covariance,
            user_whitener=user_whitener,
            shortlist=shortlist,
        )

    def fold_in(self, data: Interactions, weights: Floats) -> Floats:
        """Each user's vector, [users, rank], from a weight for each row. Items that the head lacks are ignored."""
        vectors = ridge.solve(SparseRows(data.starts, data.items, weights), self.alpha, self._aligned_factors)
        return np.ascontiguousarray(vectors[:, : self.item_factors.shape[1]])

    def fold_in_items(self, starts: Longs, user_vectors: Floats, weights: Floats) -> Floats:
        """Factors for items that are newer than the head, [items, rank].

        Item i has events of these `weights` from the users `user_vectors[starts[i]:starts[i + 1]]`.
        """
        rows = SparseRows(starts, np.arange(len(user_vectors), dtype=np.int32), weights)
        whitened = ridge.solve(rows, self.alpha, aligned(user_vectors @ self.user_whitener))
        return whitened[:, : len(self.user_whitener)] @ self.user_whitener.T

    def contributions(self, data: Interactions, weights: Floats, items: Ints) -> Doubles:
        """For one user, each history row's share of each item's score: [items, rows]. The shares sum to the score."""
        shares = ridge.shares(data.items, weights, self.alpha, self.item_factors)
        return ridge.gather(self.item_factors, items) @ shares

    @property
    def tables(self) -> TasteTables:
        """The head in the form that kernels read."""
        factors = self._aligned_factors
        return TasteTables(float(self.alpha), factors, rank=self.item_factors.shape[1], width=width_of(factors))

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
    """Train the head on histories with a weight for each row. Rows of weight 0 or of unknown items are left out."""
    used = (weights != 0) & (data.items >= 0) & (data.items < n_items)
    if not used.all():
        data = data.where(used)
        weights = weights[used]
    # `np.unique` drops the users without rows, so that they do not shift the others' random start.
    by_user = SparseRows(np.unique(data.starts), data.items, weights.astype(np.float32, copy=False))
    for done, factors in enumerate(als.sweeps(by_user, n_items, params, seed, blocks), start=1):
        users, items = factors
        progress("taste", done, params.sweeps)
    return TasteHead.of(users, items, params, blocks)
