"""The catalogue in Redis: each item's texts, categories and attributes, and whether it is hidden, expired or deleted.

Each of these fields has a Redis key of its own, so an update to one field cannot overwrite the others. Those that the
read function needs have a copy in every shard.
"""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec

from recsys_stream.schema.attributes import Attributes, Type, types_of
from recsys_stream.schema.event import SECOND, now
from recsys_stream.schema.item import NEVER, Item
from recsys_stream.storage.redis.commit import Commit
from recsys_stream.storage.redis.connection import Store, Word, seconds
from recsys_stream.storage.redis.keys import Keys

CATALOGUE_VERSION = "catalogue_version"
"""The field of a journal entry that holds the new value of `Keys.catalogue_version`."""

_PAGE = 5000
"""Items in one round trip. A judgement: few round trips, and none that holds Redis for long."""


class _Writes(NamedTuple):
    """The last value that some updates give each item, in each of the catalogue's keys. None removes the item there."""

    titles: dict[str, Word | None]
    descriptions: dict[str, Word | None]
    categories: dict[str, Word | None]
    hidden: dict[str, bool]
    expiry: dict[str, int | None]
    deleted: dict[str, int | None]


def catalogue_keys(keys: Keys) -> list[str]:
    """The names of all of the catalogue's keys."""
    by_item = [keys.titles, keys.descriptions, keys.categories, keys.hidden, keys.expiry, keys.deleted]
    return [*by_item, keys.attributes, keys.attribute_types, keys.catalogue_version]


def write_items(commit: Commit, updates: Sequence[Item], attributes: Mapping[str, Attributes]) -> None:
    """Add catalogue updates to a commit. A field that is None keeps its stored value.

    `attributes` has all attributes, after the updates, of each item whose attributes they change.
    """
    writes = _collect(updates)
    keys = commit.store.keys
    _write_hash(commit, keys.titles, writes.titles)
    _write_hash(commit, keys.descriptions, writes.descriptions)
    packed = {item: msgspec.json.encode(values) if values else None for item, values in attributes.items()}
    _write_hash(commit, keys.attributes, packed)
    given = (pair for update in updates for pair in (update.attributes or {}).items())
    typed_names = {f"{kind}:{name}" for name, value in given for kind in types_of(value)}
    commit.add_many(["SADD", keys.attribute_types], list(typed_names))
    version = os.urandom(8)
    commit.entry[CATALOGUE_VERSION] = version
    for part in commit.everywhere():
        keys = part.store.keys
        part.add("SET", keys.catalogue_version, version)
        _write_hash(part, keys.categories, writes.categories)
        part.add_many(["SADD", keys.hidden], [item for item, hidden in writes.hidden.items() if hidden])
        part.add_many(["SREM", keys.hidden], [item for item, hidden in writes.hidden.items() if not hidden])
        _write_times(part, keys.expiry, writes.expiry)
        _write_times(part, keys.deleted, writes.deleted)


def read_items(store: Store, ids: Sequence[str]) -> Iterator[Item]:
    """One entry for each id, in order. An item that the catalogue lacks has None in every other field."""
    keys = store.keys
    for first in range(0, len(ids), _PAGE):
        page = ids[first : first + _PAGE]
        fields = [item.encode() for item in page]
        pipe = store.redis.pipeline(transaction=False)
        for key in (keys.titles, keys.categories, keys.descriptions, keys.attributes):
            pipe.hmget(key, fields)
        pipe.smismember(keys.hidden, fields)
        pipe.zmscore(keys.expiry, fields)
        pipe.zmscore(keys.deleted, fields)
        yield from map(_entry, page, *pipe.execute())


def read_catalogue(store: Store, ids: Sequence[str]) -> list[Item]:
    """The entries of those of these items that the catalogue has. Others are left out."""
    if not store.redis.exists(*catalogue_keys(store.keys)):
        return []
    return [item for item in read_items(store, ids) if item.describes or item.hidden or item.expires_at is not None]


def read_whole_catalogue(store: Store, numbered: Sequence[str]) -> list[Item]:
    """The entries of these items, which are all that have a number, and the tombstones of those that were removed."""
    keys = (store.keys.expiry, store.keys.deleted)
    timed = {item.decode() for key in keys for item, _ in store.redis.zscan_iter(key, count=_PAGE)}
    return read_catalogue(store, [*numbered, *sorted(timed.difference(numbered))])


def read_attribute_types(store: Store) -> dict[str, set[Type]]:
    """The types that each attribute has ever had."""
    types: dict[str, set[Type]] = {}
    for member in store.redis.sscan_iter(store.keys.attribute_types, count=_PAGE):
        kind, _, name = member.decode().partition(":")
        types.setdefault(name, set()).add(kind)
    return types


def count_items(store: Store) -> int:
    """How many items have a number: those with an event or a catalogue entry."""
    return int(store.redis.llen(store.keys.item_ids) - store.redis.zcard(store.keys.vacant))


def titles_of(store: Store, items: Collection[str]) -> dict[str, str]:
    """The titles of those of the items that have one."""
    if not items:
        return {}
    stored = store.redis.hmget(store.keys.titles, list(items))
    return {item: title.decode() for item, title in zip(items, stored, strict=True) if title is not None}


async def time_if_any_revealed(store: Store, updates: Sequence[Item]) -> float | None:
    """Redis's time if one of the updates would show an item that is in no list now, else None. For an asyncio store."""
    ids = [update.item for update in updates]
    pipe = store.redis.pipeline(transaction=False)
    pipe.smismember(store.keys.hidden, ids)
    pipe.zmscore(store.keys.expiry, ids)
    pipe.zmscore(store.keys.deleted, ids)
    pipe.time()
    *stored, clock = await pipe.execute()
    moment = round(seconds(clock) * SECOND)
    for update, *visibility in zip(updates, *stored, strict=True):
        if _entry(update.item, None, None, None, None, *visibility).is_revealed_by(update, moment):
            return seconds(clock)
    return None


def _collect(updates: Sequence[Item]) -> _Writes:
    writes = _Writes(titles={}, descriptions={}, categories={}, hidden={}, expiry={}, deleted={})
    for update in updates:
        item = update.item
        if update.title is not None or update.starts_anew:
            writes.titles[item] = update.title
        if update.description is not None or update.starts_anew:
            writes.descriptions[item] = update.description
        if update.categories is not None or update.starts_anew:
            writes.categories[item] = None if update.categories is None else msgspec.json.encode(update.categories)
        if update.hidden is not None or update.starts_anew:
            writes.hidden[item] = bool(update.hidden)
        if update.expires_at is not None or update.starts_anew:
            writes.expiry[item] = None if update.deleted or update.expires_at == NEVER else update.expires_at
        writes.deleted[item] = (update.expires_at or now()) if update.deleted else None
    return writes


def _write_hash(commit: Commit, key: str, values: Mapping[str, Word | None]) -> None:
    commit.add_many(["HDEL", key], [item for item, value in values.items() if value is None])
    pairs = ((item, value) for item, value in values.items() if value is not None)
    commit.add_many(["HSET", key], [word for pair in pairs for word in pair])


def _write_times(commit: Commit, key: str, times: Mapping[str, int | None]) -> None:
    commit.add_many(["ZREM", key], [item for item, time in times.items() if time is None])
    pairs = ((time, item) for item, time in times.items() if time is not None)
    commit.add_many(["ZADD", key], [word for pair in pairs for word in pair])


def _entry(item: str, *stored: Any) -> Item:
    """An item's entry, from Redis's replies in the order in which `read_items` asks."""
    title, categories, description, attributes, hidden, expires_at, deleted_at = stored
    if deleted_at is not None:
        return Item(item, expires_at=int(deleted_at), deleted=True)
    return Item(
        item=item,
        title=None if title is None else title.decode(),
        categories=None if categories is None else tuple(msgspec.json.decode(categories)),
        description=None if description is None else description.decode(),
        hidden=True if hidden else None,
        attributes=None if attributes is None else msgspec.json.decode(attributes),
        expires_at=None if expires_at is None else int(expires_at),
    )
