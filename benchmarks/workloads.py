"""The real events that the speed benchmarks run on."""

import random
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import cycle
from typing import Any

import numpy as np

from benchmarks import datasets
from benchmarks.results import QUICK
from recsys_stream.datasets import read_items
from recsys_stream.datasets.synthetic import START
from recsys_stream.schema.event import SECOND, Kind
from recsys_stream.schema.item import Item
from recsys_stream.schema.table import EventTable

_QUICK_EVENTS = 20_000


@cache
def events_of(name: str) -> EventTable:
    """A real data set's events in their real order."""
    if name in ("ml-1m", "diginetica"):
        events = datasets.sequences(name)
        events = replace(events, times=START + SECOND * np.arange(len(events)))
    elif name == "complete-journey":
        events = datasets.purchases(name).by_time()
    else:
        events = datasets.load(name).events.by_time()
    return events.take(slice(_QUICK_EVENTS)) if QUICK else events


def catalogue_of(name: str) -> list[Item]:
    """The films of ml-latest-small that have events in this MovieLens set. The sets share their film ids."""
    items = read_items(datasets.folder("ml-latest-small") / "movies.csv")
    chosen = set(events_of(name).item_ids)
    return [item for item in items if item.item in chosen]


def messages_of(events: EventTable) -> list[dict[str, Any]]:
    """Ratings and plain interactions as an app would send them, with their times."""
    return [
        _message(event.user, event.item, event.kind, event.rating) | {"timestamp": event.time / SECOND}
        for event in events
    ]


def further_events(events: EventTable, seed: int = 0) -> Iterator[dict[str, Any]]:
    """Endless made-up messages: each user in turn gets the item and the rating of a random one of these events."""
    rng = random.Random(seed)
    for user in cycle(events.user_ids):
        row = rng.randrange(len(events))
        yield _message(user, events.item_ids[events.items[row]], events.kinds[row], float(events.ratings[row]))


def _message(user: str, item: str, kind: int, rating: float) -> dict[str, Any]:
    return {"user": user, "item": item} | ({"rating": rating} if kind == Kind.RATING else {})
