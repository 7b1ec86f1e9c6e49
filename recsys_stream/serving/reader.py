"""Answers that need a model, and not just a stored list."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from recsys_stream.artifacts.models import ModelStore
from recsys_stream.errors import ModelError
from recsys_stream.online.history import NEVER_ERASED
from recsys_stream.online.ranking import Lists, Ranker
from recsys_stream.schema.event import SECOND, Event, Kind, now
from recsys_stream.schema.interactions import Interactions
from recsys_stream.schema.table import shortest
from recsys_stream.serving.lineup import Lineup, Served
from recsys_stream.settings import System
from recsys_stream.store.connection import READ_TIMEOUT, Store
from recsys_stream.store.lists import ListWriter
from recsys_stream.store.reads import Page
from recsys_stream.store.replica import Replica, unpack_statistics


class Reader:
    """Threads may share it: they take turns."""

    def __init__(self, system: System) -> None:
        self.store = Store.connect(system.redis, system.namespace, READ_TIMEOUT)
        self.replica = Replica(self.store)
        self.lineup = Lineup(self.replica, ModelStore(system.models_dir))
        self._turn, self._writer = threading.RLock(), ListWriter()
        self._steady: dict[str, tuple[Ranker, Ranker]] = {}

    @contextmanager
    def current(self, users: Sequence[str] = ()) -> Iterator[Interactions]:
        """These users' histories, with `replica` and `lineup` up to date and ours alone."""
        with self._turn:
            found = self.replica.read(users)
            self.lineup.follow(wait=True)
            yield found.histories.interactions(len(self.replica.items))

    def recommend(self, page: Page) -> bytes:
        """The read function's reply, going on through the catalogue where the stored list runs out."""
        with self.current([page.user]) as data:
            served, items = self.lineup.serving(page.user), self.replica.items
            source = served.source if len(data) else "trending"
            (more,) = self._writer.render(self._beyond(served, data, page), items, served.name, served.variant, source)
        reply: bytes = self.store.redis.execute_command(*page.command(self.store.keys, more))
        return reply

    def predict(self, user: str, item: str) -> float:
        with self.current([user]) as data:
            if not self.replica.statistics.rating_counts.any():
                raise ModelError("there are no ratings to predict from")
            ranker, number = self.lineup.serving(user).ranker, self.replica.items.number([item])
            return float(ranker.predict(data, np.zeros(1, np.int32), number, None, self.replica.config.scale)[0])

    def history(self, user: str) -> list[dict[str, Any]]:
        """One entry an item, oldest first. `types` lists all that stand; `rating` is null where there is none."""
        with self.current([user]) as data:
            ids = [self.replica.items.ids[item] for item in data.items.tolist()]
        return [
            {
                "item": item,
                "rating": shortest(rating) if kinds >> Kind.RATING & 1 else None,
                "timestamp": time / SECOND if time % SECOND else time // SECOND,
                "types": [kind.name.lower() for kind in Kind if kinds >> kind & 1],
            }
            for item, rating, kinds, time in zip(
                ids, data.ratings, data.kinds.tolist(), data.times.tolist(), strict=True
            )
        ]

    def erasure(self, user: str) -> Event:
        """An event that erases all of the user's history, even entries that a fast clock dated ahead."""
        with self._turn:
            times = self.replica.read([user]).histories.entries["time"]
        return Event(user, "", Kind.ERASE, 0.0, max(now(), int(times.max(initial=NEVER_ERASED))))

    def _beyond(self, served: Served, data: Interactions, page: Page) -> Lists:
        """Enough eligible items for the page, in an order that other users' events do not move between two pages."""
        wanted, items = page.offset + page.k, self.replica.items
        allowed = self.replica.catalogue.allowed(page.categories, page.exclude)
        ranked = self._steady_ranker(served).top(data, min(wanted, len(items)), allowed)
        listed, scores = ranked.items[0, : ranked.lengths[0]], ranked.scores[0, : ranked.lengths[0]]
        # Then what that order cannot place: items that are newer than the snapshot, or only in the catalogue.
        allowed &= (self.replica.statistics.counts > 0) | self.replica.catalogue.mask(self.replica.catalogue.listed)
        allowed[listed] = allowed[data.items] = False
        rest = np.flatnonzero(allowed).astype(np.int32)[: wanted - len(listed)]
        scores = np.concatenate([scores, np.full(len(rest), scores[-1] if len(scores) else 0, np.float32)])
        return Lists(np.concatenate([listed, rest])[None], scores[None], np.array([len(scores)], np.int32))

    def _steady_ranker(self, served: Served) -> Ranker:
        """The served model with the statistics of the last snapshot, or with the live ones before the first."""
        if not self.replica.baseline:
            return served.ranker
        if self._steady.get(served.variant, (None,))[0] is not served.ranker:
            steady = Ranker(served.ranker.model, unpack_statistics(self.replica.baseline), self.replica.items)
            self._steady[served.variant] = served.ranker, steady
        return self._steady[served.variant][1]
