"""`rank_by = "blend"`, the default: two-stage ranking.

The first stage picks each user's candidates by fixed weights on a few signals (features). The second orders them with
a small network over all signals x and the user's context c, which each retrain learns:

    score = (W c) · x + v · max(A x + B c, 0)

This module hands the model's tables to the kernels that do both, and splits a score for an explanation.
"""

from typing import ClassVar

import numpy as np

from recsys_stream.model.blend import SecondStage
from recsys_stream.model.model import Model
from recsys_stream.model.rating import RatingHead
from recsys_stream.numerics.kernel_tables import KernelTables, hold
from recsys_stream.numerics.quantised import QuantisedMatrix, blank_panels
from recsys_stream.ranking.blend_weights import serving_return_network
from recsys_stream.ranking.candidates import CandidatePool, Candidates, pick_candidates, trained_tables
from recsys_stream.ranking.cold_items import crowding_penalty, penalise_eventless
from recsys_stream.ranking.columns import ItemColumns
from recsys_stream.ranking.fold_in import FoldedUsers, FoldInSolver, Heads, OwnRows, with_new_items
from recsys_stream.ranking.fused import BlendTables, write_blended
from recsys_stream.ranking.lists import ListArrays, StageScores
from recsys_stream.ranking.predictions import predict_by_rating_head
from recsys_stream.ranking.returning import RETURNS_PART, Offer, ReturnTables, add_returns, places_for
from recsys_stream.ranking.scorers.protocol import Scorer, ScoreSplit, TrainingSteps
from recsys_stream.ranking.scoring_state import ScoringState
from recsys_stream.ranking.signals.registry import PARTS, ROW, SIGNALS
from recsys_stream.ranking.signals.returns import ReturnRates, own_candidates
from recsys_stream.ranking.signals.user_features import LATEST_SHARE, RECENT_ROWS, TASTE_GAIN, UserFeatures
from recsys_stream.schema.arrays import Doubles, Floats, Ints, Longs, Mask, Records
from recsys_stream.schema.interactions import Interactions

_NO_ITEMS = np.zeros(0, np.int32)
# A shorter vector counts as zero.
_NEGLIGIBLE_LENGTH = 1e-15

_PART_OF_SIGNAL = np.array([signal.part for signal in SIGNALS])


class BlendScorer:
    """Implements `Scorer` in two stages. Training also calls `candidates`, so the blend learns from what is served."""

    heads: ClassVar[Heads] = Heads.BOTH
    uses_shortlist: ClassVar[bool] = True
    trains_on_spark: ClassVar[bool] = True

    @classmethod
    def fit(cls, training: TrainingSteps) -> Model:
        """Train the heads, and learn the second stage unless `ranking.learn` is off."""
        if training.params.ranking.learn:
            return training.fit_heads_and_blend()
        return training.fit_heads()

    def __init__(self, state: ScoringState) -> None:
        self.state = state
        self._solver = FoldInSolver(state.model, self.heads)
        self._rating_head: RatingHead | None = None
        returns = state.model.returns
        self._returns = ReturnTables(
            rates=ReturnRates.of(returns),
            later_network=serving_return_network(returns, later=True).second_stage,
            next_network=serving_return_network(returns, later=False).second_stage,
        )
        self._lay_out_tables()

    def refresh(self) -> None:
        """Catch up with the live statistics and the catalogue."""
        self.state.refresh()
        if self._layout != self.state.layout:
            self._lay_out_tables()

    def fold_in(self, data: Interactions) -> FoldedUsers:
        """Weigh the users' rows, and solve for their vectors in both heads."""
        return with_new_items(self._solver.fold_in(data), self.state.live_factors)

    def write_lists(self, users: FoldedUsers, block_size: int, allowed: Mask, lists: ListArrays) -> None:
        """Run both stages and fill `lists`, in one kernel call. With a shortlist, a list ends with its candidates."""
        held_users = hold((users.batch()[:], users.own_batch()[:]))
        write_blended(self.tables, held_users, block_size, allowed, lists)

    def score(self, users: FoldedUsers, among: Ints | None = None) -> StageScores:
        """The first stage's score for every item, or those `among`, and the second stage's for the candidates."""
        offer = None if users.own is None else self.offer(users)
        found = self.candidates(users) if offer is None else offer.found
        stages = StageScores(found.scores, found.items, found.counts, self._blended(found))
        stages = self._with_all_items(users, stages, among)
        if offer is not None and users.own is not None:
            add_returns(stages, offer.own, found.signals, found.contexts, self._return_network(users.own))
        return stages

    def offer(self, users: FoldedUsers) -> Offer:
        """Run the first stage, and add candidates from the users' own rows."""
        state = self.state
        data = users.data
        watermark = state.statistics.trends.watermark
        own = own_candidates(
            data.starts, data.items, users.weights, users.own_batch(), self._returns.rates, watermark, state.items.order
        )
        items = places_for(self._n_candidates, own.items)
        return Offer(self._pick(users, self._candidate_pool, items, self._n_candidates), own)

    def candidates(self, users: FoldedUsers, given: Ints | None = None) -> Candidates:
        """Run the first stage. With `given` [users, n], score every item and compute the signals of those instead."""
        if given is not None:
            return self._pick(users, self._whole_catalogue, given, 0)
        items = np.empty((len(users.taste), self._n_candidates), np.int32)
        return self._pick(users, self._candidate_pool, items, self._n_candidates)

    def explain(self, user: FoldedUsers, items: Ints, candidates: Ints) -> ScoreSplit:
        """Split each score into weight × signal terms, and give the history's rows their shares of the personal ones.

        Given which hidden units are on, a score is linear in the signals. An item that is no candidate has the first
        stage's weights.
        """
        model = self.state.model
        blend = self.state.blend
        found = self.candidates(user, given=items[None])
        signals = found.signals[0].astype(np.float64)
        second_stage = blend.weights_at(signals, found.contexts[0])
        is_candidate = np.isin(items, candidates)
        weights = np.where(is_candidate, second_stage, blend.first_stage[:, None])
        by_taste = self._taste_shares(user, items, found.features, signals, weights)
        rating_shares = model.rating.contributions(user.data, items).rows
        by_rating = weights[ROW.personal_rating, :, None] * model.rating_unit * rating_shares
        terms = weights * signals
        # Only a part's sum is shown, so any one of its signals can carry a correction.
        terms[ROW.unknown_to_model] += is_candidate * self._penalties(items[None])[0]
        terms[ROW.taste] -= by_taste.sum(axis=1)
        terms[ROW.personal_rating] -= by_rating.sum(axis=1)
        rows = by_taste + by_rating
        if model.network is not None:
            lift_shares = model.network.contributions(user.data, user.weights, model.weighting, items)
            rows += weights[ROW.sequence, :, None] * lift_shares
            terms[ROW.sequence] -= weights[ROW.sequence] * lift_shares.sum(axis=1)
        parts = {part: terms[part == _PART_OF_SIGNAL].sum(axis=0) for part in PARTS}
        if user.own is not None:
            parts[RETURNS_PART] = is_candidate * self._return_scores(user, user.own, items)
        return ScoreSplit(rows=rows, parts=parts)

    def predict(self, data: Interactions, users: Ints, items: Ints, times: Longs | None) -> Doubles:
        """The rating head's predictions."""
        return predict_by_rating_head(self.state, data, users, items, times)

    def _pick(self, users: FoldedUsers, pool: KernelTables[CandidatePool], items: Ints, n_selected: int) -> Candidates:
        return pick_candidates(self.state.live_factors.live, self._trained, pool, users.batch(), items, n_selected)

    def _blended(self, found: Candidates) -> Floats:
        """[user, candidate]: the second stage's scores."""
        blended = self.state.blend.scores(found.signals, found.contexts)
        return blended + self._penalties(found.items) if self._penalty else blended

    def _return_network(self, rows: OwnRows) -> SecondStage:
        return self._returns.later_network if rows.later else self._returns.next_network

    def _with_all_items(self, users: FoldedUsers, stages: StageScores, among: Ints | None) -> StageScores:
        """Add the first stage's score for every item, or those `among`, which a shortlist has spared."""
        if self.state.shortlist is None:
            return stages
        if among is None:
            return stages._replace(all_items=self.candidates(users, given=stages.candidates).scores)
        items = np.concatenate([stages.candidates[0, : stages.counts[0]], among])
        all_items = np.full((1, len(self.state.items)), -np.inf, np.float32)
        all_items[0, items] = self._pick(users, self._candidate_pool, items[None], 0).item_scores[0]
        return stages._replace(all_items=all_items)

    def _return_scores(self, user: FoldedUsers, rows: OwnRows, items: Ints) -> Doubles:
        """[items]: what the return network adds for one user, which is 0 for all but their own candidates."""
        offer = self.offer(user)
        count = offer.own.counts[0]
        scores = offer.return_scores(self._return_network(rows))[0, :count]
        return np.asarray((items[:, None] == offer.own.items[0, :count]) @ scores, np.float64)

    def _lay_out_tables(self) -> None:
        """Put what the kernels read into the form that they take."""
        state = self.state
        live_factors = state.live_factors
        n_items = len(state.items)
        self._layout = state.layout
        if self._rating_head is not live_factors.rating:
            self._rating_head = live_factors.rating
            self._trained = trained_tables(state.model, live_factors.rating, state.blend)
        self._penalty = crowding_penalty(len(live_factors.promotable))
        self._n_candidates = min(state.model.params.ranking.candidates, n_items)
        codes = live_factors.codes
        trending = state.trending
        order = state.items.order
        shortlist = state.shortlist
        # Only cold items that can become candidates are promoted, so that no other item's place depends on that.
        cold_items = live_factors.promotable if shortlist is None else shortlist.columns.items[shortlist.promotable]
        # Beside a shortlist, all items are scored too seldom to be worth the memory of panels.
        panels = codes.panels() if shortlist is None else blank_panels(0, codes.dimensions)
        all_columns = ItemColumns(_NO_ITEMS, _NO_ITEMS, trending, order)
        all_codes = QuantisedMatrix(codes.rows, _NO_ITEMS, n_items, panels)
        self._whole_catalogue = hold(CandidatePool(all_columns, all_codes, codes.units, cold_items, trending, order))
        self._candidate_pool = self._whole_catalogue
        if shortlist is not None:
            pool = CandidatePool(
                shortlist.columns, shortlist.codes(), codes.units, shortlist.promotable, trending, order
            )
            self._candidate_pool = hold(pool)
        live = live_factors.live
        tables = BlendTables(
            live, self._trained, self._candidate_pool, self._returns, self._n_candidates, self._penalty
        )
        self.tables = hold(tables)
        """What `write_blended` reads, as of the last `refresh`."""

    def _penalties(self, candidates: Ints) -> Floats:
        """What the crowding penalty adds to the blended score of each [user, candidate]: 0 or less."""
        penalties = np.zeros(candidates.shape, np.float32)
        penalise_eventless(self.state.live_factors.live, self._penalty, candidates, penalties)
        return penalties

    def _taste_shares(
        self, user: FoldedUsers, items: Ints, features: UserFeatures, signals: Doubles, weights: Doubles
    ) -> Doubles:
        """[items, history rows]: each row's share of the taste and co-occurrence signals.

        Given the lengths of the user's vectors, these signals are linear in the rows.
        """
        live_factors = self.state.live_factors
        history = user.data.items
        item_units, inverse_item_lengths = _units(live_factors.factors_of(items).astype(np.float64))

        # Three signals are multiples of the fold-in's score p · q, which the ridge solve splits among the rows.
        _, inverse_user_length = _units(user.taste)
        standard_weight = weights[ROW.taste] + weights[ROW.taste_root] / np.sqrt(1 + np.abs(signals[ROW.taste]))
        slopes = standard_weight * features.scales[0, TASTE_GAIN] + weights[ROW.taste_angle] * inverse_item_lengths
        slopes = slopes * inverse_user_length
        shares = slopes[:, None] * live_factors.contributions(user.data, user.weights, items)

        # The others are products with the latest or the lasting direction, each a weighted sum of the rows' items.
        n_recent = min(len(history), RECENT_ROWS)
        latest = np.zeros(len(history))
        latest[len(history) - n_recent :] = features.shares[0, LATEST_SHARE, :n_recent]
        lasting = np.maximum(user.weights, 0)
        turn = weights[ROW.turn_of_taste] * (signals[ROW.turn_of_taste] > 0)
        history_units, _ = _units(live_factors.factors_of(history).astype(np.float64))
        embeddings = live_factors.factors.cooccurrence[items]
        for row_weights, taste_weight, cooccurrence_weight in (
            (latest, weights[ROW.latest_taste] + turn, weights[ROW.latest_cooccurrence]),
            (lasting, weights[ROW.lasting_taste] - turn, weights[ROW.lasting_cooccurrence]),
        ):
            targets = taste_weight[:, None] * item_units + cooccurrence_weight[:, None] * embeddings
            _, inverse_direction_length = _units((row_weights @ history_units)[None])
            shares += targets @ history_units.T * row_weights * inverse_direction_length
        return np.asarray(shares)


def _units(vectors: Records) -> tuple[Doubles, Doubles]:
    """Unit vectors, and one over the lengths. Both are 0 for a vector of zeros."""
    lengths = np.linalg.norm(vectors, axis=1)
    inverse = np.divide(1, lengths, out=np.zeros(len(lengths)), where=lengths > _NEGLIGIBLE_LENGTH)
    return vectors * inverse[:, None], inverse


SCORER: type[Scorer] = BlendScorer
