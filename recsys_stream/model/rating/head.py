"""The trained rating head, and what follows from it and a user's history.

    r̂ = μ + α_u + β_i + p_u·q_i + a_u(t) + b_i(t)

The head keeps the mean μ, and each item's bias β, factors q and time bias b. It keeps nothing for a user. Their factors
p and bias α are *folded in*: they solve one ridge regression on the user's ratings. Their time bias a follows from what
that leaves unexplained. docs/ratings.md has the formulas.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from recsys_stream.model.rating.fold_in import RatingTables, fold_in_ratings
from recsys_stream.model.rating.item_time_bias import ItemTimeBias
from recsys_stream.model.rating.priors import EMBEDDING_SIZE, add_prior_means
from recsys_stream.model.rating.solver import FixedSide, across_rows, padded_zeros, residuals
from recsys_stream.model.rating.user_time_bias import Timeline, Variances
from recsys_stream.numerics.simd import aligned_zeros, width_of
from recsys_stream.numerics.sparse import SparseRows
from recsys_stream.params.rating import RatingParams
from recsys_stream.schema.arrays import Doubles, Floats, Ints, Longs
from recsys_stream.schema.event import Kind
from recsys_stream.schema.interactions import Interactions
from recsys_stream.state.row_kernels import rated_rows

# The strength, in ratings, of the prior that shrinks a bias towards 0, where training has not estimated one.
USUAL_SHRINKAGE = 5.0


class Contributions(NamedTuple):
    """One user's p·q for some items, in parts: it is `rows[n].sum() + prior[n]` for the n-th item."""

    rows: Doubles
    """[items, history rows]. A row without a rating contributes 0."""
    prior: Doubles
    """[items]: the part that comes from which items the user rated, and not from how."""


@dataclass(frozen=True)
class RatingHead:
    """The trained rating model. The fields with defaults are what the self-tuning trainer adds to plain ALS."""

    mean: float
    spread: float
    """The standard deviation of the training ratings."""
    item_factors: Floats
    """[items, rank]."""
    item_biases: Floats
    counts: Longs
    """Each item's number of training ratings. `live_biases` compares this and `sums` with the live totals."""
    sums: Doubles
    penalty: Floats
    """[rank + 1, rank + 1]: the ridge penalty on a user's factors and bias."""
    biased: bool
    """Whether users and items have biases."""
    mean_shrinkage: float
    """How many ratings the trained mean is worth, against newer ones."""
    item_shrinkage: float
    """The strength, in ratings, of the prior on an item's bias."""
    unrated_bias: float = 0.0
    """The bias of an item that has no rating."""
    item_variances: Floats | None = None
    """[items, rank]: the posterior variance of each factor."""
    item_places: Floats | None = None
    """[items, 32]: each item's embedding by who rated it. See `priors`."""
    user_prior: Floats | None = None
    """[34, rank + 1]: the linear map from a user's features to the prior mean of their vector."""
    drift: Variances | None = None
    """The variances of the user time bias."""
    seasons: ItemTimeBias | None = None
    objective: tuple[float, ...] = ()
    """After each sweep: plain ALS's objective, or the self-tuning trainer's held-out mean squared error."""

    @classmethod
    def plain(
        cls, item_factors: ArrayLike, regularisation: float, mean: float = 0.0, item_biases: ArrayLike | None = None
    ) -> "RatingHead":
        """The head of plain ALS with these factors. Without `item_biases` it has no biases at all, live or not."""
        factors = np.ascontiguousarray(item_factors, np.float32)
        n_items, rank = factors.shape
        biased = item_biases is not None
        return cls(
            mean=float(mean),
            spread=0.0,
            item_factors=factors,
            item_biases=np.ascontiguousarray(item_biases, np.float32) if biased else np.zeros(n_items, np.float32),
            counts=np.zeros(n_items, np.int64),
            sums=np.zeros(n_items),
            penalty=np.eye(rank + 1, dtype=np.float32) * np.float32(regularisation),
            biased=biased,
            mean_shrinkage=USUAL_SHRINKAGE,
            item_shrinkage=USUAL_SHRINKAGE,
        )

    @classmethod
    def untrained(cls, n_items: int = 0, rank: int = RatingParams().factors) -> "RatingHead":
        """The head that has seen no rating. Its mean is worth nothing, so the live totals decide."""
        head = cls.plain(np.zeros((n_items, rank)), USUAL_SHRINKAGE, mean=0.0, item_biases=np.zeros(n_items))
        return replace(head, mean_shrinkage=0.0)

    @property
    def trained(self) -> bool:
        """Whether the head has learned from ratings, or was built by hand."""
        return self.mean_shrinkage > 0

    @property
    def rank(self) -> int:
        """The number of factors."""
        return int(self.item_factors.shape[1])

    def fold_in(self, data: Interactions) -> Floats:
        """Each user's factors, with their bias in the last column: [users, rank + 1]."""

        def work(first: int, end: int) -> Floats:
            return fold_in_ratings(data.starts[first : end + 1], data.items, data.kinds, data.ratings, self.tables)

        parts = across_rows(work, data.starts)
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def personal_terms(self, data: Interactions, users: Ints, items: Ints, times: Longs | None) -> Doubles:
        """What each prediction adds to μ + β_i: that is α_u + p_u·q_i, and with `times` both time biases.

        The n-th prediction is for `users[n]`, a position in `data`, and `items[n]`.
        """
        vectors = self.fold_in(data)
        design = self._fixed.design[self._table_rows(items), : self.rank + 1]
        terms = np.einsum("nk,nk->n", vectors[users], design).astype(np.float64)
        if times is not None:
            terms += self.time_biases(data, vectors, users, items, times)
        return np.asarray(terms)

    def time_biases(self, data: Interactions, vectors: Floats, users: Ints, items: Ints, times: Longs) -> Doubles:
        """a_u(t) + b_i(t) for each user, with the item and the time beside them. `vectors` is the fold-in of `data`."""
        if self.drift is None:
            return np.zeros(len(users))
        data = rated(data)
        padded = padded_zeros(len(vectors), self.rank)
        padded[:, : self.rank + 1] = vectors
        errors = residuals(self._centred_ratings(data), self._fixed, padded)
        by_time_scale = Timeline.of(data.starts, data.times).biases_at(
            errors, self.drift, np.ascontiguousarray(users, np.int32), np.ascontiguousarray(times, np.int64)
        )
        biases = by_time_scale.sum(axis=1)
        if self.seasons is not None:
            biases += self.seasons.at(items, times)
        return np.asarray(biases)

    def contributions(self, data: Interactions, items: Ints) -> Contributions:
        """One user's p·q for each item, split by linearity among the rows of their history and their prior."""
        fixed = self._fixed
        rows = self._centred_ratings(data)
        size = self.rank + 1
        # This is the system of `solver.solve`, in float64.
        design = fixed.design[rows.columns, :size].astype(np.float64)
        variances = fixed.variances[rows.columns, :size].sum(axis=0)
        system = design.T @ design + np.diag(variances) + self.penalty
        is_last_factor = np.arange(size) == self.rank - 1
        from_prior = self.penalty @ self._prior_means(rows)[0, :size] - fixed.slope * variances * is_last_factor
        # Each row of this turns a term of the right-hand side into its share of one item's p·q.
        to_shares = fixed.design[self._table_rows(items), : self.rank] @ np.linalg.pinv(system, hermitian=True)[:-1]
        shares = np.zeros((len(items), len(data)))
        shares[:, data.has(Kind.RATING)] = to_shares @ design.T * (rows.values - fixed.offsets[rows.columns])
        return Contributions(rows=shares, prior=to_shares @ from_prior)

    @cached_property
    def tables(self) -> RatingTables:
        """The head in the form that kernels read."""
        prior_map = self.penalty[:0] if self.user_prior is None else self.user_prior
        # The small arrays are copied: a kernel would be compiled again for a read-only array from a model's folder.
        return RatingTables(
            mean=float(self.mean),
            embeddings=self._embeddings,
            prior_map=np.array(prior_map, np.float32, order="C"),
            items=self._fixed,
            penalty=np.array(self.penalty, np.float32, order="C"),
            width=width_of(self._fixed.design),
        )

    def _table_rows(self, items: Ints) -> Ints:
        """The items' rows in `_fixed`. Every item that the head does not know, -1 too, gets the last row."""
        unsigned = np.ascontiguousarray(items, np.int32).view(np.uint32)
        return np.minimum(unsigned, np.uint32(len(self.item_biases))).view(np.int32)

    def _centred_ratings(self, data: Interactions) -> SparseRows:
        """Each user's ratings less the mean. The columns are rows of `_fixed`."""
        n_known = len(self.item_biases)
        return SparseRows(*rated_rows(data.starts, data.items, data.kinds, data.ratings, float(self.mean), n_known))

    def _prior_means(self, rows: SparseRows) -> Floats:
        vectors = np.zeros((len(rows.starts) - 1, self._fixed.design.shape[1]), np.float32)
        if self.user_prior is not None:
            add_prior_means(rows.starts, rows.columns, self._embeddings, self.user_prior, vectors)
        return vectors

    @cached_property
    def _fixed(self) -> FixedSide:
        """The items as a fold-in needs them. One more row stands for any unknown item, as the average one."""
        n_rows = len(self.item_biases) + 1
        design = padded_zeros(n_rows, self.rank)
        design[:-1, : self.rank] = self.item_factors
        design[:, self.rank] = self.biased
        variances = padded_zeros(n_rows, self.rank)
        slope = 0.0
        if self.item_variances is not None:
            variances[:-1, : self.rank] = self.item_variances
            # The self-tuning head's last factor is the item's bias over the spread, less a constant.
            slope = float(self.spread)
        offsets = np.append(self.item_biases, np.float32(self.unrated_bias))
        return FixedSide(design, variances, offsets, weights=np.ones(n_rows, np.float32), slope=slope)

    @cached_property
    def _embeddings(self) -> Floats:
        """`item_places`, aligned, and with a row of zeros for unknown items."""
        if self.item_places is None:
            return aligned_zeros(0, EMBEDDING_SIZE)
        embeddings = aligned_zeros(len(self.item_biases) + 1, EMBEDDING_SIZE)
        embeddings[:-1] = self.item_places
        return embeddings


def rated(data: Interactions) -> Interactions:
    """The rows that have a rating."""
    keep = data.has(Kind.RATING)
    return data if keep.all() else data.where(keep)
