"""One user counts once: whatever they send, the statistics end no further than their final history would take them."""

from copy import deepcopy
from functools import cache

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recsys_stream.model.model import Model
from recsys_stream.params import Params
from recsys_stream.schema.event import SECOND, Event, Kind
from recsys_stream.state.statistics import compaction
from recsys_stream.state.statistics import trends as layout
from recsys_stream.state.statistics.changes import CONTEXT_ITEMS, NEAR
from recsys_stream.state.statistics.live import Statistics, changes_between
from tests.ranking.clusters import LATER, System, clustered

ITEMS = ["a00", "a01", "a02", "b02", "new1", "new2"]
KINDS = [Kind.RATING, Kind.RATING, Kind.VIEW, Kind.PURCHASE, Kind.DISLIKE, Kind.RETRACT, Kind.RETRACT, Kind.ERASE]
ALL_TIME = 4
quick = settings(derandomize=True, deadline=None, max_examples=60)


@st.composite
def sequences(draw, user="eve"):
    """One user's events, mostly in order of time, with some dated back."""
    events = []
    for n in range(draw(st.integers(1, 60))):
        kind = draw(st.sampled_from(KINDS))
        item = "" if kind == Kind.ERASE else draw(st.sampled_from(ITEMS))
        rating = draw(st.sampled_from([1, 3, 5])) if kind == Kind.RATING else 0
        events.append(Event(user, item, kind, rating, LATER + (n - draw(st.sampled_from([0, 0, 0, 7]))) * SECOND))
    return events


@cache
def _baseline():
    system = System(clustered(8, 5, 4, ratings=(1, 3, 5)), model=Model.untrained(Params()))
    system.items.extend(system.items.missing(ITEMS))
    system.statistics.grow(len(system.items))
    system.ranker = None
    return system


def after(batches):
    system = deepcopy(_baseline())
    for batch in batches:
        system.statistics.apply(system.changes(batch), len(system.items))
    return system


def one_by_one(events):
    return after([event] for event in events)


def popularities(system):
    """[half-life, item], in events as of now."""
    trends = system.statistics.trends
    totals = trends.totals[: layout.LEVELS, : len(system.items)]
    return np.exp(totals - trends.rates[:, None] * trends.clock[layout.NOW])


def ring_entries(system):
    """For each item, its slots that hold context items, and its followers."""
    rings = system.statistics.trends.rings[: len(system.items), layout.FIRST_ENTRY :]
    slots = system.statistics.slots
    filled = rings[:, : slots * CONTEXT_ITEMS].reshape(len(rings), slots, CONTEXT_ITEMS).any(axis=2)
    followers = rings[:, slots * CONTEXT_ITEMS : slots * (CONTEXT_ITEMS + NEAR)]
    return filled.sum(axis=1), np.count_nonzero(followers, axis=1)


@quick
@given(st.sampled_from(["eve", "u0000"]).flatmap(sequences))
def test_no_sequence_moves_a_statistic_further_than_the_final_history(events):
    # The user u0000 has rows in the baseline, and eve has none.
    user = events[0].user
    stepwise = one_by_one(events)
    final = after([])
    untouched = after([])
    changes = changes_between(untouched.history(user), stepwise.history(user), final.params)
    final.statistics.apply(changes, len(final.items))
    for name in ("counts", "rating_counts", "rating_sums"):
        np.testing.assert_array_equal(getattr(stepwise.statistics, name), getattr(final.statistics, name))
    ticks = stepwise.statistics.trends.clock[layout.ROWS] - untouched.statistics.trends.clock[layout.ROWS]
    assert ticks == final.statistics.trends.clock[layout.ROWS] - untouched.statistics.trends.clock[layout.ROWS]

    # The weights are the final history's. They may have arrived in another order, so at any of its ticks.
    weights = popularities(final)[ALL_TIME] - popularities(untouched)[ALL_TIME]
    np.testing.assert_allclose(popularities(stepwise)[ALL_TIME], popularities(final)[ALL_TIME], atol=1e-6)
    decay = np.exp(-untouched.statistics.trends.rates[:, None] * (ticks + 1))
    assert (popularities(stepwise) <= popularities(untouched) + weights + 1e-6).all()
    assert (popularities(stepwise) >= popularities(untouched) * decay - 1e-6).all()

    slots, followers = ring_entries(stepwise)
    in_history = np.isin(np.arange(len(slots)), stepwise.history(user).items)
    assert (slots <= in_history).all()
    assert (followers <= NEAR * in_history).all()


def crowd(n):
    """Another user, who chooses a00 and then a01."""
    return [Event(f"v{n}", item, Kind.LIKE, 0, LATER + n * SECOND + step) for step, item in enumerate(ITEMS[:2])]


@quick
@given(sequences())
def test_an_erased_user_leaves_no_trace_among_other_users_events(events):
    others = [crowd(n) for n in range(12)]
    mixed = [batch for n, event in enumerate(events) for batch in ([event], *others[n : n + 1])]
    erasure = [Event("eve", "", Kind.ERASE, 0, LATER + 100 * SECOND)]
    with_eve = after([*mixed, *others[len(events) :], erasure])
    without = after(others)
    np.testing.assert_allclose(popularities(with_eve), popularities(without), rtol=1e-6, atol=1e-6)
    np.testing.assert_array_equal(ring_entries(with_eve), ring_entries(without))
    born = [system.statistics.trends.totals[layout.BORN] for system in (with_eve, without)]
    np.testing.assert_array_equal(*born)


@pytest.mark.parametrize(
    "cycle",
    [
        [(Kind.PURCHASE, 0), (Kind.RETRACT, 0)],
        [(Kind.RATING, 5), (Kind.RATING, 1)],
        [(Kind.LIKE, 0), (Kind.DISLIKE, 0)],
        [(Kind.VIEW, 0)],
    ],
)
def test_repeating_amid_many_live_rows_counts_once_and_displaces_one_user(cycle):
    others = [[event for n in range(300) for event in crowd(n)]]
    first = [Event("eve", "b02", Kind.LIKE, 0, LATER)]
    steps = (cycle * 200) + cycle[:1]
    events = [Event("eve", "a01", *step, LATER + (1000 + n) * SECOND) for n, step in enumerate(steps)]
    repeated = after([*others, first, *([event] for event in events)])
    once = after([*others, first, events])
    np.testing.assert_allclose(popularities(repeated)[ALL_TIME], popularities(once)[ALL_TIME])
    ageing = repeated.statistics.trends.clock[layout.NOW] - once.statistics.trends.clock[layout.NOW]
    assert 0 <= ageing <= 1 + 600 / 64
    rings = [system.statistics.arrays()["rings"] for system in (repeated, once)]
    np.testing.assert_array_equal(*rings)


def test_going_back_to_an_item_does_not_fill_its_followers():
    events = []
    for n in range(50):
        events.append(Event("eve", "a00", Kind.VIEW, 0, LATER + 2 * n * SECOND))
        events.append(Event("eve", f"spam{n}", Kind.VIEW, 0, LATER + (2 * n + 1) * SECOND))
    system = one_by_one(events)
    assert ring_entries(system)[1][system.items.numbers["a00"]] == 1


def test_a_full_table_of_contributions_becomes_the_baseline_and_can_be_taken_back(monkeypatch):
    retraction = [Event("v0", "a00", Kind.RETRACT, 0, LATER + 99 * SECOND)]
    expected = after([crowd(0), crowd(1), retraction, crowd(2)])
    monkeypatch.setattr(compaction, "MOST_CONTRIBUTIONS", 4)
    system = after([crowd(0), crowd(1)])
    before = system.statistics.arrays()
    changes = system.changes(retraction)
    system.statistics.revert(system.statistics.apply(changes, len(system.items)))
    np.testing.assert_equal(system.statistics.arrays(), before)

    system.statistics.apply(changes, len(system.items))
    assert "ledger_rows" not in system.statistics.arrays()
    system.statistics = Statistics.from_arrays(system.statistics.arrays())
    system.statistics.apply(system.changes(crowd(2)), len(system.items))
    np.testing.assert_allclose(popularities(system), popularities(expected))
