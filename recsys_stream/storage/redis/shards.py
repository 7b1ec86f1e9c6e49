"""Dividing users among shards. The client imports this, so it loads nothing heavy.

A shard is the unit of a transaction: its keys share a hash tag, which keeps them on one node of a Redis Cluster. State
is of three kinds:

    of one user       in that user's shard: `Store.shard_of`, `Commit.of`
    copied            in every shard, because the read function or a commit needs it there: `Commit.everywhere`
    existing once     in the first shard, called home, which is the `Store` or the `Commit` itself

One Redis is the case of one shard with no tag.
"""

import zlib
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, TypeVar

Value = TypeVar("Value")

Places = Sequence[int]
"""Some indexes into a sequence of users, in rising order."""

MARKS = ("last_arrival/", "records/", "last_import_counted")
"""How the names of those counts start which say how far a shard has come. Every shard has its own value of each."""
_DIVISIONS_KEPT = 4
"""A batch's users are divided some seven times, so the last results are kept: enough for the batches under way."""


def shard_number(user: str, n_shards: int) -> int:
    """The number of the user's shard: the CRC-32 of the id's UTF-8, modulo the number of shards."""
    return zlib.crc32(user.encode()) % n_shards


def places_by_shard(users: Sequence[str], n_shards: int) -> Sequence[Places]:
    """For each shard, the places in `users` of those who belong to it."""
    if n_shards == 1:
        return [range(len(users))]
    return _places_by_shard(tuple(users), n_shards)


@lru_cache(maxsize=_DIVISIONS_KEPT)
def _places_by_shard(users: tuple[str, ...], n_shards: int) -> Sequence[Places]:
    places: list[list[int]] = [[] for _ in range(n_shards)]
    # This is `shard_number` without a Python call for each user.
    for place, crc in enumerate(map(zlib.crc32, map(str.encode, users))):
        places[crc % n_shards].append(place)
    return places


def pick(values: Sequence[Value], places: Places) -> Sequence[Value]:
    """The values at these places."""
    return values if len(places) == len(values) else [values[place] for place in places]


def gather(places: Sequence[Places], parts: Sequence[Sequence[Value]]) -> Sequence[Value]:
    """The reverse of `pick`: one sequence from parts whose places together fill it."""
    if len(parts) == 1:
        return parts[0]
    whole: list[Any] = [None] * sum(map(len, places))
    for own_places, part in zip(places, parts, strict=True):
        for place, value in zip(own_places, part, strict=True):
            whole[place] = value
    return whole


def total_counts(replies: Iterable[Sequence[bytes]]) -> dict[str, int]:
    """The system's counts from each shard's raw reply to HGETALL: the lowest of each mark, and the sum of the rest."""
    by_shard = [dict(zip(map(bytes.decode, reply[::2]), map(int, reply[1::2]), strict=True)) for reply in replies]
    names = dict.fromkeys(name for counts in by_shard for name in counts)
    return {name: total_count(name, [counts.get(name, 0) for counts in by_shard]) for name in names}


def total_count(name: str, by_shard: Iterable[int]) -> int:
    """One of the system's counts, from each shard's value."""
    return min(by_shard) if name.startswith(MARKS) else sum(by_shard)
