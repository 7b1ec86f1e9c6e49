"""`--forget-after` removes idle users, and leaves nothing of them behind."""

import shutil
import time

import pytest

from recsys_stream.cli.options import shared_settings
from recsys_stream.jobs.on_demand import back_up_now, import_events, rebuild_now, undo_now
from recsys_stream.jobs.recovery import forgotten
from recsys_stream.jobs.recovery.restore import restore
from recsys_stream.jobs.recovery.save import save
from recsys_stream.jobs.schedule import is_save_due
from recsys_stream.schema.event import SECOND, Event, Kind
from recsys_stream.schema.table import EventTable
from recsys_stream.storage.artifacts.snapshots import SnapshotStore
from recsys_stream.storage.redis.config import read_config
from recsys_stream.storage.redis.state_cache import StateCache
from tests.harness import Rig
from tests.jobs.test_archive import flip_a_bit
from tests.jobs.test_undo import Killed, agree
from tests.shop import new_system

DAY = 86_400


def view(user, days_ago, item="i"):
    return {"user": user, "item": item, "type": "view", "timestamp": time.time() - days_ago * DAY}


def merge(user, visitor, days_ago):
    return {"user": user, "from": visitor, "type": "merge", "timestamp": time.time() - days_ago * DAY}


def all_in_redis(rig):
    """Every key's name and dumped value, together."""
    shards = rig.store.shards
    keys = [(shard, key) for shard in shards for key in shard.redis.scan_iter(f"{shard.keys.prefix}:*", 10_000)]
    return b"".join(key + (shard.redis.dump(key) or b"") for shard, key in keys)


@pytest.mark.parametrize("shards", ["", "?shards=3"])
def test_users_are_forgotten_once_their_whole_group_has_been_idle(redis_url, tmp_path, shards):
    rig = Rig(new_system(redis_url + shards, tmp_path), undo_window=1e-6)
    rig.feed([view("gone", 40, "old"), view("gone-account", 50), view("gone-visitor", 60), view("recent", 29)])
    rig.feed([view("account", 50), view("new-visitor", 1), view("old-visitor", 60), view("described", 40)])
    rig.feed([merge("gone-account", "gone-visitor", 45), merge("account", "new-visitor", 45)])
    rig.feed([merge("account", "old-visitor", 45), {"user": "described", "type": "profile", "attributes": {"a": 1}}])
    rig.feed([{"user": "undated", "item": "i", "type": "view", "timestamp": 1}])
    assert save(rig.system, rig.store).n_users == 9
    assert not is_save_due(rig.store, is_time=True)

    shared_settings(forget_after="30d").store_in(rig.store)
    assert is_save_due(rig.store, is_time=True)
    saved = save(rig.system, rig.store)
    kept = ["account", "described", "new-visitor", "old-visitor", "recent", "undated"]
    assert saved.snapshot.user_ids == sorted(rig.state()["histories"]) == kept
    assert not saved.snapshot.erased
    assert b"gone" not in all_in_redis(rig)
    assert not is_save_due(rig.store, is_time=True)
    cache = StateCache(rig.store)
    assert cache.statistics.counts[cache.items.numbers["old"]] == 0

    save(rig.system, rig.store)
    snapshots = SnapshotStore(rig.system.snapshots_dir)
    assert all(snapshots.load(number).user_ids == kept for number in snapshots.numbers())
    assert rig.store.erasure_marker("gone").hex() not in (rig.system.snapshots_dir / "forgotten.json").read_text()
    restore(rig.system, rig.store)
    rig.feed([view("gone", 0)])
    assert len(rig.state()["histories"]["gone"]) == 1


def import_views(rig, file, *views):
    times = [round(event["timestamp"] * SECOND) for event in views]
    events = [Event(event["user"], event["item"], Kind.VIEW, 0, at) for event, at in zip(views, times, strict=True)]
    import_events(rig.system, EventTable.of(events), file=file)


def items_by_user(rig):
    return {user: [entry[1] for entry in entries] for user, entries in rig.state()["histories"].items()}


@pytest.mark.parametrize("way_back", ["undo", "damaged snapshot"])
def test_a_replay_brings_back_nothing_that_was_forgotten_and_keeps_what_came_later(rig, way_back):
    with rig.http() as http:
        http.post("/v1/events?wait=true", json=[view("saved", 40), view("visitor", 50), view("returns", 40, "old")])
        http.post(
            "/v1/events?wait=true", json=[merge("saved", "visitor", 45), view("stays", 40), view("stays", 1, "j")]
        )
        back_up_now(rig.system)
        import_views(rig, "wrong.csv", view("mistake", 0))
        import_views(rig, "old.csv", view("imported", 40), view("returns", 41, "older"))
        http.post("/v1/events?wait=true", json=[view("logged", 40), view("returns", 42, "oldest")])
        rig.configure(forget_after=30 * DAY)
        back_up_now(rig.system)

        # What arrives afterwards starts a user afresh, however old it is, and turning the setting off undoes nothing.
        rig.configure(forget_after=None)
        http.post("/v1/events?wait=true", json=[view("returns", 60, "late"), view("returns", 0, "new")])
        import_views(rig, "again.csv", view("returns", 50, "imported late"))
        expected = {"stays": ["i", "j"], "returns": ["late", "imported late", "new"], "mistake": ["i"]}
        assert items_by_user(rig) == expected
        n_events = rig.store.counts()["events"]

        if way_back == "undo":
            undo_now(rig.system, "wrong.csv", agree)
            del expected["mistake"]
            n_events -= 1
        else:
            for folder in sorted(rig.system.snapshots_dir.glob("0*"))[2:]:
                flip_a_bit(folder / "entries.npy")
            rebuild_now(rig.system, force=True)
        assert items_by_user(rig) == expected
        assert rig.store.counts()["events"] == n_events


@pytest.mark.parametrize("loss", ["killed job", "deleted snapshot"])
def test_a_restore_of_a_snapshot_from_before_leaves_out_the_forgotten(rig, monkeypatch, loss):
    rig.feed([view("gone", 40), view("stays", 1)])
    save(rig.system, rig.store)
    rig.configure(forget_after=30 * DAY)
    if loss == "killed job":
        forget_users = forgotten.forget_users

        def forget_and_die(*arguments):
            forget_users(*arguments)
            raise Killed

        monkeypatch.setattr(forgotten, "forget_users", forget_and_die)
        with pytest.raises(Killed):
            save(rig.system, rig.store)
    else:
        save(rig.system, rig.store)
        shutil.rmtree(max(rig.system.snapshots_dir.glob("0*")))
    rig.wipe()
    assert items_by_user(Rig(rig.system)) == {"stays": ["i"]}


def test_the_retention_and_the_list_age_can_be_taken_back(rig):
    shared_settings(forget_after="30d", max_list_age="5m").store_in(rig.store)
    shared_settings().store_in(rig.store)
    config = read_config(rig.store)
    assert (config.forget_after, config.max_list_age) == (30 * DAY, 300)
    shared_settings(forget_after="never", max_list_age="auto").store_in(rig.store)
    config = read_config(rig.store)
    assert (config.forget_after, config.max_list_age) == (None, None)
