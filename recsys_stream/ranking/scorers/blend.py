"""`rank_by = "blend"`, the default: two-stage ranking.

The first stage picks each user's candidates by fixed weights on a few signals (features). The second orders them with
a small network over all signals x and the user's context c, which each retrain learns:

    score = (W c) · x + v · max(A x + B c, 0)

This module hands the model's tables to the kernels that do both, and splits a score for an explanation.
"""

from typing import ClassVar, NamedTuple

import numpy as np

from recsys_stream.model.model import Model
from recsys_stream.model.rating import RatingHead
from recsys_stream.numerics.kernel_tables import hold
from recsys_stream.numerics.ridge import gather
from recsys_stream.ranking.candidates import Layout, Trained, pick_candidates
from recsys_stream.ranking.cold_items import crowding_penalty, penalise_eventless
from recsys_stream.ranking.fold_in import FoldedUsers, FoldInSolver, Heads
from recsys_stream.ranking.fused import write_blended
from recsys_stream.ranking.predictions import predict_by_rating_head
from recsys_stream.ranking.scorers.protocol import ListArrays, Scorer, ScoreSplit, StageScores, TrainingSteps
from recsys_stream.ranking.scoring_state import ScoringState
from recsys_stream.ranking.signals import items as s
from recsys_stream.ranking.signals.items import Ratings
from recsys_stream.ranking.signals.user_profile import LATEST, MEMORY, Profiles
from recsys_stream.schema.arrays import Doubles, Floats, Ints, Longs, Mask, Records
from recsys_stream.schema.interactions import Interactions

_NO_ITEMS = np.zeros(0, np.int32)
# A shorter vector counts as zero.
_NEGLIGIBLE_LENGTH = 1e-15

# Signals that mean the same to a reader share a part: the first whose word is in the signal's name.
_PARTS = {
    "popular": "popularity",
    "follows": "follows",
    "audience": "taste_prior",
    "taste": "taste_prior",
    "item_bias": "item_bias",
    "personal_rating": "rating_prior",
    "aversion": "aversion",
    "": "novelty",
}
_PART_OF = np.array([next(part for word, part in _PARTS.items() if word in signal) for signal in s.SIGNALS])


class Candidates(NamedTuple):
    """The first stage's result: `items[u, :counts[u]]` with their signals, and a score for every column."""

    items: Ints
    counts: Ints
    signals: Floats
    profiles: Profiles
    scores: Floats

    @property
    def contexts(self) -> Floats:
        """[users, context]: the second stage's c."""
        return self.profiles.contexts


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
        self._lay_out_tables()

    def refresh(self) -> None:
        """Catch up with the live statistics and the catalogue."""
        self.state.refresh()
        if self._version != self.state.version:
            self._lay_out_tables()

    def fold_in(self, data: Interactions) -> FoldedUsers:
        """Weigh the users' rows, and solve for their vectors in both heads."""
        return self._solver.fold_in(data)

    def write_lists(self, users: FoldedUsers, block_size: int, allowed: Mask, lists: ListArrays) -> None:
        """Run both stages and fill `lists`, in one kernel call. With a shortlist, a list ends with its candidates."""
        live = self.state.live_factors.live
        rows, vectors = users.arrays()
        block = block_size, self._n_candidates
        write_blended(live, self._trained, self._candidate_layout, rows, vectors, block, self._penalty, allowed, lists)

    def score(self, users: FoldedUsers) -> StageScores:
        """The first stage's score for every item, and the second stage's for the candidates."""
        found = self.candidates(users)
        blended = self.state.model.blend.scores(found.signals, found.contexts) + self._penalties(found.items)
        all_items = found.scores
        if self.state.shortlist is not None:
            all_items = self.candidates(users, given=found.items).scores
        return StageScores(all_items, candidates=found.items, counts=found.counts, candidate_scores=blended)

    def candidates(self, users: FoldedUsers, given: Ints | None = None) -> Candidates:
        """Run the first stage. With `given` [users, n], score every item and compute the signals of those instead."""
        if given is None:
            items = np.empty((len(users.taste), self._n_candidates), np.int32)
            layout = self._candidate_layout
        else:
            items = given
            layout = self._full_layout
        live = self.state.live_factors.live
        rows, vectors = users.arrays()
        select = np.bool_(given is None)
        counts, signals, profiles, scores = pick_candidates(live, self._trained, layout, rows, vectors, items, select)
        return Candidates(items, counts, signals, Profiles(*profiles), scores)

    def explain(self, user: FoldedUsers, items: Ints, candidates: Ints) -> ScoreSplit:
        """Split each score into weight × signal terms, and give the history's rows their shares of the personal ones.

        Given which hidden units are on, a score is linear in the signals. An item that is no candidate has the first
        stage's weights.
        """
        model = self.state.model
        found = self.candidates(user, given=items[None])
        signals = found.signals[0].astype(np.float64)
        second_stage = model.blend.weights_at(signals, found.contexts[0])
        is_candidate = np.isin(items, candidates)
        weights = np.where(is_candidate, second_stage, model.blend.first_stage[:, None])
        by_taste = self._taste_shares(user, items, found.profiles, signals, weights)
        by_rating = weights[s.PERSONAL, :, None] * model.rating_unit * model.rating.contributions(user.data, items).rows
        terms = weights * signals
        terms[s.UNKNOWN] += is_candidate * self._penalties(items[None])[0]
        terms[s.TASTE] -= by_taste.sum(axis=1)
        terms[s.PERSONAL] -= by_rating.sum(axis=1)
        parts = {part: terms[part == _PART_OF].sum(axis=0) for part in _PARTS.values()}
        return ScoreSplit(rows=by_taste + by_rating, parts=parts)

    def predict(self, data: Interactions, users: Ints, items: Ints, times: Longs | None) -> Doubles:
        """The rating head's predictions."""
        return predict_by_rating_head(self.state, data, users, items, times)

    def _lay_out_tables(self) -> None:
        """Put what the kernels read into the form that they take."""
        state = self.state
        live_factors = state.live_factors
        n_items = len(state.items)
        self._version = state.version
        if self._rating_head is not live_factors.rating:
            self._rating_head = live_factors.rating
            self._trained = _trained_tables(state.model, live_factors.rating)
        self._penalty = crowding_penalty(len(live_factors.promotable))
        self._n_candidates = min(state.model.params.ranking.candidates, n_items)
        every = state.trending, state.items.order
        all_columns = _NO_ITEMS, _NO_ITEMS, *every
        self._full_layout: Layout = all_columns, live_factors.table(n_items), live_factors.promotable, *every
        self._candidate_layout = self._full_layout
        shortlist = state.shortlist
        if shortlist is not None:
            self._candidate_layout = shortlist.columns[:], shortlist.table, shortlist.promotable, *every

    def _penalties(self, candidates: Ints) -> Floats:
        """What the crowding penalty adds to the blended score of each [user, candidate]: 0 or less."""
        penalties = np.zeros(candidates.shape, np.float32)
        penalise_eventless(self.state.live_factors.live, self._penalty, candidates, penalties)
        return penalties

    def _taste_shares(
        self, user: FoldedUsers, items: Ints, profiles: Profiles, signals: Doubles, weights: Doubles
    ) -> Doubles:
        """[items, history rows]: each row's share of the taste and co-occurrence signals.

        Given the lengths of the user's vectors, these signals are linear in the rows.
        """
        live_factors = self.state.live_factors
        taste = self.state.model.taste
        rows = user.data.items
        towards, inverse_lengths = _units(live_factors.factors_of(items).astype(np.float64))
        standard = weights[s.TASTE] + weights[s.TASTE_ROOT] / np.sqrt(1 + np.abs(signals[s.TASTE]))
        slopes = (standard * profiles.scales[0, 0] + weights[s.TASTE_ANGLE] * inverse_lengths) * _units(user.taste)[1]
        shares = slopes[:, None] * live_factors.contributions(user.data, user.weights, items)

        latest = np.zeros(len(rows))
        remembered = min(len(rows), MEMORY)
        latest[len(rows) - remembered :] = profiles.shares[0, LATEST, :remembered]
        turn = weights[s.TURN] * (signals[s.TURN] > 0)
        units = _units(gather(taste.item_factors, rows))[0]
        for row_weights, by_item, by_audience in (
            (latest, weights[s.LATEST_TASTE] + turn, weights[s.LATEST_AUDIENCE]),
            (np.maximum(user.weights, 0), weights[s.LASTING_TASTE] - turn, weights[s.LASTING_AUDIENCE]),
        ):
            targets = by_item[:, None] * towards + by_audience[:, None] * live_factors.factors.audiences[items]
            shares += targets @ units.T * row_weights * _units((row_weights @ units)[None])[1]
        return np.asarray(shares)


def _units(vectors: Records) -> tuple[Doubles, Doubles]:
    """Unit vectors, and one over the lengths. Both are 0 for a vector of zeros."""
    lengths = np.linalg.norm(vectors, axis=1)
    inverse = np.divide(1, lengths, out=np.zeros(len(lengths)), where=lengths > _NEGLIGIBLE_LENGTH)
    return vectors * inverse[:, None], inverse


def _trained_tables(model: Model, head: RatingHead) -> Trained:
    """The model's arrays that the kernels read. `head` is the rating head with the catalogue's new items added."""
    constants = map(float, (head.mean, head.unrated_bias, head.item_shrinkage, model.rating_unit))
    blend = model.blend
    ratings = Ratings(head.item_factors, head.item_biases, head.counts, head.sums, *constants)
    follows = model.follows.starts, model.follows.items, model.follows.strengths
    covariance = model.taste.item_covariance
    spread = float(np.sqrt(np.trace(covariance) / len(covariance))) or 1.0
    moments = model.taste.item_mean.astype(np.float32), covariance.astype(np.float32), spread
    second_stage = blend.linear, blend.hidden, blend.hidden_context, blend.output
    return hold((ratings, follows, moments, blend.first_stage, second_stage))


SCORER: type[Scorer] = BlendScorer
