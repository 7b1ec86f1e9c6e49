"""What each version of the formats stored still opens, whole, and a newer version is refused."""

import json
import shutil
from pathlib import Path

import pytest

from recsys_stream.artifacts.models import ModelStore
from recsys_stream.artifacts.snapshots import SnapshotStore
from recsys_stream.errors import StorageError
from recsys_stream.local.redis import running_redis
from recsys_stream.settings import System
from recsys_stream.store.config import read_config
from recsys_stream.store.dead_letters import newest_dead_letters
from tests.formats.write import PROFILE, UNAPPLIED
from tests.harness import Observer, Rig, eventually, ids


@pytest.fixture(params=sorted(Path(__file__).parent.glob("v[0-9]*")), ids=lambda path: path.name)
def sample(request, tmp_path):
    """A system with the sample's folders and an empty Redis."""
    folder = shutil.copytree(request.param, tmp_path / "data")
    with running_redis(tmp_path / "redis") as server:
        yield Observer(System(folder, server.url))


def expected(sample, name):
    return json.loads((sample.system.data_dir / "expected.json").read_text())[name]


def state(observer):
    return json.loads(json.dumps(observer.state()))


def fill_redis(sample):
    for line in (sample.system.data_dir / "redis.jsonl").read_text().splitlines():
        sample.store.exchange([word.encode("latin-1") for word in json.loads(line)])


def test_redis_state_its_log_and_its_model_open(sample):
    fill_redis(sample)
    rig = Rig(sample.system)
    assert (state(rig), ids(rig.read("u1"))) == (expected(sample, "state"), expected(sample, "list"))
    assert [letter.record for _, letter in newest_dead_letters(rig.store, 5)] == [b"broken"]
    with rig.http() as http:
        eventually(lambda: UNAPPLIED["item"] in rig.state()["counts"])
        assert http.get("/v1/history?user=u1").json()["attributes"] == PROFILE["attributes"]
        reply = http.get("/v1/recommendations?user=u1&explain=true").json()
    assert reply["model"] == read_config(rig.store).models["default"]
    assert reply["items"][0]["because"]


def test_the_snapshot_and_its_erasure_notes_open(sample):
    rig, histories = Rig(sample.system), expected(sample, "at_snapshot")["histories"]
    rig.settle()
    del histories["u3"]
    assert state(rig)["histories"] == histories
    assert rig.read("u1")["source"] == "personal"
    assert "i3" not in ids(rig.read("stranger", 100))


def test_newer_versions_are_refused(sample):
    system, [manifest] = sample.system, sample.system.models_dir.glob("*/manifest.json")
    fill_redis(sample)
    sample.store.redis.set(sample.store.keys.config, '{"format": 99}')
    for path in system.data_dir.glob("*/*/**/*.json"):
        if path.name in ("manifest.json", "live.json"):
            path.write_text('{"format": 99}')
    models = ModelStore(system.models_dir)
    openers = lambda: Rig(system), lambda: models.load(manifest.parent.name), models.noted_live
    for open_ in (*openers, SnapshotStore(system.snapshots_dir).load_newest):
        with pytest.raises(StorageError, match=r"format 99.*upgrade"):
            open_()
