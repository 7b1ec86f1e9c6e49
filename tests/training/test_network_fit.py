"""The next-item network in a whole model, on synthetic users who go through groups of items in a fixed order."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from recsys_stream import Recommender
from recsys_stream.jobs.imports.bulk_load import load_events
from recsys_stream.params import Params
from recsys_stream.params.ranking import RankingParams
from recsys_stream.ranking.ranker import Ranker
from recsys_stream.ranking.signals.registry import ROW
from recsys_stream.schema.event import SECOND, Event, Kind
from recsys_stream.schema.table import EventTable
from recsys_stream.storage.artifacts.models import ModelInfo, ModelStore
from recsys_stream.training import network_fit
from recsys_stream.training.train import train
from tests.ranking.clusters import START, System
from tests.training.spark.test_blocks import in_blocks

N_GROUPS = 20
GROUP_SIZE = 10
PARAMS = Params(ranking=RankingParams(candidates=12))


@cache
def walks(n_users=2000):
    """Each like is of any item of the group after the last one. Item `03-07` is in group 3."""
    rng = np.random.default_rng(0)
    return [
        Event(
            f"u{user:04}",
            f"{(user + n) % N_GROUPS:02}-{item:02}",
            Kind.LIKE,
            0.0,
            START + (user % 50 + 60 * n) * SECOND,
        )
        for user in range(n_users)
        for n, item in enumerate(rng.integers(GROUP_SIZE, size=8))
    ]


@pytest.fixture(scope="module", autouse=True)
def _small_data_is_enough():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(network_fit, "_FEWEST_ROWS", 1000)
        # The follow table knows most of these walks, so the network gains only 0.01 to 0.07, depending on the seed.
        patch.setattr(network_fit, "_LEAST_GAIN", 0.005)
        patch.setattr("recsys_stream.model.sequence.trainer._BATCH_TARGETS", 128)
        patch.setattr("recsys_stream.training.train._MOST_EXAMPLES", 500)
        yield


@pytest.fixture(scope="module")
def trained():
    trained = System(walks(), PARAMS)
    trained.send("ann", "01-00", "02-00", "03-00", kind=Kind.LIKE)
    return trained


def with_model(trained, model):
    return Ranker(model, trained.statistics, trained.items)


def groups_in(trained, lists):
    return [trained.items.ids[item][:2] for item in lists.items[0]]


def test_lists_have_more_of_the_group_that_comes_next_than_with_the_network_off(trained):
    plain = train(trained.data, trained.items, Params(ranking=RankingParams(candidates=12, network=False)))
    assert plain.network is None

    def share_of_next(model):
        lists = with_model(trained, model).top(trained.data.between(0, 100), 10)
        # Items are numbered in the order of their ids.
        return np.mean(lists.items // GROUP_SIZE == (np.arange(100)[:, None] + 8) % N_GROUPS)

    assert share_of_next(trained.model) > share_of_next(plain) + 0.05


def test_the_network_is_a_source_of_candidates(trained):
    first_stage = trained.model.blend.first_stage.copy()
    first_stage[ROW.sequence] = 0
    model = replace(trained.model, blend=replace(trained.model.blend, first_stage=first_stage))
    without = groups_in(trained, with_model(trained, model).top(trained.history("ann"), 12))
    assert groups_in(trained, trained.ranker.top(trained.history("ann"), 12)).count("04") > without.count("04")


def test_a_shortlist_gives_the_same_list(trained):
    shortlist = np.arange(0, len(trained.items), 3, dtype=np.int32)
    model = replace(trained.model, taste=replace(trained.model.taste, shortlist=shortlist))
    users = trained.history("ann", "u0001", "stranger")
    found = with_model(trained, model).top(users, 10)
    expected = trained.ranker.top(users, 10)
    np.testing.assert_array_equal(found.items, expected.items)
    np.testing.assert_allclose(found.scores, expected.scores, atol=1e-4)


def test_an_explanation_gives_the_lift_to_the_history(trained):
    history = trained.history("ann")
    items = np.arange(len(trained.items), dtype=np.int32)
    explanation = trained.ranker.explain(history, items)
    plain = with_model(trained, replace(trained.model, network=None)).explain(history, items)
    best = explanation.scores.argmax()
    assert trained.items.ids[history.items[explanation.rows[best].argmax()]] == "03-00"
    assert explanation.rows[best].sum() > plain.rows[best].sum() + 0.5
    # Past the candidates, the first stage's terms explain a score up to one constant and its rounding to 8 bits.
    rest = np.argsort(-explanation.scores)[12:]
    rest = rest[~np.isin(rest, history.items)]
    assert explanation.parts["remainder"][rest].std() < 0.02
    assert (explanation.rows - plain.rows)[rest].sum(axis=1).std() > 0.2


def test_items_newer_than_the_model_are_listed_and_may_be_in_a_history(trained):
    live = System(walks(), PARAMS, trained.model)
    for user in range(30):
        live.send(f"fan{user}", "02-01", "03-01", "04-new", kind=Kind.LIKE)
    live.send("bob", "02-01", "03-01", kind=Kind.LIKE)
    assert "04-new" in live.top("bob", 20)
    assert len(live.top("fan0")) == 10


def test_a_stored_model_gives_the_same_lists(trained, tmp_path):
    store = ModelStore(tmp_path)
    store.save(trained.model, ModelInfo("model", "default", 0.0, 0, 0, 0, {}))
    users = trained.history("ann", "u0001")
    found = with_model(trained, store.load("model")).top(users, 10)
    np.testing.assert_array_equal(found.scores, trained.ranker.top(users, 10).scores)


def test_the_stream_serves_the_lists_of_the_recommender(rig):
    events = EventTable.of(walks())
    load_events(rig.store, events)
    rig.retrain()
    recommender = Recommender().fit(events)
    assert recommender.model.network is not None
    later = [
        {"user": user, "item": item, "type": "view", "timestamp": START // SECOND + 1000 + n}
        for user in ("u0001", "newcomer")
        for n, item in enumerate(["11-01", "brand new", "11-01", "12-01"])
    ]
    recommender.update(later)
    rig.feed(later)
    for user in ("u0001", "newcomer"):
        served = {entry["item"]: entry["score"] for entry in rig.read(user, 10)["items"]}
        assert served == pytest.approx(dict(recommender.recommend(user, 10)), abs=1e-3)


def test_blocks_of_users_train_the_same_network(trained):
    def work(users, blocks):
        return train(trained.data.between(users.start, users.stop), trained.items, PARAMS, blocks=blocks)

    network = in_blocks([0, 400, 400, trained.data.n_users], work)[0].network
    # The taste factors that it starts from differ by rounding.
    np.testing.assert_allclose(network.vectors, trained.model.network.vectors, atol=0.05)


def test_a_network_that_adds_too_little_is_dropped(trained, monkeypatch):
    monkeypatch.setattr(network_fit, "_LEAST_GAIN", 10)
    model = train(trained.data, trained.items, PARAMS)
    assert model.network is None
    assert model.blend_examples
