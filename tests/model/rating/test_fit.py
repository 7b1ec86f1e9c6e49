from dataclasses import replace

import numpy as np
import pytest

from benchmarks.rating_splits import Split, head_rmse
from recsys_stream.model.rating import fit_rating_head
from recsys_stream.model.rating.live_biases import live_biases, predict
from recsys_stream.params.rating import RatingParams

TUNED = RatingParams()
PLAIN = RatingParams(regularisation=3.0)


def predicted(head, train, test, timed=True):
    live = live_biases(head, head.counts, head.sums)
    return predict(head, live, train, test.users(), test.items, test.times if timed else None, None)


def rmse(head, train, test, timed=True):
    return np.sqrt(np.mean((predicted(head, train, test, timed) - test.ratings) ** 2))


def test_the_head_comes_close_to_the_noise_and_beats_plain_als(head, world):
    train, test = world.split()
    assert rmse(head, train, test) < 0.4
    assert rmse(head, train, test, timed=False) < rmse(fit_rating_head(train, world.n_items, PLAIN, 0), train, test)


def test_the_user_time_bias_explains_what_a_days_ratings_share(head, world):
    assert rmse(head, *world.split()) < 0.9 * rmse(head, *world.split(), timed=False)


def test_the_item_time_bias_follows_items_whose_ratings_change_with_time(world):
    late = world.data.times > np.median(world.data.times)
    data = replace(
        world.data, ratings=np.float32(world.data.ratings + np.where(late, 1, -1) * (world.data.items % 2 - 0.5))
    )
    train, test = replace(world, data=data).split()
    head = fit_rating_head(train, world.n_items, TUNED, 0)
    assert rmse(head, train, test) < 0.95 * rmse(replace(head, seasons=None), train, test)


def test_sweeps_stop_early_on_pure_noise_and_do_not_overfit_it(world):
    noise = np.random.default_rng(0).standard_normal(len(world.data), np.float32)
    train, test = replace(world, data=replace(world.data, ratings=noise)).split()
    head = fit_rating_head(train, world.n_items, RatingParams(sweeps=100), 0)
    assert len(head.objective) < 30
    assert rmse(head, train, test) < 1.03 * test.ratings.std()


@pytest.mark.parametrize("unit", [1e-3, 1e8])
def test_the_unit_of_the_ratings_does_not_matter(head, world, unit):
    train, test = world.split()
    scaled = replace(train, ratings=train.ratings * np.float32(unit))
    other = fit_rating_head(scaled, world.n_items, TUNED, 0)
    assert predicted(other, scaled, test) / unit == pytest.approx(predicted(head, train, test), abs=0.01)


@pytest.mark.parametrize("params", [TUNED, PLAIN])
def test_item_numbers_do_not_matter(world, params):
    train, test = world.split()
    numbers = np.random.default_rng(1).permutation(200).astype(np.int32)
    moved = [replace(part, items=numbers[part.items]) for part in (train, test)]
    expected = predicted(fit_rating_head(train, world.n_items, params, 0), train, test)
    assert predicted(fit_rating_head(moved[0], 200, params, 0), *moved) == pytest.approx(expected, abs=0.01)


def test_threads_do_not_change_the_head(world, monkeypatch):
    heads = []
    for threads in "13":
        monkeypatch.setenv("RECSYS_THREADS", threads)
        heads.append(fit_rating_head(world.data, 600, TUNED, 0))
    assert np.array_equal(heads[0].item_factors, heads[1].item_factors)


@pytest.mark.parametrize("params", [TUNED, PLAIN, RatingParams(factors=1)])
@pytest.mark.parametrize("pairs", [[(0, 4)], [(0, 4), (1, 4), (2, None)]])
def test_one_rating_or_equal_ratings_predict_that_rating(history, params, pairs):
    data = history(*pairs)
    assert predicted(fit_rating_head(data, 3, params, 0), data, data) == pytest.approx(4)


def test_no_rating_gives_an_untrained_head_of_the_right_shape(history):
    head = fit_rating_head(history((0, None)), 3, TUNED, 0)
    assert not head.trained
    assert head.item_factors.shape == (3, TUNED.factors)


@pytest.mark.usefixtures("real_data")
@pytest.mark.parametrize(("name", "limit"), [("ml-latest-small", 0.800), ("movietweetings-100k", 1.510)])
def test_accuracy_on_real_ratings(name, limit):
    assert head_rmse(Split.of(name)) < limit
