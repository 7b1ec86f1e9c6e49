"""`rank_by = "item-knn"`: rank by item-based k nearest neighbours.

    score(u, i)  = Σ w_uj s_ji                            over the user's items j that have i as a neighbour
    rating(u, i) = b_ui + Σ s_ij (r_uj - b_uj) / Σ s_ij   over i's k nearest neighbours j that the user has rated

s is the similarity of two items, w the weight of a history row, and b_ui = μ + b_u + b_i the baseline rating.
Deshpande and Karypis, "Item-Based Top-N Recommendation Algorithms", 2004.
"""

from dataclasses import replace

import numpy as np

from recsys_stream.model.classic.neighbour_table import fit_neighbour_table
from recsys_stream.model.model import Model
from recsys_stream.model.rating.head import rated
from recsys_stream.ranking.fold_in import FoldedUsers
from recsys_stream.ranking.predictions import shrunk_user_means, values_at
from recsys_stream.ranking.scorers.protocol import Scorer, ScoreSplit, TrainingSteps
from recsys_stream.ranking.scorers.single_stage import SingleStageScorer
from recsys_stream.ranking.scoring_state import ScoringState
from recsys_stream.schema.arrays import Doubles, Floats, Ints, Longs
from recsys_stream.schema.interactions import Interactions

# Most items are no neighbour of any of a user's items, and score 0. This multiple of the trending score orders them.
# It is a judgement: small enough to leave the order of the other items alone.
_TIE_BREAK = np.float32(1e-6)


class ItemKnnScorer(SingleStageScorer):
    """Scores from the model's table of each item's most similar items. It needs no fold-in."""

    trains_on_spark = False

    @classmethod
    def fit(cls, training: TrainingSteps) -> Model:
        """Train the heads, and add the neighbour table."""
        model = training.fit_heads()
        weights = model.weighting.weigh(training.data)
        table = fit_neighbour_table(training.data, weights, model.n_items, training.params.neighbours)
        return replace(model, neighbours=table)

    def __init__(self, state: ScoringState) -> None:
        super().__init__(state)
        if state.model.neighbours is None:
            raise ValueError("item k-NN cannot rank with a model that was trained without a neighbour table")
        self._table = state.model.neighbours

    def score_items(self, users: FoldedUsers) -> Floats:
        """Every item's summed similarity to the user's items."""
        scores = self._table.scores(users.data, users.weights, len(self.state.items))
        scores += _TIE_BREAK * self.state.trending
        return scores

    def split_scores(self, user: FoldedUsers, items: Ints) -> ScoreSplit:
        """Each history row's term of the sum."""
        return ScoreSplit(rows=self._table.contributions(user.data, user.weights, items), parts={})

    def predict(self, data: Interactions, users: Ints, items: Ints, times: Longs | None) -> Doubles:
        """The baseline, from the live mean and item biases, plus the neighbours' mean residual. Time plays no part."""
        params = self.state.model.params.neighbours
        biases = self.state.live_biases()
        data = rated(data)
        residuals = data.ratings - np.float32(biases.mean) - biases.items[data.items]
        user_biases = shrunk_user_means(data, residuals, params.user_regularisation)
        deviations = residuals - user_biases[data.users()]
        from_neighbours = self._table.weighted_means(data, deviations, users, items, params.neighbours)
        return np.asarray(biases.mean + values_at(biases.items, items) + user_biases[users] + from_neighbours)


SCORER: type[Scorer] = ItemKnnScorer
