"""The whole recommender in one process, with no servers. It runs the same code as the stream."""

from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import Any, Self

import numpy as np

from recsys_stream.datasets.coerce import is_table, table_from
from recsys_stream.datasets.options import DEFAULT_OPTIONS, FileOptions
from recsys_stream.errors import InputError
from recsys_stream.model.model import Model
from recsys_stream.params import Params
from recsys_stream.ranking.because import CAUSES, Explained, explained
from recsys_stream.ranking.nearest import Metric
from recsys_stream.ranking.queries import Query, QueryService, Recommendation
from recsys_stream.ranking.ranker import Ranker
from recsys_stream.ranking.space import Neighbour, UserSpace, user_vectors
from recsys_stream.schema.arguments import Ids, ids_from, items_from
from recsys_stream.schema.arrays import Doubles
from recsys_stream.schema.event import now, parse_time
from recsys_stream.schema.interactions import Interactions
from recsys_stream.schema.item import Item
from recsys_stream.schema.objects import id_from, plain
from recsys_stream.schema.progress import Progress, silent
from recsys_stream.schema.scale import Scale
from recsys_stream.schema.table import EventTable
from recsys_stream.state.catalogue import Catalogue
from recsys_stream.state.dating import arrivals_of_table, date_events
from recsys_stream.state.history import NEVER_ERASED, Histories, histories_of, item_ids_of
from recsys_stream.state.items import ItemIndex
from recsys_stream.state.statistics.live import Statistics
from recsys_stream.state.step import step
from recsys_stream.training.cold_start import has_outgrown, with_item_map, with_user_map
from recsys_stream.training.train import train

__all__ = ["Explained", "Neighbour", "Recommendation", "Recommender"]

_DEFAULT_PARAMS = Params()


class Recommender:
    """Fit on past events, feed it new ones, and ask for lists and ratings.

    >>> rec = Recommender().fit([{"user": "ann", "item": "tea"}, {"user": "bob", "item": "jam"}])
    >>> [r.item for r in rec.recommend("ann")]
    ['jam']

    `scale` is the range of ratings, such as `(1, 5)`. Unset, `fit` infers it. Not safe to share between threads.
    """

    def __init__(self, params: Params = _DEFAULT_PARAMS, scale: Scale | tuple[float, float] | None = None) -> None:
        self.params = params
        self.scale = self._given_scale = Scale(*scale) if isinstance(scale, tuple) else scale
        self._entries: dict[str, Item] = {}
        self._first_arrivals: dict[str, bytes]
        self._next_arrival = 0
        self._latest: tuple[list[str], Interactions] | None
        self._start(Model.untrained(params), Statistics.empty(), ItemIndex())

    @classmethod
    def of(cls, model: Model, item_ids: Sequence[str], scale: Scale | None = None) -> Self:
        """Serve a model that was made elsewhere, whose item n is `item_ids[n]`. No user has a history yet."""
        self = cls(model.params, scale)
        self._start(model, Statistics.empty(), ItemIndex(item_ids))
        return self

    @property
    def model(self) -> Model:
        return self._ranker.model

    def fit(self, events: Any, options: FileOptions = DEFAULT_OPTIONS, progress: Progress = silent) -> Self:
        """Start afresh from a file's path, a DataFrame or a list of events."""
        arrived = max(now(), self._next_arrival)
        table = table_from(events, options, self._given_scale, arrived).by_user_id()
        if not item_ids_of(table):
            raise InputError("there are no events to fit")
        first_arrivals: dict[str, bytes] = {}
        table = self._dated(table, _in_turn(events), arrived, Histories.empty(len(table.user_ids)), first_arrivals)
        histories, items = histories_of(table)
        data = histories.interactions(len(items))
        model = train(data, items, self.params, progress)
        statistics = Statistics.of(data, items, self.params)
        self.scale = self._given_scale or table.inferred_scale()
        self._start(model, statistics, items)
        self._first_arrivals = first_arrivals
        self._keep(table.user_ids, histories)
        return self

    def update(self, events: Any) -> None:
        """Apply new events, given as for `fit`. If one is bad, none is applied."""
        arrived = max(now(), self._next_arrival)
        table = table_from(events, DEFAULT_OPTIONS, self.scale, arrived)
        before = self._histories_of(table.user_ids)
        table = self._dated(table, _in_turn(events), arrived, before, self._first_arrivals)
        self._items.extend(self._items.missing(item_ids_of(table)))
        histories, data, changes = step(before, table, self._items, self.params)
        self._ranker.statistics.apply(changes, len(self._items))
        self._latest = list(table.user_ids), data
        self._keep(table.user_ids, histories)

    def update_items(self, updates: Any) -> None:
        """Change the catalogue, from a file's path, a DataFrame or dicts such as `{"item": "i9", "hidden": True}`.

        Fields that are left out keep their value. The catalogue outlives `fit`.
        """
        if is_table(updates):
            from recsys_stream.datasets import read_items

            updates = read_items(updates)
        self._describe(items_from(updates))

    def update_users(self, users: Any, options: FileOptions = DEFAULT_OPTIONS) -> None:
        """Set users' attributes from a file's path or a DataFrame: a column for the user, and one for each attribute.

        For single users, pass `update` an event of type profile. Like all events, profiles do not outlive `fit`.
        """
        from recsys_stream.datasets import read_users

        self.update(read_users(users, options).events)

    def recommend(
        self, user: str | int, k: int = 10, *, offset: int = 0, category: Ids = (), exclude: Ids = ()
    ) -> list[Recommendation]:
        """Unseen items, best first, from any of the categories given. An unknown user gets the trending list."""
        data = self._interactions_of([id_from(user, "user")])
        return self._queries.lists(data, _wanted(k, offset, category, exclude))[0]

    def recommend_many(
        self, users: Ids, k: int = 10, *, offset: int = 0, category: Ids = (), exclude: Ids = ()
    ) -> list[list[Recommendation]]:
        data = self._interactions_of(ids_from(users, "user"))
        return self._queries.lists(data, _wanted(k, offset, category, exclude))

    def recommend_guest(
        self, items: Ids, k: int = 10, *, offset: int = 0, category: Ids = (), exclude: Ids = ()
    ) -> list[Recommendation]:
        """The list for someone who has just chosen these items. Nothing is stored."""
        data = self._queries.guest(ids_from(items, "item"))
        return self._queries.lists(data, _wanted(k, offset, category, exclude))[0]

    def trending(self, k: int = 10, *, offset: int = 0, category: Ids = (), exclude: Ids = ()) -> list[Recommendation]:
        return self.recommend_guest((), k, offset=offset, category=category, exclude=exclude)

    def onboarding(
        self, k: int = 10, *, offset: int = 0, category: Ids = (), exclude: Ids = ()
    ) -> list[Recommendation]:
        """Well-known, varied items that tell the most about a new user."""
        return self._queries.onboarding(_wanted(k, offset, category, exclude))

    def rank(self, user: str | int, items: Ids) -> list[Recommendation]:
        """Your own candidates in the user's order. Seen items stay, hidden ones go, and unknown ones come last."""
        return self._queries.rank(self._interactions_of([id_from(user, "user")]), ids_from(items, "item"))

    def explain(self, user: str | int, listed: Iterable[Recommendation], because: int = CAUSES) -> list[Explained]:
        """Split the scores that `recommend` or `rank` gave this user. Each names at most `because` history items."""
        data = self._interactions_of([id_from(user, "user")])
        return list(explained(self._ranker, data, list(listed), _at_least(0, because, "because")))

    def similar_items(
        self,
        item: str | int,
        k: int = 10,
        metric: Metric = "cosine",
        *,
        offset: int = 0,
        category: Ids = (),
        exclude: Ids = (),
    ) -> list[Recommendation]:
        """The nearest items, scored by cosine or by squared distance. There are none for an item that has no place."""
        return self._queries.similar(id_from(item, "item"), _wanted(k, offset, category, exclude), metric)

    def similar_users(self, user: str | int, k: int = 10, metric: Metric = "cosine") -> list[Neighbour]:
        """The nearest users. Only those with events since the last call are folded in again."""
        if moved := list(self._moved):
            self._users.put(moved, user_vectors(self.model, self._interactions_of(moved)))
            self._moved.clear()
        return self._users.near(id_from(user, "user"), _at_least(1, k, "k"), metric)

    def predict(self, users: Iterable[Any], items: Iterable[Any], timestamps: Iterable[Any] | None = None) -> Doubles:
        """The rating that each user would give to the item beside them, at its timestamp or else now."""
        if isinstance(users, str) or isinstance(items, str):
            raise InputError("predict takes a list of users and a list of items, not single ids")
        rows: dict[str, int] = {}
        owners = np.array([rows.setdefault(id_from(user, "user"), len(rows)) for user in users], np.int32)
        numbers = self._items.number(id_from(item, "item") for item in items)
        moments = [now()] * len(owners) if timestamps is None else [parse_time(plain(t)) for t in timestamps]
        times = np.array(moments, np.int64)
        if not len(owners) == len(numbers) == len(times):
            raise InputError("users, items and timestamps must be equally long")
        return self._ranker.predict(self._interactions_of(list(rows)), owners, numbers, times, self.scale)

    def _start(self, model: Model, statistics: Statistics, items: ItemIndex) -> None:
        self._items = items
        self._catalogue = Catalogue(items)
        self._users = UserSpace(model)
        self._serve(model, statistics)
        self._mapped_items = self._mapped_users = 0
        self._profiled: set[str] = set()
        self._histories: dict[str, bytes] = {}
        self._erased: dict[str, int] = {}
        self._first_arrivals = {}
        self._moved: set[str] = set()
        self._latest = None
        self._describe(list(self._entries.values()))

    def _serve(self, model: Model, statistics: Statistics) -> None:
        self._ranker = Ranker(model, statistics, self._items, self._catalogue.descriptions)
        self._queries = QueryService(self._ranker, self._catalogue)

    def _describe(self, updates: Sequence[Item]) -> None:
        self._items.extend(self._items.missing(update.item for update in updates))
        self._ranker.statistics.grow(len(self._items))
        self._catalogue.apply(updates)
        for update in updates:
            self._entries[update.item] = self._entries.get(update.item, update).after(update)
        if has_outgrown(self._mapped_items, size := self._catalogue.descriptions.size):
            self._mapped_items = size
            self._serve(with_item_map(self.model, self._catalogue.descriptions), self._ranker.statistics)

    def _dated(
        self, table: EventTable, in_turn: bool, arrived: int, before: Histories, notes: dict[str, bytes]
    ) -> EventTable:
        """The events with none dated ahead of its arrival. Their first arrivals are added to `notes`."""
        self._next_arrival = arrived + (len(table) if in_turn else 1)
        if table.times.max(initial=0) < self._next_arrival and notes.keys().isdisjoint(table.user_ids):
            return table
        arrivals = arrived + np.arange(len(table)) if in_turn else arrivals_of_table(table, arrived)
        self._next_arrival = int(arrivals.max()) + 1
        dated = date_events(table, arrivals, before, [notes.get(user, b"") for user in table.user_ids], arrived)
        for user, packed in dated.notes.items():
            notes[table.user_ids[user]] = packed
        return dated.events

    def _keep(self, users: Sequence[str], histories: Histories) -> None:
        self._histories.update(zip(users, histories.pack(), strict=True))
        self._moved.update(users)
        for user, erased in enumerate(histories.erased.tolist()):
            if erased != NEVER_ERASED:
                self._erased[users[user]] = erased
        for user in histories.profiles:
            self._profiled.add(users[user])
        if has_outgrown(self._mapped_users, len(self._profiled)):
            self._mapped_users, data = len(self._profiled), self._interactions_of(sorted(self._profiled))
            self._serve(with_user_map(self.model, data), self._ranker.statistics)

    def _histories_of(self, users: Sequence[str]) -> Histories:
        packed = list(map(self._histories.get, users, repeat(b"")))
        return Histories.unpack(packed, list(map(self._erased.get, users, repeat(NEVER_ERASED))))

    def _interactions_of(self, users: Sequence[str]) -> Interactions:
        # A list is often wanted for just the users of the latest update, whose rows that step has worked out.
        if self._latest is not None and self._latest[0] == users:
            return self._latest[1]
        return self._histories_of(users).interactions(len(self._items))


def _in_turn(events: Any) -> bool:
    """Whether the events arrive one after another, as dicts do, and not at once, as the rows of a table do."""
    return isinstance(events, list) or not (isinstance(events, EventTable) or is_table(events))


def _wanted(k: int, offset: int, category: Ids, exclude: Ids) -> Query:
    filters = ids_from(category, "category"), ids_from(exclude, "item")
    return Query(_at_least(1, k, "k"), _at_least(0, offset, "offset"), *filters)


def _at_least(least: int, value: int, name: str) -> int:
    if type(plain(value)) is not int or value < least:
        raise InputError(f"{name} is {value!r}; it must be a whole number of at least {least}")
    return int(value)
