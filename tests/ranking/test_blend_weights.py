from dataclasses import replace

import numpy as np
import pytest

from recsys_stream.errors import ModelError
from recsys_stream.model.blend import Blend
from recsys_stream.ranking.blend_weights import fixed_blend, serving_blend
from recsys_stream.ranking.ranker import Ranker
from recsys_stream.ranking.signals.registry import SIGNALS
from recsys_stream.ranking.signals.user_features import N_CONTEXT
from recsys_stream.storage.artifacts.models import ModelInfo, ModelStore
from tests.ranking.clusters import System, clustered

STORED_ORDER = """
    popular_now popular_lately popular_this_season popular_this_era popular_ever popular_with_newcomers
    age youth unknown_to_model item_bias taste taste_root taste_angle latest_taste lasting_taste
    latest_cooccurrence lasting_cooccurrence personal_rating follows_latest follows_recent live_follows
    turn_of_taste aversion
"""


def random_blend():
    rng = np.random.default_rng(0)
    return replace(
        fixed_blend(),
        hidden=rng.normal(size=(3, len(SIGNALS))).astype(np.float32),
        hidden_context=rng.normal(size=(3, N_CONTEXT)).astype(np.float32),
        output=np.ones(3, np.float32),
    )


def test_signals_keep_the_order_that_stored_models_rely_on():
    stored = STORED_ORDER.split()
    assert [signal.name for signal in SIGNALS[: len(stored)]] == stored


def test_a_stored_model_with_fewer_signals_gives_the_new_ones_no_weight(tmp_path):
    system = System(clustered(ratings=(1, 4, 5)))
    blend = random_blend()
    older = replace(blend, first_stage=blend.first_stage[:-2], linear=blend.linear[:-2], hidden=blend.hidden[:, :-2])
    store = ModelStore(tmp_path)
    store.save(replace(system.model, blend=older), ModelInfo("older", "default", 0, 0, 0, 0, {}))
    loaded = Ranker(store.load("older"), system.statistics, system.items)

    blend.first_stage[-2:] = 0
    blend.linear[-2:] = 0
    blend.hidden[:, -2:] = 0
    zeroed = Ranker(replace(system.model, blend=blend), system.statistics, system.items)
    user = system.history("u0001")
    lists = loaded.top(user, 10)
    np.testing.assert_array_equal(lists.scores, zeroed.top(user, 10).scores)
    np.testing.assert_array_equal(loaded.explain(user, lists.items[0]).rows, zeroed.explain(user, lists.items[0]).rows)


def test_a_model_with_more_signals_is_refused():
    newer = replace(fixed_blend(), first_stage=np.zeros(len(SIGNALS) + 1, np.float32))
    with pytest.raises(ModelError, match="upgrade"):
        serving_blend(newer)


def test_an_untrained_model_ranks_by_popularity():
    blend = serving_blend(Blend.untrained())
    assert {SIGNALS[row].part for row in np.flatnonzero(blend.first_stage)} == {"popularity"}
    np.testing.assert_array_equal(blend.linear.sum(axis=1), blend.first_stage)
