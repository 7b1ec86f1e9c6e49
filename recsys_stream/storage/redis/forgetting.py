"""Forgetting the users who have been idle for too long, each together with the visitors that were merged into them.

Unlike an erasure, this leaves no marker in Redis. So a later event starts the user afresh, whatever its date.
`jobs.recovery.forgotten` keeps an undo or a restore from bringing them back.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import compress

import numpy as np

from recsys_stream.schema.arrays import Ints, Longs, Mask
from recsys_stream.state.accounts import read_groups
from recsys_stream.state.history import Histories
from recsys_stream.state.items import ItemIndex
from recsys_stream.state.last_active import last_active
from recsys_stream.state.linking import accounts_of
from recsys_stream.storage.redis.commit import Commit, ConflictError, join_positions
from recsys_stream.storage.redis.config import Config
from recsys_stream.storage.redis.connection import Store
from recsys_stream.storage.redis.counts import set_counts
from recsys_stream.storage.redis.numbering import read_item_ids
from recsys_stream.storage.redis.outcomes import write_outcomes
from recsys_stream.storage.redis.reading import read_shards
from recsys_stream.storage.redis.user_registry import user_pages
from recsys_stream.storage.redis.users import drop_lists, drop_take_up, read_histories, write_histories

LAST_RUN = "forgot_at"
"""The count that holds when idle users were last looked for, in seconds on Redis's clock."""
_FIRST_REAL_TIME = 10**13
"""Times before this one, in April 1970, are the row numbers of files that had no times. They tell no age."""
_PAGE = 500
"""Users in one transaction, not counting those who are linked to them. A judgement."""
_ATTEMPTS = 3
"""How often a page is tried while workers get ahead of it. What is left then waits for the next snapshot."""


def idle_users(store: Store, before: int) -> list[str]:
    """The users in whose group nobody has been active since the time `before`."""
    return list(dict.fromkeys(user for page in user_pages(store) for user in _idle_among(store, page, before)))


def forget_users(store: Store, config: Config, users: Sequence[str], before: int) -> list[str]:
    """Forget those of `idle_users` who are still idle, and return them."""
    item_order = ItemIndex(read_item_ids(store)).order
    forgotten = []
    for first in range(0, len(users), _PAGE):
        for _ in range(_ATTEMPTS):
            with suppress(ConflictError):
                idle = _idle_among(store, users[first : first + _PAGE], before)
                _forget(store, config, idle, before, item_order)
                forgotten += idle
                break
    set_counts(store, {LAST_RUN: int(store.clock())})
    return forgotten


def _idle_among(store: Store, users: Sequence[str], before: int) -> list[str]:
    """These users and those linked to them, as far as nobody in their group has been active since `before`."""
    ids, histories = read_groups(users, partial(read_histories, store))
    accounts = accounts_of(ids, histories.links)
    of_group = np.zeros(len(ids), np.int64)
    np.maximum.at(of_group, accounts, last_active(histories))
    return list(compress(ids, _is_idle(of_group[accounts], before)))


def _is_idle(times: Longs, before: int) -> Mask:
    return (times >= _FIRST_REAL_TIME) & (times < before)


def _forget(store: Store, config: Config, ids: Sequence[str], before: int, item_order: Ints) -> None:
    """Delete all that the shards hold of these whole groups. Raises `ConflictError` if one has just been active."""
    if not ids:
        return
    reading = read_shards(store, ids)
    users = reading.users
    has_new_item = users.histories.entries["item"].max(initial=-1) >= len(item_order)
    if has_new_item or last_active(users.histories).max() >= before:
        raise ConflictError
    nothing = replace(Histories.empty(len(ids)), erased=users.histories.erased)
    commit = Commit(store)
    users.guard(commit)
    write_histories(commit, users, nothing)
    write_outcomes(commit, config, ids, users.histories, nothing, item_order)
    drop_lists(commit, ids)
    for user in ids:
        drop_take_up(commit.of(user), user)
    for shard, _ in store.divide(ids):
        # A worker checks the versions of its histories only if the journal has moved.
        commit.on(shard).entry["forgotten"] = b""
    commit.send(join_positions(reading.positions))
