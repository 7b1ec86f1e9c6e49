"""Histories: the only state that a user has.

A history keeps the latest entry for each item and type, and of those at most MAX_HISTORY: the oldest views, clicks and
interactions are dropped first. What it holds depends on which events happened, never on their order, batching or
duplication.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate, pairwise

import numpy as np

from recsys_stream.schema.arrays import Ints, Longs, Mask, Records
from recsys_stream.schema.attributes import NO_ATTRIBUTES
from recsys_stream.schema.interactions import Interactions, picked
from recsys_stream.schema.limits import MAX_HISTORY
from recsys_stream.schema.table import EventTable
from recsys_stream.state.history_kernels import Events, merge_entries, standing
from recsys_stream.state.items import ItemIndex
from recsys_stream.state.profiles import PROFILE, Profile, Profiles, later_than, merge_profiles

ENTRY = np.dtype([("time", "<i8"), ("item", "<i4"), ("rating", "<f4"), ("kind", "u1")])
NEVER_ERASED = -1


@dataclass(slots=True)  # Never changed, but not frozen: that makes it five times as slow to build.
class Histories:
    """User u owns `entries[starts[u]:starts[u + 1]]`, ordered by (time, item id, type).

    Events at or before `erased[u]` are dropped.
    """

    starts: Longs
    entries: Records
    erased: Longs
    profiles: Profiles = field(default_factory=dict)

    @classmethod
    def empty(cls, n_users: int) -> "Histories":
        return cls(np.zeros(n_users + 1, np.int64), np.zeros(0, ENTRY), np.full(n_users, NEVER_ERASED))

    @classmethod
    def unpack(cls, packed: Sequence[bytes | memoryview], erased: Sequence[int] | None = None) -> "Histories":
        size = ENTRY.itemsize
        starts = np.array([0, *accumulate([len(one) // size for one in packed])], np.int64)
        floors = np.full(len(packed), NEVER_ERASED) if erased is None else np.array(erased, np.int64)
        whole = cls(starts, np.frombuffer(bytearray().join(packed), ENTRY), floors)
        has_profiles = PROFILE in [one[-1] for one in packed if one]
        return whole._with_profiles_apart() if has_profiles else whole

    def pack(self) -> list[bytes]:
        """Each user's entries and profile as bytes."""
        whole = self.entries.tobytes()
        size = ENTRY.itemsize
        packed = [whole[first * size : end * size] for first, end in pairwise(self.starts.tolist())]
        for user, profile in self.profiles.items():
            packed[user] += profile.pack(ENTRY.itemsize)
        return packed

    def between(self, first: int, end: int) -> "Histories":
        """The users `first:end`, without copying their entries."""
        starts = self.starts[first : end + 1]
        profiles = picked(self.profiles, range(first, end))
        return Histories(starts - starts[0], self.entries[starts[0] : starts[-1]], self.erased[first:end], profiles)

    def erased_until(self, erased: Longs) -> "Histories":
        """Without each user's entries and profile at or before that time."""
        kept = self.entries["time"] > np.repeat(erased, np.diff(self.starts))
        return Histories(self._starts_of(kept), self.entries[kept], erased, later_than(erased, self.profiles))

    def interactions(self, n_items: int) -> Interactions:
        return Interactions(*standing(self.starts, self.entries, n_items), self.attributes())

    def attributes(self) -> dict[int, str]:
        if not self.profiles:
            return {}
        return {user: given for user, (_, given) in self.profiles.items() if given != NO_ATTRIBUTES}

    def after(self, events: EventTable, starts: Longs, entries: Records, erased: Longs) -> "Histories":
        """The same users, with the entries that merging the events gave."""
        profiles = merge_profiles(self.profiles, events)
        return Histories(starts, entries, erased, profiles and later_than(erased, profiles))

    def _with_profiles_apart(self) -> "Histories":
        kept = self.entries["kind"] != PROFILE
        starts = self._starts_of(kept)
        blocks = self.entries[~kept].tobytes()
        cuts = (self.starts - starts) * ENTRY.itemsize
        owners = np.flatnonzero(np.diff(cuts)).tolist()
        profiles = {user: Profile.unpack(blocks[cuts[user] : cuts[user + 1]], ENTRY.itemsize) for user in owners}
        return Histories(starts, self.entries[kept], self.erased, profiles)

    def _starts_of(self, kept: Mask) -> Longs:
        return np.concatenate([[0], np.cumsum(kept)])[self.starts]


def item_ids_of(events: EventTable) -> list[str]:
    """The ids that need a number. The empty id of an erase or profile event is none."""
    return list(filter(None, events.item_ids))


def merge(histories: Histories, events: EventTable, items: ItemIndex, limit: int = MAX_HISTORY) -> Histories:
    """The histories of `events.user_ids` after the events, whose items all have numbers."""
    return histories.after(events, *merge_entries(*to_merge(histories, events, items), limit))


def to_merge(
    histories: Histories, events: EventTable, items: ItemIndex
) -> tuple[Longs, Records, Longs, Events, Ints, Ints]:
    columns = events.users, events.items, events.kinds, events.ratings, events.times
    return histories.starts, histories.entries, histories.erased, columns, items.number(events.item_ids), items.order


def histories_of(events: EventTable) -> tuple[Histories, ItemIndex]:
    """The histories that these events make from nothing, with items numbered in order of id."""
    items = ItemIndex(sorted(item_ids_of(events)))
    return merge(Histories.empty(len(events.user_ids)), events, items), items


def interactions_of(events: EventTable) -> tuple[Interactions, ItemIndex]:
    histories, items = histories_of(events)
    return histories.interactions(len(items)), items
