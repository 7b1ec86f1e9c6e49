"""`retrain` and `undo` with `--engine spark`, on a real standalone cluster."""

from dataclasses import replace

import pytest

from recsys_stream import extras
from recsys_stream.datasets import synthetic_catalogue
from recsys_stream.errors import InputError, StorageError
from recsys_stream.jobs.on_demand import import_events
from recsys_stream.jobs.recovery.restore import prepare
from recsys_stream.jobs.recovery.save import save
from recsys_stream.jobs.retrain import Retrain
from recsys_stream.schema.scale import Scale
from recsys_stream.state.history import histories_of
from recsys_stream.state.profiles import Profile
from recsys_stream.storage.artifacts.models import ModelStore
from recsys_stream.storage.artifacts.snapshots import SnapshotStore
from recsys_stream.storage.log.log import RATINGS
from recsys_stream.storage.redis.config import read_config
from recsys_stream.storage.redis.embedded_log import stream_key
from recsys_stream.storage.redis.restore import clear_state
from recsys_stream.training.spark import Spark
from recsys_stream.training.spark.parquet import exported
from tests.harness import messages, run
from tests.shop import post
from tests.training.spark.standalone import standalone

EVENTS = synthetic_catalogue()[0].by_time().take(slice(6000))
# Short runs gain nothing from the optimising compiler.
QUICK_START = {f"spark.{part}.extraJavaOptions": "-XX:TieredStopAtLevel=1" for part in ("driver", "executor")}


@pytest.mark.long
def test_two_executors_publish_the_model_of_one_machine_and_leave_only_a_snapshot(rig, tmp_path_factory):
    system = rig.system
    folder = tmp_path_factory.mktemp("spark")
    where = ["--data-dir", system.data_dir, "--redis", system.redis, "--namespace", system.namespace]
    with standalone(folder, QUICK_START) as master, rig.http() as http:
        post(http, "/v1/events", messages(EVENTS))
        state = rig.state()
        baseline = rig.store.redis.hget(rig.store.keys.baseline, "position")
        said = run("retrain", "--engine", "spark", "--master", master, *where)
    assert len(list(folder.glob("work/app-*/*"))) == 2
    models = ModelStore(system.models_dir)
    name = read_config(rig.store).models["default"]
    assert name in said
    assert read_config(rig.store).scale == Scale(0, 5)
    assert not list(system.data_dir.rglob("*parquet*"))
    assert rig.store.redis.xlen(stream_key(system.namespace, RATINGS)) == 0
    assert rig.store.redis.hget(rig.store.keys.baseline, "position") != baseline
    assert rig.state() == state

    clear_state(rig.store)
    prepare(system, rig.store)
    assert rig.state() == state
    [outcome] = Retrain(system, rig.store, lambda: None, force=True).run()
    ours = models.info(name)
    theirs = models.info(outcome.model)
    assert ours.metrics["rmse"] == pytest.approx(theirs.metrics["rmse"], abs=0.003)
    assert ours.metrics["ndcg@100"] == pytest.approx(theirs.metrics["ndcg@100"], rel=0.03)
    assert (ours.users, ours.interactions, ours.newest_event) == (
        theirs.users,
        theirs.interactions,
        theirs.newest_event,
    )


@pytest.mark.long
def test_an_undo_trains_on_spark(rig, tmp_path_factory):
    system = rig.system
    folder = tmp_path_factory.mktemp("spark")
    where = ["--data-dir", system.data_dir, "--redis", system.redis, "--namespace", system.namespace]
    with standalone(folder, QUICK_START) as master, rig.http():
        import_events(system, EVENTS.take(slice(5000)), file="good.csv")
        state = rig.state()
        import_events(system, EVENTS.take(slice(5000, None)), file="wrong.csv", train=False)
        run("undo", "--import", "wrong.csv", "--engine", "spark", "--master", master, *where)
    assert len(list(folder.glob("work/app-*/*"))) == 2
    assert rig.state() == state
    [model] = ModelStore(system.models_dir).infos()
    assert (model.name, model.users) == (read_config(rig.store).models["default"], len(state["histories"]))
    assert not list(system.data_dir.rglob("*parquet*"))


@pytest.mark.parametrize(("n_events", "blocks"), [(6000, 3), (1, 4)])
def test_parquet_blocks_hold_every_history_and_profile_once(tmp_path, n_events, blocks):
    histories, _ = histories_of(EVENTS.take(slice(n_events)))
    histories = replace(histories, profiles={len(histories.erased) - 1: Profile(7, '{"land":"Österreich"}')})
    with exported(histories, tmp_path, blocks) as parts:
        assert [packed for block in range(blocks) for packed in parts.read(block).pack()] == histories.pack()
    with pytest.raises(StorageError, match="every executor needs the model store"):
        parts.read(0)


def test_the_next_snapshot_removes_the_parquet_of_a_killed_run(rig):
    root = rig.system.snapshots_dir
    with exported(histories_of(EVENTS)[0], root, 2):
        assert SnapshotStore(root).newest_number() == 0
        save(rig.system, rig.store)
        assert not list(root.rglob("*parquet*"))


def test_a_missing_extra_names_its_install_command(monkeypatch):
    monkeypatch.setattr(extras, "find_spec", lambda _: None)
    with pytest.raises(InputError, match=r"pip install .*\[spark\]"):
        Spark("local[2]")
