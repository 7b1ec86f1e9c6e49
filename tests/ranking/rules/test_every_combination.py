"""Every combination of rules equals the plain calculation in `plain.py`, through every interface."""

import csv
from collections import defaultdict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recsys_stream.client import Client
from recsys_stream.params.variants import Variant
from recsys_stream.schema.query import Query
from recsys_stream.schema.slots import slots_from
from recsys_stream.serving.export import export_lists
from recsys_stream.serving.reader import Reader
from recsys_stream.serving.slots import change_slots
from recsys_stream.settings import overrides_of
from recsys_stream.storage.redis.config import read_config
from recsys_stream.storage.redis.user_registry import users_with_oldest_lists
from tests.harness import Rig, eventually, ids
from tests.ranking.rules.outlet import PARAMS, SHOP
from tests.ranking.rules.plain import FILTERS, Situation, plain_list
from tests.shop import describe, get, listening, new_system

ITEMS = st.sampled_from([item for n, item in enumerate(SHOP.entries) if n < 12 or n > 270])
FILTER = st.sampled_from(list(FILTERS))
SEEN = st.sampled_from(["auto", "exclude", "allow", "only"])
MAX_PER = st.dictionaries(st.sampled_from(["brand", "categories"]), st.sampled_from([1, 2, 12]), min_size=1)
BOOST = st.fixed_dictionaries({"when": FILTER, "by": st.sampled_from([0.001, 0.5, 1.5, 3.0, 1000.0])})
PIN = st.fixed_dictionaries({"item": ITEMS, "position": st.sampled_from([1, 2, 3, 8, 30, 500])})
SLOTS = st.fixed_dictionaries(
    {},
    optional={
        "filter": FILTER,
        "max_per": MAX_PER,
        "boost": st.lists(BOOST, min_size=1, max_size=4),
        "pin": st.lists(PIN, min_size=1, max_size=3, unique_by=(lambda pin: pin["item"], lambda pin: pin["position"])),
        "seen": SEEN,
        "variety": st.sampled_from([0.0, 0.3, 1.0]),
        "explore": st.sampled_from([0.0, 0.25, 1.0]),
    },
)
QUERIES = st.fixed_dictionaries(
    {},
    optional={
        "filter": FILTER,
        "category": st.lists(st.sampled_from(["c0", "c3", "c7"]), min_size=1, max_size=2),
        "exclude": st.lists(ITEMS, min_size=1, max_size=3),
        "max_per": MAX_PER,
        "seen": SEEN,
    },
)
NAMES = st.sampled_from(["default", "home"])
USERS = st.sampled_from(["u0", "u1", "u2", "u3", "nobody"])
PAGES = [(0, 1), (1, 9), (10, 35), (45, 60), (105, 300)]


def situation(ranker, catalogue, data, user):
    profile = SHOP.profiles.get(user, {})
    return Situation(ranker, catalogue.descriptions, data, user, profile, SHOP.entries, SHOP.ignored[user], SHOP.shown)


def assert_pages(read, expected):
    """`read(offset, k)` gives pairs of an item and its score."""
    listed = [entry for offset, k in PAGES for entry in read(offset, k)]
    assert [item for item, _ in listed] == expected
    scores = [score for _, score in listed]
    assert scores == sorted(scores, reverse=True)


def pairs(reply):
    return [(entry["item"], entry["score"]) for entry in reply["items"]]


@settings(max_examples=80)
@given(slot=SLOTS, query=QUERIES, name=NAMES, user=USERS)
def test_the_library_gives_the_plain_calculation(recommender, slot, query, name, user):
    recommender.set_slots({name: slot})
    data = recommender._system.interactions_of([user])
    expected = plain_list(situation(recommender._system.ranker, recommender._system.catalogue, data, user), slot, query)
    page = query if name == "default" else query | {"slot": name}
    assert_pages(lambda offset, k: recommender.recommend(user, k, offset=offset, **page), expected)
    together = recommender.recommend_many(["u5", user, "u6", "u8"], 30, **page)[1]
    assert [entry.item for entry in together] == expected[:30]


@pytest.fixture(scope="module")
def served(redis_url, tmp_path_factory):
    rig = Rig(
        new_system(redis_url, tmp_path_factory.mktemp("rules")), variants=(Variant(overrides=overrides_of(PARAMS)),)
    )
    rig.feed(SHOP.events)
    describe(rig, SHOP.updates)
    rig.retrain()
    with listening(rig) as http, Client(str(http.base_url)) as client:
        yield rig, Reader(rig.system), http, client


@settings(max_examples=25)
@given(slot=SLOTS, query=QUERIES, name=NAMES, user=USERS, refreshed=st.booleans())
def test_http_the_client_and_export_give_the_plain_calculation(served, slot, query, name, user, refreshed):
    rig, reader, http, client = served
    change_slots(rig.store, slots_from({name: slot}))
    if refreshed:
        stale_before = read_config(rig.store).stale_before
        eventually(lambda: not users_with_oldest_lists(rig.store, before=stale_before, limit=1))
    with reader.state.view_of(user) as view:
        expected = plain_list(situation(view.served.ranker, view.queries.catalogue, view.data, user), slot, query)
    page = query if name == "default" else query | {"slot": name}

    in_url = page | {"user": user, "max_per": [f"{name}:{most}" for name, most in page.get("max_per", {}).items()]}
    assert_pages(lambda offset, k: pairs(get(http, "/v1/recommendations", k=k, offset=offset, **in_url)), expected)
    assert ids(client.recommend(user, 12, offset=3, **page)) == expected[3:15]
    assert ids(client.recommend_many(["u5", user, "u6"], 30, **page)["lists"][1]) == expected[:30]

    path = rig.system.data_dir / "lists.csv"
    export_lists(rig.store, Query.of(5, **page), lambda: reader, path)
    exported = defaultdict(list)
    for row in csv.DictReader(path.read_text().splitlines()):
        exported[row["user"]].append(row["item"])
    assert exported[user] == (expected[:5] if user != "nobody" else [])
