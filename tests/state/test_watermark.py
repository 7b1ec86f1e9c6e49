"""No sender's clock, and no gap in the events, changes how idle everybody else looks."""

import numpy as np
import pytest

from recsys_stream.model.model import Model
from recsys_stream.params import Params
from recsys_stream.ranking.scorers.blend import BlendScorer
from recsys_stream.ranking.scoring_state import ScoringState
from recsys_stream.schema.event import SECOND, Event, Kind
from recsys_stream.state.statistics.live import Statistics
from tests.ranking.clusters import START, System, clustered

DAY = 86_400 * SECOND
USERS = [f"u{n:04}" for n in range(80)]
EVENTS = clustered()
END = max(event.time for event in EVENTS)


def idle_days(system, statistics):
    """Each user's idle time, as the blend is told it."""
    scorer = BlendScorer(ScoringState(system.model, statistics, system.items))
    contexts = scorer.candidates(scorer.fold_in(system.history(*USERS))).contexts
    return np.expm1(4 * contexts[:, 4]) / 24


def idle_days_gained(views, after_snapshot):
    system = System(EVENTS, model=Model.untrained(Params()))
    before = idle_days(system, system.statistics)
    for user, item, time in views:
        system.statistics.apply(system.changes([Event(user, item, Kind.VIEW, 0, time)]), len(system.items))
    statistics = Statistics.of(system.history(*system.packed), system.items) if after_snapshot else system.statistics
    return idle_days(system, statistics) - before


@pytest.mark.parametrize("after_snapshot", [False, True])
@pytest.mark.parametrize("time", [END + 5000 * DAY, START - 5000 * DAY])
def test_one_senders_clock_does_not_move_the_watermark(time, after_snapshot):
    views = [("eve", f"a{n:02}", time + n * 100 * DAY) for n in range(12)]
    latest = np.sort([max(event.time for event in EVENTS if event.user == user) for user in USERS])
    gained = idle_days_gained(views, after_snapshot)
    assert np.abs(gained).max() <= (latest[-1] - latest[-2]) / DAY + 0.01


@pytest.mark.parametrize("after_snapshot", [False, True])
def test_the_years_after_an_import_do_not_count_but_the_days_of_live_traffic_do(after_snapshot):
    views = [(f"live{n}", "a00", END + 5000 * DAY + n * DAY // 4) for n in range(22)]
    gained = idle_days_gained(views, after_snapshot)
    assert 3 < gained.min() <= gained.max() < 8
