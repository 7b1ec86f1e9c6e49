"""The questions that a model answers, with the catalogue's rules applied. `Recommender` and HTTP both ask here."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from recsys_stream.ranking.nearest import Metric, nearest
from recsys_stream.ranking.onboarding import most_telling
from recsys_stream.ranking.ranker import Ranker
from recsys_stream.ranking.space import ItemSpace
from recsys_stream.schema.arrays import Floats, Ints, Mask
from recsys_stream.schema.event import Event, Kind, now
from recsys_stream.schema.interactions import Interactions
from recsys_stream.schema.table import EventTable
from recsys_stream.state.catalogue import Catalogue
from recsys_stream.state.history import Histories, merge

ONBOARDING_POOL = 1000
"""Onboarding chooses among this many of the best-known items."""


class Query(NamedTuple):
    """Which part of a list. An item passes `categories` if it is in any of them."""

    k: int = 10
    offset: int = 0
    categories: Sequence[str] = ()
    exclude: Sequence[str] = ()


class Ranked(NamedTuple):
    """Item numbers, best first."""

    items: Ints
    scores: Floats


class Recommendation(NamedTuple):
    item: str
    score: float


# `Recommendation(item, score)` runs a Python function for each entry of a list, and this does not.
_recommendation = partial(tuple.__new__, Recommendation)


class QueryService:
    def __init__(self, ranker: Ranker, catalogue: Catalogue) -> None:
        self.ranker = ranker
        self.catalogue = catalogue
        self._items = ranker.items

    def lists(self, data: Interactions, wanted: Query) -> list[list[Recommendation]]:
        """Each user's best unseen items. A user with no rows gets the trending ones."""
        return [self._named(ranked, wanted.offset) for ranked in self.top(data, wanted, self.ranker)]

    def top(self, data: Interactions, wanted: Query, order: Ranker) -> list[Ranked]:
        """Each user's eligible items up to the end of the page: those that `order` places, then all others."""
        length = min(wanted.offset + wanted.k, len(self._items))
        allowed = self._allowed(wanted) if wanted.categories or wanted.exclude else self.catalogue.visible()
        lists = order.top(data, length, allowed)
        lengths = lists.lengths.tolist()
        placed = [Ranked(lists.items[user, :n], lists.scores[user, :n]) for user, n in enumerate(lengths)]
        if lengths.count(length) == len(lengths):
            return placed
        # Items that are newer than the order's statistics, or only in the catalogue.
        known = (self.ranker.statistics.counts > 0) | self.catalogue.mask(self.catalogue.listed)
        rest = np.flatnonzero(known & self._allowed(wanted)).astype(np.int32)
        return [_padded(ranked, rest, data.between(n, n + 1).items, length) for n, ranked in enumerate(placed)]

    def guest(self, items: Sequence[str]) -> Interactions:
        """The history of someone who has just chosen these items, in this order. Unknown ones are left out."""
        known = [item for item in items if item in self._items.numbers]
        moment = now()
        events = [Event("guest", item, Kind.INTERACTION, 0.0, moment + n) for n, item in enumerate(known)]
        history = merge(Histories.empty(1), EventTable.of(events), self._items) if events else Histories.empty(1)
        return history.interactions(len(self._items))

    def rank(self, data: Interactions, candidates: Sequence[str]) -> list[Recommendation]:
        """One user's order of these items, seen ones included. Those with no score come last, in the order given."""
        ids = [item for item in dict.fromkeys(candidates) if not self.catalogue.is_hidden(item)]
        numbers = self._items.number(ids)
        scores = np.full(len(ids), -np.inf, np.float32)
        if (known := numbers >= 0).any():
            scores[known] = self.ranker.scores(data, numbers[known])
        scored = np.isfinite(scores)
        best_first = np.argsort(-scores, kind="stable")
        scores[~scored] = scores[scored].min() if scored.any() else 0
        return [Recommendation(ids[n], float(scores[n])) for n in best_first.tolist()]

    def has_place(self, item: str) -> bool:
        """Whether the item has a vector, and so has similar items."""
        number = self._items.numbers.get(item)
        return number is not None and bool(self._space.vectors()[number].any())

    def similar(self, item: str, wanted: Query, metric: Metric) -> list[Recommendation]:
        """The nearest other items, with their cosines or squared distances. The item itself may be hidden."""
        if not self.has_place(item):
            return []
        vectors = self._space.vectors()
        number = self._items.numbers[item]
        allowed = self._allowed(wanted) & vectors.any(axis=1)
        allowed[number] = False
        found = nearest(vectors, vectors[number], wanted.offset + wanted.k, metric, self._items.order, allowed)
        return self._named(Ranked(*found), wanted.offset)

    def onboarding(self, wanted: Query) -> list[Recommendation]:
        """Well-known, varied items to ask a new user about."""
        counts = self.ranker.statistics.counts
        pool = np.flatnonzero(self._allowed(wanted) & (counts > 0)).astype(np.int32)
        pool = pool[np.lexsort((self._items.order[pool], -counts[pool]))[:ONBOARDING_POOL]]
        rows, worths = most_telling(self._space.vectors()[pool], counts[pool], wanted.offset + wanted.k)
        return self._named(Ranked(pool[rows], worths), wanted.offset)

    @cached_property
    def _space(self) -> ItemSpace:
        return ItemSpace(self.ranker)

    def _allowed(self, wanted: Query) -> Mask:
        return self.catalogue.allowed(wanted.categories, wanted.exclude)

    def _named(self, ranked: Ranked, offset: int) -> list[Recommendation]:
        ids = map(self._items.ids.__getitem__, ranked.items.tolist()[offset:])
        return list(map(_recommendation, zip(ids, ranked.scores.tolist()[offset:], strict=True)))


def _padded(ranked: Ranked, rest: Ints, seen: Ints, length: int) -> Ranked:
    """The list, continued up to `length` at its last score with those of `rest` that are new to it and to the user."""
    if len(ranked.items) == length:
        return ranked
    added = rest[~np.isin(rest, np.concatenate([ranked.items, seen]))][: length - len(ranked.items)]
    floor = np.full(len(added), ranked.scores[-1] if len(ranked.scores) else 0, np.float32)
    return Ranked(np.concatenate([ranked.items, added]), np.concatenate([ranked.scores, floor]))
