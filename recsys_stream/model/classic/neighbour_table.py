"""Item-item k-NN in the form that lists and the stream use: each item's best neighbours, and nothing about users.

    score(u, j) = Σ w_i · similarity(i, j)

The sum is over the items i in the user's history that have j among their kept neighbours, and w is the weight of the
history's row. See Deshpande and Karypis, "Item-Based Top-N Recommendation Algorithms", 2004.
"""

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
from recsys_stream.schema.arrays import Doubles, Floats, Ints, Longs
from recsys_stream.schema.interactions import Interactions

# The neighbours that `weighted_means` looks up at once, which limits memory. Set by judgement.
_NEIGHBOURS_AT_ONCE = 1 << 20


@dataclass(frozen=True)
class NeighbourTable:
    """Row i has the items most similar to item i, best first. Spare places have the similarity 0."""

    neighbours: Ints
    """[items, kept]."""
    similarities: Floats
    """[items, kept]."""

    @classmethod
    def of(cls, comparison: Comparison, kept: int) -> "NeighbourTable":
        """Compare every item with every other, and keep at most `kept` neighbours for each."""
        shape = (comparison.n_rows, min(kept, comparison.n_rows))
        neighbours = np.zeros(shape, np.int32)
        similarities = np.zeros(shape, np.float32)

        def work(first: int, end: int) -> None:
            keep_best(
                comparison, first, Workspace.of(comparison.n_rows), neighbours[first:end], similarities[first:end]
            )

        across_cores(work, comparison.by_row.starts)
        return cls(neighbours, similarities)

    def scores(self, data: Interactions, weights: Floats, n_items: int) -> Floats:
        """Each user's score for each item, [users, n_items], from a weight for each history row.

        Rows whose item is newer than the table are ignored, and such items score 0.
        """
        n_known = len(self.neighbours)
        known = data.items < n_known
        data = data.where(known)
        histories = csr_array((weights[known], data.items, data.starts), shape=(data.n_users, n_known))
        scores = np.zeros((data.n_users, n_items), np.float32)
        scores[:, :n_known] = (histories @ self._matrix).toarray()
        return scores

    def contributions(self, data: Interactions, weights: Floats, items: Ints) -> Doubles:
        """For one user, each history row's share of each item's score: [items, rows]."""
        known_rows = np.flatnonzero(data.items < len(self.neighbours))
        known_items = np.flatnonzero(items < len(self.neighbours))
        similarities = self._matrix[data.items[known_rows]][:, items[known_items]].toarray()
        shares = np.zeros((len(items), len(data)))
        shares[np.ix_(known_items, known_rows)] = similarities.T * weights[known_rows]
        return shares

    def weighted_means(self, data: Interactions, values: Doubles, users: Ints, items: Ints, k: int) -> Doubles:
        """For each user and the item beside them, a mean of `values`, which has one entry for each history row.

        It is weighted by similarity, over the item's k nearest neighbours among that user's rows. With none it is 0.
        """
        means = np.zeros(len(items))
        asked = np.flatnonzero((items >= 0) & (items < len(self.neighbours)))
        keys = _pair_keys(data.users(), data.items)
        by_key = np.argsort(keys)
        # A search past the end finds this last entry, which matches no pair.
        keys = np.append(keys[by_key], -1)
        values = np.append(values[by_key], 0)
        n_chunks = 1 + len(asked) * self.neighbours.shape[1] // _NEIGHBOURS_AT_ONCE
        for chunk in np.array_split(asked, n_chunks):
            wanted = _pair_keys(users[chunk, None], self.neighbours[items[chunk]])
            rows = np.searchsorted(keys[:-1], wanted)
            weights = self.similarities[items[chunk]] * (keys[rows] == wanted)
            weights[np.cumsum(weights > 0, axis=1) > k] = 0
            means[chunk] = np.vecdot(weights, values[rows]) / np.maximum(weights.sum(axis=1), 1e-30)
        return means

    @cached_property
    def _matrix(self) -> "csr_array[np.float32]":
        """The table as a sparse matrix of similarities, [items, items]."""
        n_items, kept = self.neighbours.shape
        starts = np.arange(n_items + 1) * kept
        return csr_array((self.similarities.ravel(), self.neighbours.ravel(), starts), shape=(n_items, n_items))


def _pair_keys(users: Ints, items: Ints) -> Longs:
    """One sortable integer for each pair of a user and an item."""
    return users.astype(np.int64) << 32 | items


def fit_neighbour_table(data: Interactions, weights: Floats, n_items: int, params: NeighbourParams) -> NeighbourTable:
    """Build the table by comparing ratings, where most rows have one. Otherwise, by the Jaccard of who liked what."""
    ratings = rated(data)
    if 2 * len(ratings) <= len(data):
        liked = data.where(weights > 0)
        ratings = replace(liked, ratings=np.ones(len(liked), np.float32))
        params = structs.replace(params, similarity="jaccard", prediction="mean")
    if not len(ratings):
        return NeighbourTable(np.zeros((n_items, 0), np.int32), np.zeros((n_items, 0), np.float32))
    comparison = Neighbours.fit(ratings, n_items, params, of_items=True).comparison
    return NeighbourTable.of(comparison, params.kept)
