"""What merge events and erasures do to the links between visitors and accounts (`links.py`).

A visitor's earliest merge wins. Erasing an account erases its visitors, and removes the links that were made until
then. All functions take whole *groups*: with each user, everybody whom they are linked to, directly or not.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from recsys_stream.schema.arrays import Longs
from recsys_stream.schema.table import EventTable
from recsys_stream.state.links import MERGE, NO_LINKS, Links, LinksByUser

# Each event of a user reads their whole group, so its size is limited. Both limits are judgements.
MAX_VISITORS = 500
MAX_MERGE_DEPTH = 8


class Linked(NamedTuple):
    """The links and the times of erasure after some events."""

    links: LinksByUser
    erased: Longs
    refused: dict[int, str]
    """Why a merge was refused, by its row among the events."""


def link(links: LinksByUser, erased: Longs, events: EventTable) -> Linked:
    """Apply the merges among `events`, and pass on the erasures. `erased` already includes those among `events`."""
    if events.visitors is None and _are_settled(events.user_ids, links, erased):
        return Linked(links, erased, refused={})
    groups = _Groups(events.user_ids, links, erased)
    refused = {}
    if events.visitors is not None:
        rows = np.flatnonzero(events.kinds == MERGE)
        accounts = [events.user_ids[user] for user in events.users[rows].tolist()]
        merges = zip(events.times[rows].tolist(), accounts, events.visitors[rows], rows.tolist(), strict=True)
        for time, account, visitor, row in sorted(merges):
            reason = groups.merge(visitor, account, time)
            if reason:
                refused[row] = reason
    groups.pass_on_erasures()
    return Linked(groups.consistent_links(), groups.erased, refused)


def accounts_of(ids: Sequence[str], links: LinksByUser) -> Longs:
    """Return, for each user, the position of the account at the end of their links. Without one, it is their own."""
    groups = _Groups(ids, links, np.zeros(0, np.int64))
    accounts = np.arange(len(ids))
    # An account's visitors share the rest of its chain, which is followed once.
    ends: dict[str, int] = {}
    for user, own in links.items():
        if own.account not in groups.positions:
            accounts[user] = groups.positions[ids[user]]
            continue
        if own.account not in ends:
            *_, ends[own.account] = groups.chain_from(groups.positions[own.account])
        accounts[user] = ends[own.account]
    return accounts


def _are_settled(ids: Sequence[str], links: LinksByUser, erased: Longs) -> bool:
    """Whether no linked user has been erased, and visitors and accounts agree on every link, as is usual."""
    as_visitors = {(ids[user], own.account, own.merged_at) for user, own in links.items() if own.account}
    as_listed = {(visitor, ids[user], time) for user, own in links.items() for visitor, time in own.visitors.items()}
    is_erased = erased[list(links)] >= 0
    return as_visitors == as_listed and not is_erased.any()


class _Groups:
    """Users' links while they are being changed. Users are positions in `ids`."""

    def __init__(self, ids: Sequence[str], links: LinksByUser, erased: Longs) -> None:
        self.ids = ids
        self.positions = {user: position for position, user in enumerate(ids)}
        self.links = dict(links)
        self.erased = erased.copy()

    def chain_from(self, user: int) -> Iterator[int]:
        """Yield the user, their account, that one's account, and so on.

        Two workers can close a cycle in different shards at once. Its smallest id then counts as the end.
        """
        chain = [user]
        while (account := self._account_of(chain[-1])) is not None:
            if account in chain:
                end = min(chain[chain.index(account) :], key=self.ids.__getitem__)
                return iter(chain[: chain.index(end) + 1])
            chain.append(account)
        return iter(chain)

    def merge(self, visitor_id: str, account_id: str, time: int) -> str | None:
        """Link the visitor to the account, unless an earlier merge stands. Returns the reason if it is refused."""
        visitor = self.positions[visitor_id]
        account = self.positions[account_id]
        own = self.links.get(visitor, NO_LINKS)
        if time <= self.erased[visitor]:
            return None
        if own.account and (own.merged_at, own.account) <= (time, account_id) and not self._ends_before(visitor, time):
            return None
        chain = list(self.chain_from(account))
        if visitor in chain:
            return "the merge would make a cycle: the user has already been merged into the visitor"
        if len(chain) + self._depth_below(visitor) > MAX_MERGE_DEPTH:
            return f"the merge would make a chain of more than {MAX_MERGE_DEPTH} merges"
        others = self.links.get(account, NO_LINKS)
        if visitor_id not in others.visitors and len(others.visitors) >= MAX_VISITORS:
            return f"the user already has {MAX_VISITORS} visitors merged into them, which is the limit"
        self.links[visitor] = replace(own, account=account_id, merged_at=time)
        self.links[account] = replace(others, visitors=others.visitors | {visitor_id: time})
        return None

    def pass_on_erasures(self) -> None:
        """Erase each visitor as far as any account that they lead to."""
        for user in self.links:
            self.erased[user] = max(self.erased[member] for member in self.chain_from(user))

    def consistent_links(self) -> LinksByUser:
        """Return the links without erased and outranked ones, and with each visitor in their account's list."""
        accounts = {}
        visitors: dict[int, dict[str, int]] = {}
        for user, own in self.links.items():
            own = own.after(int(self.erased[user]))
            listed = visitors.setdefault(user, {})
            for visitor_id, time in own.visitors.items():
                if self._may_stand(visitor_id, self.ids[user], time):
                    listed.setdefault(visitor_id, time)
            if own.account:
                accounts[user] = own
                if own.account in self.positions:
                    visitors.setdefault(self.positions[own.account], {})[self.ids[user]] = own.merged_at
        links = {user: replace(accounts.get(user, NO_LINKS), visitors=listed) for user, listed in visitors.items()}
        return {user: own for user, own in links.items() if own}

    def _account_of(self, user: int) -> int | None:
        return self.positions.get(self.links.get(user, NO_LINKS).account)

    def _ends_before(self, visitor: int, time: int) -> bool:
        """Whether an erasure before `time` removes the visitor's link. If so, it is passed on to the visitor now."""
        erased = max(self.erased[member] for member in self.chain_from(visitor))
        if not self.links[visitor].merged_at <= erased < time:
            return False
        self.erased[visitor] = erased
        return True

    def _depth_below(self, user: int) -> int:
        """The length of the longest chain of visitors that leads to the user, counted up to MAX_MERGE_DEPTH."""
        level = [user]
        for depth in range(MAX_MERGE_DEPTH):
            level = [visitor for account in level for visitor in self._visitors_of(account)]
            if not level:
                return depth
        return MAX_MERGE_DEPTH

    def _visitors_of(self, account: int) -> list[int]:
        listed = [self.positions.get(visitor) for visitor in self.links.get(account, NO_LINKS).visitors]
        return [visitor for visitor in listed if visitor is not None and self._account_of(visitor) == account]

    def _may_stand(self, visitor_id: str, account_id: str, time: int) -> bool:
        """Whether an account should go on listing a visitor. It does while the visitor's shard may yet confirm it."""
        visitor = self.positions.get(visitor_id)
        if visitor is None:
            return True
        own: Links = self.links.get(visitor, NO_LINKS).after(int(self.erased[visitor]))
        is_outranked = bool(own.account) and (own.merged_at, own.account) < (time, account_id)
        return time > self.erased[visitor] and not is_outranked
