"""The upgrade from format 1: what it converts, and that it may be killed at any point."""

import json
import shutil
from contextlib import suppress
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import redis

from recsys_stream.jobs.on_demand import back_up_now
from recsys_stream.local.redis import running_redis
from recsys_stream.monitoring.scrub import Scrubber
from recsys_stream.schema.kinds import Kind
from recsys_stream.settings import System
from recsys_stream.state.format_1 import ENTRY_1, RETRACT_1
from recsys_stream.storage.artifacts.models import ModelStore
from recsys_stream.storage.artifacts.snapshots import SnapshotStore
from recsys_stream.storage.redis.config import FORMAT, decode_config, read_config
from recsys_stream.storage.redis.users import read_histories
from recsys_stream.worker.embedded import run_embedded
from tests.formats.test_formats import fill_redis
from tests.formats.write import PROFILE, UNAPPLIED
from tests.harness import Observer, Rig, ids

SAMPLE = Path(__file__).parent / "v1"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with running_redis(tmp_path_factory.mktemp("redis")) as server:
        yield server


def fresh_sample(server, folder):
    sample = Observer(System(shutil.copytree(SAMPLE, folder), server.url))
    sample.store.redis.flushall()
    fill_redis(sample)
    return sample


class Killed(BaseException):
    """Raised in place of every request from some point on, so that nothing can tidy up in Redis."""


def first_run(system):
    """Start the new release, apply the event that waited in the log, and save a snapshot."""
    rig = Rig(system)
    # The worker stops once it has applied everything.
    run_embedded(rig.worker, SimpleNamespace(wait=lambda _: UNAPPLIED["item"] in rig.state()["counts"]))
    back_up_now(system)
    return rig


def outcome(rig):
    snapshot = SnapshotStore(rig.system.snapshots_dir).load_newest()
    config = read_config(rig.store)
    in_snapshot = dict(zip(snapshot.user_ids, snapshot.histories.pack(), strict=True))
    return rig.state(), in_snapshot, config.format, config.models, config.identity.system, ids(rig.read("u1"))


def test_an_upgrade_that_is_killed_after_any_write_ends_the_same(server, tmp_path, monkeypatch):
    whole = outcome(first_run(fresh_sample(server, tmp_path / "whole").system))
    assert whole[2] == FORMAT
    assert json.dumps(PROFILE["attributes"]["country"]).encode() in whole[1]["u1"].replace(bytes([Kind.PROFILE]), b"")
    # The scrubber only reads here. Its thread would outlive each killed run, and die of `Killed` with a warning.
    monkeypatch.setattr(Scrubber, "start_if_due", lambda _: None)
    watcher = redis.Redis.from_url(server.url, single_connection_client=True)
    send = redis.connection.AbstractConnection.send_packed_command

    def changes():
        return watcher.info("persistence")["rdb_changes_since_last_save"]

    for n_writes in count():
        sample = fresh_sample(server, tmp_path / str(n_writes))
        seen = {changes()}

        def send_until_killed(connection, *arguments, seen=seen, n_writes=n_writes, **options):
            if connection is not watcher.connection:
                seen.add(changes())
                if len(seen) > n_writes + 1:
                    raise Killed
            send(connection, *arguments, **options)

        with monkeypatch.context() as patch, suppress(Killed):
            patch.setattr(redis.connection.AbstractConnection, "send_packed_command", send_until_killed)
            first_run(sample.system)
        if len(seen) <= n_writes + 1:
            break
        watcher.delete(sample.store.keys.retrain_lock)  # It would expire.
        assert outcome(first_run(sample.system)) == whole, f"killed after {n_writes + 1} writes"
    assert n_writes >= 8


def test_a_retraction_of_format_1_holds_in_python_and_in_the_read_function(server, tmp_path):
    sample = fresh_sample(server, tmp_path / "data")
    rig = Rig(sample.system)
    rig.settle()
    first, second = ids(rig.read("stranger", 2))
    numbers = [item.decode() for item in rig.store.redis.lrange(rig.store.keys.item_ids, 0, -1)].index
    entries = [(1, numbers(first), 0, 2), (2, numbers(second), 4, 0), (3, numbers(first), 0, RETRACT_1)]
    rig.store.redis.set(rig.store.keys.history + "old", b"\x01version" + np.array(entries, ENTRY_1).tobytes())
    assert read_histories(rig.store, ["old"]).interactions(99).items.tolist() == [numbers(second)]
    listed = ids(rig.read("old", 5))
    assert (listed[0], second in listed) == (first, False)


@pytest.mark.parametrize(("version", "stored", "read"), [(1, False, None), (1, True, True), (2, False, False)])
def test_a_repeat_purchases_of_false_in_format_1_is_read_as_unset(version, stored, read):
    variants = [{"overrides": {"ranking": {"repeat_purchases": stored}}}]
    config = decode_config(json.dumps({"format": version, "variants": variants, "trained_variants": variants}).encode())
    assert config.variants[0].params.ranking.repeat_purchases is read
    assert config.variants == config.trained_variants


def test_a_model_of_format_1_weighs_a_cart_and_leaves_repeats_to_the_data():
    models = ModelStore(SAMPLE / "models" / "recsys")
    model = models.load(models.infos()[0].name)
    assert model.weighting.by_kinds[1 << Kind.CART] == model.params.ranking.cart
    assert model.params.ranking.repeat_purchases is None
