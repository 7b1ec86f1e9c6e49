"""Nothing is restored, trimmed or deleted on the word of another system's files."""

import shutil
from dataclasses import replace

import pytest

from recsys_stream.datasets import power_law_events
from recsys_stream.errors import StorageError, WrongSystemError
from recsys_stream.jobs.on_demand import back_up_now, import_events, rebuild_now, retrain_now, roll_back_now
from recsys_stream.jobs.recovery.restore import prepare
from recsys_stream.jobs.recovery.save import save
from recsys_stream.local.redis import running_redis
from recsys_stream.storage.redis.config import read_config
from recsys_stream.storage.redis.retrains import recent_outcomes
from tests.harness import Rig, messages, plain_state

EVENTS = messages(power_law_events(60, 12, 20, seed=1))
OTHERS = [event | {"user": f"dev {event['user']}"} for event in EVENTS]


@pytest.fixture(scope="module")
def second_redis(tmp_path_factory):
    with running_redis(tmp_path_factory.mktemp("second")) as server:
        yield server.url


def files_of(system):
    return {path: path.read_bytes() for path in system.data_dir.rglob("*") if path.is_file()}


def saved(rig, events, times):
    rig.feed(events)
    for _ in range(times):
        save(rig.system, rig.store)
    return rig


@pytest.mark.parametrize("dev_snapshots", [1, 2, 5])
def test_another_systems_folder_is_refused_and_nothing_changes(rig, second_redis, tmp_path_factory, dev_snapshots):
    prod = saved(rig, EVENTS, 2)
    dev = saved(
        Rig(replace(prod.system, data_dir=tmp_path_factory.mktemp("dev"), redis=second_redis)), OTHERS, dev_snapshots
    )
    mixed = replace(prod.system, data_dir=dev.system.data_dir)
    before = read_config(prod.store), files_of(dev.system)
    jobs = [
        lambda: prepare(mixed, prod.store),
        lambda: back_up_now(mixed),
        lambda: retrain_now(mixed),
        lambda: rebuild_now(mixed, force=True),
        lambda: roll_back_now(mixed, None, None),
        lambda: import_events(mixed, power_law_events(10, 5, 5)),
    ]
    for job in jobs:
        with pytest.raises(WrongSystemError) as refusal:
            job()
        assert all(read_config(one.store).identity.system in str(refusal.value) for one in (prod, dev))
    assert prod.state() == plain_state(EVENTS)
    assert (read_config(prod.store), files_of(dev.system)) == before
    assert recent_outcomes(prod.store) == []


def test_a_copy_that_was_made_from_a_backup_is_another_system(rig, second_redis, tmp_path_factory):
    prod = saved(rig, EVENTS, 1)
    folder = shutil.copytree(prod.system.data_dir, tmp_path_factory.mktemp("staging") / "data")
    staging = saved(Rig(replace(prod.system, data_dir=folder, redis=second_redis)), OTHERS, 3)
    assert staging.state() == plain_state(EVENTS + OTHERS)
    with pytest.raises(WrongSystemError, match="another copy"):
        prepare(replace(prod.system, data_dir=folder), prod.store)
    assert prod.state() == plain_state(EVENTS)


def test_a_backup_into_another_folder_trims_nothing(rig, tmp_path_factory):
    elsewhere = replace(rig.system, data_dir=tmp_path_factory.mktemp("elsewhere"))
    with rig.http() as http:
        http.post("/v1/events?wait=true", json=EVENTS[:20])
        back_up_now(rig.system)
        http.post("/v1/events?wait=true", json=EVENTS[20:40])
        back_up_now(elsewhere)
        http.post("/v1/events?wait=true", json=EVENTS[40:])
        with pytest.raises(WrongSystemError, match="does not run on the model store"):
            import_events(elsewhere, power_law_events(10, 5, 5))
        rebuild_now(rig.system, force=True)
    assert rig.state() == plain_state(EVENTS)


def test_a_new_folder_takes_over_once_the_workers_use_it(rig, tmp_path_factory):
    saved(rig, EVENTS, 1)
    fresh = replace(rig.system, data_dir=tmp_path_factory.mktemp("fresh"))
    with pytest.raises(WrongSystemError):
        retrain_now(fresh)
    moved = Rig(fresh)
    with moved.http() as http:
        http.post("/v1/events?wait=true", json=OTHERS)
        assert retrain_now(fresh)[0].model


def test_an_empty_folder_does_not_reset_a_redis_that_has_lost_a_key(rig, tmp_path_factory):
    saved(rig, EVENTS, 1)
    rig.store.redis.delete(rig.store.keys.journal)
    with pytest.raises(StorageError, match="Nothing was changed"):
        prepare(replace(rig.system, data_dir=tmp_path_factory.mktemp("empty")), rig.store)
    assert rig.store.redis.zcard(rig.store.keys.users) == len(plain_state(EVENTS)["histories"])


def test_an_empty_redis_that_a_part_without_the_folder_has_opened_is_still_restored(rig, tmp_path_factory):
    saved(rig, EVENTS, 1)
    rig.wipe()
    prepare(replace(rig.system, data_dir=tmp_path_factory.mktemp("empty")), rig.store)
    assert Rig(rig.system).state() == plain_state(EVENTS)
