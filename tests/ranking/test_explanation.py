import numpy as np

from recsys_stream import Params, Recommender
from recsys_stream.datasets import synthetic_catalogue
from recsys_stream.params.ranking import RankingParams


def test_the_first_cause_is_nearly_always_of_the_items_own_genre():
    events, catalogue = synthetic_catalogue()
    rec = Recommender().fit(events)
    genre = {item.item: item.categories[0] for item in catalogue}
    assert rec.model.blend_examples > 0
    explained = [entry for user in events.user_ids[:100] for entry in rec.explain(user, rec.recommend(user, 3))]
    assert np.mean([genre[entry.because[0].item] == genre[entry.item] for entry in explained]) > 0.9


def test_a_history_that_the_model_knows_leaves_no_taste_unexplained():
    events, _ = synthetic_catalogue()
    rec = Recommender(Params(ranking=RankingParams(learn=False))).fit(events)
    user = events.user_ids[0]
    explained = rec.explain(user, rec.recommend(user, 20))
    # With fixed weights, only the mean of the standardised taste belongs to no row, and all items share it.
    assert np.ptp([entry.parts["taste_prior"] for entry in explained]) < 1e-4
