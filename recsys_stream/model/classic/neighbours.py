"""k nearest neighbours, between items or between users.

The matrix's rows are whichever of the two is compared. A cell's prediction is b + Σ s (r - b) / Σ |s|, over the k most
similar rows that have a rating in its column, where b is the cell's or the neighbour's base value.
"""

from dataclasses import dataclass

import numpy as np

from recsys_stream.model.classic.baseline import fit_baseline
from recsys_stream.model.classic.similarity import COSINE, JACCARD, PEARSON, Comparison, Workspace, choose, compare
from recsys_stream.numerics.jit import across_cores
from recsys_stream.numerics.sparse import SparseRows, transpose
from recsys_stream.params.methods import NeighbourParams
from recsys_stream.schema.arrays import Doubles, Floats, Ints, Longs
from recsys_stream.schema.interactions import Interactions

_FORMULAS = {"pearson": PEARSON, "jaccard": JACCARD}
_CHUNK_NEIGHBOURS = 1_000_000


@dataclass(frozen=True)
class Base:
    """What is subtracted from a rating: `of_rows[row] + of_columns[column]`."""

    of_rows: Doubles
    of_columns: Doubles

    def subtracted(self, columns: SparseRows) -> Floats:
        """The entries of the transpose, less their base."""
        values = columns.values - np.repeat(self.of_columns, np.diff(columns.starts))
        values -= self.of_rows[columns.columns]
        return np.asarray(values, np.float32)


@dataclass(frozen=True)
class Neighbours:
    """Similarities are computed when a prediction needs them, so it has the true k nearest and nothing is stored."""

    of_items: bool
    params: NeighbourParams
    comparison: Comparison
    ratings: Floats
    base: Base
    residuals: Floats

    @classmethod
    def fit(cls, data: Interactions, n_items: int, params: NeighbourParams, of_items: bool) -> "Neighbours":
        by_user = SparseRows(data.starts, data.items, data.ratings)
        columns, n_rows = (by_user, n_items) if of_items else (transpose(by_user, n_items), data.n_users)
        bases = _bases(data, n_items, params, columns, n_rows, of_items)
        compared = columns
        if params.similarity in bases:
            compared = columns._replace(values=bases[params.similarity].subtracted(columns))
        formula = _FORMULAS.get(params.similarity, COSINE)
        how = Comparison(transpose(compared, n_rows), compared, formula, params.min_support, float(params.shrinkage))
        base = bases[params.prediction]
        return cls(of_items, params, how, columns.values, base, base.subtracted(columns))

    def similarity(self, row: int, other: int) -> float:
        space = Workspace.of(self.comparison.n_rows)
        compare(self.comparison, row, space)
        return 1.0 if row == other else float(space.similarities[other])

    def nearest(self, user: int, item: int) -> tuple[Ints, Floats, Floats]:
        """The neighbours behind one prediction, most similar first, with their similarities and ratings."""
        cell = self._cells(np.array([user], np.int32), np.array([item], np.int32))
        entries, similarities = (part[0] for part in self._choose(*cell, Workspace.of(self.comparison.n_rows)))
        order = np.argsort(-similarities, kind="stable")
        order = order[similarities[order] != 0]
        return self.comparison.columns.columns[entries[order]], similarities[order], self.ratings[entries[order]]

    def predict(self, users: Ints, items: Ints, times: Longs | None = None) -> Doubles:
        rows, columns = self._cells(users, items)
        order = np.argsort(rows, kind="stable")
        chunk = 1 + _CHUNK_NEIGHBOURS // self.params.neighbours
        ratings = self.base.of_rows[rows] + self.base.of_columns[columns]

        def work(first: int, end: int) -> None:
            space = Workspace.of(self.comparison.n_rows)
            for start in range(first, end, chunk):
                cells = order[start : min(start + chunk, end)]
                ratings[cells] += self._combine(*self._choose(rows[cells], columns[cells], space))

        across_cores(work, np.arange(len(rows) + 1))
        return ratings

    def _cells(self, users: Ints, items: Ints) -> tuple[Ints, Ints]:
        return (items, users) if self.of_items else (users, items)

    def _choose(self, rows: Ints, columns: Ints, space: Workspace) -> tuple[Longs, Floats]:
        shape = len(rows), self.params.neighbours
        entries = np.zeros(shape, np.int64)
        similarities = np.zeros(shape, np.float32)
        choose(self.comparison, rows, columns, self.params.negatives == "absolute", space, entries, similarities)
        return entries, similarities

    def _combine(self, entries: Longs, similarities: Floats) -> Floats:
        weights = (similarities != 0).astype(np.float32) if self.params.prediction == "mean" else similarities
        totals = np.abs(weights).sum(axis=1)
        return np.asarray(np.einsum("nk,nk->n", weights, self.residuals[entries]) / np.where(totals > 0, totals, 1))


def _bases(
    data: Interactions, n_items: int, params: NeighbourParams, columns: SparseRows, n_rows: int, of_items: bool
) -> dict[str, Base]:
    """The base that each similarity and each prediction subtracts. A row with no rating has the global mean."""
    mean = float(data.ratings.mean(dtype=np.float64))
    per_column = np.diff(columns.starts)
    rows_zero = np.zeros(n_rows)
    columns_zero = np.zeros(len(per_column))
    centred = columns.values - mean
    bases = dict.fromkeys(["mean", "weighted"], Base(rows_zero + mean, columns_zero))
    bases["mean-corrected"] = Base(mean + _means(columns.columns, centred, n_rows), columns_zero)
    if params.similarity == "adjusted-cosine":
        owners = np.repeat(np.arange(len(per_column), dtype=np.int32), per_column)
        bases["adjusted-cosine"] = Base(rows_zero, _means(owners, columns.values, len(per_column)))
    if "bias-corrected" in (params.similarity, params.prediction):
        fit = fit_baseline(data, n_items, params)
        biases = fit.item_biases + np.float64(fit.mean), fit.user_biases.astype(np.float64)
        bases["bias-corrected"] = Base(*(biases if of_items else biases[::-1]))
    return bases


def _means(owners: Ints, values: Floats, n_owners: int) -> Doubles:
    return np.bincount(owners, values, n_owners) / np.maximum(np.bincount(owners, minlength=n_owners), 1)
