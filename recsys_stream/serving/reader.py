"""`Reader`: the reads of a running system that need the model, and not just a stored list.

HTTP and the command line call it. Each method takes the user's history from Redis, asks the same `QueryService` as
`Recommender` does, and words the result as a reply.
"""

import threading
from collections.abc import Sequence

import msgspec
import numpy as np
from msgspec import UNSET
from msgspec.structs import replace

from recsys_stream.errors import ModelError
from recsys_stream.ranking.explanation import CAUSES
from recsys_stream.ranking.nearest import ItemMetric, Metric
from recsys_stream.schema.event import now, parse_time
from recsys_stream.schema.interactions import Interactions
from recsys_stream.schema.query import Query
from recsys_stream.schema.reply_id import reply_id
from recsys_stream.schema.slots import NO_RULES
from recsys_stream.serving.active_models import Served
from recsys_stream.serving.blocks import LazyListing
from recsys_stream.serving.continuation import Continuation, source_of
from recsys_stream.serving.explanations import with_explanations
from recsys_stream.serving.history import history_entries, page_of
from recsys_stream.serving.live_state import LiveState, UserView
from recsys_stream.serving.neighbours import UserIndex
from recsys_stream.serving.replies import Entry, History, ListedSlots, Listing, SimilarUser, SimilarUsers
from recsys_stream.serving.slots import listed_slots
from recsys_stream.serving.stored_pages import StoredPages
from recsys_stream.settings import System
from recsys_stream.storage.artifacts.models import ModelStore
from recsys_stream.storage.redis.connection import READ_TIMEOUT, Store
from recsys_stream.storage.redis.reads import call_read_function, lacks_rules, ran_out
from recsys_stream.storage.redis.render import DECIMALS

_NO_MODEL = "no model has been trained yet"


class Reader:
    """Answers queries that need the model. Thread-safe.

    `user=None` asks for the trending list. `because` is the most history items that an explanation names, or None for
    no explanations.
    """

    def __init__(self, system: System) -> None:
        self.store = Store.connect(system.redis, system.namespace, READ_TIMEOUT)
        self.state = LiveState(self.store, ModelStore(system.models_dir))
        self.continuation = Continuation(self.state)
        self.stored_pages = StoredPages(self.state, self.continuation)
        self._user_indexes: dict[str, UserIndex] = {}
        self._user_indexes_lock = threading.Lock()

    def read(self, user: str | None, query: Query) -> bytes:
        """One page of the user's list, as JSON. The model is used only if no stored list can fill the page."""
        if not query.is_stored:
            return msgspec.json.encode(self.ranked([user], query)[0])
        if not query.suits_read_function:
            return msgspec.json.encode(self.filtered(user, query))
        body = call_read_function(self.store, user, query, exact=True)
        return self.completed(user, query, body) if ran_out(body) else body

    def filtered(self, user: str | None, query: Query, stored_list: bytes | None = None) -> Listing:
        """The page for a query with a filter. `stored_list` is the user's list, if the caller has just read it."""
        return self.stored_pages.of_user(user, query, stored_list) or self.ranked([user], query)[0]

    def ranked(self, users: Sequence[str | None], query: Query) -> list[Listing]:
        """The same page of each user's list, ranked now with the live statistics. No stored list takes part."""
        listings: dict[str | None, Listing] = {}
        if None in users:
            with self.state.view_of(None) as (served, queries, data):
                listings[None] = ranked_listing(None, served, "trending", queries.lists(data, query)[0], query)
        for group in self.state.by_variant([user for user in users if user is not None]):
            with self.state.current(group) as histories:
                served = self.state.active.serving(group[0])
                data = histories.interactions(len(self.state.cache.items))
                lists = self.state.queries_of(served).lists(data, query, group)
            for position, user in enumerate(group):
                source = source_of(served, data, position)
                listings[user] = ranked_listing(user, served, source, lists[position], query)
        return [listings[user] for user in users]

    def completed(self, user: str | None, query: Query, body: bytes) -> bytes:
        """As `read`, for a caller who has already got this reply from the read function, which `ran_out`."""
        if lacks_rules(body):
            return msgspec.json.encode(self.ranked([user], query)[0])
        return self.read_continued(user, query)

    def read_continued(self, user: str | None, query: Query) -> bytes:
        """As `read`, for a caller who has already found the stored list too short."""
        with self.state.view_of(user) as (served, _, data):
            return self._continued_page(user, query, served, data)

    def explain(self, user: str | None, query: Query, body: bytes, because: int = CAUSES) -> Listing:
        """Split each score in `body`, which is what `read` gave for this user and query."""
        return self.explain_lazily(user, query, body, because).whole()

    def explain_lazily(self, user: str | None, query: Query, body: bytes, because: int) -> LazyListing:
        """As `explain`, but each block of items is explained only when it is asked for."""
        listing = msgspec.json.decode(body, type=Listing)
        with self.state.view_of(user) as view:
            served, queries, data = view
            if listing.model != served.name:
                # The list's model is gone, so the new one must make the list that it explains.
                (listed,) = queries.lists(data, query, None if user is None else [user])
                listing = ranked_listing(user, served, source_of(served, data), listed, query)
        return with_explanations(self.state, listing, view, because, query)

    def guest(self, items: Sequence[str], query: Query, because: int | None) -> LazyListing:
        """The list for someone who has just chosen these items. Nothing is stored."""
        with self.state.view_of(None) as (served, queries, _):
            query = queries.for_guest(query)
            data = queries.guest_history(items)
            (listed,) = queries.lists(data, query)
        listing = _listing(served, query, "guest" if len(data) else "trending", listed)
        listing = _with_reason(listing, query.k, "the others are the guest's own, hidden or left out by the request")
        return with_explanations(self.state, listing, UserView(served, queries, data), because, query)

    def together(self, items: Sequence[str], query: Query) -> Listing:
        """What is bought in one order with these items. Where no order tells, it is the guest list for them."""
        with self.state.view_of(None) as (served, queries, _):
            listed, is_from_orders = queries.together(items, query)
            is_any_known = any(item in self.state.cache.items.numbers for item in items)
        source = "guest" if is_any_known else "trending"
        listing = _listing(served, query, "together" if is_from_orders else source, listed)
        return _with_reason(listing, query.k, "the others are given, unsold, hidden or left out by the request")

    def rank(self, user: str, candidates: Sequence[str], because: int | None, query: Query) -> LazyListing:
        """The caller's own candidates in the user's order. The query's page has no effect."""
        with self.state.view_of(user) as (served, queries, data):
            listed = queries.rank(data, candidates, query)
            has_rules = query != Query() or queries.rules.slot_of(query) != NO_RULES
        listing = replace(_listing(served, query, source_of(served, data), listed), user=user)
        why_short = "the others are hidden or left out by the request" if has_rules else "the others are hidden"
        listing = _with_reason(listing, len(set(candidates)), why_short)
        return with_explanations(self.state, listing, UserView(served, queries, data), because, query, candidates)

    def similar_items(self, item: str, query: Query, metric: ItemMetric) -> Listing:
        """The items nearest to one, by the first variant's model."""
        with self.state.view_of(None) as (served, queries, _):
            listing = replace(_listing(served, query, "similar", queries.similar(item, query, metric)), item=item)
            if item not in self.state.cache.items.numbers:
                return replace(listing, reason="this item is not known")
            if not queries.has_vector(item):
                return replace(listing, reason="too little is known of this item" if served.name else _NO_MODEL)
        return _with_reason(listing, query.k, "the others are hidden, too little known or left out by the request")

    def similar_users(self, user: str, k: int, metric: Metric) -> SimilarUsers:
        """The users nearest to one. The first call reads every history, so the search holds no lock on the state."""
        with self.state.view_of(user) as (served, _, data):
            index = self._user_index(served.variant)
        if not served.name:
            return SimilarUsers(user, served.name, users=[], reason=_NO_MODEL)
        if not len(data):
            return SimilarUsers(user, served.name, users=[], reason="this user has no history")
        near = [SimilarUser(*neighbour) for neighbour in index.near(served.ranker.model, user, k, metric)]
        reason = UNSET if len(near) == k else "no more users can be compared"
        return SimilarUsers(user, served.name, users=near, reason=reason)

    def onboarding(self, query: Query) -> Listing:
        """Popular, varied items to ask a new user about."""
        with self.state.view_of(None) as (served, queries, _):
            listing = _listing(served, query, "onboarding", queries.onboarding(query))
        return _with_reason(listing, query.k, "the others are little known, hidden or left out by the request")

    def slots(self) -> ListedSlots:
        """The slots and their rules."""
        with self.state.current():
            return listed_slots(self.state.cache)

    def predict(self, user: str, item: str, timestamp: float | str | None = None) -> float:
        """The rating that the user would give the item at that time, by default now."""
        times = np.array([now() if timestamp is None else parse_time(timestamp)], np.int64)
        only_user = np.zeros(1, np.int32)
        cache = self.state.cache
        with self.state.view_of(user) as (served, _, data):
            if not cache.statistics.rating_counts.any():
                raise ModelError("there are no ratings to predict from")
            ratings = served.ranker.predict(data, only_user, cache.items.number([item]), times, cache.config.scale)
        return float(ratings[0])

    def history(self, user: str, k: int | None = None, offset: int = 0) -> History:
        """The user's history or a page of it, one entry an item and oldest first, with their profile's attributes."""
        cache = self.state.cache
        with self.state.current([user]) as histories:
            whole = histories.interactions(len(cache.items))
            data = page_of(whole, k, offset)
            ids = [cache.items.ids[item] for item in data.items.tolist()]
            types = cache.config.event_types()
        entries = history_entries(data, ids, types)
        attributes = msgspec.json.decode(data.attributes[0]) if data.attributes else UNSET
        return History(user, entries, attributes, total=UNSET if k is None and not offset else len(whole))

    def _continued_page(self, user: str | None, query: Query, served: Served, data: Interactions) -> bytes:
        """Rank the catalogue for the user, and let the read function join that list to the stored one."""
        users = None if user is None else [user]
        if not query.suits_read_function:
            (listed,) = self.state.queries_of(served).lists(data, query, users)
            return msgspec.json.encode(ranked_listing(user, served, source_of(served, data), listed, query))
        (more,) = self.continuation.render(served, data, query, users, self.stored_pages.models_of(users or []))
        return call_read_function(self.store, user, query, more)

    def _user_index(self, variant: str) -> UserIndex:
        with self._user_indexes_lock:
            if variant not in self._user_indexes:
                self._user_indexes[variant] = UserIndex(self.store)
            return self._user_indexes[variant]


def _listing(served: Served, query: Query, source: str, listed: Sequence[tuple[str, float]]) -> Listing:
    """A reply with these items and scores. The scores are rounded as those of stored lists are."""
    entries = [Entry(item, round(score, DECIMALS)) for item, score in listed]
    name = reply_id(query.slot, served.variant, served.name)
    return Listing(id=name, model=served.name, variant=served.variant, source=source, items=entries)


def ranked_listing(
    user: str | None, served: Served, source: str, listed: Sequence[tuple[str, float]], query: Query
) -> Listing:
    """The reply for a page that was ranked now."""
    listing = replace(_listing(served, query, source, listed), user=UNSET if user is None else user)
    return _with_reason(listing, query.k, "the others are hidden or left out by the request")


def _with_reason(listing: Listing, full_length: int, why: str) -> Listing:
    """Say why the listing is short, if it is."""
    if len(listing.items) == full_length:
        return listing
    return replace(listing, reason=f"no more items: {why}")
