"""Cuts pages from stored lists in Python: for a filter, which the read function cannot apply, and for many users.

The rules are the read function's. A page is taken from the stored list as far as that has eligible items, and the rest
is ranked now. So a filter only takes items out of the order that the same read has without it.
"""

import math
from collections.abc import Iterable, Sequence
from itertools import compress, islice
from operator import attrgetter

import msgspec
import numpy as np
from msgspec import UNSET
from msgspec.structs import replace

from recsys_stream.ranking.rules.service import allowed_items
from recsys_stream.ranking.rules.slots import stamp_of
from recsys_stream.schema.arrays import Mask
from recsys_stream.schema.filters import in_categories, parse_filter
from recsys_stream.schema.query import Query
from recsys_stream.schema.reply_id import reply_id
from recsys_stream.schema.slots import slot_named
from recsys_stream.serving.continuation import Continuation
from recsys_stream.serving.live_state import LiveState
from recsys_stream.serving.replies import Entry, Listing
from recsys_stream.storage.redis.list_reads import ListRead, read_trending_list
from recsys_stream.storage.redis.lists import read_stored_lists

_WHY_SHORT = "no more items: the others are seen, hidden or left out by the request"
_NARROW_IDS_PER_LIST = 50
"""With fewer allowed items than this for each list, putting them into a set costs less than it saves. A judgement."""


class _StoredEntry(msgspec.Struct, array_like=True, gc=False):
    item: str
    score: float


class _StoredList(msgspec.Struct, gc=False):
    """The form that `storage.redis.lists` writes."""

    model: str | None
    variant: str
    source: str
    items: list[_StoredEntry]
    rules: str = ""


_decode_list = msgspec.json.Decoder(_StoredList).decode
_item_of = attrgetter("item")


class StoredPages:
    """Answers queries for which `is_stored` holds. Thread-safe."""

    def __init__(self, state: LiveState, continuation: Continuation) -> None:
        self._state = state
        self._continuation = continuation

    def at_once(self, user: str, query: Query, found: ListRead) -> Listing | None:
        """The page, if it needs no waiting, no ranking and no evaluation of the filter. The event loop may call it."""
        if found.stored is None or found.needs_group:
            return None
        with self._state.if_free() as cache:
            if cache is None or cache.catalogue_version != found.catalogue_version:
                return None
            filters = [parse_filter(query.filter)] if query.filter else []
            filters += [in_categories(tuple(query.category))] if query.category else []
            filters += [parsed for _, parsed in slot_named(cache.config.slots, None).filters()]
            if not all(cache.catalogue.is_cached(parsed, found.profile) for parsed in filters):
                return None
            stored = _decode_list(found.stored)
            if stored.rules != self._current_stamp(query):
                return None
            allowed = allowed_items(cache.catalogue, query, found.profile)
            try:
                eligible = self._eligible(stored, allowed, query)
            except KeyError:
                # The list has an item that is newer than the cache, or has been removed.
                return None
        return _page(user, eligible, query) if len(eligible.items) == query.end else None

    def of_user(self, user: str | None, query: Query, stored_list: bytes | None = None) -> Listing | None:
        """One user's page, or the trending one. `stored_list` is their list, if the caller has just read it.

        It is None if the stored list is not known to follow the default slot's rules as they are now.
        """
        store = self._state.cache.store
        if stored_list is None and user is not None:
            (stored_list,) = read_stored_lists(store, [user])
        is_own = stored_list is not None
        with self._state.view_of(user) as (served, _, data):
            allowed = allowed_items(self._state.cache.catalogue, query, data.attributes.get(0))
            if stored_list is None:
                stored_list = read_trending_list(store, served.variant)
                allowed[data.items] = False
            if stored_list is None:
                stored = _StoredList(served.name, served.variant, "trending", [])
            else:
                stored = _decode_list(stored_list)
            if stored.rules != self._current_stamp(query):
                return None
            eligible = self._eligible_now(stored, allowed, query)
            if len(eligible.items) < query.end:
                users = None if user is None else [user]
                (ranked,) = self._continuation.render(served, data, query, users, {stored.model} if is_own else set())
                eligible = _continued(stored, eligible.items, _decode_list(ranked))
        return _page(user, eligible, query)

    def of_users(self, users: Sequence[str], query: Query) -> tuple[dict[str, Listing], list[str]]:
        """The pages of those of the users who have a stored list. Those whose lists run out are ranked together.

        It also returns the users whose stored lists are not known to follow the rules, and who have no page.
        """
        state = self._state
        found = zip(users, read_stored_lists(state.cache.store, users), strict=True)
        stored = {user: _decode_list(value) for user, value in found if value is not None}
        needs_profiles = query.filter is not None and parse_filter(query.filter).user_names
        with state.current(list(stored) if needs_profiles else ()) as histories:
            catalogue = state.cache.catalogue
            profiles = histories.attributes()
            shared = allowed_items(catalogue, query)
            # A narrow filter goes through whole lists. A set of its few ids then takes half the time of the mask.
            is_narrow = np.count_nonzero(shared) < len(stored) * _NARROW_IDS_PER_LIST
            ids = state.cache.items.ids
            shared_ids = {ids[item] for item in np.flatnonzero(shared).tolist()} if is_narrow else None
            stamp = self._current_stamp(query)
            eligible = {}
            for position, user in enumerate(stored):
                if stored[user].rules != stamp:
                    continue
                if position in profiles:
                    allowed = allowed_items(catalogue, query, profiles[position])
                    eligible[user] = self._eligible_now(stored[user], allowed, query)
                elif shared_ids is None:
                    eligible[user] = self._eligible_now(stored[user], shared, query)
                else:
                    is_allowed = map(shared_ids.__contains__, map(_item_of, stored[user].items))
                    eligible[user] = _up_to_end(stored[user], is_allowed, query)
        ran_out = {user: stored[user].model for user in eligible if len(eligible[user].items) < query.end}
        for user, ranked in self._continuation.of_users(ran_out, query).items():
            eligible[user] = _continued(stored[user], eligible[user].items, _decode_list(ranked))
        pages = {user: _page(user, eligible[user], query) for user in eligible}
        return pages, [user for user in stored if user not in pages]

    def models_of(self, users: Sequence[str]) -> set[str | None]:
        """The models that made those of these users' lists that are stored."""
        return {_decode_list(value).model for value in read_stored_lists(self._state.cache.store, users) if value}

    def _current_stamp(self, query: Query) -> str | None:
        """The stamp of the stored lists that can answer the query, or None if none can."""
        cache = self._state.cache
        slot = slot_named(cache.config.slots, None)
        if not slot.is_storable or query.seen not in (None, slot.seen or "auto"):
            return None
        return stamp_of(slot, cache.catalogue)

    def _eligible(self, stored: _StoredList, allowed: Mask, query: Query) -> _StoredList:
        """The list's allowed items, up to the end of the page. Raises KeyError if it meets an item with no number."""
        # These iterators run without any Python code for each entry, and stop when the page is full.
        numbers = map(self._state.cache.items.numbers.__getitem__, map(_item_of, stored.items))
        return _up_to_end(stored, map(allowed.data.__getitem__, numbers), query)

    def _eligible_now(self, stored: _StoredList, allowed: Mask, query: Query) -> _StoredList:
        """As `_eligible`, where the state is newer than the list, so that an item with no number has been removed."""
        try:
            return self._eligible(stored, allowed, query)
        except KeyError:
            numbers = self._state.cache.items.numbers
            remaining = [entry for entry in stored.items if entry.item in numbers]
            return self._eligible(replace(stored, items=remaining), allowed, query)


def _up_to_end(stored: _StoredList, is_allowed: Iterable[object], query: Query) -> _StoredList:
    return replace(stored, items=list(islice(compress(stored.items, is_allowed), query.end)))


def _page(user: str | None, eligible: _StoredList, query: Query) -> Listing:
    entries = [Entry(entry.item, entry.score) for entry in eligible.items[query.offset : query.end]]
    return Listing(
        id=reply_id(query.slot, eligible.variant, eligible.model),
        user=UNSET if user is None else user,
        model=eligible.model,
        variant=eligible.variant,
        source=eligible.source,
        items=entries,
        reason=_WHY_SHORT if len(entries) < query.k else UNSET,
    )


def _continued(stored: _StoredList, eligible: list[_StoredEntry], ranked: _StoredList) -> _StoredList:
    """The eligible part of a stored list, then the other ranked items, with scores capped at the stored list's last."""
    is_own_kind = stored.source != "trending" and (ranked.variant, ranked.source) == (stored.variant, stored.source)
    if ranked.model != stored.model and not is_own_kind:
        # Only a user's own list outlives its model for long.
        return ranked
    ceiling = stored.items[-1].score if stored.items else math.inf
    listed = {entry.item for entry in eligible}
    others = (entry for entry in ranked.items if entry.item not in listed)
    rest = [entry if entry.score <= ceiling else _StoredEntry(entry.item, ceiling) for entry in others]
    return replace(stored, items=eligible + rest)
