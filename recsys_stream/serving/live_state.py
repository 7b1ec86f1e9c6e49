"""A serving process's copy of the state in Redis and of the live models, shared between its threads.

Queries run side by side under a read lock. Only catching up with Redis takes the write lock, and it waits for the
queries that are running. So long work is done in blocks, and holds no lock between two of them.
"""

import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import NamedTuple

from recsys_stream.ranking.queries import QueryService
from recsys_stream.ranking.ranker import Ranker
from recsys_stream.schema.interactions import Interactions
from recsys_stream.serving.active_models import ActiveModels, Served
from recsys_stream.serving.shared_lock import SharedLock
from recsys_stream.state.accounts import as_served
from recsys_stream.state.history import Histories
from recsys_stream.storage.artifacts.models import ModelStore
from recsys_stream.storage.redis.connection import Store
from recsys_stream.storage.redis.state_cache import StateCache, unpack_statistics


class UserView(NamedTuple):
    """What a query about one user needs: their variant's model, its query service, and their history."""

    served: Served
    queries: QueryService
    data: Interactions


class _SnapshotRanker(NamedTuple):
    """A ranker with the last snapshot's statistics, and the live ranker that it was made from."""

    ranker: Ranker
    made_from: Ranker


class LiveState:
    """Keeps the state cache and the active models up to date, and lends them to queries. Thread-safe."""

    def __init__(self, store: Store, models: ModelStore) -> None:
        self.cache = StateCache(store)
        self.active = ActiveModels(self.cache, models)
        self._state_lock = SharedLock()
        # Held while deriving something from the state, such as a ranker's tables, but never while answering.
        self._derive_lock = threading.RLock()
        # Both by variant.
        self._query_services: dict[str, QueryService] = {}
        self._snapshot_rankers: dict[str, _SnapshotRanker] = {}

    @contextmanager
    def current(self, users: Sequence[str] = ()) -> Iterator[Histories]:
        """Give these users' histories. Within the block, `cache` and `active` are up to date and do not change."""
        with self._state_lock.reading():
            found = self.cache.read_if_current(users)
            if found is not None and self.active.settled and self.active.problem is None:
                yield as_served(found.ids, found.histories, self.cache.items.order, len(users))
                return
        with self._state_lock.writing() as downgrade:
            found = self.cache.read_groups(users)
            self.active.follow(wait=True)
            downgrade()
            yield as_served(found.ids, found.histories, self.cache.items.order, len(users))

    def by_variant(self, users: Sequence[str]) -> list[list[str]]:
        """The users in groups that one model serves, so that each group can be ranked together."""
        if len(users) <= 1:
            return [list(users)] if users else []
        groups = defaultdict(list)
        with self.current():
            for user in users:
                groups[self.active.split.variant_of(user)].append(user)
        return list(groups.values())

    def unchanging(self) -> AbstractContextManager[None]:
        """Keep the state as it is within the block, without catching up with Redis first."""
        return self._state_lock.reading()

    @contextmanager
    def if_free(self) -> Iterator[StateCache | None]:
        """As `unchanging`, but give the cache, or None where that would mean waiting."""
        with self._state_lock.reading_if_free() as is_free:
            yield self.cache if is_free else None

    @contextmanager
    def view_of(self, user: str | None) -> Iterator[UserView]:
        """As `current`, for one user. With `user=None`, give the guests' variant and an empty history."""
        with self.current([] if user is None else [user]) as histories:
            if user is None:
                served = self.active.serving_guests()
                histories = Histories.empty(1)
            else:
                served = self.active.serving(user)
            yield UserView(served, self.queries_of(served), histories.interactions(len(self.cache.items)))

    def queries_of(self, served: Served) -> QueryService:
        """The query service of a served model. It is kept between calls, because it caches the items' vectors."""
        with self._derive_lock:
            queries = self._query_services.get(served.variant)
            if queries is None or queries.ranker is not served.ranker or queries.catalogue is not self.cache.catalogue:
                queries = QueryService(served.ranker, self.cache.catalogue)
                self._query_services[served.variant] = queries
            queries.rules.slots = self.cache.config.slots
            self.prepare(served.ranker)
        return queries

    def snapshot_ranker(self, served: Served) -> Ranker:
        """The served model with the last snapshot's statistics, so that no event moves an item between two pages."""
        with self._derive_lock:
            ranker = served.ranker
            if self.cache.baseline:
                kept = self._snapshot_rankers.get(served.variant)
                if kept is None or kept.made_from is not served.ranker:
                    statistics = unpack_statistics(self.cache.baseline)
                    kept = _SnapshotRanker(self.active.ranker_of(served.ranker.model, statistics), served.ranker)
                    self._snapshot_rankers[served.variant] = kept
                ranker = kept.ranker
            self.prepare(ranker)
        return ranker

    def prepare(self, ranker: Ranker) -> None:
        """Bring a ranker's tables up to date. It would do so at its next use, but then in several threads at once."""
        with self._derive_lock:
            ranker.refresh()
