"""Fold-in: solving for users' vectors from their histories and a model's fixed item factors.

A model holds nothing about any one user, so this is the first step of every list and explanation. A *head* is one of
the model's two factorisations: taste (implicit-feedback ALS) or rating (biased matrix factorisation).
"""

from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from recsys_stream.model.model import Model
from recsys_stream.model.sequence.network import sequence_queries
from recsys_stream.numerics.kernel_tables import KernelTables, hold
from recsys_stream.ranking.attribute_prior import AttributePrior
from recsys_stream.ranking.fused import FoldInTables, fold_in_both
from recsys_stream.ranking.live_factors import LiveItemFactors
from recsys_stream.ranking.signals.returns import NO_OWN, OwnBatch
from recsys_stream.ranking.signals.user_features import UserBatch
from recsys_stream.schema.arrays import Floats, Mask
from recsys_stream.schema.interactions import Interactions
from recsys_stream.state.row_kernels import mark_seen

_NO_PRIORS = np.zeros((0, 0), np.float32)

_Solved = tuple[Floats, Mask, Floats, Floats, int]
"""The `weights`, `seen`, `taste`, `rating` and `n_items` of `FoldedUsers`."""


class Heads(Enum):
    """The heads to solve for. One that takes no part in a score is skipped, and its vectors are zeros."""

    NEITHER = auto()
    TASTE = auto()
    RATING = auto()
    BOTH = auto()


class OwnRows(NamedTuple):
    """Which rows of users' histories the blend may list again, and how. `seen.py` marks them."""

    returning: Mask
    """[rows]: whether a return network scores the row's item."""
    reserved: Mask
    """[rows]: whether the first stage must not pick the row's item as if it were new."""
    most: int
    """The most candidates that a user's returning rows give."""
    later: bool
    """Whether to score returns in a later visit, or else whatever comes next."""

    def between(self, rows: slice) -> "OwnRows":
        """Only these rows."""
        return OwnRows(self.returning[rows], self.reserved[rows], self.most, self.later)


class FoldedUsers(NamedTuple):
    """Some users' histories, with their vectors under one model."""

    data: Interactions
    weights: Floats
    """[rows]: each history row's weight, which is negative for a dislike."""
    seen: Mask
    """[rows]: whether the row keeps its item out of the user's list."""
    taste: Floats
    """[users, taste rank]"""
    rating: Floats
    """[users, rating rank + 1]: the factors and then the bias, with the attribute prior added."""
    attribute_prior: AttributePrior | None
    """What the users' attributes predict, or None if no user has any or the model has learned nothing from them."""
    n_items: int
    """No row has an item with this number or a higher one."""
    own: OwnRows | None = None
    """None where every row either keeps its item out of the list, or lets it compete as if it were new."""
    sequence: Floats | None = None
    """[users, network rank]: the next-item network's queries, or None if the model has no network."""

    def between(self, first: int, end: int) -> "FoldedUsers":
        """The users `first:end`."""
        rows = slice(self.data.starts[first], self.data.starts[end])
        prior = self.attribute_prior
        return FoldedUsers(
            data=self.data.between(first, end),
            weights=self.weights[rows],
            seen=self.seen[rows],
            taste=self.taste[first:end],
            rating=self.rating[first:end],
            attribute_prior=None if prior is None else prior.between(first, end),
            n_items=self.n_items,
            own=None if self.own is None else self.own.between(rows),
            sequence=None if self.sequence is None else self.sequence[first:end],
        )

    def batch(self) -> UserBatch:
        """These users in the form that the blend's kernels take."""
        data = self.data
        prior = _NO_PRIORS if self.attribute_prior is None else self.attribute_prior.taste
        return UserBatch(
            starts=data.starts,
            items=data.items,
            weights=self.weights,
            times=data.times,
            seen=self.seen,
            reserved=self.seen if self.own is None else self.own.reserved,
            taste=self.taste,
            rating=self.rating,
            taste_prior=prior,
            sequence=np.empty((len(self.taste), 0), np.float32) if self.sequence is None else self.sequence,
        )

    def own_batch(self) -> OwnBatch:
        """The same for the kernels that find candidates among the users' own items."""
        if self.own is None:
            return NO_OWN
        data = self.data
        own = self.own
        return OwnBatch(data.kinds, own.returning, data.event_starts, data.events, data.event_rows, own.most, own.later)


def with_new_items(users: FoldedUsers, live_factors: LiveItemFactors) -> FoldedUsers:
    """The users, with taste vectors that also take in the items that are newer than the model."""
    taste = live_factors.fold_in_again(users.data, users.weights, users.taste)
    return users if taste is users.taste else users._replace(taste=taste)


def fold_in_tables(model: Model) -> KernelTables[FoldInTables]:
    """The model in the form that `fold_in_both` takes."""
    tables = FoldInTables(
        weighting=model.weighting.tables,
        repeat_purchases=model.params.ranking.repeat_purchases is True,
        taste=model.taste.tables,
        rating=model.rating.tables,
        uses_ratings=bool(model.rating_unit),
    )
    return hold(tables)


class FoldInSolver:
    """Folds users into the chosen heads of one model. Thread-safe."""

    def __init__(self, model: Model, heads: Heads) -> None:
        self._model = model
        self._repeat_purchases = model.params.ranking.repeat_purchases is True
        self._heads = heads
        if heads is Heads.BOTH and not model.rating_unit:
            # There are no ratings, or all are equal, so the rating head cannot tell one item from another.
            self._heads = Heads.TASTE
        if self._heads is Heads.BOTH:
            self._tables = fold_in_tables(model)
        self._network = None if model.network is None else model.network.tables(model.weighting)

    def fold_in(self, data: Interactions) -> FoldedUsers:
        """Weigh the users' rows, mark their seen items, and solve for their vectors."""
        solve = self._solve_both if self._heads is Heads.BOTH else self._solve_at_most_one
        weights, seen, taste, rating, n_items = solve(data)
        queries = None
        if self._network is not None:
            queries = sequence_queries(
                data.event_starts, data.events, data.event_rows, data.starts, weights, self._network
            )
        prior = AttributePrior.of(self._model, data)
        if prior is not None:
            rating = rating + prior.rating
        return FoldedUsers(data, weights, seen, taste, rating, prior, n_items, None, queries)

    def _solve_both(self, data: Interactions) -> _Solved:
        """All steps in one kernel call: for a single user, returning to Python between them costs more than they do."""
        solved = fold_in_both(data.starts, data.items, data.kinds, data.ratings, self._tables)
        weights, seen, taste, rating, n_items, has_converged = solved
        if not has_converged:
            # The kernel only iterates. The head's own fold-in also has an exact solver for the hard cases.
            taste = self._model.taste.fold_in(data, weights)
        return weights, seen, taste, rating, n_items

    def _solve_at_most_one(self, data: Interactions) -> _Solved:
        model = self._model
        weights = model.weighting.weigh(data)
        seen = np.empty(len(data), np.bool_)
        n_items = mark_seen(data.items, data.kinds, weights, self._repeat_purchases, seen)
        if self._heads is Heads.TASTE:
            taste = model.taste.fold_in(data, weights)
        else:
            taste = np.zeros((data.n_users, model.taste.item_factors.shape[1]), np.float32)
        if self._heads is Heads.RATING:
            rating = model.rating.fold_in(data)
        else:
            rating = np.zeros((data.n_users, model.rating.rank + 1), np.float32)
        return weights, seen, taste, rating, n_items
