"""A rating scale is inferred only from many ratings of many users."""

import pytest

from recsys_stream import Recommender
from recsys_stream.jobs.imports.bulk_load import load_events
from recsys_stream.schema.event import SECOND, Event, Kind
from recsys_stream.schema.scale import Scale
from recsys_stream.schema.table import EventTable
from recsys_stream.storage.redis.config import read_config
from tests.harness import Rig, messages

START = 1_700_000_000 * SECOND
VIEWS = [Event(f"u{n % 30}", f"i{n // 7}", Kind.VIEW, 0, START + n) for n in range(120)]
CASES = pytest.mark.parametrize(
    ("n_ratings", "n_raters", "values", "scale"),
    [
        (1, 1, [-1], None),
        (200, 2, [1, 5], None),
        (30, 30, [1, 5], None),
        (200, 50, [-1], None),
        (100, 20, [1, 5], Scale(0, 5)),
    ],
)


def with_ratings(n_ratings, n_raters, values):
    ratings = [
        Event(f"u{n % n_raters}", f"r{n}", Kind.RATING, values[n % len(values)], START) for n in range(n_ratings)
    ]
    return EventTable.of(VIEWS + ratings)


@CASES
def test_the_library_infers_a_scale_from_enough_ratings(n_ratings, n_raters, values, scale):
    recommender = Recommender().fit(with_ratings(n_ratings, n_raters, values))
    recommender.update({"user": "ann", "item": "i1", "rating": 1})
    assert recommender.scale == scale


@CASES
def test_a_retrain_infers_a_scale_from_enough_ratings(system, n_ratings, n_raters, values, scale):
    rig = Rig(system)
    rig.feed(messages(with_ratings(n_ratings, n_raters, values)))
    rig.retrain()
    assert read_config(rig.store).scale == scale


def test_an_import_of_one_rating_sets_no_scale(system):
    rig = Rig(system)
    load_events(rig.store, with_ratings(1, 1, [-1]))
    assert read_config(rig.store).scale is None


def test_a_scale_of_one_value_that_the_first_release_stored_is_dropped(system):
    rig = Rig(system, scale=Scale(-1, -1))
    rig.feed([{"user": "ann", "item": "i1", "rating": 1}])
    assert rig.state()["counts"] == {"i1": (1, 1)}
