"""The demo's last act: one user takes to something new, and their list follows."""

import time
from collections.abc import Sequence

import msgspec
import numpy as np
from rich.table import Table

from recsys_stream.cli.terminal import console, printable, say
from recsys_stream.errors import ServiceError
from recsys_stream.schema.event import Event, Kind, now
from recsys_stream.schema.item import Item
from recsys_stream.schema.query import Query
from recsys_stream.schema.table import EventTable
from recsys_stream.serving.publisher import Publisher
from recsys_stream.settings import System
from recsys_stream.storage.redis.connection import Store
from recsys_stream.storage.redis.reads import call_read_function

_SHOWN = 8
_NEW_EVENTS = 5
_SHORT_HISTORY = 12
_COMPARED = 200
_PATIENCE_SECONDS = 30.0


async def show_a_list_change(system: System, events: EventTable, catalogue: Sequence[Item]) -> None:
    store = Store.connect(system.redis, system.namespace)
    labels = {item.item: _label(item) for item in catalogue}
    lengths = np.bincount(events.users)
    user, *others = (events.user_ids[n] for n in np.argsort(abs(lengths - _SHORT_HISTORY), kind="stable")[:_COMPARED])
    before = _list_of(store, user)
    new = _new_events(store, user, others, events)
    async with Publisher(system) as publisher:
        await publisher.log.ping()
        began = time.perf_counter()
        if not await publisher.applied(await publisher.events(new), _PATIENCE_SECONDS):
            raise ServiceError("the worker did not apply the new events")
        after = _list_of(store, user)
        delay = time.perf_counter() - began

    verb = f"gives a {new[0].rating:g} to" if new[0].kind == Kind.RATING else "buys"
    say(f"\nUser {printable(user)} {verb}:")
    for event in new:
        say(f"  {printable(labels.get(event.item, event.item))}")
    table = Table("#", "Their list before", "Their list after")
    for place in range(min(max(len(before), len(after)), _SHOWN)):
        cells = (items[place] if place < len(items) else "" for items in (before, after))
        table.add_row(str(place + 1), *(printable(labels.get(item, item)) for item in cells))
    console.print(table)
    log = "Kafka and Faust" if system.kafka else "the Redis Stream"
    say(f"From publishing the events to reading the new list, through {log}: {delay * 1000:.1f} ms.")


def _new_events(store: Store, user: str, others: list[str], events: EventTable) -> list[Event]:
    """Top marks for what heads the list that has least in common with the user's own."""
    own = _list_of(store, user)
    rows = events.users == events.user_ids.index(user)
    seen = {events.item_ids[item] for item in events.items[rows]}
    unlike = min((_list_of(store, other) for other in others), key=lambda items: len({*items} & {*own}), default=[])
    chosen = [item for item in unlike if item not in seen] or own or events.item_ids
    rated = events.kinds == Kind.RATING
    kind, rating = (Kind.RATING, float(events.ratings[rated].max())) if rated.any() else (Kind.PURCHASE, 0.0)
    return [Event(user, item, kind, rating, now() + n) for n, item in enumerate(chosen[:_NEW_EVENTS])]


def _list_of(store: Store, user: str) -> list[str]:
    reply = msgspec.json.decode(call_read_function(store, user, Query(k=50)))
    return [entry["item"] for entry in reply["items"]]


def _label(item: Item) -> str:
    return (item.title or item.item) + (f" [{item.categories[0]}]" if item.categories else "")
