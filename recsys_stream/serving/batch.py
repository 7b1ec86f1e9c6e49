"""The same page of many users' lists.

Each reply equals the read function's, with the list continued through the catalogue. Calling that function for each
user would hold Redis, which has one thread, for seconds. So the stored lists are fetched as they are and filtered here,
and the users whose lists run out are ranked together.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property

import msgspec
from msgspec import UNSET, UnsetType
from msgspec.structs import replace

from recsys_stream.serving.blocks import blocks_of
from recsys_stream.serving.reader import ItemFilter, Reader
from recsys_stream.serving.replies import Entry, Listing
from recsys_stream.storage.redis.lists import read_stored_lists
from recsys_stream.storage.redis.reads import Page
from recsys_stream.storage.redis.users import have_histories

# A block is a few milliseconds of ranking, which is how long it can keep another query waiting.
_BLOCK_USERS = 64
_BLOCK_ENTRIES = 10_000


class _Pair(msgspec.Struct, array_like=True, gc=False):
    item: str
    score: float


class _StoredList(msgspec.Struct, gc=False):
    """The form that `storage.redis.lists` writes."""

    model: str | None
    variant: str
    source: str
    items: list[_Pair]


_decode_list = msgspec.json.Decoder(_StoredList).decode


class BatchRead:
    """One request for `page` of many users' lists. The page's own user is not used."""

    def __init__(self, reader: Reader, page: Page) -> None:
        self._reader = reader
        self._page = page
        self._end = page.offset + page.k
        self._trending_by_variant: dict[str, Listing] = {}
        self._why_short: str | UnsetType = UNSET

    def blocks(self, users: Sequence[str]) -> Iterator[list[Listing]]:
        """The users' listings in the order asked, a block at a time."""
        size = max(1, min(_BLOCK_USERS, _BLOCK_ENTRIES // self._end))
        return map(self._listings, blocks_of(users, size))

    def _listings(self, users: Sequence[str]) -> list[Listing]:
        found = zip(users, read_stored_lists(self._reader.store, users), strict=True)
        stored = {user: _decode_list(value) for user, value in found if value is not None}
        lists = {user: self._filtered(own) for user, own in stored.items()}
        ran_out = [user for user, own in lists.items() if len(own.items) < self._end]
        for user, rendered in self._reader.ranked_lists(ran_out, self._page).items():
            lists[user] = _continued(stored[user], lists[user].items, _decode_list(rendered))
        listings = {user: self._listing(user, own) for user, own in lists.items()}
        listings.update(self._without_lists([user for user in users if user not in lists]))
        return [listings[user] for user in users]

    @cached_property
    def _filter(self) -> ItemFilter:
        return self._reader.item_filter(self._page)

    def _filtered(self, own: _StoredList) -> _StoredList:
        named, passes = self._filter
        return replace(own, items=[pair for pair in own.items if (pair.item in named) is passes])

    def _listing(self, user: str, own: _StoredList) -> Listing:
        entries = [Entry(pair.item, pair.score) for pair in own.items[self._page.offset : self._end]]
        listing = Listing(user=user, model=own.model, variant=own.variant, source=own.source, items=entries)
        if len(entries) < self._page.k:
            # The read function words the reason, which depends only on the page.
            self._why_short = self._why_short or self._read_alone(user).reason
            listing.reason = self._why_short
        return listing

    def _without_lists(self, users: Sequence[str]) -> Iterator[tuple[str, Listing]]:
        """All unknown users of a variant get the same trending page. One who was just imported has a history."""
        for user, has_history in zip(users, have_histories(self._reader.store, users), strict=True):
            if has_history:
                yield user, self._read_alone(user)
                continue
            variant = self._reader.active.split.variant_of(user)
            if variant not in self._trending_by_variant:
                self._trending_by_variant[variant] = self._read_alone(user)
            yield user, replace(self._trending_by_variant[variant], user=user)

    def _read_alone(self, user: str) -> Listing:
        return msgspec.json.decode(self._reader.read(self._page._replace(user=user)), type=Listing)


def _continued(stored: _StoredList, eligible: list[_Pair], ranked: _StoredList) -> _StoredList:
    """The eligible part of a stored list, then the other ranked items, whose scores never rise above its last."""
    if ranked.model != stored.model:
        # A list comes wholly from one model.
        return ranked
    ceiling = stored.items[-1].score if stored.items else math.inf
    listed = {pair.item for pair in eligible}
    rest = [_Pair(pair.item, min(pair.score, ceiling)) for pair in ranked.items if pair.item not in listed]
    return replace(stored, items=eligible + rest)
