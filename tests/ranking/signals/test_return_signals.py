"""The return signals and the model's return tables against plain NumPy twins, on random histories with repeats."""

import numpy as np
import pytest

from recsys_stream.model.returns import fit_returns
from recsys_stream.params.ranking import RankingParams
from recsys_stream.ranking.signals.returns import RETURN_SIGNALS, OwnBatch, ReturnRates, own_candidates
from recsys_stream.schema.event import SECOND, Event, Kind
from recsys_stream.schema.table import EventTable
from recsys_stream.state.accounts import interactions_of
from recsys_stream.state.statistics.watermark import watermark_at
from recsys_stream.state.weights import repeating_kinds

HOUR = 3600 * SECOND
VISIT = HOUR // 2
START = 1_700_000_000 * SECOND
NOW = START + 100 * HOUR
N_ITEMS = 25


def random_histories():
    """Gaps of nothing, of minutes, of exactly a visit's limit and of hours. Every history ends shortly before NOW."""
    rng = np.random.default_rng(0)
    events = []
    for user in range(30):
        gaps = rng.choice([0, 200 * SECOND, VISIT, 3 * HOUR], rng.integers(1, 60))
        for time in NOW - np.cumsum(gaps):
            kind = Kind.PURCHASE if rng.random() < 0.2 else Kind.VIEW
            events.append(Event(f"u{user}", f"i{int(N_ITEMS * rng.random() ** 2):02}", kind, 0.0, int(time)))
    return interactions_of(EventTable.of(events))


DATA, ITEMS = random_histories()
WEIGHTS = np.linspace(0.5, 2, len(DATA), dtype=np.float32)
RETURNS = fit_returns(DATA, len(ITEMS), repeating_kinds(RankingParams()))


def log_time(microseconds):
    return np.log1p(microseconds / HOUR)


def visits_back(events):
    visits = np.cumsum(np.diff(events["time"], prepend=events["time"][0]) > VISIT)
    return visits[-1] - visits


def twin(events, item, weight):
    """Every return signal of one item, from one user's events."""
    times = events["time"]
    back = visits_back(events)
    is_own = events["item"] == item
    visits = np.unique(back[is_own])
    first, last = times[is_own][[0, -1]]
    interval = (last - first) / max(len(visits) - 1, 1)
    steps_back = (times > last).sum() + ((times == last).sum() - 1) / 2
    is_bought = int((events["kind"][is_own] == Kind.PURCHASE).any())
    n_touches = len(set(zip(events["item"], back, strict=True)))

    def frequency(decay):
        return np.log((decay**visits).sum() / (decay ** np.unique(back)).sum() + 0.01)

    return {
        "own": 1,
        "visits": np.log(len(visits)),
        "frequency_now": frequency(0.7),
        "frequency_lately": frequency(0.9),
        "frequency_lasting": frequency(0.97),
        "visits_since_last": np.log1p(visits.min()),
        "visits_since_first": np.log1p(visits.max()),
        "has_returned": len(visits) > 1,
        "time_since_last": log_time(times[-1] - last),
        "time_since_first": log_time(times[-1] - first),
        "own_interval": log_time(interval),
        "overdue": max(log_time(times[-1] - last) - log_time(interval), 0) * (len(visits) > 1),
        "in_this_visit": NOW - last <= VISIT,
        "steps_back": np.log1p(steps_back),
        "nearness": 1 / (1 + steps_back),
        "events": np.log(is_own.sum()),
        "events_in_last_touch": np.log((is_own & (back == visits.min())).sum()),
        "bought": is_bought,
        "weight": weight,
        "item_odds": RETURNS.log_odds[is_bought, item],
        "item_interval": RETURNS.log_intervals[item],
        "item_touches": RETURNS.log_touches[item],
        "user_returns": (n_touches - len(set(events["item"]))) / (n_touches + 1),
        "user_repeats": (len(events) - n_touches) / (len(events) + 1),
        "user_visits": np.log(back.max() + 1),
    }


def candidates(eligible, width):
    own = OwnBatch(DATA.kinds, eligible, DATA.event_starts, DATA.events, DATA.event_rows, most=width, later=True)
    return own_candidates(
        DATA.starts, DATA.items, WEIGHTS, own, ReturnRates.of(RETURNS), watermark_at(NOW), ITEMS.order
    )


def test_every_return_signal_equals_its_twin():
    own = candidates(np.ones(len(DATA), bool), N_ITEMS)
    np.testing.assert_array_equal(own.counts, np.diff(DATA.starts))
    for user, count in enumerate(own.counts):
        events = DATA.between(user, user + 1).events
        for n in range(count):
            found = dict(zip(RETURN_SIGNALS, own.signals[user, :, n].tolist(), strict=True))
            expected = twin(events, own.items[user, n], WEIGHTS[own.rows[user, n]])
            assert found == pytest.approx({name: float(value) for name, value in expected.items()}, abs=1e-4)


def test_the_candidates_are_the_most_frequent_and_latest_of_the_eligible_items():
    eligible = DATA.items % 3 > 0
    own = candidates(eligible, 4)
    for user, count in enumerate(own.counts):
        events = DATA.between(user, user + 1).events
        priorities = {
            item: (0.97 ** np.unique(visits_back(events)[events["item"] == item])).sum()
            + 8 * twin(events, item, 0)["nearness"]
            for item in set(events["item"])
            if item % 3
        }
        best = sorted(priorities.values(), reverse=True)[:4]
        assert [priorities[item] for item in own.items[user, :count]] == pytest.approx(best)


def test_an_items_rate_of_returns_equals_its_twin():
    cases = []  # The state, the item, the start of the touch that entered the state, and of the next one.
    intervals = []
    for user in range(DATA.n_users):
        events = DATA.between(user, user + 1).events
        for item in set(events["item"]):
            own = events[events["item"] == item]
            touches = np.split(own, np.flatnonzero(np.diff(own["time"]) > VISIT) + 1)
            starts = [touch["time"][0] for touch in touches]
            intervals += np.diff(starts).tolist()
            bought = [n for n, touch in enumerate(touches) if Kind.PURCHASE in touch["kind"]]
            entering = {0: 0} if bought[:1] != [0] else {}
            entering |= {1: bought[0]} if bought else {}
            cases += [(state, item, starts[n], n + 1 < len(touches)) for state, n in entering.items()]
    users = np.zeros((2, len(ITEMS) + 1))
    returners = np.zeros_like(users)
    for state, item, start, came_back in cases:
        returners[state, item] += came_back
        users[state, item] += came_back or np.mean(np.array(intervals) <= DATA.times.max() - start)
    overall = (returners.sum(axis=1) / users.sum(axis=1))[:, None]
    rates = (returners + 5 * overall) / (users + 5)
    np.testing.assert_allclose(RETURNS.log_odds, np.log(rates / (1 - rates)), atol=1e-4)
