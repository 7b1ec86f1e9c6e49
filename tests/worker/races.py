"""What the property tests of racing workers share: their synthetic events, and the check of the result."""

from hypothesis import strategies as st

from recsys_stream.storage.redis.state_cache import StateCache
from tests.harness import plain_state


def rating_lists(users, items, max_size):
    """Lists of ratings with so few different times that many are tied. `users` is a strategy."""
    rating = st.fixed_dictionaries(
        {"user": users, "item": st.sampled_from(items), "rating": st.integers(1, 5), "timestamp": st.integers(1, 4)}
    )
    return st.lists(rating, min_size=1, max_size=max_size)


def assert_each_counted_once(rig, sent):
    """Redis holds just these ratings, and the statistics of the rig's worker are those that a new process reads."""
    assert rig.state() == plain_state(sent)
    assert rig.store.counts()["events"] == len(sent)
    own = rig.worker._handler._cache
    fresh = StateCache(rig.store)
    own.read()
    fresh.read()
    assert own.statistics.counts.tolist() == fresh.statistics.counts.tolist()
    assert own.statistics.rating_sums.tolist() == fresh.statistics.rating_sums.tolist()
