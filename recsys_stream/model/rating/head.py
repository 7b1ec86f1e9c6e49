"""What the rating head keeps, and what follows from it and a user's history."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from recsys_stream.model.rating.fold_in import RatingTables, fold_in_ratings
from recsys_stream.model.rating.item_time_bias import Seasons
from recsys_stream.model.rating.prior_kernels import WHO_RANK, add_priors
from recsys_stream.model.rating.solver import Fixed, across_rows, residuals, table
from recsys_stream.model.rating.user_time_bias import Timeline, Variances
from recsys_stream.numerics.simd import aligned_zeros, width_of
from recsys_stream.numerics.sparse import SparseRows
from recsys_stream.params.rating import RatingParams
from recsys_stream.schema.arrays import Doubles, Floats, Ints, Longs
from recsys_stream.schema.event import Kind
from recsys_stream.schema.interactions import Interactions
from recsys_stream.state.row_kernels import rated_rows

# The ratings that a bias of 0 is worth, where no data says better.
USUAL_SHRINKAGE = 5.0


class Contributions(NamedTuple):
    """`rows[n].sum() + prior[n]` is p·q for the n-th item asked about. Rows without a rating contribute 0."""

    rows: Doubles
    prior: Doubles


@dataclass(frozen=True)
class RatingHead:
    """r̂ = mean + α_u + item_biases[i] + p_u·item_factors[i], plus the user's mood and the item's season.

    Nothing is kept for a user: (p_u, α_u) solves a ridge regression on their history, with the matrix `penalty`. The
    fields with defaults are what self-tuning adds to plain ALS.
    """

    mean: float
    spread: float
    item_factors: Floats
    item_biases: Floats
    counts: Longs
    sums: Doubles
    penalty: Floats
    biased: bool
    mean_shrinkage: float
    item_shrinkage: float
    unrated_bias: float = 0.0
    item_variances: Floats | None = None
    item_places: Floats | None = None
    user_prior: Floats | None = None
    drift: Variances | None = None
    seasons: Seasons | None = None
    objective: tuple[float, ...] = ()

    @classmethod
    def plain(
        cls, item_factors: ArrayLike, regularisation: float, mean: float = 0.0, item_biases: ArrayLike | None = None
    ) -> "RatingHead":
        """The head of plain ALS with these factors. Without `item_biases` it has no biases at all, live or not."""
        factors = np.ascontiguousarray(item_factors, np.float32)
        (n_items, rank) = factors.shape
        biased = item_biases is not None
        biases = np.ascontiguousarray(item_biases, np.float32) if biased else np.zeros(n_items, np.float32)
        totals = np.zeros(n_items, np.int64), np.zeros(n_items)
        penalty = np.eye(rank + 1, dtype=np.float32) * np.float32(regularisation)
        return cls(float(mean), 0.0, factors, biases, *totals, penalty, biased, USUAL_SHRINKAGE, USUAL_SHRINKAGE)

    @classmethod
    def untrained(cls, n_items: int = 0, rank: int = RatingParams().factors) -> "RatingHead":
        """The head that has seen no rating. Its mean is worth nothing, so the live totals decide."""
        head = cls.plain(np.zeros((n_items, rank)), USUAL_SHRINKAGE, 0.0, np.zeros(n_items))
        return replace(head, mean_shrinkage=0.0)

    @property
    def trained(self) -> bool:
        return self.mean_shrinkage > 0

    @property
    def rank(self) -> int:
        return int(self.item_factors.shape[1])

    def fold_in(self, data: Interactions) -> Floats:
        """Each user's factors, with their bias in the last column."""

        def work(first: int, end: int) -> Floats:
            return fold_in_ratings(data.starts[first : end + 1], data.items, data.kinds, data.ratings, self.tables)

        parts = across_rows(work, data.starts)
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def personal(self, data: Interactions, users: Ints, items: Ints, times: Longs | None) -> Doubles:
        """What each predicted rating adds to the mean and the item's bias: α_u + p_u·q_i, and the terms `in_time`."""
        vectors = self.fold_in(data)
        design = self._fixed.design[self._known(items), : self.rank + 1]
        terms = np.einsum("nk,nk->n", vectors[users], design).astype(np.float64)
        return np.asarray(terms if times is None else terms + self.in_time(data, vectors, users, items, times))

    def in_time(self, data: Interactions, vectors: Floats, users: Ints, items: Ints, times: Longs) -> Doubles:
        """Each user's mood plus their item's season at the matching time. `vectors` is the fold-in of `data`."""
        if self.drift is None:
            return np.zeros(len(users))
        data = rated(data)
        padded = table(len(vectors), self.rank)
        padded[:, : self.rank + 1] = vectors
        errors = residuals(self._rows(data), self._fixed, padded)
        asked = np.ascontiguousarray(users, np.int32), np.ascontiguousarray(times, np.int64)
        moods = Timeline.of(data.starts, data.times).moods_at(errors, self.drift, *asked).sum(axis=1)
        return np.asarray(moods if self.seasons is None else moods + self.seasons.at(items, times))

    def contributions(self, data: Interactions, items: Ints) -> Contributions:
        """One user's p·q for each item, split by linearity among the rows of their history and their prior."""
        rows = self._rows(data)
        size = self.rank + 1
        design = self._fixed.design[rows.columns, :size].astype(np.float64)
        doubts = self._fixed.doubts[rows.columns, :size].sum(axis=0)
        system = design.T @ design + np.diag(doubts) + self.penalty
        prior = self._priors(rows)[0, :size]
        pull = self.penalty @ prior - self._fixed.slope * doubts * (np.arange(size) == self.rank - 1)
        asked = self._fixed.design[self._known(items), : self.rank] @ np.linalg.pinv(system, hermitian=True)[:-1]
        shares = np.zeros((len(items), len(data)))
        shares[:, data.has(Kind.RATING)] = asked @ design.T * (rows.values - self._fixed.offsets[rows.columns])
        return Contributions(shares, asked @ pull)

    def _known(self, items: Ints) -> Ints:
        """Every item that the head does not know becomes the last row of `_fixed`."""
        unsigned = np.ascontiguousarray(items, np.int32).view(np.uint32)
        return np.minimum(unsigned, np.uint32(len(self.item_biases))).view(np.int32)

    def _rows(self, data: Interactions) -> SparseRows:
        columns = data.starts, data.items, data.kinds, data.ratings
        return SparseRows(*rated_rows(*columns, float(self.mean), len(self.item_biases)))

    def _priors(self, rows: SparseRows) -> Floats:
        vectors = np.zeros((len(rows.starts) - 1, self._fixed.design.shape[1]), np.float32)
        if self.user_prior is not None:
            add_priors(rows.starts, rows.columns, self._places, self.user_prior, vectors)
        return vectors

    @cached_property
    def _fixed(self) -> Fixed:
        n_items = len(self.item_biases)
        design = table(n_items + 1, self.rank)
        doubts = table(n_items + 1, self.rank)
        design[:-1, : self.rank] = self.item_factors
        design[:, self.rank] = self.biased
        if self.item_variances is not None:
            doubts[:-1, : self.rank] = self.item_variances
        # The self-tuning head's last factor is the item's bias over the spread, less a constant.
        slope = 0.0 if self.item_variances is None else float(self.spread)
        offsets = np.append(self.item_biases, np.float32(self.unrated_bias))
        return Fixed(design, doubts, offsets, np.ones(n_items + 1, np.float32), slope)

    @cached_property
    def _places(self) -> Floats:
        places = aligned_zeros(0 if self.item_places is None else len(self.item_biases) + 1, WHO_RANK)
        places[:-1] = 0 if self.item_places is None else self.item_places
        return places

    @cached_property
    def tables(self) -> RatingTables:
        """The small ones are copied: a kernel would be compiled again for a read-only array from a model's folder."""
        prior = np.array(self.penalty[:0] if self.user_prior is None else self.user_prior, np.float32, order="C")
        fixed = self._fixed
        penalty = np.array(self.penalty, np.float32, order="C")
        return float(self.mean), self._places, prior, *fixed, penalty, width_of(fixed.design)


def rated(data: Interactions) -> Interactions:
    """The rows that have a rating."""
    keep = data.has(Kind.RATING)
    return data if keep.all() else data.where(keep)
