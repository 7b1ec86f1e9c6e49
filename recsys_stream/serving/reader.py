"""Answers that need a model, and not just a stored list."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import msgspec
import numpy as np
from msgspec import UNSET
from msgspec.structs import replace

from recsys_stream.artifacts.models import ModelStore
from recsys_stream.errors import ModelError
from recsys_stream.kernels.render import DECIMALS
from recsys_stream.model.nearest import Metric
from recsys_stream.online.because import CAUSES, explained
from recsys_stream.online.questions import Questions, Wanted
from recsys_stream.online.ranking import Lists, Ranker
from recsys_stream.schema.event import SECOND, Event, Kind, now
from recsys_stream.schema.interactions import Interactions
from recsys_stream.schema.table import shortest
from recsys_stream.serving.lineup import Lineup, Served
from recsys_stream.serving.neighbours import Neighbours
from recsys_stream.serving.replies import Cause, Entry, History, HistoryEntry, Listing, SimilarUser, SimilarUsers
from recsys_stream.settings import System
from recsys_stream.store.connection import READ_TIMEOUT, Store
from recsys_stream.store.lists import ListWriter
from recsys_stream.store.reads import Page
from recsys_stream.store.replica import Replica, unpack_statistics

_NO_MODEL = "no model has been trained yet"


class Reader:
    """Threads may share it: they take turns."""

    def __init__(self, system: System) -> None:
        self.store = Store.connect(system.redis, system.namespace, READ_TIMEOUT)
        self.replica = Replica(self.store)
        self.lineup = Lineup(self.replica, ModelStore(system.models_dir))
        self._turn, self._writer = threading.RLock(), ListWriter()
        self._steady: dict[str, tuple[Ranker, Ranker]] = {}
        self._questions: dict[str, Questions] = {}
        self._neighbours: dict[str, Neighbours] = {}

    @contextmanager
    def current(self, users: Sequence[str] = ()) -> Iterator[Interactions]:
        """These users' histories, with `replica` and `lineup` up to date and ours alone."""
        with self._turn:
            found = self.replica.read(users)
            self.lineup.follow(wait=True)
            yield found.histories.interactions(len(self.replica.items))

    def recommend(self, page: Page) -> bytes:
        """The read function's reply, going on through the catalogue where the stored list runs out."""
        with self._asking(page.user) as (served, questions, data):
            (ranked,) = questions.top(data, Wanted(*page[1:]), self._steady_ranker(served))
            lists = Lists(ranked.items[None], ranked.scores[None], np.array([len(ranked.items)], np.int32))
            (more,) = self._writer.render(lists, self.replica.items, served.name, served.variant, _source(served, data))
        reply: bytes = self.store.redis.execute_command(*page.command(self.store.keys, more))
        return reply

    def explain(self, page: Page, body: bytes, causes: int = CAUSES) -> Listing:
        """The reply `body` to this page, with each score split up."""
        listing = msgspec.json.decode(body, type=Listing)
        with self._asking(page.user) as (served, questions, data):
            if listing.model != served.name:
                # The list's model is gone, so the new one must make the list that it explains.
                listing = msgspec.json.decode(self.recommend(page), type=Listing)
            listing.items = _entries(questions, data, [(entry.item, entry.score) for entry in listing.items], causes)
        return listing

    def guest(self, items: Sequence[str], wanted: Wanted, causes: int | None) -> Listing:
        with self._asking(None) as (served, questions, _):
            data = questions.guest(items)
            entries = _entries(questions, data, questions.lists(data, wanted)[0], causes)
        listing = _listing(served, "guest" if len(data) else "trending", entries)
        return _with_reason(listing, wanted, "the others are the guest's own, hidden or left out by the request")

    def rank(self, user: str, candidates: Sequence[str], causes: int | None) -> Listing:
        with self._asking(user) as (served, questions, data):
            entries = _entries(questions, data, questions.rank(data, candidates), causes)
        listing = replace(_listing(served, _source(served, data), entries), user=user)
        return _with_reason(listing, Wanted(len(set(candidates))), "the others are hidden")

    def similar_items(self, item: str, wanted: Wanted, metric: Metric) -> Listing:
        with self._asking(None) as (served, questions, data):
            entries = _entries(questions, data, questions.similar(item, wanted, metric), None)
            listing = replace(_listing(served, "similar", entries), item=item)
            if item not in self.replica.items.numbers:
                return replace(listing, reason="this item is not known")
            if not questions.has_place(item):
                return replace(listing, reason="too little is known of this item" if served.name else _NO_MODEL)
        return _with_reason(listing, wanted, "the others are hidden, too little known or left out by the request")

    def similar_users(self, user: str, k: int, metric: Metric) -> SimilarUsers:
        with self._asking(user) as (served, _, data):
            if served.variant not in self._neighbours:
                self._neighbours[served.variant] = Neighbours(self.store)
            neighbours = self._neighbours[served.variant]
        if not (served.name and len(data)):
            return SimilarUsers(user, served.name, [], "this user has no history" if served.name else _NO_MODEL)
        near = [SimilarUser(*neighbour) for neighbour in neighbours.near(served.ranker.model, user, k, metric)]
        return SimilarUsers(user, served.name, near, UNSET if len(near) == k else "no more users can be compared")

    def onboarding(self, wanted: Wanted) -> Listing:
        with self._asking(None) as (served, questions, data):
            listing = _listing(served, "onboarding", _entries(questions, data, questions.onboarding(wanted), None))
        return _with_reason(listing, wanted, "the others are little known, hidden or left out by the request")

    def predict(self, user: str, item: str) -> float:
        with self.current([user]) as data:
            if not self.replica.statistics.rating_counts.any():
                raise ModelError("there are no ratings to predict from")
            ranker, number = self.lineup.serving(user).ranker, self.replica.items.number([item])
            return float(ranker.predict(data, np.zeros(1, np.int32), number, None, self.replica.config.scale)[0])

    def history(self, user: str) -> History:
        """One entry an item, oldest first. `types` lists all that stand; `rating` is null where there is none."""
        with self.current([user]) as data:
            ids = [self.replica.items.ids[item] for item in data.items.tolist()]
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

    def erasure(self, user: str) -> Event:
        """An event that erases all of the user's history, even entries that a fast clock dated ahead."""
        with self._turn:
            history = self.replica.read([user]).histories
        times = [*history.entries["time"][-1:].tolist(), *(profile.time for profile in history.profiles.values())]
        return Event(user, "", Kind.ERASE, 0.0, max([now(), *times]))

    @contextmanager
    def _asking(self, user: str | None) -> Iterator[tuple[Served, Questions, Interactions]]:
        """The user's variant and history. Nobody has the first variant, and an empty history."""
        with self.current([] if user is None else [user]) as data:
            served = next(iter(self.lineup.served.values())) if user is None else self.lineup.serving(user)
            kept = self._questions.get(served.variant)
            if kept is None or kept.ranker is not served.ranker or kept.catalogue is not self.replica.catalogue:
                kept = self._questions[served.variant] = Questions(served.ranker, self.replica.catalogue)
            yield served, kept, kept.guest(()) if user is None else data

    def _steady_ranker(self, served: Served) -> Ranker:
        """The served model with the last snapshot's statistics, which no event moves between two pages."""
        if not self.replica.baseline:
            return served.ranker
        if self._steady.get(served.variant, (None,))[0] is not served.ranker:
            steady = self.lineup.ranker_of(served.ranker.model, unpack_statistics(self.replica.baseline))
            self._steady[served.variant] = served.ranker, steady
        return self._steady[served.variant][1]


def _source(served: Served, data: Interactions) -> str:
    return served.source if len(data) or data.attributes else "trending"


def _listing(served: Served, source: str, entries: list[Entry]) -> Listing:
    return Listing(model=served.name, variant=served.variant, source=source, items=entries)


def _with_reason(listing: Listing, wanted: Wanted, why: str) -> Listing:
    return listing if len(listing.items) == wanted.k else replace(listing, reason=f"no more items: {why}")


def _entries(
    questions: Questions, data: Interactions, listed: Sequence[tuple[str, float]], causes: int | None
) -> list[Entry]:
    """With scores rounded as stored ones are. `causes` asks for explanations."""
    rounded = [(item, round(score, DECIMALS)) for item, score in listed]
    if causes is None:
        return [Entry(item, score) for item, score in rounded]
    return [
        Entry(item, score, [Cause(*cause) for cause in because], parts)
        for item, score, because, parts in explained(questions.ranker, data, rounded, causes)
    ]
