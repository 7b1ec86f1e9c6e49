"""`InMemorySystem`: the state behind a `Recommender`, and what changes it.

It holds what the streaming system keeps in Redis and in the model store. Arguments arrive here already checked.
"""

from collections.abc import Sequence
from typing import NamedTuple

from recsys_stream.errors import InputError
from recsys_stream.model.model import Model
from recsys_stream.params import Params
from recsys_stream.ranking.one_list import OneList
from recsys_stream.ranking.queries import QueryService
from recsys_stream.ranking.ranker import Ranker
from recsys_stream.ranking.space import UserSpace, user_vectors
from recsys_stream.schema.arrays import Records
from recsys_stream.schema.event import Event
from recsys_stream.schema.interactions import Interactions
from recsys_stream.schema.item import Item
from recsys_stream.schema.slots import Slots
from recsys_stream.schema.table import EventTable
from recsys_stream.state.accounts import as_served, check_merges, joined, read_groups, with_groups
from recsys_stream.state.catalogue import Catalogue
from recsys_stream.state.history import Histories, item_ids_of
from recsys_stream.state.items import ItemIndex
from recsys_stream.state.memory_store import MemoryStore
from recsys_stream.state.one_event import step_one
from recsys_stream.state.statistics.live import Statistics
from recsys_stream.state.step import step
from recsys_stream.training.cold_start import has_outgrown, with_item_map, with_user_map
from recsys_stream.training.variety import with_variety


class _LastUpdate(NamedTuple):
    """The users of the latest `apply` and their interactions, kept because their lists are often asked for next."""

    users: list[str]
    data: Interactions


class InMemorySystem:
    """One model with its item numbers, users' histories, live statistics and catalogue.

    The cold-start maps predict factors from descriptions and from profiles. Each is refitted once those have outgrown
    `size_at_item_map` or `size_at_user_map`.
    """

    ranker: Ranker
    queries: QueryService
    one_list: OneList

    def __init__(
        self,
        model: Model,
        statistics: Statistics,
        items: ItemIndex,
        store: MemoryStore,
        entries: Sequence[Item],
        slots: Slots,
        size_at_item_map: int = 0,
        size_at_user_map: int = 0,
    ) -> None:
        self.statistics = statistics
        self.items = items
        self.store = store
        self.catalogue = Catalogue(items)
        self.entries: dict[str, Item] = {}
        """The catalogue by id, in which form it can outlive this numbering of the items."""
        self.size_at_item_map = size_at_item_map
        self.size_at_user_map = size_at_user_map
        self._user_space = UserSpace(model)
        self._last_update: _LastUpdate | None = None
        self._serve(model, slots)
        self.update_catalogue(entries)

    def apply(self, table: EventTable, arrived: int, params: Params, *, one_by_one: bool) -> None:
        """Apply events, or none of them if a merge is refused. `arrived` and `one_by_one` are as for `MemoryStore`."""
        table, before = with_groups(table, self.store.histories)
        table = self.store.date(table, before, arrived, one_by_one=one_by_one)
        check_merges(table, before)
        self.items.extend(self.items.missing(item_ids_of(table)))
        histories, data, changes, order_lines = step(before, table, self.items, params)
        self._update_statistics(changes, order_lines)
        self._last_update = _LastUpdate(list(table.user_ids), data)
        self.store_histories(table.user_ids, histories)

    def apply_one(self, event: Event, arrived: int, params: Params) -> bool:
        """Apply an event by the shorter way of `step_one`, if that takes it. Returns whether it did."""
        if event.time > arrived or not self.store.is_ordinary(event.user):
            return False
        stepped = step_one(self.store.packed(event.user), event, self.items, params)
        if stepped is None:
            return False
        self._update_statistics(stepped.changes, stepped.order_lines)
        self._last_update = None
        self.store.put_packed(event.user, stepped.packed, arrived)
        return True

    def update_catalogue(self, updates: Sequence[Item]) -> None:
        """Apply updates, and refit the map from descriptions to factors if they have grown enough."""
        entries: dict[str, Item] = {}
        for update in updates:
            before = entries.get(update.item) or self.entries.get(update.item, Item(update.item))
            try:
                entries[update.item] = before.after(update)
            except InputError as error:
                raise InputError(f"item {update.item!r}: {error}") from None
        self.entries.update(entries)
        self.items.extend(self.items.missing(entries))
        self.statistics.grow(len(self.items))
        self.catalogue.apply(updates)
        descriptions = self.catalogue.descriptions
        if has_outgrown(self.size_at_item_map, descriptions.size):
            self.size_at_item_map = descriptions.size
            model = with_variety(with_item_map(self.ranker.model, descriptions), descriptions)
            self._serve(model, self.queries.rules.slots)

    def store_histories(self, users: Sequence[str], histories: Histories) -> None:
        """Store histories, and refit the map from profiles to factors if the profiles have grown enough."""
        self.store.put(users, histories)
        with_profile = self.store.with_profile
        if has_outgrown(self.size_at_user_map, len(with_profile)):
            self.size_at_user_map = len(with_profile)
            data = self.interactions_of(sorted(with_profile))
            self._serve(with_user_map(self.ranker.model, data), self.queries.rules.slots)

    def interactions_of(self, users: Sequence[str]) -> Interactions:
        """These users' histories in the form that the ranker reads."""
        if self._last_update is not None and self._last_update.users == users:
            return self._last_update.data
        ids, histories = read_groups(users, self.store.histories)
        return as_served(ids, histories, self.items.order, len(users)).interactions(len(self.items))

    def user_space(self) -> UserSpace:
        """All users' vectors. Only those with events since the last call are folded in again."""
        changed = list(self.store.changed)
        if changed:
            ids, histories = read_groups(changed, self.store.histories)
            data = joined(ids, histories, self.items.order).interactions(len(self.items))
            self._user_space.put(ids, user_vectors(self.ranker.model, data))
            self.store.changed.clear()
        return self._user_space

    def _update_statistics(self, changes: Records, order_lines: Records) -> None:
        self.statistics.orders.apply(order_lines)
        self.statistics.apply(changes, len(self.items))

    def _serve(self, model: Model, slots: Slots) -> None:
        """Answer with this model from now on."""
        self.ranker = Ranker(model, self.statistics, self.items, self.catalogue.descriptions)
        self.queries = QueryService(self.ranker, self.catalogue, slots)
        self.one_list = OneList(self.queries)
