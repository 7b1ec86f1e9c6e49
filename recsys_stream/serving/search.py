"""Finding items by words of their title, id or categories, for people who look through the catalogue.

Redis holds the titles. A process copies them at its first search, and scans that copy, in a time that grows with the
number of items. This is no search engine for shoppers: it has no stemming and forgives no typing mistake.
"""

import threading
import time
import unicodedata
from collections.abc import Sequence
from itertools import compress, repeat
from operator import contains
from typing import Annotated, NamedTuple

import msgspec
import numpy as np
from msgspec import Meta

from recsys_stream.errors import InputError
from recsys_stream.schema.arrays import Mask
from recsys_stream.schema.limits import MAX_SEARCH_WORDS
from recsys_stream.serving.blocks import blocks_of
from recsys_stream.serving.live_state import LiveState
from recsys_stream.state.items import VACANT
from recsys_stream.storage.redis.catalogue import titles_of

_TITLES_PER_READ = 5000
"""A judgement: few round trips, and none that holds Redis for long."""
_REUSE_PER_READ_TIME = 20
"""While the catalogue keeps changing, a copy serves for this many times as long as it took to read. A judgement."""


class Match(msgspec.Struct):
    """An item that has all the words."""

    item: str
    title: str | None
    users: Annotated[int, Meta(description="How many users have an event on it.")]


class Matches(msgspec.Struct):
    """The best matches first."""

    items: list[Match]
    total: Annotated[int, Meta(description="How many items match in all.")]


class _Texts(NamedTuple):
    """A copy of the items' ids and of their searchable texts, by item number."""

    ids: list[str]
    texts: list[str]
    """The title and the id, folded, with a space before each word."""
    version: tuple[object, ...]
    reuse_until: float


def folded(text: str) -> str:
    """The form in which texts are compared: lower case, with no accents and single spaces.

    >>> folded("  Crème   BRÛLÉE")
    'creme brulee'
    """
    if not text.isascii():
        text = "".join(letter for letter in unicodedata.normalize("NFKD", text) if not unicodedata.combining(letter))
    return " ".join(text.casefold().split())


class ItemSearch:
    """Searches one system's items. Hidden and expired ones are found too, and deleted ones are not. Thread-safe."""

    def __init__(self, state: LiveState) -> None:
        self._state = state
        self._copy = _Texts(ids=[], texts=[], version=(), reuse_until=0.0)
        self._lock = threading.Lock()

    def find(self, text: str, k: int) -> Matches:
        """The first `k` items that have every word of the text. With no words, all items match.

        An item whose id is the text comes first, and then those whose title or id has a word that starts with each of
        the words. Within each group, the items with most users come first.
        """
        words = set(folded(text).split())
        if len(words) > MAX_SEARCH_WORDS:
            raise InputError(f"the search has {len(words)} words; the limit is {MAX_SEARCH_WORDS}")
        copy = self._current_copy()
        # Each word is looked for only in the items that have those before it. A long word is likely to be rare.
        is_match = np.ones(len(copy.ids), np.bool_)
        for word in sorted(words, key=len, reverse=True):
            with self._state.unchanging():
                by_category = is_match & self._in_category_with(word, len(copy.ids))
            is_match = by_category | _containing(word, copy.texts, among=is_match & ~by_category)
        starts_words = is_match
        for word in words:
            starts_words = _containing(f" {word}", copy.texts, among=starts_words)

        cache = self._state.cache
        with self._state.unchanging():
            # The copy may be a little older than the state, and a restore can even leave the state with fewer items.
            numbers = np.flatnonzero(is_match[: len(cache.items)])
            users = cache.statistics.counts[numbers]
            is_named = numbers == cache.items.numbers.get(text, -1)
            best_first = np.lexsort((cache.items.order[numbers], -users, ~starts_words[numbers], ~is_named))
            best_first = best_first[~cache.catalogue.deleted()[numbers[best_first]]]
        found = {copy.ids[numbers[place]]: int(users[place]) for place in best_first[:k]}
        titles = titles_of(cache.store, found)
        return Matches([Match(item, titles.get(item), n_users) for item, n_users in found.items()], len(best_first))

    def _in_category_with(self, word: str, n_items: int) -> Mask:
        """Which of the first items are in a category whose name has the word."""
        cache = self._state.cache
        mask = np.zeros(max(n_items, len(cache.items)), np.bool_)
        for category, members in cache.catalogue.members.items():
            if word in folded(category):
                mask[list(members)] = True
        return mask[:n_items]

    def _current_copy(self) -> _Texts:
        cache = self._state.cache
        with self._lock:
            with self._state.current():
                version = (cache.catalogue_version, len(cache.items), cache.items.revision)
                if version == self._copy.version or time.monotonic() < self._copy.reuse_until:
                    return self._copy
                ids = list(cache.items.ids)
            began = time.thread_time()
            texts = []
            for block in blocks_of(ids, _TITLES_PER_READ):
                titles = titles_of(cache.store, block)
                texts += ["" if item == VACANT else " " + folded(f"{titles.get(item, '')} {item}") for item in block]
            reuse_until = time.monotonic() + _REUSE_PER_READ_TIME * (time.thread_time() - began)
            self._copy = _Texts(ids, texts, version, reuse_until)
            return self._copy


def _containing(part: str, texts: Sequence[str], among: Mask) -> Mask:
    """Which of the texts in the mask contain the part."""
    found = np.zeros(len(texts), np.bool_)
    found[among] = np.frombuffer(bytes(map(contains, compress(texts, among.tobytes()), repeat(part))), np.bool_)
    return found
