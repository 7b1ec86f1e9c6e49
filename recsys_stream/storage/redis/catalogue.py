"""The catalogue in Redis. Each field has a key of its own, so a partial update cannot lose the others."""

from collections.abc import Collection, Iterator, Sequence

import msgspec

from recsys_stream.schema.item import Item
from recsys_stream.storage.redis.commit import Commit
from recsys_stream.storage.redis.connection import Store, seconds

_PAGE = 5000


def write_items(commit: Commit, updates: Sequence[Item]) -> None:
    keys = commit.store.keys
    for update in updates:
        categories = None if update.categories is None else msgspec.json.encode(update.categories)
        fields = (keys.titles, update.title), (keys.descriptions, update.description), (keys.categories, categories)
        for key, value in fields:
            if value is not None:
                commit.add("HSET", key, update.item, value)
        if update.hidden is not None:
            commit.add("SADD" if update.hidden else "SREM", keys.hidden, update.item)


def read_items(store: Store, ids: Sequence[str]) -> Iterator[Item]:
    """What the catalogue says of each of these items, which may be nothing."""
    keys = store.keys
    for first in range(0, len(ids), _PAGE):
        page = ids[first : first + _PAGE]
        pipe = store.redis.pipeline(transaction=False)
        for key in (keys.titles, keys.categories, keys.descriptions):
            pipe.hmget(key, page)
        pipe.smismember(keys.hidden, page)
        for item, title, categories, description, hidden in zip(page, *pipe.execute(), strict=True):
            listed = None if categories is None else tuple(msgspec.json.decode(categories))
            yield Item(item, _text(title), listed, _text(description), bool(hidden) or None)


def read_catalogue(store: Store, ids: Sequence[str]) -> list[Item]:
    """The entries of those items that the catalogue knows."""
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
