"""Reading several keys as of one commit, also from a full Redis."""

from collections.abc import Sequence
from typing import Any

import redis

from recsys_stream.storage.redis.connection import Store, Word


def read_consistently(store: Store, commands: Sequence[Sequence[Word]]) -> Any:
    """The replies to read commands, with no commit between them. Blocking clients only."""
    try:
        return store.exchange(["MULTI"], *commands, ["EXEC"])
    except redis.OutOfMemoryError:
        # A full Redis 7.0 refuses even a transaction of reads. Every commit that changes a history moves the
        # journal's position, so the reads belong together if that is the same before and after them.
        pipe = store.redis.pipeline(transaction=False).get(store.keys.position)
        for command in commands:
            pipe.execute_command(*command)
        before, *replies, after = pipe.get(store.keys.position).execute()
        if before != after:
            raise
        return replies
