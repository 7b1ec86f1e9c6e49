import numpy as np
import pytest

from recsys_stream.datasets import power_law_events, synthetic_catalogue
from recsys_stream.errors import InputError
from recsys_stream.schema.event import now


@pytest.mark.parametrize("shape", [(1, 2, 2), (50, 10, 10), (20_000, 500, 900)])
def test_events_are_distinct_pairs_in_time_order(shape):
    events = power_law_events(*shape, seed=1)
    assert len({event[:2] for event in events}) == len(events) == shape[0]
    assert (np.diff(events.times) > 0).all()
    assert list(events) == list(power_law_events(*shape, seed=1))


def test_a_tenth_of_the_items_have_a_large_share_of_the_events():
    counts = np.sort(np.bincount(power_law_events(20_000, 2000, 1000, seed=0).items))
    assert counts[-100:].sum() > 0.4 * counts.sum()


def test_more_events_than_fit_are_refused():
    with pytest.raises(InputError, match="use more"):
        power_law_events(100, 10, 10)


def test_the_demo_users_have_clear_tastes():
    events, items = synthetic_catalogue(seed=0)
    assert events.item_ids == [item.item for item in items]
    assert len({item.title for item in items}) == len(items)
    assert events.times.max() < now()
    genres = np.unique([item.categories[0] for item in items], return_inverse=True)[1][events.items]
    counts = np.zeros((len(events.user_ids), genres.max() + 1))
    np.add.at(counts, (events.users, genres), 1)
    favourite = counts.argmax(axis=1)[events.users] == genres
    assert favourite.mean() > 0.5
    assert events.ratings[favourite].mean() > events.ratings[~favourite].mean() + 1
