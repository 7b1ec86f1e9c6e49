"""`rank_by = "rating"`: rank by the rating that the rating head predicts, unclipped and without its time biases.

    score(u, i) = μ + b_u + b_i + p_u · q_i

The mean μ and the item bias b_i are live: they follow the ratings since the model was trained. The user's factors p_u
and bias b_u are their fold-in. Koren, Bell and Volinsky, "Matrix Factorization Techniques for Recommender Systems",
2009.
"""

import numpy as np

from recsys_stream.numerics.ridge import gather
from recsys_stream.ranking.fold_in import FoldedUsers, Heads
from recsys_stream.ranking.scorers.protocol import Scorer, ScoreSplit
from recsys_stream.ranking.scorers.single_stage import SingleStageScorer
from recsys_stream.schema.arrays import Floats, Ints, Mask


class RatingScorer(SingleStageScorer):
    """Scores by biased matrix factorisation. A row of `users.rating` is p_u followed by b_u."""

    heads = Heads.RATING

    def cold_users(self, users: FoldedUsers) -> Mask:
        """The users with an empty history, unless their attributes say something of how they rate."""
        has_no_rows = super().cold_users(users)
        if users.attribute_prior is None:
            return has_no_rows
        return np.asarray(has_no_rows & ~users.attribute_prior.rating.any(axis=1))

    def score_items(self, users: FoldedUsers) -> Floats:
        """The predicted rating of every item. An item that has no factors gets the biases alone."""
        n_items = len(self.state.items)
        biases = self.state.live_biases()
        item_factors = self.state.live_factors.rating.item_factors[:n_items]
        user_factors = users.rating[:, :-1]
        user_biases = users.rating[:, -1:]
        scores = biases.items[:n_items] + np.float32(biases.mean) + user_biases
        scores[:, : len(item_factors)] += user_factors @ item_factors.T
        return scores

    def split_scores(self, user: FoldedUsers, items: Ints) -> ScoreSplit:
        """The mean, both biases, and p_u · q_i split into each row's share and that of the user's prior."""
        state = self.state
        biases = state.live_biases()
        rows = state.model.rating.contributions(user.data, items).rows
        dot_products = gather(state.live_factors.rating.item_factors, items) @ user.rating[0, :-1]
        parts = {
            "mean": np.full(len(items), biases.mean, np.float64),
            "user_bias": np.full(len(items), user.rating[0, -1], np.float64),
            "item_bias": biases.items[items].astype(np.float64),
            "rating_prior": dot_products - rows.sum(axis=1),
        }
        return ScoreSplit(rows, parts)


SCORER: type[Scorer] = RatingScorer
