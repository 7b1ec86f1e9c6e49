"""Joining visitors' histories to their account's.

A merge moves nothing. Each id keeps the events that were sent under it, and a link (`links.py`). Whoever ranks or
trains reads the whole group of linked users, and joins their histories here. So late events, duplicates and an earlier
merge that arrives afterwards need no repair, and nothing has to be copied between shards.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from recsys_stream.errors import InputError
from recsys_stream.schema.arrays import Ints, Longs
from recsys_stream.schema.entry import take_entries
from recsys_stream.schema.interactions import Interactions, ranges, running_total
from recsys_stream.schema.kinds import Kind
from recsys_stream.schema.table import EventTable
from recsys_stream.state.history import NEVER_ERASED, Histories, histories_of, in_order
from recsys_stream.state.items import ItemIndex
from recsys_stream.state.linking import accounts_of, link
from recsys_stream.state.profiles import Profile

ReadHistories = Callable[[Sequence[str]], Histories]


def linked_ids(ids: Sequence[str], histories: Histories) -> list[str]:
    """Return the users whom these users' links name, and who are not among them."""
    if not histories.links:
        return []
    named = {user for links in histories.links.values() for user in (links.account, *links.visitors)}
    return sorted(named.difference(ids, [""]))


def with_visitors(events: EventTable) -> EventTable:
    """Return the table with the visitors of its merges added to `user_ids`."""
    if events.visitors is None:
        return events
    return with_users(events, sorted(set(events.visitors).difference(events.user_ids, [""])))


def with_users(events: EventTable, ids: Sequence[str]) -> EventTable:
    """Return the table with these users, who have no events in it, added to the end of `user_ids`."""
    return replace(events, user_ids=[*events.user_ids, *ids]) if ids else events


def read_groups(ids: Sequence[str], read: ReadHistories) -> tuple[Sequence[str], Histories]:
    """Return `ids` followed by everybody whom they are linked to, directly or not, and the histories of all those."""
    histories = read(ids)
    while more := linked_ids(ids, histories):
        ids = [*ids, *more]
        histories = read(ids)
    return ids, histories


def with_groups(events: EventTable, read: ReadHistories) -> tuple[EventTable, Histories]:
    """Return the table with whole groups in its `user_ids`, as merging needs, and those users' histories."""
    events = with_visitors(events)
    ids, histories = read_groups(events.user_ids, read)
    return with_users(events, ids[len(events.user_ids) :]), histories


def joined(ids: Sequence[str], histories: Histories, item_order: Ints) -> Histories:
    """Return histories in which each account has its visitors' events too, and the visitors have none.

    That is how statistics and training see them. `ids` must be whole groups. `item_order` is `ItemIndex.order`.
    """
    if not histories.links:
        return histories
    accounts = accounts_of(ids, histories.links)
    by_account = np.argsort(accounts, kind="stable")
    places = ranges(histories.starts[by_account], histories.starts[by_account + 1]).places
    lengths = np.bincount(accounts, np.diff(histories.starts), len(ids)).astype(np.int64)
    profiles: dict[int, Profile] = {}
    for user, profile in histories.profiles.items():
        account = int(accounts[user])
        profiles[account] = max(profile, profiles.get(account, profile))
    entries = take_entries(histories.entries, places)
    return in_order(Histories(running_total(lengths), entries, np.full(len(ids), NEVER_ERASED), profiles), item_order)


def as_served(ids: Sequence[str], histories: Histories, item_order: Ints, n_asked: int) -> Histories:
    """Return the joined histories of the first `n_asked` users. A visitor gets their account's."""
    if not histories.links:
        return histories
    accounts = accounts_of(ids, histories.links)[:n_asked]
    return replace(joined(ids, histories, item_order).of(accounts), accounts=account_ids(ids, accounts))


def account_ids(ids: Sequence[str], accounts: Longs) -> dict[int, str]:
    """Return the id of each merged visitor's account, by the visitor's position. `accounts` is from `accounts_of`."""
    return {user: ids[account] for user, account in enumerate(accounts.tolist()) if account != user}


def accounts_only(ids: Sequence[str], histories: Histories, item_order: Ints) -> Histories:
    """Return the joined histories of all users but merged visitors, to train on."""
    if not histories.links:
        return histories
    is_account = accounts_of(ids, histories.links) == np.arange(len(ids))
    return joined(ids, histories, item_order).of(np.flatnonzero(is_account))


def interactions_of(events: EventTable) -> tuple[Interactions, ItemIndex]:
    """Return what these events make from nothing, in the form that models train on, and their items.

    User n is `with_visitors(events).user_ids[n]`, and a merged visitor has no rows.
    """
    events = with_visitors(events)
    histories, items = histories_of(events)
    return joined(events.user_ids, histories, items.order).interactions(len(items)), items


def refused_merges(events: EventTable, before: Histories) -> dict[int, str]:
    """Return why merging the events into these histories refuses a merge, such as a cycle, by the merge's row."""
    if events.visitors is None:
        return {}
    erased = before.erased.copy()
    is_erasure = events.kinds == Kind.ERASE
    np.maximum.at(erased, events.users[is_erasure], events.times[is_erasure])
    return link(before.links, erased, events).refused


def check_merges(events: EventTable, before: Histories) -> None:
    """Raise `InputError` for the first merge that would be refused."""
    for row, reason in refused_merges(events, before).items():
        assert events.visitors is not None
        user = events.user_ids[events.users[row]]
        raise InputError(f"cannot merge {events.visitors[row][:40]!r} into {user[:40]!r}: {reason}")
