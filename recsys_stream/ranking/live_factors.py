"""Item factors between two retrains: the model's own, and live ones for the items that are newer than the model.

To *place* a new item is to give it taste factors, by the fold-in of an item:

    q = ridge solve over its n latest users' vectors + h / (h + n) · what its description predicts

Every item's co-occurrence embedding is kept up to date here too, as it follows the same live statistics.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from recsys_stream.model.model import Model
from recsys_stream.numerics import ridge
from recsys_stream.numerics.gemm import PanelMatrix
from recsys_stream.numerics.kernel_tables import Holder, KernelTables
from recsys_stream.numerics.simd import aligned
from recsys_stream.numerics.sparse import SparseRows
from recsys_stream.ranking.attribute_prior import PRIOR_STRENGTH
from recsys_stream.ranking.item_codes import ItemCodes
from recsys_stream.ranking.signals.cooccurrence import context_items_of, update_cooccurrence
from recsys_stream.ranking.signals.tables import FactorTables, LiveTables
from recsys_stream.schema.arrays import Doubles, Floats, Ints, Longs, Mask
from recsys_stream.schema.interactions import Interactions, ranges
from recsys_stream.state.descriptions import Descriptions, with_room
from recsys_stream.state.statistics.live import Statistics
from recsys_stream.state.statistics.trends import Trends

# Items are placed this many at a time, which bounds the memory.
_BLOCK_ITEMS = 4096
# A user is folded in again, with the placed items, once those hold this share of their history's weight. Less would
# hardly move the vector, and long histories are the costly ones to solve twice. A judgement.
_LEAST_PLACED_SHARE = 0.1
_NO_ITEMS: Ints = np.zeros(0, np.int32)
_NO_USERS: Longs = np.zeros(0, np.int64)


class FactorsVersion(NamedTuple):
    """The statistics' version and the descriptions' revision at the last refresh."""

    statistics: int
    descriptions: int


class LiveItemFactors:
    """Keeps `factors` a function of the model, the statistics and the catalogue alone, by redoing what has changed.

    Only `refresh` changes it, so threads may read it in between.
    """

    live: KernelTables[LiveTables]
    """The live statistics and `factors`, in the form that kernels take. The first `refresh` sets it."""

    def __init__(self, model: Model, descriptions: Descriptions | None = None) -> None:
        self._model = model
        self._taste = model.taste
        self._item_map = model.item_map
        self.descriptions = descriptions or Descriptions()
        self.rating = model.rating
        """The rating head, with factors and biases for described items that it has no rating of. It is for scoring,
        not for folding in."""
        self.listable = model.known.copy()
        """[items]: whether the item can be listed with no event, because the model or its description places it."""
        self.items = _NO_ITEMS
        """The placed items. `items[n]` has row n + 1 of `factors.placed`. Row 0 is zeros, for all other items."""
        self.promotable = _NO_ITEMS
        """The placed items that their description places, for which the first stage reserves some candidates."""
        self.active = _NO_ITEMS
        """The items that the model knows or that have had events, in ascending order."""
        self.revision = 0
        """Rises whenever an item is placed."""
        self.version = FactorsVersion(statistics=0, descriptions=0)
        zeros = np.zeros((1, len(model.usual_taste)), np.float32)
        self.factors = FactorTables(
            known=model.known,
            taste=model.taste.item_factors,
            inverse_lengths=model.inverse_lengths,
            mean_direction=model.usual_taste,
            placed_rows=np.zeros(0, np.int32),
            placed=zeros,
            cooccurrence=zeros[:0],
        )
        self.codes = ItemCodes(model)
        """The same factors for the first stage."""
        self._statistics: Statistics | None = None
        self._is_active = np.zeros(0, np.bool_)
        self._holder = Holder[LiveTables]()

    @classmethod
    def prepared(cls, model: Model, descriptions: Descriptions, copy: Descriptions, n_items: int) -> "LiveItemFactors":
        """Live factors that have done the long work of placing the catalogue's `n_items` items.

        It reads only `copy`, a recent copy of `descriptions`, so another thread may change those meanwhile.
        """
        prepared = cls(model, copy)
        no_events = Statistics.empty()
        no_events.grow(max(n_items, model.n_items))
        prepared.refresh(no_events)
        prepared.descriptions = descriptions
        return prepared

    def refresh(self, statistics: Statistics) -> Ints:
        """Catch up with the descriptions and with these statistics, which may be others than last time.

        Returns the items whose statistics have changed meanwhile.
        """
        self._make_room(statistics.n_items)
        outdated = None
        if statistics is not self._statistics:
            outdated = self._start_from(statistics)
        trends = statistics.trends
        tables = LiveTables(trends, self.factors)
        self.live = self._holder.of(tables)
        touched, to_place, has_new_active = update_cooccurrence(self.live, self.version.statistics, self._is_active)
        if outdated is not None:
            to_place = np.union1d(to_place, outdated)
        if has_new_active:
            self.active = np.flatnonzero(self._is_active).astype(np.int32)
        has_new_descriptions = self._item_map is not None and self.version.descriptions != self.descriptions.revision
        if has_new_descriptions:
            described = self.descriptions.changed_since(self.version.descriptions)
            to_place = np.union1d(to_place, self._take_descriptions(described))
        for first in range(0, len(to_place), _BLOCK_ITEMS):
            block = to_place[first : first + _BLOCK_ITEMS]
            self._store(block, self._solve(trends, block))
        if has_new_descriptions:
            self.promotable = self.items[self.listable[self.items]]
        if self.factors is not tables.factors:
            self.live = self._holder.of(LiveTables(trends, self.factors))
        self.version = FactorsVersion(statistics.version, self.descriptions.revision)
        return touched

    def promotable_among(self, items: Ints) -> Ints:
        """Those of these items that are new to the model, and that their description places."""
        placed = items[(self.factors.placed_rows[items] > 0) & (items < len(self.listable))]
        return placed[self.listable[placed]]

    def table(self, n_items: int) -> PanelMatrix:
        """Every item's taste factors, trained or placed, laid out for a fast product with users' vectors."""
        panels = self._taste.item_panels
        return PanelMatrix(panels, panels, n_items, n_items, patched=self.items, patches=self.factors.placed)

    def factors_of(self, items: Ints) -> Floats:
        """[items, rank]: these items' taste factors, trained or placed."""
        factors = self.factors.placed[self.factors.placed_rows[items]]
        trained = items < len(self.factors.taste)
        factors[trained] += self.factors.taste[items[trained]]
        return factors

    def contributions(self, data: Interactions, weights: Floats, items: Ints) -> Doubles:
        """[items, history rows]: each row's share of one user's p · q, whether q is trained or placed."""
        if len(self._users_of_placed_items(data, weights)):
            history = self.factors_of(data.items)
        else:
            history = ridge.gather(self._taste.item_factors, data.items).astype(np.float32)
        by_row = ridge.shares(np.arange(len(data), dtype=np.int32), weights, self._taste.alpha, history)
        return self.factors_of(items) @ by_row

    def fold_in_again(self, data: Interactions, weights: Floats, vectors: Floats) -> Floats:
        """The model's own fold-ins, vectors[user, rank], redone for the users who have many placed items."""
        users = self._users_of_placed_items(data, weights)
        if not len(users):
            return vectors
        rows = ranges(data.starts[users], data.starts[users + 1])
        factors = aligned(self.factors_of(data.items[rows.places]))
        histories = SparseRows(rows.starts, np.arange(len(factors), dtype=np.int32), weights[rows.places])
        vectors = vectors.copy()
        vectors[users] = ridge.solve(histories, self._taste.alpha, factors)[:, : vectors.shape[1]]
        return vectors

    def _users_of_placed_items(self, data: Interactions, weights: Floats) -> Longs:
        """The users whose fold-in uses the placed items."""
        if not len(self.items):
            return _NO_USERS
        is_placed = self.factors.placed_rows.take(data.items, mode="clip") > 0
        if not is_placed.any():
            return _NO_USERS
        surplus = np.abs(weights) * (is_placed - _LEAST_PLACED_SHARE)
        return np.flatnonzero(np.bincount(data.users(), surplus) > 0)

    def _make_room(self, n_items: int) -> None:
        factors = self.factors
        if n_items > len(factors.cooccurrence):
            rows = with_room(factors.placed_rows, n_items)
            cooccurrence = with_room(factors.cooccurrence, n_items)
            self.factors = factors._replace(placed_rows=rows, cooccurrence=cooccurrence)
            self._is_active = with_room(self._is_active, n_items)
            self.codes.make_room(n_items)

    def _start_from(self, statistics: Statistics) -> Ints:
        """Switch to other statistics. Returns the items that were placed from the former ones, to place again."""
        outdated = self.active[self.factors.placed_rows[self.active] > 0]
        self.factors.cooccurrence[self.active] = 0
        self._statistics = statistics
        self.version = self.version._replace(statistics=0)
        known = self._model.known[: statistics.n_items]
        self._is_active[:] = False
        self._is_active[: statistics.n_items] = statistics.counts > 0
        self._is_active[: len(known)] |= known
        self.active = np.flatnonzero(self._is_active).astype(np.int32)
        return outdated

    def _take_descriptions(self, items: Ints) -> Ints:
        """Of these newly described items, return those that the model does not know, which must be placed.

        Those that it knows, but not from ratings, keep their taste factors and get rating factors here.
        """
        model = self._model
        is_known = with_room(model.known, int(items.max()) + 1)[items]
        if model.rating.trained:
            known = items[is_known]
            unrated = known[model.rating.counts[known] == 0]
            for first in range(0, len(unrated), _BLOCK_ITEMS):
                self._take_priors(unrated[first : first + _BLOCK_ITEMS])
        return items[~is_known]

    def _take_priors(self, items: Ints) -> tuple[Floats, Mask]:
        """Set these items' rating factors and biases to what their descriptions predict.

        Returns the predicted taste factors, and which items have a description that the item map recognises.
        """
        assert self._item_map is not None
        deviations, is_recognised = self._item_map.deviations(self.descriptions.features(items))
        # A row holds the taste factors, the rating factors and the bias.
        priors = deviations + is_recognised[:, None] * self._item_map.usual
        rank = len(self._model.usual_taste)
        if self.rating.trained:
            self._extend_rating(int(items.max()) + 1)
            self.rating.item_factors[items] = priors[:, rank:-1]
            self.rating.item_biases[items] = np.where(is_recognised, priors[:, -1], self.rating.unrated_bias)
        return np.asarray(priors[:, :rank], np.float32), is_recognised

    def _extend_rating(self, size: int) -> None:
        """Make `rating` a copy with room for `size` items, so that the model's own arrays are never written to."""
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
        """[items, rank]: the factors that the formula at the top of this module gives.

        The statistics name no users. For each of an item's latest users they keep some *context items* from that
        user's history, and the fold-in of those takes the place of the user's vector.
        """
        item_starts, user_starts, context_items = context_items_of(trends, items)
        ones = np.ones(max(len(context_items), len(user_starts)), np.float32)
        weights = ones[: len(context_items)]
        # A fold-in reads only the items and the weights, so the kinds, ratings and times are placeholders.
        users = Interactions(user_starts, context_items, weights.astype(np.uint32), weights, weights.astype(np.int64))
        vectors = self._taste.fold_in(users, weights)
        solved = self._taste.fold_in_items(item_starts, vectors, ones[: users.n_users])
        if self._item_map is None or not self.descriptions.revision:
            return solved
        priors, is_recognised = self._take_priors(items)
        self.listable = with_room(self.listable, int(items.max()) + 1)
        self.listable[items] = is_recognised
        # A user whose vector is zero says nothing of the item, and does not count.
        users_so_far = np.concatenate([[0], np.cumsum(vectors.any(axis=1))])
        n_users = np.diff(users_so_far[item_starts])
        prior_weights = PRIOR_STRENGTH / (PRIOR_STRENGTH + n_users)
        return np.asarray(solved + prior_weights[:, None] * priors, np.float32)

    def _store(self, items: Ints, placed: Floats) -> None:
        """Write these items' factors, giving a row to each that has none."""
        rows = self.factors.placed_rows
        added = items[rows[items] == 0]
        if len(added):
            rows[added] = len(self.items) + 1 + np.arange(len(added))
            self.items = np.concatenate([self.items, added])
            self.factors = self.factors._replace(placed=with_room(self.factors.placed, len(self.items) + 1))
        self.factors.placed[rows[items]] = placed
        self.codes.set_factors(items, placed)
        self.revision += 1
