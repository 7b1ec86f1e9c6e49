"""Histories: the only state that a user has.

A history keeps the newest MAX_REPEATS entries for each item and type, and at most MAX_HISTORY in all: impressions are
dropped first, and then the oldest views, clicks and interactions. What it holds depends on which events happened, never
on their order, batching or duplication. Models do not read entries, but the `Interactions` that they reduce to.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise

import numpy as np

from recsys_stream.schema.arrays import Ints, Longs, Mask, Records, Words
from recsys_stream.schema.attributes import NO_ATTRIBUTES
from recsys_stream.schema.entry import ENTRY as ENTRY
from recsys_stream.schema.entry import MAX_REPEATS, label_hash, origin_hash, take_entries
from recsys_stream.schema.interactions import Interactions, first_at, ranges, running_total, select_users
from recsys_stream.schema.kinds import Kind
from recsys_stream.schema.limits import MAX_HISTORY
from recsys_stream.schema.table import EventTable
from recsys_stream.state.history_kernels import (
    UNBOUNDED,
    EventColumns,
    HistoryColumns,
    PlainEvents,
    merge_entries,
)
from recsys_stream.state.interaction_kernels import interaction_columns
from recsys_stream.state.items import ItemIndex
from recsys_stream.state.linking import link
from recsys_stream.state.links import MERGE, Links, LinksByUser, links_after
from recsys_stream.state.outcomes.settled import (
    SETTLED,
    Settled,
    SettledByUser,
    may_have_outcomes,
    settle,
    settle_removed,
    settled_after,
)
from recsys_stream.state.past import interactions_in
from recsys_stream.state.profiles import PROFILE, Profile, ProfilesByUser, merge_profiles, without_erased

NEVER_ERASED = -1
"""The time of erasure of a user who has never been erased."""

_NO_HASHES = np.zeros(0, np.uint32)


@dataclass(slots=True)  # Never changed, but not frozen: that makes it five times as slow to build.
class Histories:
    """The histories of some users, who are known here only by their position.

    User u owns `entries[starts[u]:starts[u + 1]]`, ordered by (time, item id, type). Their events at or before
    `erased[u]` are dropped, also those that arrive later.
    """

    starts: Longs
    entries: Records
    erased: Longs
    profiles: ProfilesByUser = field(default_factory=dict)
    links: LinksByUser = field(default_factory=dict)
    """Who was merged into whom. `accounts.py` joins the histories of linked users."""
    settled: SettledByUser = field(default_factory=dict)
    """The outcomes of the entries that have been dropped."""
    accounts: Mapping[int, str] = field(default_factory=dict)
    """Only in what `accounts.as_served` returns: each merged visitor's account."""

    @classmethod
    def empty(cls, n_users: int) -> "Histories":
        """Return the histories of so many users who have no events."""
        return cls(np.zeros(n_users + 1, np.int64), np.zeros(0, ENTRY), np.full(n_users, NEVER_ERASED))

    @classmethod
    def unpack(cls, packed: Sequence[bytes | memoryview], erased: Sequence[int] | None = None) -> "Histories":
        """Read what `pack` returned. The times of erasure are stored apart, and by default there are none."""
        size = ENTRY.itemsize
        lengths = [len(history) // size for history in packed]
        starts = np.array([0, *accumulate(lengths)], np.int64)
        entries = np.frombuffer(bytearray().join(packed), ENTRY)
        erased_at = np.full(len(packed), NEVER_ERASED) if erased is None else np.array(erased, np.int64)
        histories = cls(starts, entries, erased_at)
        # What is not an entry is packed last, and its last byte is its type.
        last_kind = max([history[-1] for history in packed if history], default=0)
        return histories._with_blocks_apart() if last_kind >= PROFILE else histories

    def pack(self) -> list[bytes]:
        """Return each user's entries, profile, links and settled outcomes as bytes, which is how they are stored."""
        whole = self.entries.tobytes()
        size = ENTRY.itemsize
        packed = [whole[first * size : end * size] for first, end in pairwise(self.starts.tolist())]
        for user, profile in self.profiles.items():
            packed[user] += profile.pack(size)
        for user, links in self.links.items():
            packed[user] += links.pack()
        for user, settled in self.settled.items():
            packed[user] += settled.pack()
        return packed

    def between(self, first: int, end: int) -> "Histories":
        """Return the users `first:end`, without copying their entries."""
        starts = self.starts[first : end + 1]
        profiles = select_users(self.profiles, range(first, end))
        links = select_users(self.links, range(first, end))
        settled = select_users(self.settled, range(first, end))
        entries = self.entries[starts[0] : starts[-1]]
        return Histories(starts - starts[0], entries, self.erased[first:end], profiles, links, settled)

    def of(self, users: Longs) -> "Histories":
        """Return only these users, in this order."""
        starts, places = ranges(self.starts[users], self.starts[users + 1])
        profiles = select_users(self.profiles, users.tolist())
        links = select_users(self.links, users.tolist())
        settled = select_users(self.settled, users.tolist())
        return Histories(starts, take_entries(self.entries, places), self.erased[users], profiles, links, settled)

    def erased_until(self, erased: Longs) -> "Histories":
        """Return the histories without all that each user has at or before their time in `erased`."""
        kept = self.entries["time"] > np.repeat(erased, np.diff(self.starts))
        profiles = without_erased(self.profiles, erased)
        links = links_after(self.links, erased)
        settled = settled_after(self.settled, erased)
        return Histories(self._starts_of(kept), self.entries[kept], erased, profiles, links, settled)

    def without_items(self, numbers: Ints) -> "Histories":
        """Return the histories without their entries on these items, whose outcomes are settled."""
        is_kept = ~np.isin(self.entries["item"], numbers)
        kept = HistoryColumns(self._starts_of(is_kept), take_entries(self.entries, is_kept), self.erased)
        settled = self.settled
        if may_have_outcomes(self.entries):
            settled = settle_removed(settled, HistoryColumns(self.starts, self.entries, self.erased), kept)
        return replace(self, starts=kept.starts, entries=kept.entries, settled=settled)

    def interactions(self, n_items: int) -> Interactions:
        """Reduce the entries to one row for each user and item. All item numbers must be below `n_items`."""
        rows, entries = interaction_columns(self.starts, self.entries, n_items)
        return Interactions(*rows, self.attributes(), *entries, self.accounts)

    def attributes(self) -> dict[int, str]:
        """Return the attributes, as JSON, of the users who have some."""
        if not self.profiles:
            return {}
        return {
            user: profile.attributes for user, profile in self.profiles.items() if profile.attributes != NO_ATTRIBUTES
        }

    def after(
        self, events: EventTable, items: ItemIndex, starts: Longs, entries: Records, erased: Longs
    ) -> "Histories":
        """Return the histories after the events, given what `merge_entries` made of the entries alone."""
        profiles = merge_profiles(self.profiles, events)
        if profiles:
            profiles = without_erased(profiles, erased)
        merged = Histories(starts, entries, erased, profiles)
        if self.settled or (len(entries) >= MAX_REPEATS and may_have_outcomes(entries)):
            merged.settled = self._settled_after(events, items, HistoryColumns(starts, entries, erased))
        if not self.links and events.visitors is None:
            return merged
        linked = link(self.links, erased, events)
        if (linked.erased != erased).any():
            merged = merged.erased_until(linked.erased)
        return replace(merged, links=linked.links)

    def _settled_after(self, events: EventTable, items: ItemIndex, kept: HistoryColumns) -> SettledByUser:
        """Return the settled outcomes with those of the entries that merging the events has dropped."""
        settled = settled_after(self.settled, kept.erased)
        n_offered = len(self.entries) + len(events)
        if events.recommendations is not None:
            n_offered += int(np.count_nonzero(events.recommendations[events.kinds < Kind.RETRACT]))
        if len(kept.entries) == n_offered:
            return settled
        return settle(settled, _merged_columns(self, events, items, UNBOUNDED), kept)

    def _with_blocks_apart(self) -> "Histories":
        """Move what is packed after the entries, which `unpack` has read as if it were entries, to its fields."""
        size = ENTRY.itemsize
        profiles = {user: Profile.unpack(blocks, size) for user, blocks in self._blocks_of(PROFILE).items()}
        links = {user: Links.unpack(blocks) for user, blocks in self._blocks_of(MERGE).items()}
        settled = {user: Settled.unpack(blocks) for user, blocks in self._blocks_of(SETTLED).items()}
        is_entry = self.entries["kind"] < PROFILE
        entries = take_entries(self.entries, is_entry)
        return Histories(self._starts_of(is_entry), entries, self.erased, profiles, links, settled)

    def _blocks_of(self, kind: int) -> dict[int, bytes]:
        """Return the entries of this type as bytes, for each user who has some."""
        is_block = self.entries["kind"] == kind
        packed = take_entries(self.entries, is_block).tobytes()
        cuts = self._starts_of(is_block) * ENTRY.itemsize
        return {user: packed[cuts[user] : cuts[user + 1]] for user in np.flatnonzero(np.diff(cuts)).tolist()}

    def _starts_of(self, kept: Mask) -> Longs:
        """Return the `starts` that go with `entries[kept]`."""
        return running_total(kept)[self.starts]


def item_ids_of(events: EventTable) -> list[str]:
    """Return the item ids that need a number: all but the empty id of erase and profile events."""
    return list(filter(None, events.item_ids))


def event_columns(events: EventTable) -> PlainEvents:
    """Return the fields of `EventColumns`, in which the kernels take events."""
    ratings = events.ratings if events.values is None else events.ratings + events.values
    orders = _hashes(events.orders, label_hash)
    origins = _hashes(events.recommendations, origin_hash)
    return events.users, events.items, events.kinds, ratings, events.times, orders, origins


def _hashes(texts: Records | None, hash_of: Callable[[str], int]) -> Words:
    if texts is None:
        return _NO_HASHES
    hashes = {text: hash_of(text) for text in set(texts)}
    return np.fromiter(map(hashes.__getitem__, texts), np.uint32, len(texts))


def merge(histories: Histories, events: EventTable, items: ItemIndex, limit: int = MAX_HISTORY) -> Histories:
    """Return the histories of `events.user_ids` after the events, whose items all have numbers.

    The users must be whole groups (`accounts.with_groups`). Where live item statistics must follow, use `step.step`,
    which also returns the changes.
    """
    return histories.after(events, items, *_merged_columns(histories, events, items, limit))


def _merged_columns(histories: Histories, events: EventTable, items: ItemIndex, limit: int) -> HistoryColumns:
    return merge_entries(
        HistoryColumns(histories.starts, histories.entries, histories.erased),
        EventColumns(*event_columns(events)),
        items.number(events.item_ids),
        items.order,
        limit,
    )


def in_order(histories: Histories, item_order: Ints) -> Histories:
    """Sort each user's entries, and keep what a history keeps. `item_order` is `ItemIndex.order`."""
    merged = merge_entries(
        HistoryColumns(histories.starts, histories.entries, histories.erased),
        EventColumns(*event_columns(EventTable.of([]))),
        np.zeros(0, np.int32),
        item_order,
        MAX_HISTORY,
    )
    return replace(histories, starts=merged.starts, entries=merged.entries)


def histories_of(events: EventTable) -> tuple[Histories, ItemIndex]:
    """Return the histories that these events make from nothing, and their items, numbered in order of id.

    The visitors of merges must be among `events.user_ids` (`accounts.with_visitors`).
    """
    items = ItemIndex(sorted(item_ids_of(events)))
    return merge(Histories.empty(len(events.user_ids)), events, items), items


def interactions_before(data: Interactions, users: Longs, times: Longs, most_events: int = MAX_HISTORY) -> Interactions:
    """Return interactions whose user n is the user `users[n]` of `data`, as they were strictly before `times[n]`.

    Each keeps at most their newest `most_events` events. An event that was withdrawn or replaced later is not there.
    """
    firsts = data.event_starts[users]
    ends = first_at(data.events["time"], firsts, data.event_starts[users + 1], times)
    earlier = ranges(np.maximum(firsts, ends - most_events), ends)
    then = interactions_in(earlier.starts, take_entries(data.events, earlier.places))

    firsts = data.impression_starts[users]
    shown = ranges(firsts, first_at(data.impressions["time"], firsts, data.impression_starts[users + 1], times))
    return replace(
        then,
        attributes=select_users(data.attributes, users.tolist()),
        impression_starts=shown.starts,
        impressions=take_entries(data.impressions, shown.places),
    )
