"""Slots in the library: what is refused, what each rule does on every kind of list, and explanations."""

import math
from collections import Counter
from dataclasses import replace

import pytest

from recsys_stream import Recommender
from recsys_stream.errors import InputError
from recsys_stream.params import Params
from recsys_stream.schema.query import parse_max_per
from recsys_stream.settings import read_params, read_variants
from tests.ranking.rules.outlet import SHOP

PLAIN = {"variety": 0, "explore": 0}
SETTINGS = """
[slots.home]
filter = "in_stock and user.country in regions"
max_per = { brand = 2 }
boost = [{ when = "price > 40", by = 1.5 }]
pin = [{ item = 7, position = 1 }]
variety = 0.3
explore = 0.1
"""


def items(listed):
    return [entry.item for entry in listed]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"fliter": "in_stock"}, "unknown field `fliter`"),
        ({"filter": "price <"}, "slots.home: filter"),
        ({"filter": "prise < 3"}, "did you mean 'price'"),
        ({"boost": [{"when": "len(brand)", "by": 2}]}, "cannot call a function"),
        ({"boost": [{"when": "in_stock", "by": 0}]}, r"boost\[0\].by"),
        ({"boost": [{"when": "in_stock", "by": math.nan}]}, r"boost\[0\].by"),
        ({"boost": [{"when": "in_stock", "by": 2}] * 21}, "length <= 20"),
        ({"max_per": {"brand": 0}}, ">= 1"),
        ({"max_per": {"brnad": 1}}, "did you mean 'brand'"),
        ({"pin": [{"item": "a", "position": 0}]}, ">= 1"),
        ({"pin": [{"item": "a", "position": 1}, {"item": "b", "position": 1}]}, "one position"),
        ({"pin": [{"item": "a", "position": 1}, {"item": "a", "position": 2}]}, "pinned twice"),
        ({"variety": 1.5}, "<= 1"),
        ({"seen": "never"}, "seen"),
    ],
)
def test_a_bad_slot_is_refused_and_the_old_ones_stay(recommender, table, message):
    recommender.set_slots({"old": {}})
    with pytest.raises(InputError, match=message):
        recommender.set_slots({"home": table})
    assert recommender.recommend("u1", slot="old")


def test_bad_parameters_of_a_read_are_refused(recommender):
    recommender.set_slots({"home": {}})
    with pytest.raises(InputError, match="no slot 'hoem'; the slots are default, home"):
        recommender.similar_items("unknown", slot="hoem")
    with pytest.raises(InputError, match="did you mean 'brand'"):
        recommender.trending(max_per={"brnad": 1})
    with pytest.raises(InputError, match="limit of 1 or more"):
        recommender.trending(max_per="brand:2")
    with pytest.raises(InputError, match="slot name"):
        recommender.set_slots({"a:b": {}})
    for text in "brand", "brand:0", "brand:-1", ":2", "brand:²", "brand:" + "9" * 5000:
        with pytest.raises(InputError, match="as in brand:2"):
            parse_max_per([text])
    assert parse_max_per(["size:eu:3", "brand:2", "brand:5"]) == {"size:eu": 3, "brand": 2}


def test_the_settings_file_gives_slots_to_the_library_and_starts_no_retrain(tmp_path):
    path = tmp_path / "settings.toml"
    path.write_text(SETTINGS)
    assert read_variants(path)[0].params == Params()
    assert Recommender(read_params(path)).params == Recommender(slots=path).params != Params()
    path.write_text("[variants.b.slots.home]\nvariety = 0")
    with pytest.raises(InputError, match="all variants share them"):
        read_variants(path)


def test_slots_are_saved(recommender, tmp_path):
    recommender.set_slots({"home": {"max_per": {"brand": 1}, "variety": 0.5}})
    recommender.save(tmp_path)
    assert Recommender.load(tmp_path).recommend("u1", slot="home") == recommender.recommend("u1", slot="home")


def test_a_boost_multiplies_the_odds(recommender):
    recommender.set_slots({"default": PLAIN, "home": PLAIN | {"boost": [{"when": "in_stock", "by": 1.5}]}})
    before = dict(recommender.recommend("u1", 150))
    for item, score in recommender.recommend("u1", 50, slot="home"):
        assert math.exp(score - before[item]) == pytest.approx(1.5 if SHOP.entries[item]["in_stock"] else 1, abs=1e-4)


READS = {
    "trending": lambda recommender, k, **page: recommender.trending(k, **page),
    "guest": lambda recommender, k, **page: recommender.recommend_guest(["i000"], k, **page),
    "similar": lambda recommender, k, **page: recommender.similar_items("i000", k, **page),
    "distance": lambda recommender, k, **page: recommender.similar_items("i000", k, "distance", **page),
    "together": lambda recommender, k, **page: recommender.together(["i000"], k, **page),
    "onboarding": lambda recommender, k, **page: recommender.onboarding(k, **page),
    "rank": lambda recommender, k, offset=0, **page: recommender.rank("u1", SHOP.entries, **page)[offset : offset + k],
}


@pytest.mark.parametrize("kind", READS)
def test_every_kind_of_list_follows_its_slot(recommender, kind):
    read = READS[kind]
    pinned = next(item for item in list(SHOP.entries)[20:] if SHOP.entries[item]["in_stock"])
    slot = {
        "filter": "in_stock",
        "boost": [{"when": "price < 30", "by": 1e6}],
        "pin": [{"item": pinned, "position": 2}],
        "variety": 0.2,
    }
    recommender.set_slots({"home": slot})
    page = {"slot": "home", "max_per": {"brand": 2}}
    listed = read(recommender, 12, **page)
    entries = [SHOP.entries[item] for item in items(listed)]
    assert len(listed) == 12
    assert listed[1].item == pinned
    assert all(entry["in_stock"] for entry in entries)
    assert all(entry["price"] < 30 for entry in entries[:1] + entries[2:5])
    assert max(Counter(entry["brand"] for entry in entries if "brand" in entry).values()) == 2
    assert read(recommender, 5, **page) + read(recommender, 7, offset=5, **page) == listed
    scores = [entry.score for entry in listed]
    assert scores == sorted(scores, reverse=kind != "distance")


def test_rank_puts_unknown_candidates_last_unless_the_filter_needs_attributes(recommender):
    recommender.set_slots({"home": {"filter": "price >= 0"}, "cheap": {"boost": [{"when": "price < 30", "by": 2}]}})
    given = ["x", "i279", "i003", "y"]
    assert items(recommender.rank("u1", given, slot="cheap")) == ["i003", "x", "i279", "y"]
    assert items(recommender.rank("u1", given, slot="home")) == ["i003", "i279"]


def test_rules_work_on_scores_that_are_no_log_odds(recommender):
    by_taste = replace(recommender.model, params=Params(rank_by="taste"))
    other = Recommender.of(by_taste, recommender._system.items.ids)
    other.update(SHOP.events)
    other.update_items(SHOP.updates)
    other.set_slots({"home": {"boost": [{"when": "price < 30", "by": 1.5}]}})
    cheap = [
        sum(SHOP.entries[item]["price"] < 30 for item in items(other.recommend("u1", 20, slot=slot)))
        for slot in (None, "home")
    ]
    assert cheap[0] < cheap[1] < 20


def test_an_explanation_names_each_rule_and_adds_up(recommender):
    boost = [{"when": "in_stock", "by": 2}]
    slot = {"boost": boost, "pin": [{"item": "i279", "position": 2}], "variety": 0.3, "explore": 0.2}
    recommender.set_slots({"home": slot})
    explained = recommender.explain("u1", recommender.recommend("u1", 300, slot="home"), slot="home")
    for entry in explained:
        assert sum(cause.contribution for cause in entry.because) + sum(entry.parts.values()) == pytest.approx(
            entry.score
        )
        assert entry.parts.get("boost", 0) == pytest.approx(math.log(2) * SHOP.entries[entry.item]["in_stock"])
        n_ignored = SHOP.ignored["u1"][entry.item]
        assert entry.parts.get("impressions", 0) == pytest.approx(max(n_ignored - 2, 0) * math.log(0.6))
    head = explained[:20]
    assert all(abs(entry.parts["remainder"]) < 1e-3 for entry in head)
    assert [entry.item for entry in explained if "pin" in entry.parts] == ["i279"]
    assert sum("explore" in entry.parts for entry in head) in (3, 4)
    assert sum(entry.parts.get("variety", 0) < 0 for entry in head) > 5
