import numpy as np
import pytest

from recsys_stream.evaluation.splits import TooFewEvents, hold_out, replay_of, usual_liked_from
from recsys_stream.schema.event import Event, Kind
from recsys_stream.schema.scale import Scale
from recsys_stream.schema.table import EventTable


def ratings(values, times=None):
    times = range(len(values)) if times is None else times
    rows = enumerate(zip(values, times, strict=True))
    return EventTable.of([Event("u", f"i{n}", Kind.RATING, value, time) for n, (value, time) in rows])


def test_every_fifth_rating_is_held_out():
    split = hold_out(ratings(range(11)))
    assert split.test.ratings.tolist() == [4, 9]
    assert split.train.ratings.tolist() == [0, 1, 2, 3, 5, 6, 7, 8, 10]


def test_the_cut_moves_back_to_a_change_of_time_and_ties_are_not_visible():
    run = replay_of(ratings([5, 5, 5, 5, 5, 5, 5, 3, 4, 5], [9, 0, 1, 2, 3, 4, 5, 6, 6, 6]), liked_from=4)
    assert (run.cut, run.targets.tolist(), run.visible.tolist()) == (6, [7, 8, 9], [6, 6, 9])


def test_many_targets_are_thinned_evenly():
    assert set(np.diff(replay_of(ratings([5] * 55_000), 4).targets)) == {2}


def test_a_repeat_purchase_is_dropped_and_only_a_first_event_on_an_item_is_a_target():
    events = [Event("u", f"i{n}", Kind.VIEW, 0, n) for n in range(8)]
    events += [Event("u", item, Kind.PURCHASE, 0, 10 + n) for n, item in enumerate(["i0", "new", "new"])]
    run = replay_of(EventTable.of(events), None)
    assert (len(run.events), run.targets.tolist()) == (10, [9])


@pytest.mark.parametrize(
    ("values", "scale", "expected"),
    [([1, 5], None, 4), ([1, 5], Scale(1, 5), 4), ([0, 10], None, 8), ([0, 1], None, 1), ([-10, 10], None, 6)],
)
def test_liked_follows_the_scale(values, scale, expected):
    assert usual_liked_from(ratings(values), scale) == expected


def test_events_that_cannot_be_split_say_why():
    with pytest.raises(TooFewEvents, match="same time"):
        replay_of(ratings([5] * 9, [1] * 9), 4)
    with pytest.raises(TooFewEvents, match="no liked item"):
        replay_of(ratings([1] * 9), 4)
