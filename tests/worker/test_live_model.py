"""The default model in the stream: live biases, swaps and the refresh."""

import json
import shutil
import time

import numpy as np
import pytest

from recsys_stream import Recommender
from recsys_stream.datasets import power_law_events
from recsys_stream.jobs import retrain
from recsys_stream.jobs.imports.bulk_load import load_events
from recsys_stream.serving.reader import Reader
from recsys_stream.storage.artifacts.models import ModelStore
from recsys_stream.storage.redis.workers import live_workers
from recsys_stream.training import snapshot
from recsys_stream.worker.worker import Worker
from tests.harness import eventually, ids

EVENTS = power_law_events(3000, 150, 200, seed=1)
USER = EVENTS.user_ids[0]
ITEM = EVENTS.item_ids[EVENTS.items[0]]


@pytest.fixture
def trained(rig):
    load_events(rig.store, EVENTS)
    rig.retrain()
    return rig


def test_stored_lists_are_those_of_the_recommender(trained):
    later = [{"user": USER, "item": "brand new", "rating": 5}, {"user": "newcomer", "item": ITEM, "rating": 5}]
    later = [event | {"timestamp": int(EVENTS.times.max() // 10**6) + n} for n, event in enumerate(later, 1)]
    recommender = Recommender().fit(EVENTS)
    recommender.update(later)
    trained.feed(later)
    for user in (USER, "newcomer"):
        served = trained.read(user, 50)["items"]
        expected = recommender.recommend(user, 50)
        assert [entry["item"] for entry in served] == [entry.item for entry in expected]
        assert [entry["score"] for entry in served] == pytest.approx([entry.score for entry in expected], abs=1e-3)


def test_a_run_of_low_ratings_lowers_predictions_for_others(trained):
    reader = Reader(trained.system)
    before = reader.predict(USER, ITEM)
    model = trained.read(USER)["model"]
    trained.feed([{"user": f"critic{n}", "item": ITEM, "rating": 0.5} for n in range(60)])
    assert reader.predict(USER, ITEM) < before - 0.5
    assert trained.read(USER)["model"] == model


def test_live_biases_equal_a_numpy_calculation(trained):
    reader = Reader(trained.system)
    rng = np.random.default_rng(0)
    head = reader.state.active.serving("").ranker.model.rating
    numbers = rng.permutation(50)[:20]
    items = np.tile(numbers, 3)
    ratings = rng.integers(1, 6, 60)
    names = [reader.state.cache.items.ids[item] for item in items]
    trained.feed([{"user": f"new{n // 20}", "item": names[n], "rating": int(ratings[n])} for n in range(60)])

    shrinkage = head.item_shrinkage
    added = np.bincount(items, minlength=len(head.counts))
    usual = (head.sums + shrinkage * (head.mean + head.item_biases)) / (head.counts + shrinkage)
    residuals = ratings - usual[items]
    shift = residuals.sum() / (head.mean_shrinkage + 60)
    biases = head.item_biases + np.bincount(items, residuals - shift, len(added)) / (shrinkage + head.counts + added)
    stranger = head.fold_in(reader.state.cache.read(["stranger"]).histories.interactions(0))[0]
    expected = head.mean + shift + biases + stranger[-1] + head.item_factors @ stranger[:-1]
    predicted = [reader.predict("stranger", item) for item in reader.state.cache.items.ids]
    assert predicted == pytest.approx(expected.clip(0, 5), abs=1e-4)


def test_a_user_who_arrives_during_a_retrain_gets_a_personal_list(trained, monkeypatch):
    train = snapshot.train

    def interrupted(*args, **kwargs):
        trained.feed([{"user": "late", "item": ITEM, "rating": 5, "timestamp": 5}])
        return train(*args, **kwargs)

    monkeypatch.setattr(snapshot, "train", interrupted)
    [outcome] = trained.retrain()
    reply = trained.read("late")
    assert (reply["model"], reply["source"]) == (outcome.model, "personal")
    assert ITEM not in ids(reply)
    assert trained.state()["counts"][ITEM][0] == np.sum(EVENTS.items == EVENTS.items[0]) + 1


def test_during_a_swap_each_list_comes_wholly_from_the_model_it_names(trained):
    def lists():
        return [json.dumps(trained.read(user, 100)) for user in EVENTS.user_ids]

    before = lists()
    trained.configure(variants=(retrain.Variant(overrides={"seed": 1}),))
    retrain.Retrain(trained.system, trained.store, lambda: None).run()
    eventually(lambda: trained.worker.handle([]) or trained.worker.keep_up())
    during = lists()
    trained.settle()
    after = lists()
    assert 0 < len(set(during) & set(before)) < len(before)
    assert set(during) <= {*before, *after}
    assert not set(before) & set(after)


@pytest.mark.parametrize(
    "damage", [shutil.rmtree, lambda folder: next(folder.glob("*factors.npy")).write_bytes(b"cut")]
)
def test_workers_keep_the_last_good_model_and_say_so(trained, damage):
    good = trained.read(USER)["model"]
    [outcome] = retrain.Retrain(trained.system, trained.store, lambda: None).run()
    damage(trained.system.models_dir / outcome.model)
    trained.settle()
    for worker in (trained.worker, Worker(trained.system)):
        trained.worker = worker
        trained.feed([{"user": USER, "item": ITEM, "rating": 1}])
        trained.worker.report(1, 0)
        assert trained.read(USER)["model"] == good
        assert outcome.model in live_workers(trained.store)[0].problem


def test_an_idle_users_list_follows_popularity_within_the_stated_age(trained):
    trained.configure(max_list_age=0.5)
    trained.settle()
    trained.feed([{"user": f"fan{n}", "item": "sensation", "rating": 5} for n in range(300)])
    assert "sensation" not in ids(trained.read(USER, 100))
    time.sleep(0.5)
    trained.settle()
    assert "sensation" in ids(trained.read(USER, 100))


def test_twenty_retrains_leave_keys_and_folders_level(trained):
    def size():
        keys = list(trained.store.redis.scan_iter(f"{trained.system.namespace}:*", 10_000))
        folders = len(ModelStore(trained.system.models_dir).infos()), len(list(trained.system.snapshots_dir.iterdir()))
        return len(set(keys)), trained.store.redis.xlen(trained.store.keys.journal), folders

    sizes = [size() for _ in range(20) if trained.retrain()]
    assert len(set(sizes[2:])) == 1
