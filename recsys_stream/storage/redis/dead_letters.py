"""Records that could not be applied. They enter a Redis Stream in the same commit as their batch."""

from collections.abc import Iterator, Sequence

import msgspec

from recsys_stream.schema.dead_letter import DeadLetter
from recsys_stream.storage.redis.commit import Commit
from recsys_stream.storage.redis.connection import Store

KEPT = 200_000
"""About how many of the newest stay in Redis."""
KEPT_SECONDS = 7 * 86400
_PAGE = 1000


def write_dead_letters(commit: Commit, letters: Sequence[DeadLetter]) -> None:
    for letter in letters:
        commit.add(
            "XADD", commit.store.keys.dead_letters, "MAXLEN", "~", KEPT, "*", "value", msgspec.json.encode(letter)
        )
    commit.count("dead_letters", len(letters))


def newest_dead_letters(store: Store, count: int) -> list[tuple[str, DeadLetter]]:
    """With their ids in the stream, newest first."""
    return _decoded(store.redis.xrevrange(store.keys.dead_letters, count=count))


def dead_letter_pages(store: Store) -> Iterator[list[tuple[str, DeadLetter]]]:
    """All that are there now, oldest first."""
    after = b"0-0"
    newest = store.redis.xrevrange(store.keys.dead_letters, count=1)
    while newest and (entries := store.redis.xrange(store.keys.dead_letters, b"(" + after, newest[0][0], _PAGE)):
        after = entries[-1][0]
        yield _decoded(entries)


def drop_dead_letters(store: Store, ids: Sequence[str]) -> None:
    if ids:
        store.redis.xdel(store.keys.dead_letters, *ids)


def expire_dead_letters(store: Store) -> None:
    store.redis.xtrim(store.keys.dead_letters, minid=round((store.clock() - KEPT_SECONDS) * 1000), approximate=False)


def unforwarded(store: Store, count: int) -> list[tuple[bytes, bytes]]:
    """The oldest dead letters that have not gone to Kafka yet, as ids and JSON."""
    last = store.redis.get(store.keys.forwarded) or b"0-0"
    entries = store.redis.xrange(store.keys.dead_letters, b"(" + last, count=count)
    return [(id_, fields[b"value"]) for id_, fields in entries]


def mark_forwarded(store: Store, last: bytes) -> None:
    store.redis.set(store.keys.forwarded, last)


def _decoded(entries: list[tuple[bytes, dict[bytes, bytes]]]) -> list[tuple[str, DeadLetter]]:
    return [(id_.decode(), msgspec.json.decode(fields[b"value"], type=DeadLetter)) for id_, fields in entries]
