from dataclasses import replace

import numpy as np
import pytest

from recsys_stream.datasets import power_law_events, read_events
from recsys_stream.evaluation.baselines import popular_lists, trending_lists
from recsys_stream.evaluation.metrics import gains
from recsys_stream.evaluation.named import Choice, batch_lists
from recsys_stream.evaluation.replay import replay_lists
from recsys_stream.evaluation.splits import replay_of
from recsys_stream.params import Params
from recsys_stream.recommender import Recommender
from recsys_stream.schema.event import SECOND
from recsys_stream.schema.table import EventTable

STEP = 60 * SECOND
LISTERS = {
    "model": lambda run: replay_lists(run, Params(), 5)[0],
    "stale": lambda run: replay_lists(run, Params(), 5, ages=[300])[0],
    "trending": lambda run: popular_lists(run, 5, half_life=30),
    "method": lambda run: batch_lists(run, Choice("item-knn", {}), 5),
}


@pytest.fixture(scope="module")
def events():
    """Three events share each time."""
    table = power_law_events(900, 60, 80, seed=3)
    return replace(table, times=table.times[0] + np.arange(900) // 3 * STEP)


def named(run, lists):
    return [[run.events.item_ids[code] for code in row if code >= 0] for row in lists]


@pytest.mark.parametrize("lister", LISTERS)
def test_changing_later_events_leaves_earlier_lists_unchanged(events, lister):
    # The changed events include those at the very time of the last lists compared.
    first = 810
    rows = list(events)
    changed = rows[:first] + [e._replace(item="future" if n % 2 else "i1") for n, e in enumerate(rows[first:])]
    changed[first + 3 :] = [event._replace(rating=6 - event.rating) for event in changed[first + 3 :]]
    runs = replay_of(events, 3), replay_of(EventTable.of(changed), 3)
    before, after = (named(run, LISTERS[lister](run)) for run in runs)
    count = np.count_nonzero(runs[0].visible <= first)
    assert runs[0].visible[count - 1] == first
    assert before[:count] == after[:count]
    assert before[count:] != after[count:]


def test_a_replayed_list_is_what_the_recommender_gives_after_the_same_events(events):
    run = replay_of(events, 4)
    recommender = Recommender().fit(run.events.take(slice(run.cut)))
    recommender.update(run.events.take(slice(run.cut, run.visible[-1])))
    expected = [entry.item for entry in recommender.recommend(run.events.user_ids[run.users[-1]], 5)]
    assert named(run, LISTERS["model"](run))[-1] == expected


@pytest.mark.parametrize("lister", LISTERS)
def test_no_list_holds_what_its_user_has_seen(events, lister):
    run = replay_of(events, 3)
    for items, user, end in zip(LISTERS[lister](run), run.users, run.visible, strict=True):
        assert not set(items) & set(run.events.items[:end][run.events.users[:end] == user])


def test_an_age_changes_lists_only_if_events_arrive_within_it(events):
    fresh, young, old = replay_lists(replay_of(events, 3), Params(), 5, ages=[0, 59, 3600])
    assert (fresh == young).all()
    assert (fresh != old).any()


def test_the_baselines_have_their_known_figures_on_movielens(real_data):
    run = replay_of(read_events(real_data / "ml-latest-small" / "ratings.csv").events, 4)
    assert gains(run, popular_lists(run, 10)).mean() == pytest.approx(0.0249, abs=2e-4)
    assert gains(run, trending_lists(run, 10)[0]).mean() == pytest.approx(0.0374, abs=1e-4)
