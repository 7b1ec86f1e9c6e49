"""Item-item k-NN in the form that lists and the stream use: each item's best neighbours, and nothing about users."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from msgspec import structs
from scipy.sparse import csr_array

from recsys_stream.model.classic.neighbours import Neighbours
from recsys_stream.model.classic.similarity import Comparison, Workspace, keep_best
from recsys_stream.model.rating.head import rated
from recsys_stream.numerics.jit import across_cores
from recsys_stream.params.methods import NeighbourParams
from recsys_stream.schema.arrays import Doubles, Floats, Ints
from recsys_stream.schema.interactions import Interactions

_CELLS = 1 << 20


@dataclass(frozen=True)
class NeighbourTable:
    """Row i has the items most similar to item i, best first. Spare places have the similarity 0."""

    neighbours: Ints
    similarities: Floats

    @classmethod
    def of(cls, comparison: Comparison, kept: int) -> "NeighbourTable":
        shape = comparison.n_rows, min(kept, comparison.n_rows)
        table = cls(np.zeros(shape, np.int32), np.zeros(shape, np.float32))

        def work(first: int, end: int) -> None:
            out = table.neighbours[first:end], table.similarities[first:end]
            keep_best(comparison, first, Workspace.of(comparison.n_rows), *out)

        across_cores(work, comparison.rows.starts)
        return table

    def scores(self, data: Interactions, weights: Floats, n_items: int) -> Floats:
        """[users, n_items]: Σ weights[row] · similarity over the history rows that have the item as a neighbour.

        Rows whose item is newer than the table are ignored, and such items score 0.
        """
        known = data.items < len(self.neighbours)
        data, scores = data.where(known), np.zeros((data.n_users, n_items), np.float32)
        histories = csr_array((weights[known], data.items, data.starts), (data.n_users, len(self.neighbours)))
        scores[:, : len(self.neighbours)] = (histories @ self._matrix).toarray()
        return scores

    def contributions(self, data: Interactions, weights: Floats, items: Ints) -> Doubles:
        """For one user, each history row's share of each item's score: [items, rows]."""
        shares = np.zeros((len(items), len(data)))
        rows = np.flatnonzero(data.items < len(self.neighbours))
        known = np.flatnonzero(items < len(self.neighbours))
        shares[np.ix_(known, rows)] = self._matrix[data.items[rows]][:, items[known]].toarray().T * weights[rows]
        return shares

    def weighted_means(self, data: Interactions, values: Doubles, users: Ints, items: Ints, k: int) -> Doubles:
        """Σ s · values[row] / Σ s over each item's k nearest neighbours among its user's rows, or 0 with none."""
        means = np.zeros(len(items))
        asked = np.flatnonzero((items >= 0) & (items < len(self.neighbours)))
        keys = data.users().astype(np.int64) << 32 | data.items
        by_key = np.argsort(keys)
        keys = np.append(keys[by_key], -1)
        values = np.append(values[by_key], 0)
        for block in np.array_split(asked, 1 + len(asked) * self.neighbours.shape[1] // _CELLS):
            wanted = users[block, None].astype(np.int64) << 32 | self.neighbours[items[block]]
            rows = np.searchsorted(keys[:-1], wanted)
            weights = self.similarities[items[block]] * (keys[rows] == wanted)
            weights[np.cumsum(weights > 0, axis=1) > k] = 0
            means[block] = np.vecdot(weights, values[rows]) / np.maximum(weights.sum(axis=1), 1e-30)
        return means

    @cached_property
    def _matrix(self) -> "csr_array[np.float32]":
        n_items, kept = self.neighbours.shape
        parts = self.similarities.ravel(), self.neighbours.ravel(), np.arange(n_items + 1) * kept
        return csr_array(parts, (n_items, n_items))


def fit_neighbour_table(data: Interactions, weights: Floats, n_items: int, params: NeighbourParams) -> NeighbourTable:
    """Compares ratings where most rows have one. Otherwise it takes the Jaccard similarity of who liked what."""
    ratings = rated(data)
    if 2 * len(ratings) <= len(data):
        liked = data.where(weights > 0)
        ratings = replace(liked, ratings=np.ones(len(liked), np.float32))
        params = structs.replace(params, similarity="jaccard", prediction="mean")
    if not len(ratings):
        return NeighbourTable(np.zeros((n_items, 0), np.int32), np.zeros((n_items, 0), np.float32))
    return NeighbourTable.of(Neighbours.fit(ratings, n_items, params, of_items=True).comparison, params.kept)
