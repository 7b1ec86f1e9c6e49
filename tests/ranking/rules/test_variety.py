"""Variety: what counts as alike, and how much of it a retrain chooses."""

from dataclasses import replace

import numpy as np

from recsys_stream import Recommender
from recsys_stream.model.variety import ValidationLists, Variety
from recsys_stream.training.variety import with_variety
from tests.ranking.rules.outlet import SHOP


def test_near_duplicates_are_parted_by_their_titles_or_categories(recommender):
    titles = [
        "HAND WARMER OWL DESIGN",
        "Hand warmer Union Jack",
        "HAND WARMER RED RETROSPOT",
        "HAND WARMER BIRD DESIGN",
    ]
    for field, values in ("title", titles), ("categories", [["warmers"]] * 4):
        shop = Recommender.of(replace(recommender.model, variety=Variety()), recommender._system.items.ids)
        shop.update([{"user": "u", "item": "i000"}])
        shop.update_items([{"item": item, "title": str(n * 1000)} for n, item in enumerate(SHOP.entries)])
        top = [entry.item for entry in shop.recommend("u", 4)]
        shop.set_slots({"home": {"variety": 0.3}})
        shop.recommend("u", slot="home")  # Sketches that were made before the descriptions must not stay.
        shop.update_items(
            [{"item": item, "title": ""} | {field: value} for item, value in zip(top, values, strict=True)]
        )
        assert [entry.item for entry in shop.recommend("u", 4)] == top
        assert {entry.item for entry in shop.recommend("u", 4, slot="home")} & set(top) == {top[0]}


def test_the_amount_is_the_largest_that_costs_at_most_a_hundredth(recommender):
    descriptions = recommender._system.catalogue.descriptions
    # Items 0 and 70 have one title. The second of them leads the next item by 0.5.
    items = recommender._system.items.number(["i000", "i070", "i001", "i002"])

    def chosen(place):
        gains = np.zeros((1000, 4), np.float32)
        gains[:, place] = 1
        scores = np.tile(np.array([2, 1, 0.5, -9], np.float32), (1000, 1))
        validation = ValidationLists(np.tile(items, (1000, 1)), scores, gains)
        return with_variety(replace(recommender.model, variety=Variety(validation=validation)), descriptions).variety

    assert chosen(0).amount == 0.2
    assert chosen(2).cost < 0
    assert 0.03 < chosen(1).amount < 0.1
    assert chosen(1).cost == 0


def test_a_fit_chooses_an_amount_within_the_limit(recommender):
    variety = recommender.model.variety
    assert len(variety.validation.items) > 100
    assert variety.cost <= 0.01
    assert variety.word_weights.min() < variety.word_weights.max()
