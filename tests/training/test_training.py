from dataclasses import replace

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from recsys_stream.params import Params
from recsys_stream.params.ranking import RankingParams
from recsys_stream.ranking.blend_weights import fixed_blend
from recsys_stream.ranking.ranker import Ranker
from recsys_stream.ranking.scorers.blend import BlendScorer
from recsys_stream.ranking.scoring_state import ScoringState
from recsys_stream.schema.event import SECOND, Event, Kind
from recsys_stream.state.statistics.live import Statistics, changes_between
from recsys_stream.training.examples import examples_of, replay
from recsys_stream.training.train import train
from tests.ranking.clusters import START, System, clustered


@pytest.mark.parametrize("kind", [Kind.RATING, Kind.VIEW, Kind.DISLIKE, Kind.RETRACT])
def test_one_event_is_enough_to_train(kind):
    system = System([Event("ann", "tea", kind, 3.0 * (kind == Kind.RATING), START)])
    assert system.top("ann") == []
    assert system.top("bob") == ([] if kind == Kind.RETRACT else ["tea"])


@pytest.mark.parametrize(
    ("users", "times", "learn"),
    [(40, "random", True), (800, "equal", True), (800, "missing", True), (800, "random", False)],
)
def test_weights_stay_fixed_without_enough_timed_events(users, times, learn):
    model = System(clustered(users, 30, times=times), Params(ranking=RankingParams(learn=learn))).model
    assert model.blend_examples == 0
    np.testing.assert_array_equal(model.blend.linear, fixed_blend().linear)


def test_the_same_seed_gives_the_same_blend_whatever_threads_blas_has():
    def blend(threads):
        with threadpool_limits(threads, "blas"):
            return System(clustered(400, 30)).model.blend

    first = blend(1)
    second = blend(3)
    assert len(first.output)
    np.testing.assert_array_equal(first.hidden, second.hidden)


def test_learning_finds_what_fixed_weights_miss():
    """Items arrive one after another and are chosen only while new, whatever the user chose before."""
    rng = np.random.default_rng(0)
    steps = enumerate(zip(rng.integers(500, size=4000), rng.integers(3, size=4000), strict=True))
    system = System(
        [Event(f"u{user}", f"{n // 20 + lag:03}", Kind.LIKE, 0, START + n * SECOND) for n, (user, lag) in steps]
    )
    users = system.history(*list(system.packed)[:100])

    def share_of_newest(blend):
        listed = Ranker(replace(system.model, blend=blend), system.statistics, system.items).top(users, 3).items
        return np.mean(listed >= len(system.items) - 4)

    assert share_of_newest(system.model.blend) > max(0.9, share_of_newest(fixed_blend()) + 0.1)


def test_examples_cannot_see_the_future():
    system = System(clustered(200, 30), Params(ranking=RankingParams(learn=False)))
    data = system.data
    items = system.items
    (cut, now) = np.quantile(system.data.times, [0.6, 0.8], method="lower")
    past = data.where(data.times < cut)
    model = train(past, items, system.params)

    def offers(data):
        examples = examples_of(data, np.flatnonzero((data.times >= cut) & (data.times <= now)))
        scorer = BlendScorer(ScoringState(model, Statistics.of(past, items), items))
        changes = changes_between(past, data, system.params)
        return np.concatenate([offer.signals for offer in replay(scorer, data, changes, examples)])

    otherwise = replace(data, ratings=np.where(data.times >= now, np.float32(1), data.ratings))
    np.testing.assert_array_equal(offers(data), offers(otherwise.where(data.times <= now)))
