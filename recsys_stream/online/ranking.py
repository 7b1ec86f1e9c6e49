"""From histories to lists."""

from typing import NamedTuple

import numpy as np

from recsys_stream.kernels.blend import write_lists
from recsys_stream.kernels.candidates import pick_candidates
from recsys_stream.kernels.profiles import Profiles, build_profiles
from recsys_stream.kernels.signals import Catalogue, trending_scores
from recsys_stream.model.model import Model
from recsys_stream.online import biases
from recsys_stream.online.items import ItemIndex
from recsys_stream.online.placement import Placement
from recsys_stream.online.statistics import Statistics
from recsys_stream.schema.arrays import Doubles, Floats, Ints, Longs, Mask
from recsys_stream.schema.event import Kind
from recsys_stream.schema.interactions import Interactions
from recsys_stream.schema.scale import Scale

# Users are scored in blocks, so that memory is never users × items and a block's signals stay in the cache.
_BLOCK_USERS, _BLOCK_SCORES = 32, 1 << 24
_ALL_ALLOWED = np.zeros(0, bool)


class Lists(NamedTuple):
    """User u's list is `items[u, :lengths[u]]`, best first."""

    items: Ints
    scores: Floats
    lengths: Ints


class Vectors(NamedTuple):
    """Both heads' fold-ins, a row for each user. The rating head's last column is the user's bias."""

    taste: Floats
    rating: Floats


class Candidates(NamedTuple):
    """The first stage's result: `items[u, :counts[u]]` with their signals, and a score for every item."""

    items: Ints
    counts: Ints
    signals: Floats
    contexts: Floats
    scores: Floats


class Ranker:
    """Ranks with one model, and follows the live statistics and item index as they change."""

    def __init__(self, model: Model, statistics: Statistics, items: ItemIndex) -> None:
        self.model, self.statistics, self.items = model, statistics, items
        self._placement = Placement(model)
        covariance = model.taste.item_covariance
        self._taste_spread = float(np.sqrt(np.trace(covariance) / len(covariance))) or 1.0
        self._state = (-1, -1)
        self._refresh()

    def vectors(self, data: Interactions) -> Vectors:
        return self._fold_in(data, self.model.weighting.weigh(data))

    def top(self, data: Interactions, k: int, allowed: Mask | None = None) -> Lists:
        """Each user's best k unseen items. `allowed` removes items without changing the order of the others."""
        self._refresh()
        n_users, n_items = data.n_users, len(self.items)
        lists = Lists(np.empty((n_users, k), np.int32), np.empty((n_users, k), np.float32), np.zeros(n_users, np.int32))
        allowed = _ALL_ALLOWED if allowed is None else allowed
        if not (k and n_items and n_users):
            return lists
        weights = self.model.weighting.weigh(data)
        vectors, step = self._fold_in(data, weights), max(1, min(_BLOCK_USERS, _BLOCK_SCORES // n_items))
        if n_users <= step:
            self._write(data, weights, vectors, allowed, lists)
            return lists
        for first in range(0, n_users, step):
            users, block = slice(first, first + step), data.between(first, min(first + step, n_users))
            rows = slice(data.starts[first], data.starts[first] + len(block))
            own = Vectors(vectors.taste[users], vectors.rating[users])
            self._write(block, weights[rows], own, allowed, Lists(*(column[users] for column in lists)))
        return lists

    def predict(
        self, data: Interactions, users: Ints, items: Ints, times: Longs | None, scale: Scale | None
    ) -> Doubles:
        self._refresh()
        return biases.predict(self.model.rating, self._live_biases(), data, users, items, times, scale)

    def candidates(
        self, data: Interactions, weights: Floats, vectors: Vectors, given: Ints | None = None
    ) -> Candidates:
        """Run the first stage, or describe the `given[user]` items instead."""
        self._refresh()
        model, trends, catalogue = self.model, self.statistics.trends, self._catalogue
        rows, moments = (data.starts, data.items, weights, data.times), model.taste.standardise(vectors.taste)
        profiles = Profiles(*build_profiles(trends, catalogue, rows, vectors.taste, moments, self._taste_spread))
        scores = self._taste_scores(profiles.queries)
        width = min(model.params.ranking.candidates, len(self.items))
        items = np.empty((data.n_users, width), np.int32) if given is None else given
        stage, seen = (self._trending, model.blend.first_stage), self._seen(data, weights)
        counts, signals = pick_candidates(
            trends, catalogue, seen, profiles, vectors.rating, stage, scores, items, given is None
        )
        return Candidates(items, counts, signals, profiles.contexts, scores)

    def _write(self, data: Interactions, weights: Floats, vectors: Vectors, allowed: Mask, lists: Lists) -> None:
        scores, picked = self._stages(data, weights, vectors)
        write_lists(scores, picked, self._seen(data, weights), allowed, self.items.order, tuple(lists))

    def _stages(
        self, data: Interactions, weights: Floats, vectors: Vectors
    ) -> tuple[Floats, tuple[Ints, Ints, Floats]]:
        """A score for every item, and the candidates that go before the rest: items, counts and scores."""
        if self.model.params.rank_by == "blend" or not self.model.n_items:
            found = self.candidates(data, weights, vectors)
            return found.scores, (found.items, found.counts, self.model.blend.scores(found.signals, found.contexts))
        none = np.empty((data.n_users, 0), np.int32)
        return self._head_scores(data, vectors), (none, np.zeros(data.n_users, np.int32), none.astype(np.float32))

    def _head_scores(self, data: Interactions, vectors: Vectors) -> Floats:
        if self.model.params.rank_by == "taste":
            scores, silent = self._taste_scores(vectors.taste), ~vectors.taste.any(axis=1)
        else:
            live, factors = self._live_biases(), self.model.rating.item_factors
            scores = live.items[: len(self.items)] + np.float32(live.mean) + vectors.rating[:, -1:]
            scores[:, : len(factors)] += vectors.rating[:, :-1] @ factors.T
            silent = data.starts[1:] == data.starts[:-1]
        scores[:, self._unlisted()] = -np.inf
        scores[silent] = self._trending
        return scores

    def _unlisted(self) -> Longs:
        return np.flatnonzero(self._trending == -np.inf)

    def _taste_scores(self, vectors: Floats) -> Floats:
        scores, placement = self.model.taste.scores(vectors, len(self.items)), self._placement
        if len(placement.items):
            scores[:, placement.items] = vectors @ placement.factors[1 : len(placement.items) + 1].T
        return scores

    def _fold_in(self, data: Interactions, weights: Floats) -> Vectors:
        return Vectors(self.model.taste.fold_in(data, weights), self.model.rating.fold_in(data))

    def _seen(self, data: Interactions, weights: Floats) -> tuple[Longs, Ints, Mask]:
        """The rows, and which of them keep their item out of the user's list."""
        if self.model.params.ranking.repeat_purchases:
            return data.starts, data.items, ~data.has(Kind.PURCHASE) | (weights < 0)
        return data.starts, data.items, data.kinds != 0

    def _live_biases(self) -> biases.LiveBiases:
        if self._biases is None:
            self._biases = biases.live_biases(
                self.model.rating, self.statistics.rating_counts, self.statistics.rating_sums
            )
        return self._biases

    def _refresh(self) -> None:
        model, statistics, n_items = self.model, self.statistics, len(self.items)
        if self._state == (statistics.version, n_items):
            return
        self._state = statistics.version, n_items
        self._biases: biases.LiveBiases | None = None
        statistics.grow(n_items)
        self._placement.refresh(statistics)
        self._trending = trending_scores(statistics.trends, model.known, model.blend.first_stage, n_items)
        spread = model.rating.spread
        self._catalogue = Catalogue(
            model.known,
            model.taste.item_factors,
            model.rating.item_factors,
            1 / spread if spread else 0.0,
            *(model.follows.starts, model.follows.items, model.follows.strengths),
            *(self._placement.rows, self._placement.factors),
            self._live_biases().items if spread else np.zeros(0, np.float32),
            self.items.order,
        )
