"""An import whose copy in the archive is damaged, and is then deleted, must not vanish in a later replay."""

import pytest

from recsys_stream.datasets import power_law_events
from recsys_stream.errors import MissingRecordsError
from recsys_stream.jobs.on_demand import Period, back_up_now, import_events, rebuild_now, undo_now
from recsys_stream.monitoring.scrub import damaged_folders, report_damage
from tests.harness import messages, plain_state
from tests.jobs.test_archive import flip_a_bit
from tests.jobs.test_undo import agree, between_arrivals

TABLE = power_law_events(90, 20, 30, seed=4)
EVENTS = messages(TABLE)


def damage_newest_import(rig, file="users.npy"):
    flip_a_bit(max(rig.system.snapshots_dir.glob("import-*")) / file)


def scrub_and_back_up(rig):
    report_damage(rig.store, damaged_folders(rig.system.snapshots_dir))
    back_up_now(rig.system)


@pytest.mark.parametrize("file", ["users.npy", "manifest.json"])
def test_an_undo_is_refused_where_it_would_lose_a_later_import(rig, file):
    with rig.http():
        import_events(rig.system, TABLE.take(slice(30)), file="wrong.csv")
        import_events(rig.system, TABLE.take(slice(30, None)), file="good.csv")
        damage_newest_import(rig, file)
        scrub_and_back_up(rig)
        with pytest.raises(MissingRecordsError, match="copy of an import"):
            undo_now(rig.system, "wrong.csv", agree)
    assert rig.state() == plain_state(EVENTS)


def test_damage_that_only_a_purge_finds_counts_too(rig):
    with rig.http() as http:
        import_events(rig.system, TABLE.take(slice(30)), file="wrong.csv")
        import_events(rig.system, TABLE.take(slice(30, None)), file="good.csv")
        damage_newest_import(rig)
        http.post("/v1/events?wait=true", json={"type": "erase", "user": "gone"})
        with pytest.raises(MissingRecordsError, match="copy of an import"):
            undo_now(rig.system, "wrong.csv", agree)
    assert rig.state() == plain_state(EVENTS)


def test_the_damaged_import_itself_and_what_came_after_it_can_be_undone(rig):
    with rig.http() as http:
        import_events(rig.system, TABLE.take(slice(30, 60)), file="wrong.csv")
        http.post("/v1/events?wait=true", json=EVENTS[:30])
        damage_newest_import(rig)
        report_damage(rig.store, damaged_folders(rig.system.snapshots_dir))
        assert undo_now(rig.system, "wrong.csv", agree)
        start = between_arrivals()
        http.post("/v1/events?wait=true", json=EVENTS[60:])
        assert undo_now(rig.system, Period(start), agree)
    assert rig.state() == plain_state(EVENTS[:30])


def test_a_restore_past_damaged_snapshots_does_not_lose_the_import_unasked(rig):
    with rig.http():
        import_events(rig.system, TABLE, file="good.csv")
        damage_newest_import(rig)
        scrub_and_back_up(rig)
        for snapshot in sorted(rig.system.snapshots_dir.glob("0*"))[1:]:
            flip_a_bit(snapshot / "entries.npy")
        with pytest.raises(MissingRecordsError, match=r"copy of an import.* --accept-loss"):
            rebuild_now(rig.system, force=True)
    assert rig.state() == plain_state(EVENTS)
