"""The default variety on real data: the amount that a fit chooses, what it does to lists, and its time for each list.

Two titles count as near-duplicates if they share at least two words and half of the shorter one's. That measure is
not the one that the ranking uses.
"""

import time
from collections.abc import Sequence

import numpy as np

from benchmarks import datasets
from benchmarks.results import QUICK, Results
from recsys_stream import Recommender
from recsys_stream.datasets import read_events, read_items
from recsys_stream.ranking.rules.sketches import ItemSketches
from recsys_stream.ranking.rules.variety import FULL_PENALTY, VARIETY_POOL, vary
from recsys_stream.schema.item import Item
from recsys_stream.schema.table import EventTable

K = 10
CROWDED = 4
"""A list is crowded if one of its items has near-duplicates that make this many with it."""


def load(name: str) -> tuple[EventTable, list[Item]]:
    read = read_events(datasets.folder(name) / datasets.FILES[name])
    events = read.events.take(read.events.users < 300) if QUICK else read.events
    if name == "online-retail":
        return events, [Item(item, title=title) for item, title in read.titles.items()]
    return events, read_items(datasets.folder(name) / "movies.csv")


def is_crowded(titles: Sequence[str]) -> bool:
    words = [set(title.lower().split()) for title in titles]
    return any(
        sum(len(one & other) >= max(2, min(len(one), len(other)) / 2) for other in words) >= CROWDED for one in words
    )


def microseconds_per_list(recommender: Recommender, users: list[str]) -> list[float]:
    """The CPU time of reordering stored lists, for each of a few rounds."""
    ranker = recommender._system.ranker
    lists = ranker.top(recommender._system.interactions_of(users), 100)
    sketches = ItemSketches(ranker.model, recommender._system.catalogue.descriptions)
    penalties = np.full(len(users), FULL_PENALTY * ranker.model.variety.amount, np.float32)
    rounds = []
    for _ in range(8):
        items = lists.items.copy()
        scores = lists.scores.copy()
        start = time.process_time()
        vary(
            items,
            scores,
            lists.lengths,
            penalties,
            sketches.covering(items[:, :VARIETY_POOL], len(ranker.items)),
            items.shape[1],
        )
        rounds.append((time.process_time() - start) / len(users) * 1e6)
    return rounds[1:]  # The first makes the sketches.


if __name__ == "__main__":
    with Results("variety") as results:
        for name in "online-retail", "ml-latest-small":
            events, catalogue = load(name)
            titles = {entry.item: entry.title or "" for entry in catalogue}
            recommender = Recommender(slots={"plain": {"variety": 0}}).fit(events)
            recommender.update_items(catalogue)
            users = [events.user_ids[user] for user in np.unique(events.users)]
            results.record_score(f"{name} amount", recommender.model.variety.amount)
            results.record_score(f"{name} cost", recommender.model.variety.cost)
            for slot in "plain", "default":
                lists = recommender.recommend_many(users, K, slot=slot)
                crowded = [is_crowded([titles.get(entry.item, "") for entry in listed]) for listed in lists]
                results.record_score(f"{name} crowded, {slot}", float(np.mean(crowded)))
            results.record(f"{name} time", microseconds_per_list(recommender, users), "µs")
