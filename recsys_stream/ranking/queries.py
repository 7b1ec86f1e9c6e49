"""Answers queries from one ranker and the catalogue: lists, re-ranking, similar items and onboarding.

This is where a `Query` meets the ranker. Each kind of list is a ranking by relevance, to which `rules/` applies the
query's filters and its slot, and of which a page is a slice. `Recommender`, the server's `Reader` and the worker all
call it, so they apply the same rules. It does no I/O.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property, partial
from itertools import compress
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from recsys_stream.errors import InputError
from recsys_stream.numerics.topk import top_k
from recsys_stream.ranking.evidence import confidences
from recsys_stream.ranking.explanation import Explained, explained
from recsys_stream.ranking.nearest import ItemMetric, check_metric, nearest
from recsys_stream.ranking.onboarding import most_telling
from recsys_stream.ranking.ranked import Ranked, unpacked
from recsys_stream.ranking.ranker import Lists, Ranker
from recsys_stream.ranking.rules.rankings import given_ranking, scores_log_odds, searched_ranking, user_ranking
from recsys_stream.ranking.rules.relevance import Ranking, both
from recsys_stream.ranking.rules.service import Read, RuleService, allowed_items
from recsys_stream.ranking.space import ItemSpace
from recsys_stream.ranking.together import together_scores
from recsys_stream.schema.arrays import Mask
from recsys_stream.schema.event import Event, now
from recsys_stream.schema.filters import parse_filter
from recsys_stream.schema.interactions import Interactions
from recsys_stream.schema.query import Query
from recsys_stream.schema.slots import NO_RULES, NO_SLOTS, Slots
from recsys_stream.schema.table import EventTable
from recsys_stream.state.catalogue import Catalogue
from recsys_stream.state.history import Histories, merge

ONBOARDING_POOL = 1000
"""Onboarding chooses among this many of the most popular items. A judgement: few new users know any others."""


class Recommendation(NamedTuple):
    """One entry of a list: the item's id and its score."""

    item: str
    score: float


# Makes a `Recommendation` from a pair. The usual constructor runs a Python function for each entry, and this does not.
_recommendation_from_pair = partial(tuple.__new__, Recommendation)


class QueryService:
    """Answers queries with one model. It follows the ranker's statistics and the catalogue as they change.

    `users` are the ids of the users in `data`. Lists explore only where they are given.
    """

    def __init__(self, ranker: Ranker, catalogue: Catalogue, slots: Slots = NO_SLOTS) -> None:
        self.ranker = ranker
        self.catalogue = catalogue
        self.rules = RuleService(ranker, catalogue, slots)
        self._items = ranker.items

    def lists(self, data: Interactions, query: Query, users: Sequence[str] | None = None) -> list[list[Recommendation]]:
        """The page of each user's best items. A user with an empty history gets the trending items."""
        return [self._page_of(ranked, query) for ranked in unpacked(self.top(data, query, self.ranker, users))]

    def top(
        self,
        data: Interactions,
        query: Query,
        ranker: Ranker,
        users: Sequence[str] | None = None,
        *,
        past_head: bool = False,
    ) -> Lists:
        """Each user's eligible items, from the first place to the end of the page.

        `ranker` orders them, and may have older statistics than this service's own. Where it scores too few items, the
        list is padded with the other known ones. A caller who has the first VARIETY_POOL places already passes
        `past_head`, which saves ranking them for the default variety.
        """
        read = self._list_read(data, query, ranker, users)
        if past_head:
            read = read._replace(has_default_variety=False)
        return self.rules.top(read, min(query.end, len(self._items)))

    def to_store(self, data: Interactions, query: Query, users: Sequence[str] | None = None, spare: int = 0) -> Lists:
        """`top` for stored lists. They are padded only if a rule can list an item that has no score.

        `spare` is as in `Ranker.top`. Lists get no spare items where a rule other than the default variety acts.
        """
        slot = self.rules.slot_of(query)
        if slot.pin or self.rules.may_explore(slot):
            return self.top(data, query, self.ranker, users)
        spare = spare if slot == NO_RULES and not len(data.impressions) else 0
        read = Read(user_ranking(self.ranker, slot.seen or "auto", None, spare), data, query, has_default_variety=True)
        return self.rules.top(read, min(query.end, len(self._items)))

    def for_guest(self, query: Query) -> Query:
        """The query with a guest's default for `seen`: the items that they name are left out."""
        return replace(query, seen=query.seen or self.rules.slot_of(query).seen or "exclude")

    def explain(
        self,
        data: Interactions,
        listed: Sequence[tuple[str, float]],
        because: int,
        query: Query,
        user: str | None = None,
        candidates: Sequence[str] | None = None,
    ) -> Iterator[Explained]:
        """Split the scores that one user got from `lists`, or from `rank` if `candidates` are given."""
        if candidates is None:
            read = self._list_read(data, query, self.ranker, None if user is None else [user])
        else:
            read = self._rank_read(data, query, self._given(data, candidates, query))
        seen = query.seen or self.rules.slot_of(query).seen or "auto"
        return explained(self.ranker, data, listed, because, seen, partial(self.rules.moves, read))

    def guest_history(self, items: Sequence[str]) -> Interactions:
        """The history of someone who has just chosen these items, in this order. Unknown items are left out.

        They are one visit, at the usual pace, of the type of event that the model's data has most of.
        """
        known = [item for item in items if item in self._items.numbers]
        returns = self.ranker.model.returns
        start = now()
        events = [
            Event("guest", item, returns.usual_kind, 0.0, start + n * returns.usual_gap) for n, item in enumerate(known)
        ]
        history = Histories.empty(1)
        if events:
            history = merge(history, EventTable.of(events), self._items)
        return history.interactions(len(self._items))

    def rank(self, data: Interactions, candidates: Sequence[str], query: Query) -> list[Recommendation]:
        """Sort the caller's candidates for one user. The query's page has no effect.

        Hidden or repeated ones are dropped, and those that the query or its slot leaves out. Items that the model
        cannot score come last, in the order given, with the lowest score of the others.
        """
        ids = self._given(data, candidates, query)
        known = [item for item in ids if item in self._items.numbers]
        read = self._rank_read(data, query, known)
        (ranked,) = unpacked(self.rules.top(read, len(known)))
        listed = self._page_of(ranked, Query())
        if len(known) == len(ids):
            return listed
        (plain,) = unpacked(read.relevance.top(data, len(known), None))
        pinned = {pin.item for pin in self.rules.slot_of(query).pin}
        unscored = {self._items.ids[item] for item in plain.items[np.isinf(plain.scores)].tolist()} - pinned
        first = [entry for entry in listed if entry.item not in unscored]
        last = (unscored & {entry.item for entry in listed}) | set(ids).difference(known)
        lowest = listed[-1].score if listed else 0.0
        return first + [Recommendation(item, lowest) for item in ids if item in last]

    def together(self, items: Sequence[str], query: Query) -> tuple[list[Recommendation], bool]:
        """What is bought with these items, and whether orders told it. If none did, it is the guest list for them."""
        if query.seen not in (None, "exclude"):
            raise InputError(f"together never lists the given items, so it takes no seen={query.seen}")
        numbers = self._items.number(items)
        orders = self.ranker.statistics.orders
        orders.catch_up(len(self._items))
        scores = together_scores(orders, np.unique(numbers[numbers >= 0]), self._items.order)
        if scores is None:
            (listed,) = self.lists(self.guest_history(items), replace(query, seen="exclude"))
            return listed, False

        def search(length: int, allowed: Mask | None) -> Ranked:
            best = top_k(scores if allowed is None else np.where(allowed, scores, -np.inf), length, self._items.order)
            return Ranked(best, scores[best])

        return self._page_of(self._shared_list(searched_ranking(search, self._items.order), query), query), True

    def has_vector(self, item: str) -> bool:
        """Whether the item has a non-zero vector in the latent space, which it needs to have similar items."""
        number = self._items.numbers.get(item)
        return number is not None and bool(self._space.vectors()[number].any())

    def similar(self, item: str, query: Query, metric: ItemMetric) -> list[Recommendation]:
        """The nearest other items, scored by the metric. The item itself may be hidden."""
        check_metric(metric, ItemMetric)
        if query.seen == "only" or not self.has_vector(item):
            return self._nothing(query)
        vectors = self._space.vectors()
        number = self._items.numbers[item]
        lengths = self._space.lengths()
        comparable = lengths > 0
        comparable[number] = False
        weights = None
        if metric == "weighted":
            weights = confidences(self.ranker.statistics, len(vectors))
            metric = "cosine"
        # Rules take a higher score for a better one.
        sign = -1 if metric == "distance" else 1

        def search(length: int, allowed: Mask | None) -> Ranked:
            allowed = comparable if allowed is None else comparable & allowed
            order = self._items.order
            items, scores = nearest(vectors, vectors[number], length, metric, order, allowed, weights, lengths)
            return Ranked(items, sign * scores)

        ranked = self._shared_list(searched_ranking(search, self._items.order), query)
        return self._page_of(Ranked(ranked.items, sign * ranked.scores), query)

    def onboarding(self, query: Query) -> list[Recommendation]:
        """Popular, varied items to ask a new user about, each scored by the information that an answer would give."""
        if query.seen == "only":
            return self._nothing(query)
        slot = self.rules.slot_of(query)
        counts = self.ranker.statistics.counts
        allowed = both(allowed_items(self.catalogue, query), self.rules.eligible(slot))
        eligible = np.flatnonzero(counts > 0 if allowed is None else allowed & (counts > 0)).astype(np.int32)
        most_popular_first = np.lexsort((self._items.order[eligible], -counts[eligible]))
        pool = eligible[most_popular_first[:ONBOARDING_POOL]]
        # Rules other than a filter may bring up any item of the pool.
        length = query.end if replace(slot, filter=None) == NO_RULES and not query.max_per else ONBOARDING_POOL
        rows, information = most_telling(self._space.vectors()[pool], counts[pool], length)
        ranking = given_ranking(Ranked(pool[rows], information), len(self._items))
        return self._page_of(self._shared_list(ranking, query), query)

    def named(self, items: list[int], scores: list[float]) -> list[Recommendation]:
        """The list of the items that have these numbers."""
        ids = map(self._items.ids.__getitem__, items)
        return list(map(_recommendation_from_pair, zip(ids, scores, strict=True)))

    def _list_read(self, data: Interactions, query: Query, ranker: Ranker, users: Sequence[str] | None) -> Read:
        seen = query.seen or self.rules.slot_of(query).seen or "auto"
        ranking = user_ranking(ranker, seen, self.rules.known)
        return Read(ranking, data, query, None if seen == "only" else users, has_default_variety=True)

    def _given(self, data: Interactions, candidates: Sequence[str], query: Query) -> list[str]:
        """Those of a caller's candidates that are visible, and that the filters and `seen` let through."""
        slot = self.rules.slot_of(query)
        profile = data.attributes.get(0)
        ids = [item for item in dict.fromkeys(candidates) if not self.catalogue.is_hidden(item)]
        if query.filter is not None:
            ids = self.catalogue.passing_among(ids, parse_filter(query.filter), profile)
        if slot.filter is not None:
            ids = self.catalogue.passing_among(ids, parse_filter(slot.filter), profile, strict=False)
        seen = query.seen or slot.seen
        if seen is None:
            return ids
        numbers = self._items.number(ids)
        is_kept = np.isin(numbers, data.items[~self.ranker.left_out(data, seen)])
        if seen != "only":
            is_kept |= ~np.isin(numbers, data.items)
        return list(compress(ids, is_kept))

    def _rank_read(self, data: Interactions, query: Query, ids: Sequence[str]) -> Read:
        """The ranking of those of these items that have a number."""
        numbers = self._items.number(ids)
        numbers = numbers[numbers >= 0]
        seen = query.seen or self.rules.slot_of(query).seen or "auto"
        scores = self.ranker.scores(data, numbers, seen) if len(numbers) else np.zeros(0, np.float32)
        ranked = Ranked(numbers, scores).at(np.argsort(-scores, kind="stable"))
        return Read(given_ranking(ranked, len(self._items), is_log_odds=scores_log_odds(self.ranker)), data, query)

    def _shared_list(self, ranking: Ranking, query: Query) -> Ranked:
        """A list that belongs to no user, with the rules applied, up to the end of the page."""
        read = Read(ranking, Histories.empty(1).interactions(0), query)
        (ranked,) = unpacked(self.rules.top(read, min(query.end, len(self._items))))
        return ranked

    def _nothing(self, query: Query) -> list[Recommendation]:
        """An empty page. A bad filter or slot is refused all the same."""
        self.rules.slot_of(query)
        allowed_items(self.catalogue, query)
        return []

    @cached_property
    def _space(self) -> ItemSpace:
        return ItemSpace(self.ranker)

    def _page_of(self, ranked: Ranked, query: Query) -> list[Recommendation]:
        """Drop the items before the offset, and turn the others' numbers into ids."""
        return self.named(ranked.items.tolist()[query.offset :], ranked.scores.tolist()[query.offset :])
