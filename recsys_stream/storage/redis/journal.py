"""Reading the journal: the Redis Stream in which each commit records what it changed of the shared state.

`state_cache` follows the journal and lists an entry's fields. This module knows how the changes to the item statistics
are stored, in this format and in format 1.
"""

import numpy as np

from recsys_stream.state.statistics.live import CHANGE, user_number
from recsys_stream.storage.redis.connection import Store

CHANGES = "user_changes"
"""The field that holds an entry's changes."""

# Format 1 has a field of another name, whose changes end before `user`.
_FORMAT_1_FIELD = b"changes"
_FORMAT_1_BYTES = CHANGE.itemsize - CHANGE["user"].itemsize


def changes_in(position: bytes, fields: dict[bytes, bytes]) -> bytes:
    """An entry's changes, as the bytes of `CHANGE` records.

    Format 1 does not say whose a change was, so each of its changes counts as that of a different user.
    """
    if _FORMAT_1_FIELD not in fields:
        return fields.get(CHANGES.encode(), b"")
    stored = np.frombuffer(fields[_FORMAT_1_FIELD], np.uint8).reshape(-1, _FORMAT_1_BYTES)
    with_room_for_user = np.pad(stored, ((0, 0), (0, CHANGE["user"].itemsize)))
    changes = with_room_for_user.reshape(-1).view(CHANGE)
    changes["user"] = [user_number(f"{position.decode()} {n}") for n in range(len(changes))]
    return changes.tobytes()


def last_change_time(store: Store) -> float:
    """When the journal's last entry was added, in seconds on Redis's clock. It is 0 if there is no journal."""
    position = store.redis.get(store.keys.position) or b"0"
    milliseconds, _, _ = position.partition(b"-")
    return int(milliseconds) / 1000
