"""Ranking and rendering the lists that a worker stores in Redis: each user's, and the trending ones.

The batch handler calls it for users with new events, and the list refresher for idle users.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain

import numpy as np

from recsys_stream.numerics.jit import across_cores
from recsys_stream.ranking.queries import QueryService
from recsys_stream.ranking.ranked import Ranked, packed, unpacked
from recsys_stream.ranking.ranker import Lists
from recsys_stream.ranking.rules.relevance import both
from recsys_stream.ranking.rules.slots import passing, stamp_of
from recsys_stream.schema.arrays import Longs
from recsys_stream.schema.interactions import Interactions
from recsys_stream.schema.limits import TRENDING_LENGTH
from recsys_stream.schema.query import Query
from recsys_stream.schema.slots import slot_named
from recsys_stream.serving.active_models import ActiveModels, Served
from recsys_stream.state.history import Histories
from recsys_stream.storage.redis.commit import Commit
from recsys_stream.storage.redis.lists import ListWriter, trending_field, write_trending
from recsys_stream.storage.redis.state_cache import StateCache

# In the units of `across_cores`, so that about 200 users with short histories are worth a second thread. Judgements.
_USER_COST = 50
_ROWS_PER_COST = 8


class Lister:
    """Makes lists with the active models. In an experiment, each user's comes from the model of their variant."""

    def __init__(self, cache: StateCache, active: ActiveModels) -> None:
        self._cache = cache
        self._active = active
        self._writer = ListWriter()
        self._query_services: dict[str, QueryService] = {}

    @property
    def stamp(self) -> str:
        """The stamp of the default slot's rules, for lists that are made now."""
        return stamp_of(slot_named(self._cache.config.slots, None), self._cache.catalogue)

    def lists_for(self, ids: Sequence[str], data: Interactions) -> list[bytes]:
        """Return each user's best unseen items, rendered for storage. `data` holds the histories of `ids`."""
        served = self._active.served
        if len(served) == 1:
            return self._lists_by(next(iter(served.values())), ids, data)
        variants = np.array([self._active.split.variant_of(user) for user in ids], str)
        lists = [b""] * len(ids)
        for variant in served:
            members = np.flatnonzero(variants == variant)
            own_lists = self._lists_by(served[variant], [ids[n] for n in members.tolist()], data.of(members))
            for member, rendered in zip(members, own_lists, strict=True):
                lists[member] = rendered
        return lists

    def add_trending(self, commit: Commit, *, categories: bool) -> None:
        """Add each variant's trending list to the commit, and with `categories` one for each category too.

        Hidden items stay in these lists, so that showing one again takes effect at once. Expired and deleted ones do
        not: at a news site they would soon fill them.
        """
        items = self._cache.items
        members = self._cache.catalogue.members if categories else {}
        stamp = self.stamp
        lists = {}
        for variant, served in self._active.served.items():
            for category, trending in self._trending_by(served, members):
                (rendered,) = self._writer.render(trending, items, served.name, variant, "trending", stamp)
                lists[trending_field(variant, category)] = rendered, trending
        write_trending(commit, self._active.split, lists, replace=categories)

    def _trending_by(self, served: Served, members: Mapping[str, set[int]]) -> Iterator[tuple[str | None, Lists]]:
        """Yield the overall trending list under None, then each category's. Trending is the list for no history."""
        n_items = len(self._cache.items)
        slot = slot_named(self._cache.config.slots, None)
        if slot.max_per or slot.pin:
            # These rules count places, so a category's list is no part of the overall one.
            yield None, self._trending(served, Query(k=TRENDING_LENGTH))
            for category in members:
                yield category, self._trending(served, Query(k=TRENDING_LENGTH, category=[category]))
            return
        ranked = self._trending(served, Query(k=n_items if members else TRENDING_LENGTH))
        n_ranked = ranked.lengths[0]
        yield None, _at_places(ranked, np.arange(n_ranked))

        # An item that is not ranked gets a place past the end.
        place_of = np.full(n_items, n_items)
        place_of[ranked.items[0, :n_ranked]] = np.arange(n_ranked)
        for category, numbers in members.items():
            places = np.sort(place_of[list(numbers)])
            yield category, _at_places(ranked, places[places < n_items])

    def _trending(self, served: Served, query: Query) -> Lists:
        """Return the list for no history, with the hidden items in it where their scores would put them."""
        catalogue = self._cache.catalogue
        no_history = Histories.empty(1).interactions(0)
        lists = self._queries_of(served).to_store(no_history, query)
        visible = catalogue.visible()
        if visible is None or query.category:
            return lists
        slot = slot_named(self._cache.config.slots, None)
        is_hidden = both(both(~visible, catalogue.current()), passing(slot, catalogue, None))
        (hidden,) = unpacked(served.ranker.top(no_history, lists.items.shape[1], is_hidden))
        (shown,) = unpacked(lists)
        places = np.searchsorted(-shown.scores, -hidden.scores, side="right")
        merged = Ranked(np.insert(shown.items, places, hidden.items), np.insert(shown.scores, places, hidden.scores))
        return packed([merged], lists.items.shape[1])

    def _queries_of(self, served: Served) -> QueryService:
        """Return the query service of a served model. It is kept, because it caches the items' sketches."""
        cache = self._cache
        queries = self._query_services.get(served.variant)
        if queries is None or queries.ranker is not served.ranker or queries.catalogue is not cache.catalogue:
            queries = QueryService(served.ranker, cache.catalogue)
            self._query_services[served.variant] = queries
        queries.rules.slots = cache.config.slots
        return queries

    def _lists_by(self, served: Served, ids: Sequence[str], data: Interactions) -> list[bytes]:
        """The lists of these users by one model. An account and its visitors share a list, which is ranked once."""
        if not data.accounts:
            return self._ranked_by(served, ids, data)
        accounts = [data.accounts.get(position, user) for position, user in enumerate(ids)]
        positions = {account: position for position, account in enumerate(accounts)}
        ranked = self._ranked_by(served, list(positions), data.of(np.array(list(positions.values()))))
        by_account = dict(zip(positions, ranked, strict=True))
        return [by_account[account] for account in accounts]

    def _ranked_by(self, served: Served, ids: Sequence[str], data: Interactions) -> list[bytes]:
        """Rank and render for all these users with one model, under the default slot."""
        cache = self._cache
        queries = self._queries_of(served)
        query = Query(k=cache.config.list_length)
        # Filters need attributes. The candidates are scored anyway, and storing more spares filtered reads a ranking.
        spare = query.k if cache.catalogue.attributes.types else 0
        stamp = self.stamp
        served.ranker.refresh()  # Brings it up to date, so that the threads only read.

        def work(first: int, end: int) -> list[bytes]:
            lists = queries.to_store(data.between(first, end), query, ids[first:end], spare)
            return self._writer.render(lists, cache.items, served.name, served.variant, served.source, stamp)

        costs = np.arange(data.n_users + 1) * _USER_COST + data.starts // _ROWS_PER_COST
        return list(chain.from_iterable(across_cores(work, costs)))


def _at_places(ranked: Lists, places: Longs) -> Lists:
    """Return the entries at these places of a single list, at most TRENDING_LENGTH of them, as a list."""
    places = places[:TRENDING_LENGTH]
    return Lists(ranked.items[0, places][None], ranked.scores[0, places][None], np.array([len(places)], np.int32))
