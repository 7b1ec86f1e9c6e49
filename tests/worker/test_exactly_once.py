"""Redelivery, stale workers and races between workers change nothing."""

import itertools
import threading
import uuid

import numpy as np
import pytest
import redis
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from recsys_stream.ranking.fold_in import FoldInSolver, Heads
from recsys_stream.serving.active_models import ActiveModels
from recsys_stream.settings import System
from recsys_stream.storage.artifacts.models import ModelStore
from recsys_stream.storage.redis.commit import OutOfStepError
from recsys_stream.storage.redis.state_cache import StateCache
from recsys_stream.worker.lists import Lister
from recsys_stream.worker.worker import Worker
from tests.harness import Rig, plain_state
from tests.small_model import FACTORS, ITEMS, small_model
from tests.worker.races import assert_each_counted_once, rating_lists

RATINGS = rating_lists(st.just("u"), "ABCD", max_size=12)


def interrupt(monkeypatch, action):
    """Run `action` once, after a worker's read and before its commit."""
    lists_for = Lister.lists_for

    def once(*args):
        monkeypatch.undo()
        action()
        return lists_for(*args)

    monkeypatch.setattr(Lister, "lists_for", once)


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(RATINGS, st.randoms(use_true_random=False))
def test_a_streamed_vector_equals_a_fresh_ridge_solve(redis_url, tmp_path, monkeypatch, events, random):
    rig = Rig(System(tmp_path, redis_url, uuid.uuid4().hex))
    rig.serve(small_model(), ITEMS)
    other = Worker(rig.system)
    delivered = events + random.choices(events, k=3)
    random.shuffle(delivered)
    while delivered:
        ours, theirs = ([delivered.pop() for _ in range(min(random.randint(n, 3), len(delivered)))] for n in (1, 0))
        if theirs:
            interrupt(monkeypatch, lambda theirs=theirs: other.handle([rig.chunk(theirs, partition=1)]))
        rig.feed(ours)

    latest = {event["item"]: event["rating"] for event in sorted(events, key=lambda e: (e["timestamp"], e["rating"]))}
    q = np.array([FACTORS[item] for item in latest], float)
    residuals = np.array(list(latest.values())) - 3
    vector = np.linalg.solve(q.T @ q + np.eye(2), q.T @ residuals)
    cache = StateCache(rig.store)
    data = cache.read(["u"]).histories.interactions(len(ITEMS))
    model = ActiveModels(cache, ModelStore(rig.system.models_dir)).serving("u").ranker.model
    streamed = FoldInSolver(model, Heads.RATING).fold_in(data).rating[0, :2]
    assert streamed == pytest.approx(vector, abs=1e-5)
    scores = {entry["item"]: entry["score"] for entry in rig.read("u")["items"]}
    assert scores == pytest.approx({i: 3 + vector @ FACTORS[i] for i in FACTORS if i not in latest}, abs=1e-4)
    assert rig.state()["counts"] == {item: (1, rating) for item, rating in latest.items()}


def test_a_redelivered_batch_changes_nothing(rig):
    chunk = rig.chunk([{"user": "u", "item": "a", "rating": 4}, b"broken"])
    rig.worker.handle([chunk])
    rig.feed([{"user": "u", "item": "a", "type": "retract", "timestamp": chunk.records[0].milliseconds + 5}])
    before = rig.state(), rig.store.counts()
    for worker in (rig.worker, Worker(rig.system)):
        with pytest.raises(OutOfStepError):
            worker.handle([chunk])
    assert (rig.state(), rig.store.counts()) == before


def test_a_worker_that_wakes_after_its_partition_moved_on_changes_nothing(rig, monkeypatch):
    chunk = rig.chunk([{"user": "u", "item": "a", "rating": 4}])
    successor = Worker(rig.system)
    interrupt(monkeypatch, lambda: successor.handle([chunk]))
    with pytest.raises(OutOfStepError):
        rig.worker.handle([chunk])
    rig.feed([{"user": "v", "item": "b"}, {"user": "w", "item": "b"}])
    assert rig.store.counts()["events"] == 3
    assert [entry["item"] for entry in rig.read("stranger")["items"]] == ["b", "a"]


def test_the_refresh_does_not_overwrite_a_newer_list(rig, monkeypatch):
    rig.feed([{"user": "u", "item": "a"}, {"user": "v", "item": "b"}, {"user": "v", "item": "c"}])
    rig.configure()
    interrupt(monkeypatch, lambda: Worker(rig.system).handle([rig.chunk([{"user": "u", "item": "b"}], 1)]))
    rig.settle()
    assert [entry["item"] for entry in rig.read("u")["items"]] == ["c"]


def test_an_erasure_that_wins_a_race_keeps_out_the_older_event(rig, monkeypatch):
    erase = {"type": "erase", "user": "u", "timestamp": 20}
    interrupt(monkeypatch, lambda: Worker(rig.system).handle([rig.chunk([erase], 1)]))
    rig.feed([{"user": "u", "item": "a", "timestamp": 10}])
    assert rig.state() == {"histories": {}, "counts": {}}


def test_workers_that_share_users_end_as_one_worker_would(rig):
    rng = np.random.default_rng(0)
    columns = zip(*(rng.integers(1, high, 3000).tolist() for high in (6, 300, 6, 50)), strict=True)
    events = [dict(zip(("user", "item", "rating", "timestamp"), row, strict=True)) for row in columns]

    def consume(partition):
        worker = Worker(rig.system)
        for first in range(partition * 1000, partition * 1000 + 1000, 20):
            worker.handle([rig.chunk(events[first : first + 20], partition)])

    threads = [threading.Thread(target=consume, args=(partition,)) for partition in range(3)]
    for step in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            step(thread)
    assert rig.state() == plain_state(events)
    assert rig.store.counts()["events"] == len(events)


EVENTS = rating_lists(st.sampled_from("uvwxyz"), "ABCD", max_size=3)


@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(EVENTS, min_size=2, max_size=4), EVENTS, st.integers(0, 4))
def test_batches_taken_together_end_as_if_taken_in_turn(redis_url, tmp_path, monkeypatch, ours, theirs, turn):
    rig = Rig(System(tmp_path, redis_url, uuid.uuid4().hex))
    other = Worker(rig.system)
    lists_for = Lister.lists_for
    turns = itertools.count()

    def interrupted(*args):
        if next(turns) == turn:
            other.handle([rig.chunk(theirs, partition=9)])
        return lists_for(*args)

    with monkeypatch.context() as patch:
        patch.setattr(Lister, "lists_for", interrupted)
        rig.worker.apply([rig.worker.decode([rig.chunk(events, n)]) for n, events in enumerate(ours)])
    sent = [event for events in (*ours, theirs * (next(turns) > turn)) for event in events]
    assert_each_counted_once(rig, sent)


def test_a_batch_that_is_written_stays_counted_when_the_next_one_fails(rig, monkeypatch):
    lists_for = Lister.lists_for
    turns = itertools.count()

    def failing(*args):
        if next(turns):
            raise redis.ConnectionError
        return lists_for(*args)

    monkeypatch.setattr(Lister, "lists_for", failing)
    chunks = [rig.chunk([{"user": user, "item": "A", "rating": 5}], n) for n, user in enumerate("uv")]
    with pytest.raises(redis.ConnectionError):
        rig.worker.apply([rig.worker.decode([chunk]) for chunk in chunks])
    own = rig.worker._handler._cache
    own.read()
    assert rig.store.counts()["events"] == 1
    assert own.statistics.counts.tolist() == [1]
