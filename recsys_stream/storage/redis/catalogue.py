"""The catalogue in Redis: each item's title, description and categories, and whether it is hidden.

Each of these fields has a Redis key of its own, so an update to one field cannot overwrite the others.
"""

from collections.abc import Collection, Iterator, Sequence

import msgspec

from recsys_stream.schema.item import Item
from recsys_stream.storage.redis.commit import Commit
from recsys_stream.storage.redis.connection import Store, seconds

_PAGE = 5000
"""Items in one round trip. A judgement: few round trips, and none that holds Redis for long."""


def write_items(commit: Commit, updates: Sequence[Item]) -> None:
    """Add catalogue updates to a commit. A field that is None keeps its stored value."""
    keys = commit.store.keys
    for update in updates:
        if update.title is not None:
            commit.add("HSET", keys.titles, update.item, update.title)
        if update.description is not None:
            commit.add("HSET", keys.descriptions, update.item, update.description)
        if update.categories is not None:
            commit.add("HSET", keys.categories, update.item, msgspec.json.encode(update.categories))
        if update.hidden is not None:
            commit.add("SADD" if update.hidden else "SREM", keys.hidden, update.item)


def read_items(store: Store, ids: Sequence[str]) -> Iterator[Item]:
    """One entry for each id, in order. An item that the catalogue lacks has None in every other field."""
    keys = store.keys
    for first in range(0, len(ids), _PAGE):
        page = ids[first : first + _PAGE]
        pipe = store.redis.pipeline(transaction=False)
        for key in (keys.titles, keys.categories, keys.descriptions):
            pipe.hmget(key, page)
        pipe.smismember(keys.hidden, page)
        for item, title, categories, description, hidden in zip(page, *pipe.execute(), strict=True):
            yield Item(
                item=item,
                title=_text(title),
                categories=None if categories is None else tuple(msgspec.json.decode(categories)),
                description=_text(description),
                hidden=True if hidden else None,
            )


def read_catalogue(store: Store, ids: Sequence[str]) -> list[Item]:
    """The entries of those of these items that the catalogue has. Others are left out."""
    keys = store.keys
    if not store.redis.exists(keys.titles, keys.categories, keys.descriptions, keys.hidden):
        return []
    return [item for item in read_items(store, ids) if item != Item(item.item)]


def count_items(store: Store) -> int:
    """How many items have a number: those with an event or a catalogue entry."""
    return int(store.redis.llen(store.keys.item_ids))


def titles_of(store: Store, items: Collection[str]) -> dict[str, str]:
    """The titles of those of the items that have one."""
    if not items:
        return {}
    stored = store.redis.hmget(store.keys.titles, list(items))
    return {item: title.decode() for item, title in zip(items, stored, strict=True) if title is not None}


async def time_if_any_hidden(store: Store, items: Sequence[str]) -> float | None:
    """Redis's time if one of the items is hidden now, and otherwise None. For an asyncio store."""
    pipe = store.redis.pipeline(transaction=False)
    pipe.smismember(store.keys.hidden, items)
    pipe.time()
    hidden, clock = await pipe.execute()
    return seconds(clock) if any(hidden) else None


def _text(value: bytes | None) -> str | None:
    return None if value is None else value.decode()
