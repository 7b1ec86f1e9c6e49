"""Writing the system's counts outside a commit.

The counts are one Redis hash of named integers: totals such as the events applied, and marks such as a partition's
last arrival. A snapshot saves them all. `Store.counts` reads them, and a `Commit` changes them along with a batch.
"""

from collections.abc import Iterable, Mapping

from recsys_stream.storage.redis.connection import Store


def set_counts(store: Store, values: Mapping[str, int]) -> None:
    """Give these counts these values."""
    store.redis.hset(store.keys.counts, mapping=values)


def delete_counts(store: Store, names: Iterable[str]) -> None:
    """Remove these counts, so that they read as absent and not as 0."""
    store.redis.hdel(store.keys.counts, *names)


def update_counts(store: Store, *, values: Mapping[str, int], increments: Mapping[str, int]) -> None:
    """Set some counts and add to others, in one transaction."""
    pipe = store.redis.pipeline()
    pipe.hset(store.keys.counts, mapping=values)
    for name, amount in increments.items():
        if amount:
            pipe.hincrby(store.keys.counts, name, amount)
    pipe.execute()
