"""Deleted and long-expired items leave Redis and the model, and new items take their numbers."""

import random
import time
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recsys_stream.jobs import removal, schedule
from recsys_stream.jobs.live_models import roll_back
from recsys_stream.jobs.on_demand import Period, retrain_now, undo_now
from recsys_stream.jobs.recovery.restore import prepare
from recsys_stream.jobs.recovery.save import save
from recsys_stream.params.variants import Variant
from recsys_stream.state.items import VACANT, ItemIndex
from recsys_stream.storage.artifacts.models import ModelStore
from recsys_stream.storage.log.log import ITEMS
from recsys_stream.storage.redis.catalogue import catalogue_keys, read_items
from recsys_stream.storage.redis.config import read_config
from recsys_stream.storage.redis.numbering import read_item_ids
from recsys_stream.storage.redis.state_cache import StateCache
from tests.harness import Rig, ids
from tests.jobs.test_archive import flip_a_bit
from tests.jobs.test_undo import between_arrivals
from tests.shop import post

QUICK = (Variant(overrides={"ranking": {"learn": False}}),)
USERS = [f"u{n}" for n in range(12)]


def publish_day(rig, day, n_articles=10):
    """A day's articles arrive and are read."""
    rng = random.Random(day)
    articles = [f"day{day}-{'x' * (n % 3)}{n}" for n in range(n_articles)]
    entries = [{"item": item, "title": item, "categories": [item], "attributes": {"day": day}} for item in articles]
    rig.feed(entries, topic=ITEMS)
    rig.feed([{"user": user, "item": item} for user in USERS for item in rng.sample(articles, 4)])
    return articles


def withdraw(rig, articles):
    """Half are deleted, and half expired long ago."""
    rig.feed([{"item": item, "deleted": True} for item in articles[::2]], topic=ITEMS)
    rig.feed([{"item": item, "expires_at": "2001-01-01"} for item in articles[1::2]], topic=ITEMS)


def listed(rig, user):
    return set(ids(rig.read(user, 1000)))


def sizes(rig):
    redis = rig.store.redis
    model = ModelStore(rig.system.models_dir).load(read_config(rig.store).models["default"])
    keys = [key for shard in rig.store.shards for key in catalogue_keys(shard.keys)]
    lengths = {b"hash": redis.hlen, b"zset": redis.zcard, b"set": redis.scard}
    return {
        "model": model.n_items,
        "keys": len(list(redis.scan_iter(f"{rig.system.namespace}:*", 10_000))),
        "catalogue": sum(lengths.get(redis.type(key), redis.exists)(key) for key in keys),
        "entries": sum(map(len, rig.state()["histories"].values())),
    }


def test_a_news_site_stays_level(system, monkeypatch):
    monkeypatch.setattr(removal, "LEAST_TOMBSTONES", 10)
    monkeypatch.setattr(removal, "_TOMBSTONES_PER_ITEM", 0)
    rig = Rig(replace(system, redis=f"{system.redis}?shards=2"), variants=QUICK)
    follower = StateCache(rig.store)
    yesterday = publish_day(rig, 0)
    seen = []
    for day in range(1, 9):
        today = publish_day(rig, day)
        withdraw(rig, yesterday)
        rig.settle()
        for user, history in rig.state()["histories"].items():
            assert listed(rig, user) == set(today) - {entry[1] for entry in history}
        rig.retrain()
        assert set(rig.state()["counts"]) <= set(today)
        seen.append(sizes(rig))
        yesterday = today
    assert seen[-1] == seen[-2] == seen[-3]
    assert seen[-1]["model"] <= 60

    fresh = StateCache(rig.store)
    for cache in (follower, fresh):
        cache.read()
        assert cache.items.ids == read_item_ids(rig.store.shards[-1])
        assert {cache.items.ids[n] for n in np.flatnonzero(cache.catalogue.allowed())} == set(today)
        assert set(cache.catalogue.members) == set(today)

    # A model that is kept for a rollback never knew the number of an item that came after it.
    newest = publish_day(rig, 9)
    models = ModelStore(rig.system.models_dir)
    numbers = StateCache(rig.store).items.number(newest)
    assert numbers.max() < seen[-1]["model"]
    for info in models.infos():
        assert not np.isin(numbers, np.flatnonzero(models.load(info.name).known)).any()
    roll_back(rig.store, models, None, None)
    rig.settle()
    assert listed(rig, "stranger") == {*today, *newest}


@pytest.mark.parametrize("file", ["entries.npy", "item_ids.json"])
def test_a_restore_past_a_damaged_snapshot_keeps_the_live_model_if_its_item_numbers_are_known(system, file):
    rig = Rig(system, variants=QUICK)
    old = publish_day(rig, 0)
    publish_day(rig, 1)
    withdraw(rig, old)
    save(system, rig.store)
    before = rig.state()
    with rig.http() as http:
        post(http, "/v1/events", [{"user": "late", "item": "z"}])
        post(http, "/v1/events", [{"user": "late", "item": "a"}])
    rig.retrain()
    live = read_config(rig.store).models
    item_ids = read_item_ids(rig.store)
    assert VACANT in item_ids
    flip_a_bit(max(system.snapshots_dir.glob("0*")) / file)
    rig.wipe()

    restored = Rig(system)
    histories = restored.state()["histories"]
    assert [entry[1] for entry in histories.pop("late")] == ["z", "a"]
    assert histories == before["histories"]
    is_kept = file == "entries.npy"
    assert (read_config(rig.store).models == live) == is_kept
    assert (read_item_ids(rig.store)[: len(item_ids)] == item_ids) == is_kept
    restored.settle()
    assert restored.read("late")["model"] == read_config(rig.store).models["default"]
    assert listed(restored, "late").isdisjoint(old)


def test_a_late_event_does_not_bring_a_removed_item_back_even_after_a_restore(system):
    rig = Rig(system, variants=QUICK)
    old = publish_day(rig, 0)
    new = publish_day(rig, 1)
    rig.feed([{"user": "once", "item": old[0]}])
    withdraw(rig, old)
    rig.retrain()
    assert set(read_item_ids(rig.store)) == {VACANT, *new}
    assert "once" not in rig.state()["histories"]
    assert not any(item.title or item.attributes for item in read_items(rig.store, old))

    for restore in (False, True):
        if restore:
            rig.retrain()
            rig.wipe()
            prepare(system, rig.store)
        rig.feed([{"user": user, "item": item} for user in USERS[1:] for item in old[:2]])
        rig.feed([{"item": old[3], "attributes": {"day": 5}}], topic=ITEMS)
        rig.settle()
        assert listed(rig, "stranger") == set(new)
        assert listed(rig, USERS[0]) <= set(new)
        cache = StateCache(rig.store)
        assert {cache.items.ids[n] for n in np.flatnonzero(cache.catalogue.allowed())} == set(new)

    rig.feed([{"item": old[0], "title": "Back"}, {"item": old[1], "expires_at": None}], topic=ITEMS)
    rig.settle()
    assert listed(rig, "stranger") == {*new, *old[:2]}


def test_an_item_that_expired_lately_still_tells_of_taste(system):
    rig = Rig(system, variants=QUICK)
    articles = publish_day(rig, 0)
    before = rig.state()
    rig.feed([{"item": articles[0], "expires_at": time.time() - 86400}], topic=ITEMS)
    rig.retrain()
    assert rig.state() == before
    assert articles[0] not in listed(rig, "stranger")


def test_undo_brings_back_removed_items_with_their_attributes_and_events(system):
    rig = Rig(system, variants=QUICK)
    articles = [f"a{n}" for n in range(4)]
    entries = [{"item": item, "attributes": {"price": 2.5}, "expires_at": "2999-01-01"} for item in articles]
    with rig.http() as http:
        post(http, "/v1/items", entries)
        post(http, "/v1/events", [{"user": user, "item": item} for user in USERS for item in articles])
        before = (rig.state(), list(read_items(rig.store, articles)))
        start = between_arrivals()
        post(http, "/v1/items", [{"item": "a0", "deleted": True}, {"item": "a1", "attributes": {"price": None}}])
        period = Period(start, between_arrivals())
        retrain_now(system)
        assert "a0" not in rig.state()["counts"]
        undo_now(system, period, lambda _: True)
    assert (rig.state(), list(read_items(rig.store, articles))) == before


def test_updates_without_events_make_a_snapshot_due(rig, monkeypatch):
    monkeypatch.setattr(schedule, "_MOST_UNSAVED_UPDATES", 2)
    for is_due_at_once in (False, True):
        rig.feed([{"item": "a", "attributes": {"stock": 1}}], topic=ITEMS)
        assert schedule.is_save_due(rig.store, is_time=True)
        assert schedule.is_save_due(rig.store, is_time=False) == is_due_at_once
    save(rig.system, rig.store)
    assert not schedule.is_save_due(rig.store, is_time=True)


@given(st.lists(st.dictionaries(st.integers(0, 5), st.sampled_from([VACANT, *"abcdefgh"])), max_size=6))
def test_the_item_index_stays_consistent_as_numbers_are_reassigned(changes):
    items = ItemIndex(list("dbfaec"))
    for assignments in changes:
        distinct = {number: item for item, number in {item: n for n, item in assignments.items()}.items()}
        before = list(items.ids)
        revision = items.revision
        items.assign(distinct)
        assert all(items.ids[number] == item for number, item in distinct.items())
        assert items.numbers == {item: n for n, item in enumerate(items.ids) if item}
        assert [items.ids[n] for n in np.argsort(items.order)] == sorted(items.ids)
        assert set(items.reassigned_since(revision)) == {n for n in range(6) if items.ids[n] != before[n]}
