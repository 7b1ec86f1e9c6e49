"""Rating prediction by k nearest neighbours, between items or between users.

The code is the same for both, because it speaks of a matrix whose *rows* are whichever of the two is compared. A cell's
prediction is

    r̂ = b + Σ_n s_n (r_n - b_n) / Σ_n |s_n|

over the k most similar rows n that have a rating r_n in the cell's column. s_n is their similarity. b and b_n are the
cell's and the neighbour's *base*: a mean or a baseline prediction, as the parameters choose.

`by_column` is that matrix transposed, so its `columns` array holds row numbers.

For users see Resnick et al., "GroupLens", 1994. For items see Sarwar et al., "Item-Based Collaborative Filtering
Recommendation Algorithms", 2001.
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

# Every other similarity is a cosine, of the ratings less some base.
_FORMULAS = {"pearson": PEARSON, "jaccard": JACCARD}
# The neighbours that one thread chooses at once, which limits memory. Set by judgement.
_NEIGHBOURS_AT_ONCE = 1_000_000


@dataclass(frozen=True)
class Base:
    """What is subtracted from a rating: `of_rows[row] + of_columns[column]`."""

    of_rows: Doubles
    of_columns: Doubles

    def subtracted(self, by_column: SparseRows) -> Floats:
        """The values of the transposed matrix, each less its base."""
        values = by_column.values - np.repeat(self.of_columns, np.diff(by_column.starts))
        values -= self.of_rows[by_column.columns]
        return np.asarray(values, np.float32)


@dataclass(frozen=True)
class Neighbours:
    """A k-NN predictor. It computes similarities when a prediction needs them, so it has the true k nearest."""

    of_items: bool
    """Whether the rows are items, and not users."""
    params: NeighbourParams
    comparison: Comparison
    ratings: Floats
    """The ratings, in the order of `comparison.by_column`."""
    base: Base
    residuals: Floats
    """`ratings`, each less its base."""

    @classmethod
    def fit(cls, data: Interactions, n_items: int, params: NeighbourParams, of_items: bool) -> "Neighbours":
        """Arrange the ratings for comparing items, or users. Every row of `data` has a rating."""
        by_user = SparseRows(data.starts, data.items, data.ratings)
        by_column = by_user if of_items else transpose(by_user, n_items)
        n_rows = n_items if of_items else data.n_users
        bases = _bases(data, n_items, params, by_column, n_rows, of_items)
        compared = by_column
        # Some similarities compare centred ratings. Those have a base under their own name, as each prediction has.
        if params.similarity in bases:
            compared = by_column._replace(values=bases[params.similarity].subtracted(by_column))
        comparison = Comparison(
            by_row=transpose(compared, n_rows),
            by_column=compared,
            formula=_FORMULAS.get(params.similarity, COSINE),
            min_support=params.min_support,
            shrinkage=float(params.shrinkage),
        )
        base = bases[params.prediction]
        return cls(of_items, params, comparison, by_column.values, base, residuals=base.subtracted(by_column))

    def similarity(self, row: int, other: int) -> float:
        """The similarity of two items, or of two users."""
        space = Workspace.of(self.comparison.n_rows)
        compare(self.comparison, row, space)
        return 1.0 if row == other else float(space.similarities[other])

    def nearest(self, user: int, item: int) -> tuple[Ints, Floats, Floats]:
        """The neighbours behind one prediction, most similar first, with their similarities and their ratings."""
        rows, columns = self._cells(np.array([user], np.int32), np.array([item], np.int32))
        [entries], [similarities] = self._choose(rows, columns, Workspace.of(self.comparison.n_rows))
        order = np.argsort(-similarities, kind="stable")
        order = order[similarities[order] != 0]
        return self.comparison.by_column.columns[entries[order]], similarities[order], self.ratings[entries[order]]

    def predict(self, users: Ints, items: Ints, times: Longs | None = None) -> Doubles:
        """Each user's rating of the item beside them. `times` make no difference."""
        rows, columns = self._cells(users, items)
        # Cells of one row share its comparison with all other rows, if they are adjacent.
        by_row = np.argsort(rows, kind="stable")
        chunk = 1 + _NEIGHBOURS_AT_ONCE // self.params.neighbours
        ratings = self.base.of_rows[rows] + self.base.of_columns[columns]

        def work(first: int, end: int) -> None:
            space = Workspace.of(self.comparison.n_rows)
            for start in range(first, end, chunk):
                cells = by_row[start : min(start + chunk, end)]
                entries, similarities = self._choose(rows[cells], columns[cells], space)
                ratings[cells] += self._mean_residuals(entries, similarities)

        across_cores(work, np.arange(len(rows) + 1))  # The cumulative cost: every cell costs the same.
        return ratings

    def _cells(self, users: Ints, items: Ints) -> tuple[Ints, Ints]:
        """The rows and the columns of these pairs."""
        return (items, users) if self.of_items else (users, items)

    def _choose(self, rows: Ints, columns: Ints, space: Workspace) -> tuple[Longs, Floats]:
        """Each cell's neighbours, as places in `ratings`, and their similarities: [cells, k]. Spare places have 0."""
        shape = (len(rows), self.params.neighbours)
        entries = np.zeros(shape, np.int64)
        similarities = np.zeros(shape, np.float32)
        negatives = self.params.negatives == "absolute"
        choose(self.comparison, rows, columns, negatives, space, entries, similarities)
        return entries, similarities

    def _mean_residuals(self, entries: Longs, similarities: Floats) -> Floats:
        """Σ s (r - b) / Σ |s| for each cell. The prediction "mean" takes every s as 1."""
        weights = (similarities != 0).astype(np.float32) if self.params.prediction == "mean" else similarities
        totals = np.abs(weights).sum(axis=1)
        return np.asarray(np.einsum("nk,nk->n", weights, self.residuals[entries]) / np.where(totals > 0, totals, 1))


def _bases(
    data: Interactions, n_items: int, params: NeighbourParams, by_column: SparseRows, n_rows: int, of_items: bool
) -> dict[str, Base]:
    """The base that each similarity and each prediction subtracts, by name. A row with no rating has the mean."""
    mean = float(data.ratings.mean(dtype=np.float64))
    per_column = np.diff(by_column.starts)
    rows_zero = np.zeros(n_rows)
    columns_zero = np.zeros(len(per_column))
    global_mean = Base(rows_zero + mean, columns_zero)
    row_means = mean + _means(by_column.columns, by_column.values - mean, n_rows)
    bases = {"mean": global_mean, "weighted": global_mean, "mean-corrected": Base(row_means, columns_zero)}
    if params.similarity == "adjusted-cosine":
        columns = np.repeat(np.arange(len(per_column), dtype=np.int32), per_column)
        bases["adjusted-cosine"] = Base(rows_zero, _means(columns, by_column.values, len(per_column)))
    if "bias-corrected" in (params.similarity, params.prediction):
        baseline = fit_baseline(data, n_items, params)
        by_item = baseline.item_biases + np.float64(baseline.mean)
        by_user = baseline.user_biases.astype(np.float64)
        bases["bias-corrected"] = Base(by_item, by_user) if of_items else Base(by_user, by_item)
    return bases


def _means(groups: Ints, values: Floats, n_groups: int) -> Doubles:
    """The mean of each group's values, or 0 if it has none."""
    return np.bincount(groups, values, n_groups) / np.maximum(np.bincount(groups, minlength=n_groups), 1)
