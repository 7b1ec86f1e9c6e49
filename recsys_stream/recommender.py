"""`Recommender`: the whole recommender in one process, with no servers.

It trains, applies events and ranks with the same code as the streaming system, and keeps in memory what that system
keeps in Redis. So it gives the same lists, and serves for notebooks, tests and batch jobs.
"""

import logging
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Self, Unpack

import numpy as np

from recsys_stream.datasets.account import Account, Overlap
from recsys_stream.datasets.coerce import is_table, lone_event, read_if_table, table_from
from recsys_stream.datasets.options import DEFAULT_OPTIONS, FileOptions
from recsys_stream.errors import InputError
from recsys_stream.in_memory import InMemorySystem
from recsys_stream.model.model import Model
from recsys_stream.params import Params
from recsys_stream.ranking.explanation import CAUSES, Explained
from recsys_stream.ranking.nearest import ItemMetric, Metric
from recsys_stream.ranking.queries import Recommendation
from recsys_stream.ranking.rules.slots import check_slot, check_slots
from recsys_stream.ranking.space import Neighbour
from recsys_stream.schema.arguments import Ids, id_from, ids_from, items_from, plain
from recsys_stream.schema.arrays import Doubles
from recsys_stream.schema.event import SECOND, now, parse_time
from recsys_stream.schema.item import Item, deletion
from recsys_stream.schema.kinds import Kind
from recsys_stream.schema.progress import Progress, silent
from recsys_stream.schema.query import DEFAULT_SLOT, Page, Query, Seen, whole_number
from recsys_stream.schema.scale import Scale
from recsys_stream.schema.slots import Slot, slots_from
from recsys_stream.schema.table import EventTable
from recsys_stream.settings import read_slots, with_slots
from recsys_stream.state.accounts import (
    accounts_only,
    check_merges,
    with_visitors,
)
from recsys_stream.state.event_types import types_of
from recsys_stream.state.history import Histories, histories_of
from recsys_stream.state.items import ItemIndex
from recsys_stream.state.memory_store import MemoryStore
from recsys_stream.state.orders.index import OrderIndex
from recsys_stream.state.statistics.live import Statistics
from recsys_stream.training.train import train

__all__ = ["Explained", "Neighbour", "Recommendation", "Recommender"]

_DEFAULT_PARAMS = Params()

GivenSlots = Mapping[str, Any] | str | PathLike[str]
"""Each slot's table by its name, such as `{"home": {"max_per": {"brand": 2}}}`, or the path of a settings file."""


class Recommender:
    """Fit on past events, feed it new ones, and ask for lists and ratings.

    >>> rec = Recommender().fit([{"user": "ann", "item": "tea"}, {"user": "bob", "item": "jam"}])
    >>> [r.item for r in rec.recommend("ann")]
    ['jam']

    Every call that returns a list takes the same keywords: `k` items after the first `offset`, in any of the categories
    in `category`, without the items in `exclude`, and that meet the condition `filter`, such as `"price < 20"`. `seen`
    says which of the user's own items may be listed: auto, exclude, allow or only. `max_per={"brand": 2}` caps the
    items of one brand, and `slot` names one of `slots`, which are given as for `set_slots` or else in `params`.

    `scale` is the range of ratings, such as `(1, 5)`. Unset, `fit` infers it. Not safe to share between threads.
    """

    def __init__(
        self,
        params: Params = _DEFAULT_PARAMS,
        scale: Scale | tuple[float, float] | None = None,
        *,
        slots: GivenSlots | None = None,
    ) -> None:
        self.params = params
        self._keep_slots(_slots_in(params.slots if slots is None else slots))
        self._given_scale = Scale(*scale) if isinstance(scale, tuple) else scale
        self.scale = self._given_scale
        self.skipped = 0
        """How many events that were given as dicts have been left out for a negative quantity."""
        self.last_read: Account | None = None
        """How the latest file or DataFrame was read: its columns, what was left out, and how many ids were known."""
        self._system = InMemorySystem(
            Model.untrained(params), Statistics.empty(), ItemIndex(), MemoryStore(), [], self._slots
        )

    @classmethod
    def of(cls, model: Model, item_ids: Sequence[str], scale: Scale | None = None) -> Self:
        """Serve a model that was made elsewhere, whose item n is `item_ids[n]`. No user has a history yet."""
        recommender = cls(model.params, scale)
        recommender._reset(model, Statistics.empty(), ItemIndex(item_ids), MemoryStore())
        return recommender

    @classmethod
    def load(cls, folder: str | PathLike[str]) -> Self:
        """Read what `save` wrote. The result gives the same answers, and takes `update` from there on."""
        from recsys_stream.storage.artifacts.saved import load_recommender

        model, snapshot, statistics, kept = load_recommender(Path(folder).expanduser())
        recommender = cls(kept.params, kept.scale if kept.has_given_scale else None)
        recommender.scale = kept.scale
        store = MemoryStore.of(snapshot)
        store.next_arrival = kept.next_arrival
        items = ItemIndex(snapshot.item_ids)
        recommender._system = InMemorySystem(
            model,
            statistics,
            items,
            store,
            snapshot.catalogue,
            recommender._slots,
            kept.size_at_item_map,
            kept.size_at_user_map,
        )
        return recommender

    def save(self, folder: str | PathLike[str]) -> None:
        """Write the model, the histories and the catalogue into a folder, in place of an earlier save there."""
        from recsys_stream.storage.artifacts.saved import Bookkeeping, Saved, save_recommender

        snapshot = replace(
            self._system.store.snapshot(),
            taken_at=now() / SECOND,
            item_ids=list(self._system.items.ids),
            catalogue=list(self._system.entries.values()),
        )
        kept = Bookkeeping(
            params=self.params,
            scale=self.scale,
            has_given_scale=self._given_scale is not None,
            next_arrival=self._system.store.next_arrival,
            size_at_item_map=self._system.size_at_item_map,
            size_at_user_map=self._system.size_at_user_map,
        )
        save_recommender(Path(folder).expanduser(), Saved(self.model, snapshot, self._system.statistics, kept))

    @property
    def model(self) -> Model:
        """The model that answers now. Before `fit` it is an untrained one, which ranks by popularity."""
        return self._system.ranker.model

    def fit(self, events: Any, options: FileOptions = DEFAULT_OPTIONS, progress: Progress = silent) -> Self:
        """Train on a file's path, a DataFrame or a list of events. Earlier events are forgotten."""
        arrived = max(now(), self._system.store.next_arrival)
        table = self._without_deleted(self._table_of(events, options, self._given_scale, arrived))
        table = with_visitors(table).by_user_id()
        if not (table.kinds < Kind.RETRACT).any():
            raise InputError("there are no events to fit")
        store = MemoryStore()
        no_histories = Histories.empty(len(table.user_ids))
        table = store.date(table, no_histories, arrived, one_by_one=_arrive_one_by_one(events))
        check_merges(table, no_histories)
        histories, items = histories_of(table)
        data = accounts_only(table.user_ids, histories, items.order).interactions(len(items))
        model = train(data, items, self.params, progress)
        statistics = Statistics.of(data, items, self.params)
        statistics.orders = OrderIndex.of(data)
        self.scale = self._given_scale or table.inferred_scale()
        self._reset(model, statistics, items, store)
        self._system.store_histories(table.user_ids, histories)
        return self

    def update(self, events: Any, options: FileOptions = DEFAULT_OPTIONS) -> None:
        """Apply new events, given as for `fit`, without retraining. If one is bad, none is applied."""
        arrived = max(now(), self._system.store.next_arrival)
        event = lone_event(events, self.scale, arrived, types_of(self.params))
        if event is None or not self._system.apply_one(event, arrived, self.params):
            table = self._table_of(events, options, self.scale, arrived)
            self._system.apply(table, arrived, self.params, one_by_one=_arrive_one_by_one(events))

    def update_items(self, updates: Any, options: FileOptions = DEFAULT_OPTIONS) -> None:
        """Change the catalogue, from a file's path, a DataFrame or dicts such as `{"item": "i9", "hidden": True}`.

        Fields that are left out keep their value. The catalogue outlives `fit`.
        """
        if is_table(updates):
            from recsys_stream.datasets import read_catalogue

            catalogue = read_catalogue(updates, options, self._system.items.numbers)
            self._note_read(catalogue, warn_of="item")
            titles = {entry.item: entry.title for entry in self._system.entries.values() if entry.title}
            updates = catalogue.updates(titles)
        self._system.update_catalogue(items_from(updates))

    def delete_items(self, items: Ids) -> None:
        """Delete items. They are in no list from now on, and the next `fit` leaves out their events."""
        self._system.update_catalogue([deletion(item) for item in ids_from(items, "item")])

    def items(self, items: Ids) -> list[Item]:
        """What the catalogue says of these items."""
        return [self._system.entries.get(item, Item(item)) for item in ids_from(items, "item")]

    def update_users(self, users: Any, options: FileOptions = DEFAULT_OPTIONS) -> None:
        """Set users' attributes from a file's path or a DataFrame: a column for the user, and one for each attribute.

        For single users, pass `update` an event of type profile. Like all events, profiles do not outlive `fit`.
        """
        from recsys_stream.datasets import read_users

        read = read_users(users, options)
        self._note_read(read, warn_of="user")
        self.update(read.events)

    def set_slots(self, slots: GivenSlots) -> None:
        """Replace all slots. If one is bad, or names an attribute that the catalogue lacks, nothing changes."""
        checked = _slots_in(slots)
        check_slots(checked, self._system.catalogue)
        self._keep_slots(checked)
        self._system.queries.rules.slots = checked

    def recommend(self, user: str | int, k: int = 10, **page: Unpack[Page]) -> list[Recommendation]:
        """The user's items, best first. An unknown user gets the trending list."""
        user = id_from(user, "user")
        system = self._system
        listed = None if page else system.one_list.of(system.store.packed(user), whole_number(k, "k", at_least=1))
        return listed or system.queries.lists(system.interactions_of([user]), self._query(k, page), [user])[0]

    def recommend_many(self, users: Ids, k: int = 10, **page: Unpack[Page]) -> list[list[Recommendation]]:
        """What `recommend` gives each of these users, in their order. Ranking them together is faster."""
        ids = ids_from(users, "user")
        return self._system.queries.lists(self._system.interactions_of(ids), self._query(k, page), ids)

    def recommend_guest(self, items: Ids, k: int = 10, **page: Unpack[Page]) -> list[Recommendation]:
        """The list for someone who has just chosen these items. Nothing is stored."""
        data = self._system.queries.guest_history(ids_from(items, "item"))
        return self._system.queries.lists(data, self._system.queries.for_guest(self._query(k, page)))[0]

    def together(self, items: Ids, k: int = 10, **page: Unpack[Page]) -> list[Recommendation]:
        """What is bought in one order with these items. Where no order tells, it is the guest list for them."""
        listed, _ = self._system.queries.together(ids_from(items, "item"), self._query(k, page))
        return listed

    def trending(self, k: int = 10, **page: Unpack[Page]) -> list[Recommendation]:
        """What is popular now: the list for someone with no history."""
        return self.recommend_guest((), k, **page)

    def onboarding(self, k: int = 10, **page: Unpack[Page]) -> list[Recommendation]:
        """Well-known, varied items that tell the most about a new user."""
        return self._system.queries.onboarding(self._query(k, page))

    def rank(
        self,
        user: str | int,
        items: Ids,
        *,
        seen: Seen | None = None,
        filter: str | None = None,
        max_per: Mapping[str, int] | None = None,
        slot: str | None = None,
    ) -> list[Recommendation]:
        """Your own candidates in the user's order. Seen items stay by default, hidden go, unknown come last."""
        data = self._system.interactions_of([id_from(user, "user")])
        query = Query.of(1, seen=seen, filter=filter, max_per=max_per, slot=slot)
        return self._system.queries.rank(data, ids_from(items, "item"), query)

    def explain(
        self, user: str | int, listed: Iterable[Recommendation], because: int = CAUSES, **page: Unpack[Page]
    ) -> list[Explained]:
        """Split the scores that `recommend` or `rank` gave this user with these keywords, such as `slot`.

        Each names at most `because` history items.
        """
        user = id_from(user, "user")
        n_causes = whole_number(because, "because", at_least=0)
        query = Query.of(1, **page)
        data = self._system.interactions_of([user])
        return list(self._system.queries.explain(data, list(listed), n_causes, query, user))

    def similar_items(
        self, item: str | int, k: int = 10, metric: ItemMetric = "weighted", **page: Unpack[Page]
    ) -> list[Recommendation]:
        """The nearest items. An item that has no vector yet has none.

        The score is the cosine, "weighted" by how much recent evidence the neighbour has, the plain "cosine", or the
        squared "distance".
        """
        return self._system.queries.similar(id_from(item, "item"), self._query(k, page), metric)

    def similar_users(self, user: str | int, k: int = 10, metric: Metric = "cosine") -> list[Neighbour]:
        """The nearest users. Only those with events since the last call are folded in again."""
        return self._system.user_space().near(id_from(user, "user"), whole_number(k, "k", at_least=1), metric)

    def predict(self, users: Iterable[Any], items: Iterable[Any], timestamps: Iterable[Any] | None = None) -> Doubles:
        """The rating that `users[n]` would give `items[n]`, at `timestamps[n]` or else now."""
        if isinstance(users, str) or isinstance(items, str):
            raise InputError("predict takes a list of users and a list of items, not single ids")
        # Each distinct user is folded in once, however many pairs name them.
        positions: dict[str, int] = {}
        user_numbers = [positions.setdefault(id_from(user, "user"), len(positions)) for user in users]
        item_numbers = self._system.items.number(id_from(item, "item") for item in items)
        if timestamps is None:
            times = [now()] * len(user_numbers)
        else:
            times = [parse_time(plain(timestamp)) for timestamp in timestamps]
        if not len(user_numbers) == len(item_numbers) == len(times):
            raise InputError("users, items and timestamps must be equally long")
        data = self._system.interactions_of(list(positions))
        return self._system.ranker.predict(
            data, np.array(user_numbers, np.int32), item_numbers, np.array(times, np.int64), self.scale
        )

    def _table_of(self, events: Any, options: FileOptions, scale: Scale | None, arrived: int) -> EventTable:
        """Events in any form as a table. Order lines also give titles to the items that have none."""
        types = types_of(self.params)
        read = read_if_table(events, options, scale, types)
        if read is None:
            table, skipped = table_from(events, options, scale, arrived, types)
            self.skipped += skipped
            return table
        self._note_read(read)
        untitled = [entry.item for entry in self.items(list(read.titles)) if not (entry.title or entry.deleted)]
        if untitled:
            self._system.update_catalogue([Item(item, read.titles[item]) for item in untitled])
        return read.events

    def _note_read(self, read: Account, warn_of: str = "") -> None:
        """Keep and log the account of a read. Warn if none of its ids of the kind `warn_of` is known."""
        users = Overlap.of("user", read.user_ids, self._system.store.users)
        self.last_read = read.with_known(users, Overlap.of("item", read.item_ids, self._system.items.numbers))
        logging.getLogger(__name__).info("%s: %s", read.source, " ".join(self.last_read.describe()))
        for overlap in self.last_read.known:
            if overlap.noun == warn_of and overlap.warning:
                warnings.warn(f"{read.source}: {overlap.warning}", stacklevel=3)

    def _query(self, k: int, page: Page) -> Query:
        """The checked query of a call. A default slot that does not fit the catalogue is refused like a named one."""
        query = Query.of(k, **page).checked()
        if query.slot is None and DEFAULT_SLOT in self._slots:
            check_slot(DEFAULT_SLOT, self._slots[DEFAULT_SLOT], self._system.catalogue)
        return query

    def _keep_slots(self, slots: dict[str, Slot]) -> None:
        """Hold these slots, and put them into `params`, with which they are saved."""
        self._slots = slots
        self.params = with_slots(self.params, slots)

    def _without_deleted(self, table: EventTable) -> EventTable:
        """The events that are not on a deleted item."""
        entries = self._system.entries
        deleted = [n for n, item in enumerate(table.item_ids) if item in entries and entries[item].deleted]
        return table.take(~np.isin(table.items, deleted)) if deleted else table

    def _reset(self, model: Model, statistics: Statistics, items: ItemIndex, store: MemoryStore) -> None:
        """Start again with this model and item numbering. Only the catalogue's entries and the slots carry over."""
        entries = list(self._system.entries.values())
        self._system = InMemorySystem(model, statistics, items, store, entries, self._slots)


def _slots_in(given: GivenSlots) -> dict[str, Slot]:
    return (read_slots(Path(given)) or {}) if isinstance(given, str | PathLike) else slots_from(given)


def _arrive_one_by_one(events: Any) -> bool:
    """Whether the events arrive one after another, as dicts do, and not at once, as the rows of a table do."""
    return isinstance(events, list) or not (isinstance(events, EventTable) or is_table(events))
