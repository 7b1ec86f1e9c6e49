"""What the archive keeps, and restores past damage and gaps."""

import threading

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recsys_stream.datasets import power_law_events
from recsys_stream.errors import MissingRecordsError
from recsys_stream.jobs.on_demand import back_up_now, import_events, rebuild_now, retrain_now
from recsys_stream.jobs.recovery.restore import prepare
from recsys_stream.jobs.recovery.retention import snapshots_to_keep
from recsys_stream.jobs.recovery.save import save
from recsys_stream.storage.artifacts.snapshots import SnapshotInfo
from recsys_stream.storage.redis.config import Config, read_config
from recsys_stream.worker.embedded import run_embedded
from tests.harness import Rig, eventually, messages, plain_state

TABLE = power_law_events(600, 40, 50, seed=2)
EVENTS = messages(TABLE)
HOUR = 3600.0


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def append(rig, events):
    return [rig.store.redis.xadd(f"{rig.system.namespace}:ratings", {"value": msgspec.json.encode(e)}) for e in events]


@given(st.lists(st.floats(1, 30 * HOUR), min_size=1, max_size=200))
def test_few_snapshots_are_kept_and_one_always_predates_the_window(pauses):
    config = Config()
    kept = [SnapshotInfo(0, 0.0, {}, "", {})]
    now = 1e9
    for number, pause in enumerate(pauses, 1):
        now += pause
        kept = snapshots_to_keep([*kept, SnapshotInfo(number, now, {}, "", {})], config, now)
        assert kept[0].taken_at <= now - config.undo_window
        assert [info.number for info in kept[-2:]] == [number - 1, number]
        assert len(kept) <= 5


def test_imports_and_log_go_once_they_are_past_the_window(rig):
    with rig.http() as http:
        import_events(rig.system, TABLE.take(slice(50)), file="old.csv")
        http.post("/v1/events?wait=true", json=EVENTS[50:90])
        back_up_now(rig.system)
        kinds = {path.name.partition("-")[0] for path in rig.system.snapshots_dir.iterdir()}
        assert {"import", "log"} <= kinds
        rig.configure(undo_window=0.001)
        back_up_now(rig.system)
    assert sorted(path.name for path in rig.system.snapshots_dir.iterdir() if path.is_dir()) == [
        "0000000002",
        "0000000003",
    ]


@pytest.mark.parametrize("file", ["entries.npy", "manifest.json"])
def test_a_damaged_snapshot_raises_an_alert_and_an_earlier_one_restores(rig, file):
    with rig.http() as http:
        http.post("/v1/events?wait=true", json=[*EVENTS[:300], {"user": "gone", "item": "i1"}])
        http.post("/v1/items?wait=true", json={"item": "i1", "title": "Kept"})
        http.delete("/v1/users?user=gone")
        import_events(rig.system, TABLE.take(slice(300, None)))
    flip_a_bit(rig.system.snapshots_dir / "0000000001" / file)
    with Rig(rig.system).http():
        assert "0000000001" in eventually(lambda: rig.alerts().get("backup_damaged"))

    rig.wipe()
    restored = Rig(rig.system)
    with restored.http() as http:
        http.post("/v1/events?wait=true", json={"user": "gone", "item": "i2", "timestamp": 1000})
        assert restored.state() == plain_state(EVENTS)
        assert rig.store.counts()["events"] >= len(EVENTS)
        assert rig.store.redis.hget(rig.store.keys.titles, "i1") == b"Kept"
        assert "backup_damaged" in rig.alerts()
        retrain_now(rig.system)
        assert "backup_damaged" not in rig.alerts()
        assert rig.read(EVENTS[0]["user"])["model"] == read_config(rig.store).models["default"]


@pytest.mark.parametrize("removal", ["trimmed", "deleted"])
def test_a_gap_in_the_embedded_log_stops_the_reader(rig, removal):
    key = f"{rig.system.namespace}:ratings"
    with rig.http() as http:
        http.post("/v1/events?wait=true", json=EVENTS[:20])
    entry_ids = append(rig, EVENTS[20:60])
    if removal == "trimmed":
        rig.store.redis.xtrim(key, minid=entry_ids[5], approximate=False)
    else:
        rig.store.redis.xdel(key, *entry_ids[10:15])
    with pytest.raises(MissingRecordsError, match=r"^5 records .* --accept-loss"):
        run_embedded(rig.worker, threading.Event())
    assert rig.state() == plain_state(EVENTS[:20])
    prepare(rig.system, rig.store, accept_loss=True)
    with rig.http():
        eventually(lambda: rig.store.counts()["events"] == 55)


def test_a_forced_rebuild_keeps_a_redis_whose_log_has_a_gap(rig):
    with rig.http() as http:
        http.post("/v1/events?wait=true", json=EVENTS[:20])
        save(rig.system, rig.store)
        http.post("/v1/events?wait=true", json=EVENTS[20:60])
        rig.store.redis.xtrim(f"{rig.system.namespace}:ratings", maxlen=20, approximate=False)
        with pytest.raises(MissingRecordsError, match="lacks 20 of 40 records"):
            rebuild_now(rig.system, force=True)
        assert rig.state() == plain_state(EVENTS[:60])
        rebuild_now(rig.system, force=True, accept_loss=True)
    assert rig.state() == plain_state(EVENTS[:20] + EVENTS[40:60])
