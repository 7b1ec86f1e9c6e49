"""The taste head: implicit ALS (Hu, Koren and Volinsky, 2008).

A row of weight w has confidence 1 + α|w|, and preference 1 if w > 0, else 0.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from recsys_stream.kernels.als import Rows, solve, whitener
from recsys_stream.params.taste import TasteParams
from recsys_stream.schema.arrays import Doubles, Floats, Ints, Longs
from recsys_stream.schema.interactions import Interactions
from recsys_stream.schema.progress import Progress, silent


@dataclass(frozen=True)
class TasteHead:
    """Whitened item factors: a user's scores are `fold_in(...) @ item_factors.T`."""

    alpha: float
    item_factors: Floats
    item_mean: Floats
    item_covariance: Floats
    user_whitener: Floats

    @staticmethod
    def untrained(rank: int = 1) -> "TasteHead":
        square = np.zeros((rank, rank), np.float32)
        return TasteHead(1.0, square[:0], square[0], square, square)

    def fold_in(self, data: Interactions, weights: Floats) -> Floats:
        return solve(Rows(data.starts, data.items, weights), self.alpha, self.item_factors)

    def standardise(self, vectors: Floats) -> tuple[Floats, Floats]:
        """Each user's mean and standard deviation of scores over the items. Both are 0 for a vector of zeros."""
        return vectors @ self.item_mean, np.sqrt(np.maximum((vectors @ self.item_covariance * vectors).sum(1), 0))

    def place_items(self, starts: Longs, user_vectors: Floats, weights: Floats) -> Floats:
        """Factors for new items. Item i was chosen by the users `user_vectors[starts[i]:starts[i + 1]]`."""
        rows = Rows(starts, np.arange(len(weights), dtype=np.int32), weights)
        return solve(rows, self.alpha, user_vectors @ self.user_whitener) @ self.user_whitener.T

    def contributions(self, data: Interactions, weights: Floats, items: Ints) -> Doubles:
        padded = np.vstack([self.item_factors, np.zeros(self.item_factors.shape[1])])
        history, wanted = (padded[np.minimum(numbers, len(padded) - 1)] for numbers in (data.items, items))
        extra = self.alpha * np.abs(weights)
        system = np.eye(history.shape[1]) + history.T * extra @ history
        return wanted @ np.linalg.solve(system, history.T * (1 + extra) * (weights > 0))


def fit_taste(
    data: Interactions, weights: Floats, n_items: int, params: TasteParams, seed: int, progress: Progress = silent
) -> TasteHead:
    matrix = csr_array((weights, data.items, data.starts), (data.n_users, n_items))
    sides = [Rows(m.indptr.astype(np.int64), m.indices.astype(np.int32), m.data) for m in (matrix, matrix.T.tocsr())]
    ridge = params.regularisation * np.eye(params.factors)
    fixed = np.random.default_rng(seed).normal(0, 0.1, (n_items, params.factors))
    for sweep in range(params.sweeps):
        for rows in sides:
            w = whitener(fixed.T @ fixed + ridge)
            users, fixed = fixed, solve(rows, params.alpha, (fixed @ w).astype(np.float32)) @ w.T
        progress("taste", sweep + 1, params.sweeps)
    w = whitener(fixed.T @ fixed + ridge)
    factors, back = fixed @ w, np.linalg.inv(w)
    mean = factors.sum(0) / max(n_items, 1)
    covariance = (factors - mean).T @ (factors - mean) / max(n_items, 1)
    mirror = whitener(back @ (users.T @ users + ridge) @ back.T)
    return TasteHead(params.alpha, *(np.ascontiguousarray(a, np.float32) for a in (factors, mean, covariance, mirror)))
