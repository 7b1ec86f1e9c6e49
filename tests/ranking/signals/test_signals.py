"""The signals' kernels against their NumPy twins, on a small system with live updates, new items and dislikes."""

from dataclasses import replace

import numpy as np
import pytest

from recsys_stream.numerics.kernel_tables import hold
from recsys_stream.numerics.quantised import QuantisedMatrix, blank_panels
from recsys_stream.params import Params
from recsys_stream.params.ranking import RankingParams
from recsys_stream.ranking.attribute_prior import AttributePrior
from recsys_stream.ranking.candidates import CandidatePool, pick_candidates, trained_tables
from recsys_stream.ranking.columns import ItemColumns
from recsys_stream.ranking.scorers.blend import BlendScorer
from recsys_stream.ranking.scoring_state import ScoringState
from recsys_stream.ranking.signals.registry import SIGNALS
from recsys_stream.schema.event import SECOND, Event, Kind
from tests.model.sequence.twin import random_network
from tests.ranking.clusters import START, System
from tests.ranking.signals.twins import TWINS, Scene

N_USERS = 120
N_OLD_ITEMS = 90
N_NEW_ITEMS = 6
QUANTISATION_ERROR = 0.02
NO_ITEMS = np.zeros(0, np.int32)

each_signal = pytest.mark.parametrize("row", range(len(SIGNALS)), ids=[signal.name for signal in SIGNALS])


def random_events(rng):
    """Events at distinct times, at most one for each user and item. New items and users come only in the last third."""
    items = np.arange(N_OLD_ITEMS + N_NEW_ITEMS)
    pairs = []
    for user in range(N_USERS):
        # Users favour one of three clusters of items. Without that, the taste head finds only one direction.
        odds = np.where(items % 3 == user % 3, 20, 1)
        chosen = rng.choice(items, rng.integers(1, 45), replace=False, p=odds / odds.sum())
        pairs += [(user, item) for item in chosen]
    rng.shuffle(pairs)
    n_old = 2 * len(pairs) // 3
    is_new = [user < 5 or item >= N_OLD_ITEMS for user, item in pairs]
    order = np.argsort(np.where(is_new, rng.uniform(n_old, len(pairs), len(pairs)), np.arange(len(pairs))))
    times = START + np.cumsum(rng.integers(1, 40, len(pairs))) * SECOND
    kinds = [Kind.RATING] * 5 + [Kind.VIEW, Kind.PURCHASE, Kind.DISLIKE]
    events = []
    for position, time in zip(order, times.tolist(), strict=True):
        user, item = pairs[position]
        kind = kinds[rng.integers(len(kinds))]
        # Users like the items of their own parity, so that the rating head has something to learn.
        stars = 1 + 2 * (user % 2 == item % 2) + rng.integers(3)
        events.append(Event(f"u{user}", f"i{item}", kind, float(stars) if kind == Kind.RATING else 0.0, time))
    n_trained = n_old - sum(is_new[:n_old])
    return events[:n_trained], events[n_trained:]


class Fixture:
    """A scorer that has followed live events, a batch of users, and each user's `Scene`."""

    def __init__(self, has_cold_items):
        rng = np.random.default_rng(0)
        old, live = random_events(rng)
        system = System(old, Params(ranking=RankingParams(learn=False)))
        system.model = replace(system.model, network=random_network(np.arange(5, N_OLD_ITEMS)))
        self.state = ScoringState(system.model, system.statistics, system.items)
        for first in range(0, len(live), 50):
            system.statistics.apply(system.changes(live[first : first + 50]), len(system.items))
            self.state.refresh()
        everyone = system.history(*system.packed)

        # The statistics do not see these users' events.
        now = live[-1].time
        system.changes([Event("basket", f"i{item}", Kind.PURCHASE, 0.0, now + item // 3 * SECOND) for item in range(8)])
        system.changes([Event("hater", f"i{item}", Kind.DISLIKE, 0.0, now + item * SECOND) for item in range(3)])
        system.items.extend(["no events"])
        self.state.refresh()
        self.all_items = np.arange(len(system.items), dtype=np.int32)
        if has_cold_items:
            self.state.live_factors.promotable = self.all_items[-1:]
        self.scorer = BlendScorer(self.state)

        names = [*(f"u{user}" for user in range(14)), "basket", "hater", "stranger", "described stranger"]
        users = self.scorer.fold_in(system.history(*names))
        priors = rng.normal(0, 0.05, users.taste.shape).astype(np.float32)
        priors[::2] = 0
        self.users = users._replace(attribute_prior=AttributePrior(priors, priors, np.zeros_like(users.rating)))
        self.scenes = [
            Scene(
                model=system.model,
                statistics=system.statistics,
                everyone=everyone,
                item_factors=self.state.live_factors.factors_of(self.all_items),
                has_cold_items=has_cold_items,
                history=system.history(name),
                weights=users.between(user, user + 1).weights,
                taste_vector=users.taste[user],
                rating_vector=users.rating[user],
                taste_prior=priors[user],
            )
            for user, name in enumerate(names)
        ]
        self.described = self.scorer.candidates(self.users, given=np.tile(self.all_items, (len(names), 1)))


@pytest.fixture(scope="module")
def plain():
    return Fixture(has_cold_items=False)


@pytest.fixture(scope="module")
def with_cold_items():
    return Fixture(has_cold_items=True)


def test_every_signal_has_a_twin():
    assert sorted(TWINS) == sorted(signal.name for signal in SIGNALS)


def test_the_data_has_new_items_long_histories_and_dislikes(plain):
    assert len(plain.state.live_factors.items) == N_NEW_ITEMS
    assert max(len(scene.history) for scene in plain.scenes) > 32
    assert np.diff(plain.state.model.follows.starts).max() > 32
    assert (plain.users.weights < 0).any()


@each_signal
def test_a_signal_equals_its_twin(plain, with_cold_items, row):
    twin = TWINS[SIGNALS[row].name]
    for fixture in (plain, with_cold_items):
        expected = np.array([twin(scene) for scene in fixture.scenes])
        assert expected.std() > 1e-3, "the data does not exercise this signal"
        np.testing.assert_allclose(fixture.described.signals[:, row], expected, rtol=1e-4, atol=2e-5)


def test_signals_are_the_same_for_candidates_from_a_shortlist(plain):
    state = plain.state
    shortlist = plain.all_items[::4].copy()
    column_of = np.full(len(plain.all_items), -1, np.int32)
    column_of[shortlist] = np.arange(len(shortlist))
    codes = state.live_factors.codes
    pool = CandidatePool(
        columns=ItemColumns(shortlist, column_of, state.trending[shortlist], state.items.order[shortlist]),
        codes=QuantisedMatrix(codes.rows, shortlist, len(shortlist), blank_panels(0, codes.dimensions)),
        units=codes.units,
        cold_columns=NO_ITEMS,
        trending=state.trending,
        order=state.items.order,
    )
    trained = trained_tables(state.model, state.live_factors.rating, state.blend)
    items = np.empty((len(plain.scenes), 40), np.int32)
    found = pick_candidates(state.live_factors.live, trained, hold(pool), plain.users.batch(), items, 40)
    assert not np.isin(items, shortlist).all()
    for user, count in enumerate(found.counts):
        expected = plain.described.signals[user][:, items[user, :count]]
        np.testing.assert_allclose(found.signals[user, :, :count], expected, atol=1e-5)


def test_the_first_stage_uses_every_declared_weight(plain):
    """This fails for a signal that declares a first-stage weight which `candidates.py` does not apply."""
    weights = np.array([signal.first_stage_weight for signal in SIGNALS])
    is_listable = np.isfinite(plain.state.trending)
    # With dislikes the first stage also turns away from them.
    users = [user for user, scene in enumerate(plain.scenes) if (scene.weights >= 0).all()]
    assert len(users) > 2
    terms = weights[:, None] * plain.described.signals[users][:, :, is_listable]
    # The first stage does not centre the taste signal, so the two differ by a constant for each user.
    errors = plain.described.scores[users][:, is_listable] - terms.sum(axis=1)
    assert errors.std(axis=1).max() < QUANTISATION_ERROR
    assert terms.std(axis=2).max(axis=0)[weights > 0].min() > 2 * QUANTISATION_ERROR, "a missing term would pass"


def test_the_context_describes_the_history_and_the_visit(plain):
    everyone = plain.scenes[0].everyone
    latest_by_user = np.sort(everyone.times[everyone.starts[1:] - 1])
    now = latest_by_user[-2]  # The latest time that two users have reached.
    for scene, context in zip(plain.scenes, plain.described.contexts, strict=True):
        times = scene.history.times
        expected = [1, 0, 1, 0, 0, 0, 0, 0, 0, 0]
        if len(times):
            idle = max(now - times[-1], 0) / SECOND
            gaps = np.diff(times) / SECOND
            session_length = 1 + np.cumprod(gaps[::-1] <= 1800).sum()
            expected = [
                1,
                np.log1p(len(times)) / 3,
                0,
                np.exp(-idle / 1800),
                np.log1p(idle / 3600) / 4,
                np.log(session_length) / 3,
                scene.weights[-1] > 0,
                1 / len(times),
                np.log1p(gaps[-1]) / 8 if len(gaps) else 0,
                np.log1p(gaps[-31:].mean()) / 8 if len(gaps) else 0,
            ]
        np.testing.assert_allclose(context, expected, atol=1e-5)
