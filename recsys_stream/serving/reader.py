"""Answers that need a model, and not just a stored list."""

import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import msgspec
import numpy as np
from msgspec import UNSET
from msgspec.structs import replace

from recsys_stream.errors import ModelError
from recsys_stream.ranking.because import CAUSES, explained
from recsys_stream.ranking.nearest import Metric
from recsys_stream.ranking.queries import Query, QueryService, Ranked
from recsys_stream.ranking.ranker import Lists, Ranker
from recsys_stream.schema.event import SECOND, Kind, now, parse_time
from recsys_stream.schema.interactions import Interactions
from recsys_stream.schema.table import shortest
from recsys_stream.serving.active_models import ActiveModels, Served
from recsys_stream.serving.blocks import LazyListing, blocks_of
from recsys_stream.serving.neighbours import Neighbours
from recsys_stream.serving.pages import read_pages
from recsys_stream.serving.replies import Cause, Entry, History, HistoryEntry, Listing, SimilarUser, SimilarUsers
from recsys_stream.serving.shared_lock import SharedLock
from recsys_stream.settings import System
from recsys_stream.state.history import Histories
from recsys_stream.storage.artifacts.models import ModelStore
from recsys_stream.storage.redis.connection import READ_TIMEOUT, Store
from recsys_stream.storage.redis.lists import ListWriter
from recsys_stream.storage.redis.reads import Page, call_read_function
from recsys_stream.storage.redis.render import DECIMALS
from recsys_stream.storage.redis.state_cache import StateCache, unpack_statistics

_NO_MODEL = "no model has been trained yet"

# One block of explanations is a few milliseconds of work. A cell is one listed item times one row of the history.
_BLOCK_ITEMS = 128
_BLOCK_CELLS = 1 << 18


class ItemFilter(NamedTuple):
    """Either the only items that pass, or else the only ones that do not."""

    items: set[str]
    passes: bool


class Reader:
    """Answers queries that need the model. Thread-safe.

    Queries run side by side. Only catching up with Redis excludes them, and it waits for those that are running. So
    long work is done in blocks, and holds no lock between two of them.
    """

    def __init__(self, system: System) -> None:
        self.store = Store.connect(system.redis, system.namespace, READ_TIMEOUT)
        self.cache = StateCache(self.store)
        self.active = ActiveModels(self.cache, ModelStore(system.models_dir))
        self._state_lock = SharedLock()
        # Held while deriving something from the state, such as a ranker's tables, but never while answering.
        self._cache_lock = threading.RLock()
        self._writer = ListWriter()
        self._steady: dict[str, tuple[Ranker, Ranker]] = {}
        self._queries: dict[str, QueryService] = {}
        self._neighbours: dict[str, Neighbours] = {}

    @contextmanager
    def current(self, users: Sequence[str] = ()) -> Iterator[Histories]:
        """These users' histories. Within the block, `replica` and `lineup` are up to date and do not change."""
        with self._state_lock.reading():
            found = self.cache.read_if_current(users)
            if found is not None and self.active.settled and self.active.problem is None:
                yield found.histories
                return
        with self._state_lock.writing() as downgrade:
            found = self.cache.read(users)
            self.active.follow(wait=True)
            downgrade()
            yield found.histories

    def read(self, page: Page) -> bytes:
        """The read function's reply, going on through the catalogue only if the stored list runs out."""
        (body,) = read_pages(self.store, [page], self.recommend)
        return body

    def recommend(self, page: Page) -> bytes:
        """The read function's reply, going on through the catalogue where the stored list runs out."""
        with self._asking(page.user) as (served, _, data):
            return self._read_continued(served, data, page)

    def ranked_lists(self, users: Sequence[str], page: Page) -> dict[str, bytes]:
        """Each user's eligible items up to the end of the page, from the whole catalogue, in a stored list's form."""
        by_variant = defaultdict(list)
        for user in users:
            by_variant[self.active.split.variant_of(user)].append(user)
        lists: dict[str, bytes] = {}
        for group in by_variant.values():
            with self.current(group) as histories:
                data = histories.interactions(len(self.cache.items))
                lists.update(zip(group, self._render_ranked(self.active.serving(group[0]), data, page), strict=True))
        return lists

    def item_filter(self, page: Page) -> ItemFilter:
        """Which items are visible now, and pass the page's filters."""
        with self.current():
            allowed = self.cache.catalogue.allowed(page.categories, page.exclude)
            named = np.flatnonzero(allowed if page.categories else ~allowed)
            return ItemFilter({self.cache.items.ids[item] for item in named.tolist()}, bool(page.categories))

    def explain(self, page: Page, body: bytes, causes: int = CAUSES) -> Listing:
        """The reply `body` to this page, with each score split up."""
        return self.explain_lazily(page, body, causes).whole()

    def explain_lazily(self, page: Page, body: bytes, causes: int) -> LazyListing:
        listing = msgspec.json.decode(body, type=Listing)
        with self._asking(page.user) as (served, _, data):
            if listing.model != served.name:
                # The list's model is gone, so the new one must make the list that it explains.
                listing = msgspec.json.decode(self._read_continued(served, data, page), type=Listing)
        return self._with_causes(listing, served.ranker, data, causes)

    def guest(self, items: Sequence[str], wanted: Query, causes: int | None) -> LazyListing:
        with self._asking(None) as (served, questions, _):
            data = questions.guest(items)
            entries = _entries(questions.lists(data, wanted)[0])
        listing = _listing(served, "guest" if len(data) else "trending", entries)
        listing = _with_reason(listing, wanted, "the others are the guest's own, hidden or left out by the request")
        return self._with_causes(listing, served.ranker, data, causes)

    def rank(self, user: str, candidates: Sequence[str], causes: int | None) -> LazyListing:
        with self._asking(user) as (served, questions, data):
            entries = _entries(questions.rank(data, candidates))
        listing = replace(_listing(served, _source(served, data), entries), user=user)
        listing = _with_reason(listing, Query(len(set(candidates))), "the others are hidden")
        return self._with_causes(listing, served.ranker, data, causes)

    def similar_items(self, item: str, wanted: Query, metric: Metric) -> Listing:
        with self._asking(None) as (served, questions, _):
            entries = _entries(questions.similar(item, wanted, metric))
            listing = replace(_listing(served, "similar", entries), item=item)
            if item not in self.cache.items.numbers:
                return replace(listing, reason="this item is not known")
            if not questions.has_place(item):
                return replace(listing, reason="too little is known of this item" if served.name else _NO_MODEL)
        return _with_reason(listing, wanted, "the others are hidden, too little known or left out by the request")

    def similar_users(self, user: str, k: int, metric: Metric) -> SimilarUsers:
        with self._asking(user) as (served, _, data), self._cache_lock:
            if served.variant not in self._neighbours:
                self._neighbours[served.variant] = Neighbours(self.store)
            neighbours = self._neighbours[served.variant]
        if not (served.name and len(data)):
            return SimilarUsers(user, served.name, [], "this user has no history" if served.name else _NO_MODEL)
        near = [SimilarUser(*neighbour) for neighbour in neighbours.near(served.ranker.model, user, k, metric)]
        return SimilarUsers(user, served.name, near, UNSET if len(near) == k else "no more users can be compared")

    def onboarding(self, wanted: Query) -> Listing:
        with self._asking(None) as (served, questions, _):
            listing = _listing(served, "onboarding", _entries(questions.onboarding(wanted)))
        return _with_reason(listing, wanted, "the others are little known, hidden or left out by the request")

    def predict(self, user: str, item: str, timestamp: float | str | None = None) -> float:
        """The rating that the user would give the item at that time, by default now."""
        times = np.array([now() if timestamp is None else parse_time(timestamp)], np.int64)
        with self._asking(user) as (served, _, data):
            if not self.cache.statistics.rating_counts.any():
                raise ModelError("there are no ratings to predict from")
            number = self.cache.items.number([item])
            ratings = served.ranker.predict(data, np.zeros(1, np.int32), number, times, self.cache.config.scale)
        return float(ratings[0])

    def history(self, user: str) -> History:
        """One entry an item, oldest first. `types` lists all that stand; `rating` is null where there is none."""
        with self.current([user]) as histories:
            data = histories.interactions(len(self.cache.items))
            ids = [self.cache.items.ids[item] for item in data.items.tolist()]
        rows = zip(ids, data.ratings, data.kinds.tolist(), data.times.tolist(), strict=True)
        entries = [
            HistoryEntry(
                item,
                shortest(rating) if kinds >> Kind.RATING & 1 else None,
                time / SECOND if time % SECOND else time // SECOND,
                [kind.name.lower() for kind in Kind if kinds >> kind & 1],
            )
            for item, rating, kinds, time in rows
        ]
        return History(user, entries, msgspec.json.decode(data.attributes[0]) if data.attributes else UNSET)

    @contextmanager
    def _asking(self, user: str | None) -> Iterator[tuple[Served, QueryService, Interactions]]:
        """The user's variant and history. With `user=None`, the first variant and an empty history."""
        with self.current([] if user is None else [user]) as histories:
            served = next(iter(self.active.served.values())) if user is None else self.active.serving(user)
            questions = self._questions_of(served)
            data = questions.guest(()) if user is None else histories.interactions(len(self.cache.items))
            yield served, questions, data

    def _questions_of(self, served: Served) -> QueryService:
        with self._cache_lock:
            kept = self._queries.get(served.variant)
            if kept is None or kept.ranker is not served.ranker or kept.catalogue is not self.cache.catalogue:
                kept = self._queries[served.variant] = QueryService(served.ranker, self.cache.catalogue)
            self._refresh(served.ranker)
        return kept

    def _refresh(self, ranker: Ranker) -> None:
        """A ranker updates its tables at its first use after a change. One thread does that before any reads them."""
        with self._cache_lock:
            ranker.placement()

    def _read_continued(self, served: Served, data: Interactions, page: Page) -> bytes:
        (more,) = self._render_ranked(served, data, page)
        return call_read_function(self.store, page, more)

    def _render_ranked(self, served: Served, data: Interactions, page: Page) -> list[bytes]:
        """Each user's eligible items up to the end of the page, in a stored list's form."""
        with self._cache_lock:
            order = self._steady_ranker(served)
            self._refresh(order)
        lists = _as_lists(self._questions_of(served).top(data, Query(*page[1:]), order))
        sources = [_source(served, data, user) for user in range(data.n_users)]
        by_source = {
            source: self._writer.render(lists, self.cache.items, served.name, served.variant, source)
            for source in set(sources)
        }
        return [by_source[source][user] for user, source in enumerate(sources)]

    def _with_causes(self, listing: Listing, ranker: Ranker, data: Interactions, causes: int | None) -> LazyListing:
        """`causes` is how many history items each explanation names, or None for no explanations."""
        if causes is None:
            return LazyListing(listing, [listing.items])

        def explain_block(entries: Sequence[Entry]) -> list[Entry]:
            with self._state_lock.reading():
                self._refresh(ranker)
                found = list(explained(ranker, data, [(entry.item, entry.score) for entry in entries], causes))
            return [
                Entry(item, score, [Cause(*cause) for cause in because], parts) for item, score, because, parts in found
            ]

        size = max(1, min(_BLOCK_ITEMS, _BLOCK_CELLS // max(len(data), 1)))
        return LazyListing(listing, map(explain_block, blocks_of(listing.items, size)))

    def _steady_ranker(self, served: Served) -> Ranker:
        """The served model with the last snapshot's statistics, which no event moves between two pages."""
        if not self.cache.baseline:
            return served.ranker
        if self._steady.get(served.variant, (None,))[0] is not served.ranker:
            steady = self.active.ranker_of(served.ranker.model, unpack_statistics(self.cache.baseline))
            self._steady[served.variant] = served.ranker, steady
        return self._steady[served.variant][1]


def _as_lists(rankings: Sequence[Ranked]) -> Lists:
    lengths = np.array([len(ranked.items) for ranked in rankings], np.int32)
    filled = np.arange(lengths.max()) < lengths[:, None]
    lists = Lists(np.zeros(filled.shape, np.int32), np.zeros(filled.shape, np.float32), lengths)
    lists.items[filled] = np.concatenate([ranked.items for ranked in rankings])
    lists.scores[filled] = np.concatenate([ranked.scores for ranked in rankings])
    return lists


def _source(served: Served, data: Interactions, user: int = 0) -> str:
    """`user` is a position in `data`."""
    is_known = data.starts[user] < data.starts[user + 1] or user in (data.attributes or ())
    return served.source if is_known else "trending"


def _listing(served: Served, source: str, entries: list[Entry]) -> Listing:
    return Listing(model=served.name, variant=served.variant, source=source, items=entries)


def _with_reason(listing: Listing, wanted: Query, why: str) -> Listing:
    return listing if len(listing.items) == wanted.k else replace(listing, reason=f"no more items: {why}")


def _entries(listed: Sequence[tuple[str, float]]) -> list[Entry]:
    """With scores rounded as stored ones are."""
    return [Entry(item, round(score, DECIMALS)) for item, score in listed]
