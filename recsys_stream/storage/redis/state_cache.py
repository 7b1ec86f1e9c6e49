"""A process's own copy of the state that all users share: config, item numbers, catalogue and live item statistics.

Redis holds the statistics as a baseline, taken at the last snapshot, and a journal of the changes since. The journal is
a Redis Stream, and a position is the id of one of its entries. Every commit that changes shared state adds an entry,
and every read of users fetches the entries that are new. So the cache is always as recent as the histories read with
it.

An entry may have these fields:

    ids            the number of the first new item, and the new items' ids
    reassigned     other ids for existing numbers: those of removed items, and of new items that take their place
    items          catalogue updates, with `catalogue_version`
    quiet_since    if it can change no ranking, as when it only sets attributes: the position of the last that could
    user_changes   changes to the item statistics (see `journal`)
    order_lines    changes to orders. The process that wrote them may skip them, as a worker never reads orders
    baseline       the position of a new baseline

Each shard has a journal, and is read at an instant of its own. Apart from the two kinds of changes, only the home
shard's fields count.
"""

import io
from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any, TypeVar

import numpy as np

from recsys_stream.schema.arrays import Records
from recsys_stream.state.accounts import linked_ids
from recsys_stream.state.catalogue import Catalogue
from recsys_stream.state.items import VACANT, ItemIndex
from recsys_stream.state.statistics.live import Statistics
from recsys_stream.storage.redis.catalogue import CATALOGUE_VERSION, read_attribute_types, read_catalogue
from recsys_stream.storage.redis.commit import Commit, join_positions, split_position
from recsys_stream.storage.redis.config import MissingStateError, decode_config
from recsys_stream.storage.redis.connection import Store
from recsys_stream.storage.redis.journal import (
    CHANGE_FIELDS,
    CHANGES,
    ENTRIES_PER_PAGE,
    QUIET_SINCE,
    Entry,
    LostPlaceError,
    changes_of,
    entries_between,
    order_lines_in,
    updates_in,
)
from recsys_stream.storage.redis.layout import check_layout
from recsys_stream.storage.redis.numbering import (
    IDS_PER_PAGE,
    REASSIGNED,
    assignments_in,
    level_numbers,
    number_items,
    read_item_ids,
)
from recsys_stream.storage.redis.reading import Reading, read_shards
from recsys_stream.storage.redis.users import Users

Found = TypeVar("Found", bound=Users | None)

_ITEMS_PER_PAGE = 5000
"""A judgement: few round trips, and little memory."""
_ATTEMPTS = 5
"""How often a read starts again from the baseline. One attempt is lost if a snapshot trims the journal meanwhile."""


class StateCache:
    """The shared state as of one position of the journal. Not safe to share between threads without a lock.

    `config`, `items`, `catalogue` and `statistics` are the cached state. A read may replace any of them with a new
    object.
    """

    statistics: Statistics

    def __init__(self, store: Store) -> None:
        self.store = store
        self._stored_config = store.redis.get(store.keys.config)
        self.config = decode_config(self._stored_config)
        self._stamp = b""
        self._load()

    @property
    def position(self) -> bytes:
        """The last entry of each shard's journal that has been applied."""
        return join_positions(self._positions)

    @property
    def last_change(self) -> bytes:
        """The last of those entries that can have changed a ranking."""
        return join_positions(self._last_changes)

    def read(self, ids: Sequence[str] = (), counters: Sequence[str] = (), partitions: Sequence[str] = ()) -> Users:
        """Read these users, counts and partitions' offsets, and bring the cache up to the same instant."""
        for _ in range(_ATTEMPTS):
            reading = self._read_level(ids, counters, partitions)
            try:
                self._catch_up(reading.positions)
                return reading.users
            except LostPlaceError:
                self._load()
        raise MissingStateError("Redis has lost part of the journal: run `recsys-stream rebuild`")

    def read_groups(self, ids: Sequence[str]) -> Users:
        """`read` these users, followed by everybody whom merges have linked them to."""
        return _with_groups(ids, self.read)

    def read_if_current(self, ids: Sequence[str] = ()) -> Users | None:
        """`read_groups`, or None if the cache must catch up first. It changes nothing, so it is thread-safe."""
        return _with_groups(ids, self.read_without_catching_up)

    def read_without_catching_up(
        self, ids: Sequence[str], counters: Sequence[str] = (), partitions: Sequence[str] = ()
    ) -> Users | None:
        """`read`, or None if the cache must catch up first. It changes nothing, so it is thread-safe."""
        if self._applied_early:
            return None  # The journal is known to be ahead, so the read would be wasted.
        reading = read_shards(self.store, ids, counters, partitions)
        is_current = reading.stored_config == self._stored_config and reading.positions == self._positions
        return reading.users if is_current else None

    def expect_same_numbers(self, commit: Commit) -> None:
        """Let the commit through only if no item has got or lost a number since the last read."""
        commit.expect(self._stamp, "GET", self.store.keys.numbered)

    def number(self, ids: Sequence[str]) -> None:
        """Give a number to each of these items that has none. All processes agree on the numbers."""
        while new := self.items.missing(ids)[:IDS_PER_PAGE]:
            number_items(self.store, self.items, new, self.position, self._stamp)
            self.read()

    def send(self, commit: Commit, meanwhile: Callable[[], object] | None = None) -> None:
        """Send a commit with changes (`journal.write_changes`) that the caller has already applied to `statistics`."""
        for number, done in commit.send(self.position, meanwhile).items():
            fields = commit.on(self.store.shards[number]).entry.keys()
            if CHANGES not in fields:
                continue
            if done.undisturbed and fields <= CHANGE_FIELDS:
                self._positions[number] = done.position
                self._last_changes[number] = done.position
            else:
                # There are other entries or fields to apply. Catching up does that, and must skip these changes.
                self._applied_early.add((number, done.position))

    def _read_level(self, ids: Sequence[str], counters: Sequence[str], partitions: Sequence[str]) -> Reading:
        """Read until all shards agree on the items' numbers, and take over the config that came with that."""
        while True:
            reading = read_shards(self.store, ids, counters, partitions)
            if reading.stored_config != self._stored_config:
                self.config = decode_config(reading.stored_config)
                self._stored_config = reading.stored_config
            if not all(reading.positions):
                if self._shards_have_changed():
                    self._load()
                    continue
                raise MissingStateError("Redis has lost the journal: run `recsys-stream rebuild`")
            if len(set(reading.stamps)) == 1:
                self._stamp = reading.stamps[0]
                return reading
            level_numbers(self.store)

    def _shards_have_changed(self) -> bool:
        """Read the names of the shards again, and tell whether they are others now."""
        before = [shard.keys.prefix for shard in self.store.shards]
        self.store.forget_shards()
        return before != [shard.keys.prefix for shard in self.store.shards]

    def _load(self) -> None:
        """Read everything anew, starting from the baseline."""
        self.store.forget_shards()
        self._load_baseline()
        self.catalogue_version: bytes | None = self.store.redis.get(self.store.keys.catalogue_version)
        """While Redis has the same, the catalogue is up to date, whatever else has changed."""
        ids = read_item_ids(self.store)
        # Items and catalogue are ahead of the baseline. Replaying the journal over them ends in the same state.
        self.items = ItemIndex(ids)
        self.catalogue = Catalogue(self.items)
        self.catalogue.reset([number for number, item in enumerate(ids) if item == VACANT])
        self.catalogue.attributes.types.update(read_attribute_types(self.store))
        for first in range(0, len(ids), _ITEMS_PER_PAGE):
            self.catalogue.apply(read_catalogue(self.store, ids[first : first + _ITEMS_PER_PAGE]))
        self.statistics.grow(len(self.items))

    def _load_baseline(self) -> None:
        position, self.baseline = self.store.redis.hmget(self.store.keys.baseline, "position", "arrays")
        if position is None:
            raise MissingStateError("Redis has lost the item statistics: run `recsys-stream rebuild`")
        if len(split_position(position)) != len(self.store.shards):
            check_layout(self.store)
            raise MissingStateError("the system's shards have changed: start this part again")
        self._positions = split_position(position)
        self._last_changes = split_position(position)
        self._baseline_position: bytes = position
        self.statistics = unpack_statistics(self.baseline)
        self._applied_early: set[tuple[int, bytes]] = set()
        """The shards and positions of this process's own entries ahead of `position`, whose changes it already has."""

    def _rebase(self) -> None:
        """Start the statistics again from a new baseline. The journal after it is then applied once more."""
        reached = self.position
        self._load_baseline()
        if _order(self.position) > _order(reached):
            self._load()
        self.statistics.grow(len(self.items))

    def _catch_up(self, positions: list[bytes]) -> None:
        """Apply the journals up to these positions, or raise `LostPlaceError`."""
        if len(positions) != len(self._positions):
            raise LostPlaceError
        while self._positions != positions:
            entries = entries_between(self.store, self._positions, positions)
            while (page := list(islice(entries, ENTRIES_PER_PAGE))) and self._apply(page):
                pass

    def _apply(self, entries: list[Entry]) -> bool:
        """Apply entries in order. False if a new baseline has ended this early, and moved `position` back."""
        unapplied = []
        for entry in entries:
            self._positions[entry.shard] = entry.position
            if QUIET_SINCE.encode() not in entry.fields:
                self._last_changes[entry.shard] = entry.position
            if entry.shard == 0 and not self._apply_fields(entry.fields):
                return False
            if (entry.shard, entry.position) in self._applied_early:
                self._applied_early.remove((entry.shard, entry.position))
            else:
                unapplied.append(entry)
            self.statistics.orders.apply(order_lines_in(entry))
        self.statistics.grow(len(self.items))
        changes = changes_of(unapplied)
        if len(changes):
            self.statistics.apply(changes, max(len(self.items), self._items_named_by(changes)))
        return True

    def _apply_fields(self, fields: dict[bytes, bytes]) -> bool:
        """Apply all but the changes of an entry of the home shard. False if it brought a new baseline."""
        if b"baseline" in fields and _order(fields[b"baseline"]) > _order(self._baseline_position):
            self._rebase()
            return False
        if b"ids" in fields or REASSIGNED.encode() in fields:
            reassigned = self.items.assign(assignments_in(fields))
            if reassigned:
                self.catalogue.reset(reassigned)
        if b"items" in fields:
            # An entry that is applied once more may name an item that has since been removed.
            self.catalogue.apply([update for update in updates_in(fields) if update.item in self.items.numbers])
        self.catalogue_version = fields.get(CATALOGUE_VERSION.encode(), self.catalogue_version)
        return True

    def _items_named_by(self, changes: Records) -> int:
        """How many items these changes need. Another shard's may come a page before home's entry that numbers them."""
        if len(self._positions) == 1:
            return 0
        return int(max(changes["item"].max(), changes["company"].max())) + 1


def _with_groups(ids: Sequence[str], read: Callable[[Sequence[str]], Found]) -> Found:
    """Read these users again with those whom they are linked to, until there are no more, or `read` gives None."""
    users = read(ids)
    while users is not None and (more := linked_ids(users.ids, users.histories)):
        users = read([*users.ids, *more])
    return users


def pack_statistics(statistics: Statistics) -> bytes:
    """The statistics as the bytes of an `.npz` file, which is how Redis holds the baseline."""
    packed = io.BytesIO()
    arrays: dict[str, Any] = statistics.arrays()
    np.savez(packed, **arrays)
    return packed.getvalue()


def unpack_statistics(packed: bytes) -> Statistics:
    """The reverse of `pack_statistics`. No bytes stand for a system without events."""
    return Statistics.from_arrays(dict(np.load(io.BytesIO(packed)))) if packed else Statistics.empty()


def _order(position: bytes) -> tuple[int, ...]:
    """The home shard's part of a position as numbers, so that positions compare by age."""
    of_home, *_ = split_position(position)
    return tuple(map(int, of_home.split(b"-")))
