import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recsys_stream.model.model import Model
from recsys_stream.params import Params
from recsys_stream.schema.event import SECOND, Event, Kind
from recsys_stream.state.statistics.live import CHANGE, Statistics
from recsys_stream.state.statistics.trends import HALF_LIVES, NEWCOMERS
from tests.ranking.clusters import LATER, START, System, clustered

quick = settings(derandomize=True, deadline=None, max_examples=60)


@st.composite
def events(draw):
    kind = draw(st.sampled_from([Kind.RATING, Kind.RATING, *Kind]))
    item = "" if kind == Kind.ERASE else draw(st.sampled_from(["a00", "a01", "b02", "new1", "new2"]))
    rating = draw(st.sampled_from([1, 2.5, 4.1, 5])) if kind == Kind.RATING else 0
    return Event(draw(st.sampled_from(["u0000", "u0001", "ann"])), item, kind, rating, LATER + draw(st.integers(0, 9)))


def untrained(baseline=None):
    return System(clustered(8, 5, 4) if baseline is None else baseline, model=Model.untrained(Params()))


def assert_same(left, right):
    for name, array in left.items():
        np.testing.assert_array_equal(array, right[name], name)


@quick
@given(st.lists(events(), max_size=30))
def test_counts_and_sums_equal_those_of_the_histories(stream):
    system = untrained()
    for event in stream:
        system.statistics.apply(system.changes([event]), len(system.items))
    expected = Statistics.of(system.history(*system.packed), system.items)
    for name in ("counts", "rating_counts", "rating_sums"):
        np.testing.assert_array_equal(getattr(system.statistics, name), getattr(expected, name))


@quick
@given(st.lists(events(), min_size=1, max_size=30), st.integers(0, 30))
def test_batching_and_storage_change_nothing(stream, cut):
    system = untrained()
    changes = np.concatenate([system.changes([event]) for event in stream])
    n_items = len(system.items)
    parted = Statistics.from_arrays(system.statistics.arrays())
    system.statistics.apply(changes, n_items)
    parted.apply(changes[:cut], n_items)
    parted = Statistics.from_arrays(parted.arrays())
    parted.apply(np.frombuffer(changes[cut:].tobytes(), CHANGE), n_items)
    assert_same(parted.arrays(), system.statistics.arrays())


@quick
@given(st.lists(events(), min_size=1, max_size=15), st.lists(events(), min_size=1, max_size=15))
def test_revert_restores_everything(kept, undone):
    system = untrained()
    first = system.changes(kept)
    second = system.changes(undone)
    system.statistics.apply(first, len(system.items))
    before = system.statistics.arrays()
    system.statistics.revert(system.statistics.apply(second, len(system.items)))
    assert_same(system.statistics.arrays(), before)


def test_duplicate_outdated_and_repeated_events_change_nothing():
    system = untrained()
    rating = Event("ann", "a00", Kind.RATING, 5, LATER)
    assert len(system.changes([rating])) == 1
    assert not len(system.changes([rating, rating._replace(rating=1, time=START)]))
    assert not len(system.changes([rating._replace(time=LATER + SECOND)]))


def test_popularity_is_a_decayed_count_in_the_baseline_and_live():
    chosen = np.random.default_rng(0).integers(5, size=400)
    stream = [Event(f"u{n}", str(item), Kind.LIKE, 0, START + n * SECOND) for n, item in enumerate(chosen)]
    system = untrained(stream[:300])
    system.statistics.apply(system.changes(stream[300:]), len(system.items))
    trends = system.statistics.trends
    ages = np.arange(400)[::-1]
    for level in range(NEWCOMERS):
        expected = np.bincount(chosen, 0.5 ** (ages / (HALF_LIVES[level] * system.statistics.size)))
        np.testing.assert_allclose(np.exp(trends.totals[level, :5] - trends.rates[level] * 399), expected, rtol=1e-9)


def test_row_numbers_of_a_file_without_times_do_not_make_its_last_rows_trend():
    stream = [Event(f"u{n}", "ab"[n >= 510], Kind.LIKE, 0, n) for n in range(1000)]
    assert untrained(stream).top("stranger") == ["a", "b"]


@pytest.mark.parametrize("time", [0, START])
def test_popularity_without_usable_times_survives_the_first_live_event(time):
    system = untrained([Event(f"u{n}", f"b{n % 40}", Kind.LIKE, 0, time) for n in range(20_000)])
    system.send("ann", "new", kind=Kind.LIKE)
    trends = system.statistics.trends
    b1 = system.items.numbers["b1"]
    decayed = np.exp(trends.totals[:NEWCOMERS, b1] - trends.rates[:NEWCOMERS] * 20_000)
    expected = [np.sum(0.5 ** (np.arange(1, 20_001) / (20_000 * share))) / 40 for share in HALF_LIVES[:NEWCOMERS]]
    np.testing.assert_allclose(decayed, expected, rtol=1e-6)
    assert system.top("stranger", 1) != ["new"]


def test_a_change_to_an_item_without_a_number_is_refused():
    system = untrained()
    changes = system.changes([Event("ann", "new", Kind.LIKE, 0, LATER)])
    with pytest.raises(ValueError, match="no number"):
        system.statistics.apply(changes, len(system.items) - 1)
