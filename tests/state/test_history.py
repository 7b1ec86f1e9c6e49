from random import Random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from recsys_stream.schema.event import Event, Kind
from recsys_stream.schema.limits import MAX_HISTORY
from recsys_stream.schema.table import EventTable
from recsys_stream.state.history import Histories, interactions_of, item_ids_of, merge
from recsys_stream.state.items import ItemIndex


def event(item, kind=Kind.RATING, rating=0.0, time=0):
    return Event("u", "" if kind == Kind.ERASE else item, kind, rating if kind == Kind.RATING else 0.0, time)


BROWSING = Kind.VIEW, Kind.CLICK, Kind.INTERACTION
KINDS = [kind for kind in Kind if kind != Kind.PROFILE]
EVENTS = st.lists(
    st.builds(event, st.sampled_from("edcba"), st.sampled_from(KINDS), st.sampled_from([1.0, 5.0]), st.integers(0, 6)),
    min_size=1,
    max_size=30,
)


def merged(batches, limit=MAX_HISTORY):
    histories = Histories.empty(1)
    items = ItemIndex()
    for batch in filter(None, batches):
        table = EventTable.of(batch)
        items.extend(items.missing(item_ids_of(table)))
        histories = merge(Histories.unpack(histories.pack(), histories.erased), table, items, limit)
    return [(time, items.ids[item], kind, rating) for time, item, rating, kind in histories.entries.tolist()]


def plainly_merged(events, limit):
    floor = max((e.time for e in events if e.kind == Kind.ERASE), default=-1)
    entries = sorted((e.time, e.item, e.kind, e.rating) for e in events if e.time > floor)
    newest_first = sorted({entry[1:3]: entry for entry in entries}.values(), reverse=True)
    protected = [entry for entry in newest_first if entry[2] not in BROWSING][: limit - limit // 10]
    return sorted((protected + [entry for entry in newest_first if entry not in protected])[:limit])


def standing(events):
    data, items = interactions_of(EventTable.of(events))
    return {
        items.ids[item]: ({kind for kind in Kind if bits >> kind & 1}, rating)
        for item, bits, rating in zip(data.items, data.kinds.tolist(), data.ratings, strict=True)
    }


@given(EVENTS, st.randoms(use_true_random=False), st.integers(1, 12))
def test_order_batching_and_duplicates_do_not_matter(events, random, limit):
    delivered = events + random.choices(events, k=5)
    random.shuffle(delivered)
    first, second = sorted(random.choices(range(len(delivered)), k=2))
    batches = delivered[:first], delivered[first:second], delivered[second:]
    assert merged(batches) == plainly_merged(events, MAX_HISTORY)
    # A backdated erasure frees places in a full history, but cannot bring back the views that were dropped for them.
    erasures = [one for one in events if one.kind == Kind.ERASE]
    assert merged([erasures, *batches], limit) == plainly_merged(events, limit)


@pytest.mark.parametrize("limit", [3, 10, 20])
def test_a_full_history_is_independent_of_order_and_revives_nothing(limit):
    random = Random(limit)
    kinds = [kind for kind in KINDS if kind != Kind.ERASE]
    for _ in range(40):
        events = [event(random.choice("abcdefg"), random.choice(kinds), 1.0, random.randrange(30)) for _ in range(60)]
        delivered = random.sample(events * 2, 120)
        kept = merged([delivered[first : first + 3] for first in range(0, 120, 3)], limit)
        assert kept == plainly_merged(events, limit)
        unlimited = standing(events)
        for item, (types, _) in standing(
            [event(item, kind, rating, time) for time, item, kind, rating in kept]
        ).items():
            assert types <= unlimited[item][0]


def test_views_and_clicks_are_dropped_before_purchases_and_dislikes():
    chosen = [event(f"old{n}", Kind.PURCHASE if n < 10 else Kind.DISLIKE, time=n) for n in range(20)]
    browsed = [event(f"new{n}", BROWSING[n % 2], time=100 + n) for n in range(MAX_HISTORY)]
    assert [entry[1] for entry in merged([chosen, browsed])] == [e.item for e in chosen + browsed[20:]]


def test_a_history_full_of_ratings_still_takes_new_views():
    rated = [event(f"old{n}", time=n) for n in range(MAX_HISTORY)]
    assert [entry[1] for entry in merged([rated, [event("new", Kind.VIEW, time=MAX_HISTORY)]])][-1] == "new"


def test_a_view_does_not_replace_a_rating():
    assert standing([event("a", rating=4, time=1), event("a", Kind.VIEW, time=2)]) == {
        "a": ({Kind.RATING, Kind.VIEW}, 4)
    }


def test_a_retraction_masks_older_events_only():
    events = [event("a", rating=4, time=1), event("b", rating=2, time=2), event("a", Kind.VIEW, time=3)]
    events += [event("a", Kind.RETRACT, time=2), event("b", Kind.RETRACT, time=2)]
    assert standing(events) == {"a": ({Kind.VIEW}, 0)}


def test_the_newer_of_a_like_and_a_dislike_stands():
    events = [event("a", Kind.DISLIKE, time=1), event("a", Kind.LIKE, time=2)]
    events += [event("b", Kind.DISLIKE, time=2), event("b", Kind.LIKE, time=1)]
    assert standing(events) == {"a": ({Kind.LIKE}, 0), "b": ({Kind.DISLIKE}, 0)}


def test_a_flood_keeps_only_the_newest_entries():
    times = np.random.default_rng(0).permutation(100_000).tolist()
    entries = merged([[event(str(time), Kind.VIEW, time=time) for time in times]])
    assert [entry[0] for entry in entries] == list(range(100_000 - MAX_HISTORY, 100_000))


@given(st.lists(st.lists(st.text(min_size=1, max_size=3), max_size=80), max_size=4))
def test_item_order_is_that_of_the_sorted_ids(batches):
    items = ItemIndex()
    for batch in batches:
        items.extend(items.missing(batch))
    assert [items.ids[n] for n in np.argsort(items.order)] == sorted(items.ids)
    assert sorted(items.order) == list(range(len(items)))
