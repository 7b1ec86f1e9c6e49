"""The last step of `demo`: send a few events for one user, and print their list before and after, with the delay."""

import time
from collections.abc import Sequence
from itertools import zip_longest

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

# Chosen by eye, for a change that is easy to see.
_ITEMS_SHOWN = 8
_ITEMS_READ = 50
_NEW_EVENTS = 5
_SHORT_HISTORY = 12
"""The user has about this many events: enough for a personal list, and few enough for the new ones to move it."""
_USERS_COMPARED = 200
_PATIENCE_SECONDS = 30.0


async def show_a_list_change(system: System, events: EventTable, catalogue: Sequence[Item]) -> None:
    """Have one user like items far from their taste, and print what that does to their list.

    The system is running, and has imported these events and this catalogue.
    """
    store = Store.connect(system.redis, system.namespace)
    user, *others = _users_with_short_histories(events)
    before = _list_of(store, user)
    new = _new_events(store, user, others, events)
    async with Publisher(system) as publisher:
        await publisher.log.ping()  # So that connecting does not count towards the delay.
        began = time.perf_counter()
        if not await publisher.applied(await publisher.events(new), _PATIENCE_SECONDS):
            raise ServiceError("the worker did not apply the new events")
        after = _list_of(store, user)
        delay = time.perf_counter() - began

    labels = {item.item: _label(item) for item in catalogue}
    verb = f"gives a {new[0].rating:g} to" if new[0].kind == Kind.RATING else "buys"
    say(f"\nUser {printable(user)} {verb}:")
    for event in new:
        say(f"  {printable(labels.get(event.item, event.item))}")
    _print_side_by_side(before, after, labels)
    log = "Kafka and Faust" if system.kafka else "the Redis Stream"
    say(f"From publishing the events to reading the new list, through {log}: {delay * 1000:.1f} ms.")


def _users_with_short_histories(events: EventTable) -> list[str]:
    lengths = np.bincount(events.users)
    nearest_first = np.argsort(abs(lengths - _SHORT_HISTORY), kind="stable")
    return [events.user_ids[user] for user in nearest_first[:_USERS_COMPARED]]


def _print_side_by_side(before: list[str], after: list[str], labels: dict[str, str]) -> None:
    table = Table("#", "Their list before", "Their list after")
    rows = zip_longest(before[:_ITEMS_SHOWN], after[:_ITEMS_SHOWN], fillvalue="")
    for rank, items in enumerate(rows, 1):
        table.add_row(str(rank), *(printable(labels.get(item, item)) for item in items))
    console.print(table)


def _new_events(store: Store, user: str, others: list[str], events: EventTable) -> list[Event]:
    """Top ratings, or purchases, of the first items in the list that has least in common with the user's own."""
    own_list = _list_of(store, user)
    own_rows = events.users == events.user_ids.index(user)
    seen = {events.item_ids[item] for item in events.items[own_rows]}
    other_lists = (_list_of(store, other) for other in others)
    least_alike = min(other_lists, key=lambda items: len(set(items) & set(own_list)), default=[])
    unseen = [item for item in least_alike if item not in seen]
    chosen = unseen or own_list or events.item_ids  # A tiny data set may leave nothing unseen.

    rated = events.kinds == Kind.RATING
    if rated.any():
        kind = Kind.RATING
        rating = float(events.ratings[rated].max())
    else:
        kind = Kind.PURCHASE
        rating = 0.0
    return [Event(user, item, kind, rating, now() + n) for n, item in enumerate(chosen[:_NEW_EVENTS])]


def _list_of(store: Store, user: str) -> list[str]:
    reply = msgspec.json.decode(call_read_function(store, user, Query(k=_ITEMS_READ)))
    return [entry["item"] for entry in reply["items"]]


def _label(item: Item) -> str:
    return (item.title or item.item) + (f" [{item.categories[0]}]" if item.categories else "")
