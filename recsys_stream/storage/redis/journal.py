"""How an entry of the journal in Redis holds its changes to the item statistics."""

import numpy as np

from recsys_stream.state.statistics.live import CHANGE, user_number
from recsys_stream.storage.redis.connection import Store

CHANGES = "user_changes"
"""The field that holds an entry's changes."""

# Format 1 has a field of another name, whose changes end before `user`.
_FORMAT_1_FIELD = b"changes"
_FORMAT_1_BYTES = CHANGE.itemsize - CHANGE["user"].itemsize


def changes_in(position: bytes, fields: dict[bytes, bytes]) -> bytes:
    """The bytes of the entry's changes. Each change of format 1 counts as that of a user of its own."""
    if _FORMAT_1_FIELD not in fields:
        return fields.get(CHANGES.encode(), b"")
    stored = np.frombuffer(fields[_FORMAT_1_FIELD], np.uint8).reshape(-1, _FORMAT_1_BYTES)
    changes = np.pad(stored, ((0, 0), (0, CHANGE["user"].itemsize))).reshape(-1).view(CHANGE)
    changes["user"] = [user_number(f"{position.decode()} {n}") for n in range(len(changes))]
    return changes.tobytes()


def last_change_time(store: Store) -> float:
    """When the journal's last entry was added, in seconds on Redis's clock. It is 0 if there is no journal."""
    position = store.redis.get(store.keys.position) or b"0"
    milliseconds, _, _ = position.partition(b"-")
    return int(milliseconds) / 1000
