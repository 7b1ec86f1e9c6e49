"""The outcomes of recent retrains."""

from typing import Literal

import msgspec

from recsys_stream.storage.redis.connection import Store

_KEPT = 20


class Outcome(msgspec.Struct, frozen=True):
    result: Literal["published", "rejected", "failed"]
    at: float
    seconds: float
    events: int
    """The count of all events applied when the retrain began."""
    variant: str | None = None
    model: str | None = None
    reason: str | None = None
    described: tuple[int, ...] = (0, 0)
    """What `described` gave when the retrain began."""


def count_metadata(store: Store) -> tuple[int, int]:
    """How much there is to place new items and users by: the catalogue's fields, and the profile events."""
    keys = store.keys
    pipe = store.redis.pipeline(transaction=False)
    pipe.hlen(keys.titles).hlen(keys.categories).hlen(keys.descriptions).hget(keys.counts, "profiles")
    *fields, profiles = pipe.execute()
    return sum(fields), int(profiles or 0)


def record_outcome(store: Store, outcome: Outcome) -> None:
    keys = store.keys
    pipe = store.redis.pipeline()
    pipe.lpush(keys.retrains, msgspec.json.encode(outcome)).ltrim(keys.retrains, 0, _KEPT - 1)
    pipe.hincrby(keys.counts, f"retrains_{outcome.result}", 1).execute()


def recent_outcomes(store: Store) -> list[Outcome]:
    """Newest first."""
    return [msgspec.json.decode(value, type=Outcome) for value in store.redis.lrange(store.keys.retrains, 0, -1)]
