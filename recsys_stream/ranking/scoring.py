"""Scores for a block of users, from one model and the live statistics."""

from typing import NamedTuple

import numpy as np

from recsys_stream.model.model import Model
from recsys_stream.model.rating import RatingHead
from recsys_stream.model.rating.live_biases import LiveBiases, live_biases
from recsys_stream.numerics.gemm import TILE, products
from recsys_stream.numerics.kernel_tables import hold
from recsys_stream.numerics.topk import top_k_rows
from recsys_stream.ranking.candidates import Layout, Trained, pick_candidates
from recsys_stream.ranking.cold_items import crowding_penalty, penalise_eventless
from recsys_stream.ranking.columns import columns_of
from recsys_stream.ranking.fold_in import Folded, FoldInSolver
from recsys_stream.ranking.fused import write_blended
from recsys_stream.ranking.live_factors import LiveItemFactors
from recsys_stream.ranking.shortlist import Shortlist, is_mostly_idle
from recsys_stream.ranking.signals.items import Ratings, trending_scores
from recsys_stream.ranking.signals.trending import update_trending
from recsys_stream.ranking.signals.user_profile import Profiles
from recsys_stream.schema.arrays import Floats, Ints, Mask
from recsys_stream.schema.interactions import Interactions
from recsys_stream.state.items import ItemIndex
from recsys_stream.state.statistics.live import Statistics

# Most items are nobody's neighbour. This much of their popularity orders them.
_TIE_BREAK = np.float32(1e-6)
_NONE = np.zeros(0, np.int32)


class Candidates(NamedTuple):
    """The first stage's result: `items[u, :counts[u]]` with their signals, and a score for every column."""

    items: Ints
    counts: Ints
    signals: Floats
    profiles: Profiles
    scores: Floats

    @property
    def contexts(self) -> Floats:
        return self.profiles.contexts


class Scorer:
    """Holds what scoring derives from the statistics and the item index, and redoes it when they have changed."""

    def __init__(
        self, model: Model, statistics: Statistics, items: ItemIndex, placement: LiveItemFactors | None = None
    ) -> None:
        self.model = model
        self.statistics = statistics
        self.items = items
        self._biases: LiveBiases | None = None
        self._folder = FoldInSolver(model)
        self.rank_by = self._folder.rank_by
        self.placement = placement or LiveItemFactors(model)
        self.shortlist: Shortlist | None = None
        self._head: RatingHead | None = None
        self._state = (-1, -1, -1)
        self._refresh()

    def fold_in(self, data: Interactions) -> Folded:
        users = self._folder.fold_in(data)
        # The kernels do not check bounds.
        if len(self.items) < max(self.model.n_items, self.statistics.n_items, users.n_items):
            raise ValueError("the item index is behind the model, the statistics or the histories")
        return users

    def placed(self) -> LiveItemFactors:
        """The placement, brought up to date."""
        self._refresh()
        return self.placement

    def live_biases(self) -> LiveBiases:
        self._refresh()
        if self._biases is None:
            totals = self.statistics.rating_counts, self.statistics.rating_sums
            self._biases = live_biases(self.placement.rating, *totals)
        return self._biases

    def write_blended(self, users: Folded, step: int, allowed: Mask, lists: tuple[Ints, Floats, Ints]) -> None:
        """The blend's lists, `step` users at a time. With a shortlist, a list ends with its candidates."""
        self._refresh()
        tables = self.placement.live, self._trained, self._narrow
        write_blended(*tables, *users.arrays(), (step, self._width), self._penalty, allowed, lists)

    def stages(self, users: Folded, *, whole: bool = True) -> tuple[Floats, tuple[Ints, Ints, Floats]]:
        """A score for every item, and the candidates that go before the rest: their items, counts and scores.

        With a shortlist, the scores for every item cost far more than the candidates. A single head leaves them out
        unless `whole`.
        """
        self._refresh()
        if self.rank_by == "blend":
            found = self.candidates(users)
            blended = self.model.blend.scores(found.signals, found.contexts) + self.penalties(found.items)
            picked = found.items, found.counts, blended
            return (found if self.shortlist is None else self.candidates(users, found.items)).scores, picked
        nothing = np.empty((len(users.taste), 0), np.float32)
        if self.shortlist is None:
            return self._head_scores(users), (nothing.astype(np.int32), np.zeros(len(nothing), np.int32), nothing)
        return self._head_scores(users) if whole else nothing, self._best_by_taste(users, self.shortlist)

    def candidates(self, users: Folded, given: Ints | None = None) -> Candidates:
        """Run the first stage, or score every item and describe those in `given[user]` instead."""
        self._refresh()
        items = np.empty((len(users.taste), self._width), np.int32) if given is None else given
        tables = self.placement.live, self._trained, self._narrow if given is None else self._whole
        counts, signals, profiles, scores = pick_candidates(*tables, *users.arrays(), items, np.bool_(given is None))
        return Candidates(items, counts, signals, Profiles(*profiles), scores)

    def penalties(self, candidates: Ints) -> Floats:
        """What the crowding of the catalogue adds to the blended score of each [user, candidate]: 0 or less."""
        self._refresh()
        penalties = np.zeros(candidates.shape, np.float32)
        penalise_eventless(self.placement.live, self._penalty, candidates, penalties)
        return penalties

    def _best_by_taste(self, users: Folded, shortlist: Shortlist) -> tuple[Ints, Ints, Floats]:
        self._refresh()
        scores = products(users.taste, shortlist.table, TILE)
        columns = shortlist.columns
        held, hides = columns_of(users.data.items, users.seen, columns.column_of)
        scores[users.data.users()[hides], held[hides]] = scores[:, columns.trending == -np.inf] = -np.inf
        best, values, counts = top_k_rows(scores, self.model.params.ranking.candidates, columns.order)
        counts[self.cold_users(users)] = 0
        return columns.items[best], counts, values

    def cold_users(self, users: Folded) -> Mask:
        """The users of whom a single head can say nothing. They get the trending list."""
        if self.rank_by == "taste":
            return np.asarray(~users.taste.any(axis=1))
        rowless: Mask = np.diff(users.data.starts) == 0
        return rowless & ~users.leanings.rating.any(axis=1) if users.leanings and self.rank_by == "rating" else rowless

    def _head_scores(self, users: Folded) -> Floats:
        self._refresh()
        if self.rank_by == "taste":
            scores = products(users.taste, self.placement.table(len(self.items)), TILE)
        elif self.model.neighbours is not None:
            scores = self.model.neighbours.scores(users.data, users.weights, len(self.items))
            scores += _TIE_BREAK * self._trending
        else:
            live = self.live_biases()
            factors = self.placement.rating.item_factors[: len(self.items)]
            scores = live.items[: len(self.items)] + np.float32(live.mean) + users.rating[:, -1:]
            scores[:, : len(factors)] += users.rating[:, :-1] @ factors.T
        scores[:, self._unlisted] = -np.inf
        scores[self.cold_users(users)] = self._trending
        return scores

    def _refresh(self) -> None:
        model = self.model
        statistics = self.statistics
        n_items = len(self.items)
        if self._state == (state := (statistics.version, n_items, self.placement.descriptions.revision)):
            return
        same_catalogue = self._state[1:] == state[1:]
        self._state = state
        self._biases = None
        statistics.grow(n_items)
        self.placement.refresh(statistics)
        if self._head is not self.placement.rating:
            self._head, self._trained = self.placement.rating, _trained_tables(model, self.placement.rating)
        mostly_idle = is_mostly_idle(self.placement, n_items)
        self._refresh_trending(only_active=mostly_idle and same_catalogue)
        self._choose_shortlist(mostly_idle=mostly_idle)
        self._penalty = crowding_penalty(len(self.placement.promotable))
        self._width = min(model.params.ranking.candidates, n_items)
        every = (self._trending, self.items.order)
        self._whole: Layout = (_NONE, _NONE, *every), self.placement.table(n_items), self.placement.promotable, *every
        self._narrow = self._whole  # The columns that candidates are picked from.
        if (shortlist := self.shortlist) is not None:
            shortlist.refresh(*every, self.placement)
            self._narrow = shortlist.columns[:], shortlist.table, shortlist.promotable, *every
        if self.rank_by != "blend":
            self._unlisted = np.flatnonzero(self._trending == -np.inf)

    def _refresh_trending(self, *, only_active: bool) -> None:
        """The score of an item that never had an event changes only with the catalogue."""
        placement = self.placement
        weights = self.model.blend.first_stage
        if only_active:
            update_trending(placement.live, placement.listable, weights, placement.active, self._trending)
        else:
            self._trending: Floats = trending_scores(placement.live, placement.listable, weights, len(self.items))

    def _choose_shortlist(self, *, mostly_idle: bool) -> None:
        model = self.model
        is_large = len(model.taste.shortlist) or (mostly_idle and model.known.any())
        if not is_large or self.rank_by not in ("blend", "taste"):
            self.shortlist = None
        elif self.shortlist is None:
            self.shortlist = Shortlist(model)


def _trained_tables(model: Model, head: RatingHead) -> Trained:
    constants = map(float, (head.mean, head.unrated_bias, head.item_shrinkage, model.rating_unit))
    blend = model.blend
    ratings = Ratings(head.item_factors, head.item_biases, head.counts, head.sums, *constants)
    follows = model.follows.starts, model.follows.items, model.follows.strengths
    covariance = model.taste.item_covariance
    spread = float(np.sqrt(np.trace(covariance) / len(covariance))) or 1.0
    moments = model.taste.item_mean.astype(np.float32), covariance.astype(np.float32), spread
    second_stage = blend.linear, blend.hidden, blend.hidden_context, blend.output
    return hold((ratings, follows, moments, blend.first_stage, second_stage))
