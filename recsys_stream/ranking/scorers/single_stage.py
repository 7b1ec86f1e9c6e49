"""The base class of the scorers that give each item one score, with no second stage."""

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

from recsys_stream.model.model import Model
from recsys_stream.ranking.fold_in import FoldedUsers, FoldInSolver, Heads
from recsys_stream.ranking.lists import ListArrays, StageScores, write_lists
from recsys_stream.ranking.predictions import predict_by_rating_head
from recsys_stream.ranking.scorers.blend import BlendScorer
from recsys_stream.ranking.scorers.protocol import ScoreSplit, TrainingSteps
from recsys_stream.ranking.scoring_state import ScoringState
from recsys_stream.schema.arrays import Doubles, Floats, Ints, Longs, Mask
from recsys_stream.schema.interactions import Interactions


class SingleStageScorer(ABC):
    """Implements `Scorer` from `score_items` and `split_scores`, which a subclass writes.

    It keeps out the items that may not be listed, and gives cold users the trending list. By default it trains the
    heads, folds users into neither, and predicts ratings with the rating head.
    """

    heads: ClassVar[Heads] = Heads.NEITHER
    uses_shortlist: ClassVar[bool] = False
    trains_on_spark: ClassVar[bool] = True

    @classmethod
    def fit(cls, training: TrainingSteps) -> Model:
        """Train the heads. Predictions and similar items need them, whatever orders the lists."""
        return training.fit_heads()

    def __init__(self, state: ScoringState) -> None:
        self.state = state
        self._solver = FoldInSolver(state.model, self.heads)
        self._version = state.version
        self._unlistable = np.flatnonzero(state.trending == -np.inf)

    @abstractmethod
    def score_items(self, users: FoldedUsers) -> Floats:
        """A new float32 array [users, items], with a column for every item of `state.items`."""

    @abstractmethod
    def split_scores(self, user: FoldedUsers, items: Ints) -> ScoreSplit:
        """The terms that add up to one user's `score_items` for these items. The user is not cold."""

    def cold_users(self, users: FoldedUsers) -> Mask:
        """The users of whom this scorer can say nothing: by default, those with an empty history."""
        return np.asarray(np.diff(users.data.starts) == 0)

    def refresh(self) -> None:
        """Catch up with the live statistics and the catalogue."""
        state = self.state
        state.refresh()
        if self._version != state.version:
            self._version = state.version
            self._unlistable = np.flatnonzero(state.trending == -np.inf)

    def fold_in(self, data: Interactions) -> FoldedUsers:
        """Weigh the users' rows, and solve for their vectors in `heads`."""
        return self._solver.fold_in(data)

    def write_lists(self, users: FoldedUsers, block_size: int, allowed: Mask, lists: ListArrays) -> None:
        """Fill `lists` with each user's best unseen items that are allowed."""
        n_users = users.data.n_users
        for first in range(0, n_users, block_size):
            block = users.between(first, min(first + block_size, n_users))
            write_block(block, self.score_for_lists(block), allowed, self.state.items.order, lists, first)

    def score_for_lists(self, users: FoldedUsers) -> StageScores:
        """The scores that `write_lists` needs. A scorer with a shortlist overrides it, to score only candidates."""
        return self.score(users)

    def score(self, users: FoldedUsers, among: Ints | None = None) -> StageScores:
        """Every item's score, even if only those `among` are needed, and no candidates."""
        scores = self.score_items(users)
        scores[:, self._unlistable] = -np.inf
        scores[self.cold_users(users)] = self.state.trending
        n_users = len(scores)
        return StageScores(
            all_items=scores,
            candidates=np.empty((n_users, 0), np.int32),
            counts=np.zeros(n_users, np.int32),
            candidate_scores=np.empty((n_users, 0), np.float32),
        )

    def explain(self, user: FoldedUsers, items: Ints, candidates: Ints) -> ScoreSplit:
        """Split one user's scores, which are the trending scores if the user is cold."""
        if self.cold_users(user)[0]:
            # Trending scores are the popularity terms of the blend's first stage, so the blend explains them.
            return BlendScorer(self.state).explain(user, items, candidates)
        return self.split_scores(user, items)

    def predict(self, data: Interactions, users: Ints, items: Ints, times: Longs | None) -> Doubles:
        """The rating head's predictions."""
        return predict_by_rating_head(self.state, data, users, items, times)


def write_block(
    users: FoldedUsers, scores: StageScores, allowed: Mask, tie_order: Ints, lists: ListArrays, first: int
) -> None:
    """Write these users' lists into `lists`, from row `first` on. This overwrites `scores.all_items`."""
    write_lists(scores, users.data.starts, users.data.items, users.seen, allowed, tie_order, lists, first)
