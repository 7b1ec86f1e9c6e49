"""The list that a user would get after some more events, worked out on a copy of their history.

Nothing is written, so the events move no item statistics, no outcome and no experiment.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated

import msgspec
from msgspec import Meta

from recsys_stream.errors import InputError
from recsys_stream.schema.event import Event, Id, Message, check_event, now
from recsys_stream.schema.kinds import Kind
from recsys_stream.schema.query import Query
from recsys_stream.schema.table import EventTable
from recsys_stream.serving.blocks import LazyListing
from recsys_stream.serving.continuation import source_of
from recsys_stream.serving.explanations import with_explanations
from recsys_stream.serving.live_state import LiveState, UserView
from recsys_stream.serving.reader import ranked_listing
from recsys_stream.state.history import Histories, merge
from recsys_stream.storage.redis.state_cache import StateCache


class TriedEvent(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    """An event on a known item, which is taken to happen now."""

    item: Id
    type: Annotated[str | None, Meta(description="As in an event: any type that has an item.")] = None
    rating: float | None = None


def what_if(state: LiveState, user: str, tried: Sequence[TriedEvent], query: Query, because: int | None) -> LazyListing:
    """The page of the user's list after these events, which are oldest first."""
    cache = state.cache
    with state.current([user]) as stored:
        events = _checked(user, tried, cache)
        # The history is already joined with those of the user's visitors, so it needs none of their links.
        history = Histories(stored.starts, stored.entries, stored.erased, stored.profiles)
        if events:
            history = merge(history, EventTable.of(events), cache.items)
        data = replace(history.interactions(len(cache.items)), accounts=stored.accounts)
        served = state.active.serving(user)
        queries = state.queries_of(served)
        (listed,) = queries.lists(data, query, [user])
    listing = ranked_listing(user, served, source_of(served, data), listed, query)
    return with_explanations(state, listing, UserView(served, queries, data), because, query)


def _checked(user: str, tried: Sequence[TriedEvent], cache: StateCache) -> list[Event]:
    """The events as a write would check them, a microsecond apart and ending now."""
    start = now() - len(tried)
    types = cache.config.event_types()
    events = []
    for index, entry in enumerate(tried):
        message = Message(user, entry.item, entry.rating, type=entry.type)
        try:
            if (types.kind_of(entry.type or "") or 0) >= Kind.ERASE:
                raise InputError(f"an event of type {entry.type} has no item, so it cannot be tried")
            event = check_event(message, start + index, cache.config.scale, types=types)
            if event.item not in cache.items.numbers:
                raise InputError(f"the item {event.item!r:.80} has no event and no catalogue entry")
        except InputError as error:
            raise InputError(f"events[{index}]: {error}") from None
        events.append(event)
    return events
