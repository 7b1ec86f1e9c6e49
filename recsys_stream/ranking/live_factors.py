"""Where the live statistics and the catalogue put items: every item's audience, and factors for new items."""

from dataclasses import replace

import numpy as np

from recsys_stream.model.model import Model
from recsys_stream.numerics import ridge
from recsys_stream.numerics.gemm import PanelMatrix
from recsys_stream.numerics.kernel_tables import Holder
from recsys_stream.ranking.attribute_prior import PRIOR_STRENGTH
from recsys_stream.ranking.signals.cooccurrence import average_audiences, seated_users
from recsys_stream.ranking.signals.items import Factors
from recsys_stream.schema.arrays import Doubles, Floats, Ints, Mask
from recsys_stream.schema.interactions import Interactions
from recsys_stream.state.descriptions import Descriptions, with_room
from recsys_stream.state.statistics.live import Statistics
from recsys_stream.state.statistics.trends import Trends

_BLOCK = 4096


class LiveItemFactors:
    """Keeps `factors` a function of the model, the statistics and the catalogue alone, by redoing what has changed.

    The new item `items[n]` has row n + 1 of `factors.placed`. Row 0 is zeros, for those that have no place yet.
    `rating` is the head with the factors and biases of described items that it has no rating of. It is for scoring,
    not for folding in. `listable` marks the items that can be listed with no event. `active` holds, in order, those
    that the model knows or that have had events. `revision` rises whenever an item is placed.
    """

    def __init__(self, model: Model, descriptions: Descriptions | None = None) -> None:
        self._model = model
        self._taste = model.taste
        self.rating = model.rating
        self.listable = model.known.copy()
        self.descriptions = descriptions or Descriptions()
        self._map = model.item_map
        self.state = 0, 0
        """The statistics' version and the descriptions' revision, as of the last refresh."""
        self.items: Ints = np.zeros(0, np.int32)
        self.promotable = self.active = self.items
        self.revision = 0
        self._statistics: Statistics | None = None
        self._is_active = np.zeros(0, np.bool_)
        zeros = np.zeros((1, len(model.usual_taste)), np.float32)
        trained = model.known, model.taste.item_factors, model.inverse_lengths, model.usual_taste
        self.factors = Factors(*trained, np.zeros(0, np.int32), zeros, zeros[:0])
        self._holder = Holder[tuple[Trends, Factors]]()

    @classmethod
    def prepared(cls, model: Model, descriptions: Descriptions, copy: Descriptions, n_items: int) -> "LiveItemFactors":
        """A placement that has done the long work of placing the catalogue's `n_items` items.

        It reads only `copy`, a recent copy of `descriptions`, so another thread may change those meanwhile.
        """
        self = cls(model, copy)
        no_events = Statistics.empty()
        no_events.grow(max(n_items, model.n_items))
        self.refresh(no_events)
        self.descriptions = descriptions
        return self

    def refresh(self, statistics: Statistics) -> None:
        """Catch up with the descriptions and with these statistics, which may be others than last time."""
        self._make_room(statistics.n_items)
        outdated = None if statistics is self._statistics else self._start_from(statistics)
        trends = statistics.trends
        version, revision = self.state
        touched, new = average_audiences(self._holder.of((trends, self.factors)), version)
        if outdated is not None:
            new = np.union1d(new, outdated)
        if not self._is_active[touched].all():
            self._is_active[touched] = True
            self.active = np.flatnonzero(self._is_active).astype(np.int32)
        if described := self._map is not None and revision != self.descriptions.revision:
            new = np.union1d(new, self._describe(self.descriptions.changed_since(revision)))
        for first in range(0, len(new), _BLOCK):
            self._store(new[first : first + _BLOCK], self._solve(trends, new[first : first + _BLOCK]))
        if described:
            self.promotable = self.items[self.listable[self.items]]
        self.live = self._holder.of((trends, self.factors))
        self.state = statistics.version, self.descriptions.revision

    def promotable_among(self, items: Ints) -> Ints:
        """Those of these items that are new to the model, and that the catalogue places."""
        placed = items[(self.factors.placed_rows[items] > 0) & (items < len(self.listable))]
        return placed[self.listable[placed]]

    def table(self, n_items: int) -> PanelMatrix:
        """Every item's factors, trained or placed."""
        panels = self._taste.item_panels
        return PanelMatrix(panels, panels, n_items, n_items, patched=self.items, patches=self.factors.placed)

    def factors_of(self, items: Ints) -> Floats:
        """Trained or placed."""
        factors = self.factors.placed[self.factors.placed_rows[items]]
        trained = items < len(self.factors.taste)
        factors[trained] += self.factors.taste[items[trained]]
        return factors

    def contributions(self, data: Interactions, weights: Floats, items: Ints) -> Doubles:
        """Each row's share of one user's product with each item's factors, trained or placed."""
        shares = self._taste.contributions(data, weights, items)
        placed = self.factors.placed_rows[items]
        if placed.any():
            by_row = ridge.shares(data.items, weights, self._taste.alpha, self._taste.item_factors)
            shares += self.factors.placed[placed] @ by_row
        return shares

    def _make_room(self, n_items: int) -> None:
        factors = self.factors
        if n_items > len(factors.audiences):
            rows = with_room(factors.placed_rows, n_items)
            audiences = with_room(factors.audiences, n_items)
            self.factors = factors._replace(placed_rows=rows, audiences=audiences)
            self._is_active = with_room(self._is_active, n_items)

    def _start_from(self, statistics: Statistics) -> Ints:
        """Forget what the former statistics said. Returns the items that their users helped to place."""
        outdated = self.active[self.factors.placed_rows[self.active] > 0]
        self.factors.audiences[self.active] = 0
        self._statistics = statistics
        self.state = 0, self.state[1]
        known = self._model.known[: statistics.n_items]
        self._is_active[:] = False
        self._is_active[: statistics.n_items] = statistics.counts > 0
        self._is_active[: len(known)] |= known
        self.active = np.flatnonzero(self._is_active).astype(np.int32)
        return outdated

    def _describe(self, items: Ints) -> Ints:
        """Take the priors of those items that have events but no rating. Returns those that have neither."""
        model = self._model
        known = with_room(model.known, int(items.max()) + 1)[items]
        unrated = items[known][model.rating.counts[items[known]] == 0] if model.rating.trained else items[:0]
        for first in range(0, len(unrated), _BLOCK):
            self._take_priors(unrated[first : first + _BLOCK])
        return items[~known]

    def _take_priors(self, items: Ints) -> tuple[Floats, Mask]:
        """Set these items' rating factors and biases. Returns their taste factors, and which items have any."""
        assert self._map is not None
        deviations, placed = self._map.deviations(self.descriptions.features(items))
        priors = deviations + placed[:, None] * self._map.usual
        rank = len(self._model.usual_taste)
        if self.rating.trained:
            self._extend_rating(int(items.max()) + 1)
            self.rating.item_factors[items] = priors[:, rank:-1]
            self.rating.item_biases[items] = np.where(placed, priors[:, -1], self.rating.unrated_bias)
        return np.asarray(priors[:, :rank], np.float32), placed

    def _extend_rating(self, size: int) -> None:
        """The model's own arrays are never written to."""
        head = self.rating
        if head is self._model.rating or len(head.counts) < size:
            size = max(size, len(head.counts) + 1)
            factors = with_room(head.item_factors, size)
            biases = with_room(head.item_biases, size)
            counts = with_room(head.counts, size)
            sums = with_room(head.sums, size)
            biases[len(head.counts) :] = head.unrated_bias
            self.rating = replace(head, item_factors=factors, item_biases=biases, counts=counts, sums=sums)

    def _solve(self, trends: Trends, items: Ints) -> Floats:
        """The mirror ridge solve, plus a prior from the catalogue that fades as users come.

        The statistics name no users, so each stands in as the fold-in of their company.
        """
        item_starts, user_starts, company = seated_users(trends, items)
        ones = np.ones(max(len(company), len(user_starts)), np.float32)
        weights = ones[: len(company)]
        users = Interactions(user_starts, company, weights.astype(np.uint8), weights, weights.astype(np.int64))
        vectors = self._taste.fold_in(users, weights)
        solved = self._taste.fold_in_items(item_starts, vectors, ones[: users.n_users])
        if self._map is None or not self.descriptions.revision:
            return solved
        priors, placed = self._take_priors(items)
        self.listable = with_room(self.listable, int(items.max()) + 1)
        self.listable[items] = placed
        telling = np.diff(np.concatenate([[0], np.cumsum(vectors.any(axis=1))])[item_starts])
        return np.asarray(solved + (PRIOR_STRENGTH / (PRIOR_STRENGTH + telling))[:, None] * priors, np.float32)

    def _store(self, items: Ints, placed: Floats) -> None:
        rows = self.factors.placed_rows
        if len(added := items[rows[items] == 0]):
            rows[added] = len(self.items) + 1 + np.arange(len(added))
            self.items = np.concatenate([self.items, added])
            self.factors = self.factors._replace(placed=with_room(self.factors.placed, len(self.items) + 1))
        self.factors.placed[rows[items]] = placed
        self.revision += 1
