"""The monitor of the mix of events: quiet on real data in order of time, and loud when that data is spoiled."""

import copy
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

from recsys_stream.schema.event import SECOND, Kind
from recsys_stream.schema.table import EventTable
from recsys_stream.state.history import histories_of
from recsys_stream.state.mix.cusum import DAY
from recsys_stream.state.mix.monitor import REMEMBERED_EVENTS, Monitor
from recsys_stream.state.mix.observations import observe, observe_file, observe_newest
from recsys_stream.state.mix.windows import WINDOW

# Each file, and its columns for the user, the item, the time and the rating.
SOURCES = {
    "ml-latest-small/ratings.csv": ["userId", "movieId", "timestamp", "rating"],
    "movietweetings-100k/ratings.dat": [0, 2, 6, 4],
    "online-retail/online-retail.csv.gz": ["CustomerID", "StockCode", "InvoiceDate"],
    "deskdrop/interactions.csv.gz": ["personId", "contentId", "timestamp"],
    "complete-journey/transactions.parquet": ["household_id", "product_id", "transaction_timestamp"],
}
RATED = list(SOURCES)[:2]


@cache
def real(folder, name):
    """The data set in order of time, as columns `user`, `item`, `time` in seconds, and `rating`."""
    columns = SOURCES[name]
    if name.endswith(".parquet"):
        frame = pd.read_parquet(folder / name, columns=columns)
    else:
        layout = {"sep": ":", "header": None} if name.endswith(".dat") else {}
        frame = pd.read_csv(folder / name, usecols=columns, **layout)
    frame = frame[columns].dropna().set_axis(["user", "item", "time", "rating"][: len(columns)], axis=1)
    if frame.time.dtype.kind != "i":
        frame["time"] = pd.to_datetime(frame.time).dt.as_unit("s").astype("int64")
    if frame.item.dtype.kind != "i":
        frame["item"] = pd.factorize(frame.item)[0]
    return frame.astype({"user": "int64"}).sort_values("time", kind="stable", ignore_index=True)


def synthetic(count, seed=0):
    draw = np.random.default_rng(seed)
    columns = {"user": draw.integers(300, size=count), "item": draw.integers(200, size=count)}
    return pd.DataFrame(columns | {"time": np.arange(count), "rating": draw.integers(3, 6, size=count)})


def table(frame):
    users, user_ids = pd.factorize(frame.user)
    items, item_ids = pd.factorize(frame.item)
    ratings = frame.rating.to_numpy(np.float32) if "rating" in frame else np.full(len(frame), np.nan, np.float32)
    kinds = np.where(np.isnan(ratings), Kind.VIEW, Kind.RATING).astype(np.uint8)
    codes = users.astype(np.int32), items.astype(np.int32)
    times = frame.time.to_numpy() * SECOND
    return EventTable(list(map(str, user_ids)), list(map(str, item_ids)), *codes, kinds, np.nan_to_num(ratings), times)


def nothing_known(events):
    return np.zeros(len(events.user_ids), bool), np.zeros(len(events.item_ids), bool)


def observed(*frames):
    """The frames as one stream, in which row n arrives at millisecond n."""
    events = table(pd.concat(frames))
    numbers = np.arange(len(events.item_ids), dtype=np.int32)
    return observe(events, np.arange(len(events)), numbers, *nothing_known(events))


def changes_in(observations, monitor=None):
    monitor = monitor or Monitor()
    monitor.add(observations, 0.0)
    return monitor.stream_changes(0.0)


def noticed(good, bad, after):
    """The changes that `bad` causes, after checking that their times cover it and little else."""
    changes = changes_in(observed(good, bad, after))
    assert changes
    assert len(good) - 3 * WINDOW <= min(change.first for change in changes) <= len(good)
    end = len(good) + len(bad) - 1
    assert end <= max(change.last for change in changes) <= end + 10 * WINDOW
    return {change.signal: change for change in changes}


def swapped(frame):
    return frame.assign(user=frame.item, item=frame.user)


@pytest.mark.parametrize("name", SOURCES)
def test_real_data_raises_nothing_at_its_own_pace_or_all_at_once(real_data, name):
    frame = real(real_data, name)
    observations = observed(frame)
    assert changes_in(observations) == []
    monitor = Monitor()
    for first in range(0, len(frame), 2000):
        now = float(frame.time[first])
        monitor.add(observations[first : first + 2000], now)
        assert monitor.stream_changes(now) == []


@pytest.mark.parametrize("name", RATED)
def test_real_data_raises_nothing_wherever_the_windows_begin(real_data, name):
    observations = observed(real(real_data, name))
    assert [changes_in(observations[first:]) for first in range(0, WINDOW, 50)] == [[]] * 10


@pytest.mark.parametrize("name", SOURCES)
@pytest.mark.parametrize("share", [0.1, 0.9])
def test_real_data_raises_nothing_after_a_restore_or_as_a_second_import(real_data, name, share):
    frame = real(real_data, name)[:200_000]
    cut = int(share * len(frame))
    past = table(frame[:cut])
    histories, items = histories_of(past)
    monitor = Monitor()
    monitor.learn(observe_newest(histories, past.user_ids, items.ids, REMEMBERED_EVENTS), 0.0)
    assert changes_in(observed(frame)[cut:], copy.deepcopy(monitor)) == []

    rest = table(frame[cut:])
    known = pd.Index(rest.user_ids).isin(past.user_ids), pd.Index(rest.item_ids).isin(past.item_ids)
    assert monitor.judge_import(observe_file(rest, *known), 0.0).changes == []


@pytest.mark.parametrize("name", SOURCES)
def test_5000_swapped_events_are_noticed_in_real_data(real_data, name):
    frame = real(real_data, name)[:200_000]
    cut = len(frame) - 15_123
    changes = noticed(frame[:cut], swapped(frame[cut : cut + 5000]), frame[cut + 5000 :])
    assert changes.keys() & {"unknown_users", "unknown_items"}


@pytest.mark.parametrize("name", RATED)
def test_30000_ratings_of_1_are_noticed_in_real_data(real_data, name):
    frame = real(real_data, name)
    good = frame[:-10_123]
    change = noticed(good, good.sample(30_000, random_state=0).assign(rating=1), frame[-10_123:])["mean_rating"]
    assert change.usual == pytest.approx(good.rating.mean(), abs=0.3)
    assert change.value == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("name", SOURCES)
@pytest.mark.parametrize("column", ["user", "item"])
def test_a_flood_of_one_user_or_item_is_noticed_in_real_data(real_data, name, column):
    frame = real(real_data, name)[:200_000]
    flood = frame[:-10_123].sample(10_000, random_state=0).assign(**{column: 7})
    assert f"top_{column}" in noticed(frame[:-10_123], flood, frame[-10_123:])


def test_bad_events_are_noticed_among_twice_as_many_good_ones():
    bad = synthetic(9000, seed=1)
    bad.loc[::3, "item"] = 10_000 + np.arange(3000)
    assert noticed(synthetic(10_100), bad, synthetic(5000, seed=2))["unknown_items"].value == pytest.approx(
        0.33, abs=0.03
    )


def test_the_mean_of_rare_ratings_is_followed():
    good = synthetic(60_000).astype({"rating": float})
    good.loc[good.index % 20 != 0, "rating"] = np.nan
    assert [change.signal for change in changes_in(observed(good, synthetic(2000).assign(rating=1)))] == ["mean_rating"]


def test_batches_of_any_size_give_the_same_changes():
    observations = observed(synthetic(6100), synthetic(3000).assign(item=7, rating=1), synthetic(300))
    monitor = Monitor()
    for batch in np.split(observations, np.sort(np.random.default_rng(0).integers(len(observations), size=200))):
        monitor.add(batch, 0.0)
    assert len(monitor.stream_changes(0.0)) == 2
    assert monitor.stream_changes(0.0) == changes_in(observations)


def test_a_change_is_reported_for_a_day_after_it_ends():
    monitor = Monitor()
    monitor.add(observed(synthetic(6000), synthetic(3000).assign(rating=1), synthetic(50_000)), 0.0)
    assert monitor.stream_changes(0.99 * DAY)
    assert not monitor.stream_changes(1.01 * DAY)


def test_a_lasting_change_becomes_normal_only_after_a_day():
    monitor = Monitor()
    monitor.add(observed(synthetic(6000)), 0.0)
    ones = observed(synthetic(6000), synthetic(20_000).assign(rating=1))[6000:]
    reported = []
    for hour in range(60):
        monitor.add(ones, hour * 3600.0)
        reported.append([change.usual for change in monitor.stream_changes(hour * 3600.0)])
    assert reported[:48] == [[pytest.approx(4, abs=0.1)]] * 48
    assert reported[50:] == [[]] * 10


def test_a_busy_system_notices_a_change_that_builds_up_over_ten_minutes():
    monitor = Monitor()
    observations = observed(synthetic(110_000))
    monitor.add(observations, 0.0)
    for second in range(0, 600, 5):
        batch = observations[-10_000:].copy()
        batch["rating"][np.random.default_rng(second).random(len(batch)) < second / 600] = 1
        monitor.add(batch, float(second))
    assert [change.signal for change in monitor.stream_changes(600.0)] == ["mean_rating"]


@pytest.mark.parametrize("order", ["user", "item", "rating"])
def test_the_order_of_a_file_without_times_raises_nothing(order):
    monitor = Monitor()
    monitor.add(observed(synthetic(10_000)), 0.0)
    events = table(synthetic(300_000).sort_values(order))
    events = replace(events, times=np.arange(len(events)))
    assert monitor.judge_import(observe_file(events, *nothing_known(events)), 0.0).changes == []


def test_changed_imports_become_normal_only_after_a_day():
    monitor = Monitor()
    monitor.add(observed(synthetic(10_000)), 0.0)
    ones = observed(synthetic(6000), synthetic(5000).assign(rating=1))[6000:]
    suspect = []
    for now in (0.0, 60.0, 0.9 * DAY, 1.1 * DAY, 1.2 * DAY):
        verdict = monitor.judge_import(ones, now)
        monitor.add_import("nightly.csv", verdict, now)
        suspect.append(bool(verdict.changes))
    assert suspect == [True, True, True, True, False]


def test_a_change_does_not_reach_back_to_an_import_before_it():
    observations = observed(synthetic(6100), synthetic(3000).assign(rating=1))
    monitor = Monitor()
    monitor.add(observations[:6050], 0.0)
    monitor.add_import("good.csv", monitor.judge_import(observations[5000:6000], 6.0625), 6.0625)
    monitor.add(observations[6050:], 7.0)
    assert [change.first for change in monitor.stream_changes(7.0)] == [6063]
