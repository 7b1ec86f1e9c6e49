"""A backup, a restore and a replay go through the histories in pages, and get what they would get from all at once."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from recsys_stream.jobs.imports.steps import write_import
from recsys_stream.jobs.recovery import past_log
from recsys_stream.jobs.recovery.restore import restore
from recsys_stream.jobs.recovery.save import save
from recsys_stream.schema.event import SECOND, Event, Kind
from recsys_stream.schema.progress import silent
from recsys_stream.schema.table import EventTable
from recsys_stream.state import history_pages
from recsys_stream.state.mix import observations
from recsys_stream.storage.artifacts import folder
from recsys_stream.storage.artifacts.archive import Archive
from recsys_stream.storage.artifacts.imports import ImportStore
from recsys_stream.storage.artifacts.snapshots import SnapshotStore
from recsys_stream.storage.redis import mix, snapshots
from recsys_stream.storage.redis import restore as restoring
from recsys_stream.storage.redis.user_registry import count_users
from recsys_stream.training import summary
from recsys_stream.training.engine import OneMachine
from recsys_stream.training.snapshot import TrainingSnapshot
from tests.harness import Rig
from tests.jobs.test_archive import flip_a_bit
from tests.shop import post

START = 1_700_000_000


def set_page(monkeypatch, n_entries):
    monkeypatch.setattr(history_pages, "PAGE_ENTRIES", n_entries)
    monkeypatch.setattr(observations, "PAGE_ENTRIES", n_entries)


def shop_events(seed):
    """Events of several types by 40 users."""
    kinds = [{"rating": 2}, {"rating": 5}, {"type": "view"}, {"type": "purchase"}, {"type": "impression"}]
    rows = np.random.default_rng(seed).integers(0, [40, 60, 900, len(kinds)], (1000, 4)).tolist()
    return [
        {"user": f"u{user}", "item": f"i{item}", "timestamp": START + 40_000 * day, **kinds[kind]}
        for user, item, day, kind in rows
    ]


@pytest.fixture
def shop(rig, monkeypatch):
    """The users of `shop_events`, ten of them merged, in about ten pages."""
    set_page(monkeypatch, 100)
    rig.feed(shop_events(0))
    rig.feed([{"type": "merge", "user": f"u{n}", "from": f"u{n + 30}", "timestamp": START} for n in range(10)])
    return rig


def test_the_baseline_from_pages_is_that_of_all_rows(shop, monkeypatch):
    paged = save(shop.system, shop.store)
    whole = TrainingSnapshot.of(paged.snapshot, OneMachine.of(paged.snapshot))
    assert (paged.inferred_scale, paged.newest_event) == (whole.inferred_scale, whole.newest_event)
    arrays = paged.statistics.arrays()
    for name, expected in whole.statistics.arrays().items():
        if name in ("order_starts", "order_items"):  # Orders of one time have no order.
            assert len(arrays[name]) == len(expected)
            assert name == "order_starts" or sorted(arrays[name]) == sorted(expected)
        else:
            np.testing.assert_allclose(arrays[name], expected, rtol=1e-9, err_msg=name)
    monkeypatch.setattr(summary, "_SKETCH_VALUES", 300)
    sketched = TrainingSnapshot.streamed(paged.snapshot).statistics.arrays()
    np.testing.assert_allclose(sketched["totals"][2:5], arrays["totals"][2:5], atol=0.1)


def test_a_restore_and_a_purge_in_pages_leave_out_an_erased_account_and_its_visitor(shop):
    save(shop.system, shop.store)
    shop.feed([{"type": "erase", "user": "u3"}])
    expected = shop.state()
    assert not {"u3", "u33"} & set(expected["histories"])
    restore(shop.system, shop.store)
    assert shop.state() == expected
    save(shop.system, shop.store)
    assert SnapshotStore(shop.system.snapshots_dir).load(1).user_ids == sorted(expected["histories"])


def test_a_replay_in_pages_gives_the_state_that_the_worker_and_the_import_made(shop, monkeypatch):
    monkeypatch.setattr(past_log, "_CHUNK_RECORDS", 150)
    save(shop.system, shop.store)
    ahead = round((shop.store.clock() + 3600) * SECOND)
    times = [ahead - n if n % 50 == 0 else START * SECOND + n for n in range(400)]
    imported = EventTable.of([Event(f"u{n % 50}", f"new{n}", Kind.VIEW, 0, at) for n, at in enumerate(times)])
    write_import(shop.system, shop.store, "more.csv", imported, None, silent)
    merges = [{"type": "merge", "user": f"u{n + 10}", "from": f"u{n + 40}", "timestamp": START} for n in range(5)]
    with shop.http() as http:
        post(http, "/v1/events", shop_events(1))
        post(http, "/v1/events", [*merges, {"type": "erase", "user": "u3"}, {"type": "erase", "user": "u41"}])
    saved = save(shop.system, shop.store).snapshot
    expected = shop.state()
    imports = ImportStore(shop.system.snapshots_dir)
    [info] = map(imports.info, imports.names())
    assert list(imports.load_events(info)) == [event for event in imported if event.user not in ("u3", "u33", "u41")]

    flip_a_bit(max(shop.system.snapshots_dir.glob("0*")) / "entries.npy")
    restore(shop.system, shop.store)
    assert shop.state() == expected
    replayed = SnapshotStore(shop.system.snapshots_dir).load_newest()
    assert replayed.number == saved.number + 1
    assert (replayed.histories.pack(), replayed.erased) == (saved.histories.pack(), saved.erased)


def test_a_backup_a_purge_a_restore_and_a_replay_hold_a_small_part_of_the_entries(system, monkeypatch):
    monkeypatch.setattr(folder, "_MAP_FROM_BYTES", 100_000)
    set_page(monkeypatch, 5000)
    monkeypatch.setattr(summary, "_SKETCH_VALUES", 5000)
    monkeypatch.setattr(mix, "REMEMBERED_EVENTS", 1000)
    monkeypatch.setattr(snapshots, "_PAGE", 10)
    monkeypatch.setattr(restoring, "_PAGE", 10)
    rig = Rig(system)
    one = EventTable.of([Event("u", "i", Kind.VIEW, 0, START * SECOND)])
    rows = np.arange(400_000)
    events = replace(
        one.take(np.zeros(len(rows), np.int64)),
        user_ids=[f"u{n}" for n in range(400)],
        item_ids=[f"i{n}" for n in range(1000)],
        users=(rows // 1000).astype(np.int32),
        items=(rows % 1000).astype(np.int32),
        times=START * SECOND + rows,
    )
    rig.feed([{"user": "first", "item": "i0", "type": "view"}])
    save(system, rig.store)
    restore(system, rig.store)  # This loads the kernels.
    write_import(system, rig.store, "large.csv", events, None, silent)
    rig.feed([{"type": "erase", "user": "u7"}])
    write = Archive.write
    peaks = []

    def write_unmeasured(*arguments):
        """NumPy writes any array through a buffer of 16 MiB, which is more than these entries take."""
        peaks.append(tracemalloc.get_traced_memory()[1])
        write(*arguments)
        tracemalloc.reset_peak()

    monkeypatch.setattr(Archive, "write", write_unmeasured)
    tracemalloc.start()
    try:
        size = save(system, rig.store).snapshot.histories.entries.nbytes
        restore(system, rig.store)
        flip_a_bit(max(system.snapshots_dir.glob("0*")) / "starts.npy")
        restore(system, rig.store, accept_loss=True)  # The erasure was fed past the log.
        peaks.append(tracemalloc.get_traced_memory()[1])
    finally:
        tracemalloc.stop()
    assert count_users(rig.store) == 400
    assert max(peaks) < size / 2
