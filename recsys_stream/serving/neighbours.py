"""Similar users. Redis holds no vectors, so the process that is asked keeps them, from the first question on.

A question folds in the users whose lists were made last, up to a fixed number, picks a shortlist, and ranks that by
histories read afresh. So a score is never stale, and an erased user never shows. Everybody is folded in again in the
background, now and then, which catches those whom the questions passed over.
"""

import threading
import time
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import NamedTuple

from recsys_stream.model.model import Model
from recsys_stream.ranking.nearest import Metric
from recsys_stream.ranking.space import Neighbour, UserSpace, user_vectors
from recsys_stream.storage.redis.connection import Store
from recsys_stream.storage.redis.user_registry import user_pages, users_with_newest_lists
from recsys_stream.storage.redis.users import read_histories

_PAGE = 500
_SPARE = 20
_REBUILD_SECONDS = 60.0
_IDLE_PER_WORK = 30
_SWAP_PATIENCE_SECONDS = 2.0
_LATE_SECONDS = 1.0
"""A list is dated when its history was read, which is a little before it is stored."""


class _Built(NamedTuple):
    space: UserSpace
    due_at: float


class Neighbours:
    """For one variant. Threads may share it."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._lock = threading.Lock()
        self._builder = ThreadPoolExecutor(1, "neighbours")
        self._built: _Built | None = None
        self._building: Future[_Built] | None = None
        self._seen_until = 0.0

    def near(self, model: Model, user: str, k: int, metric: Metric) -> list[Neighbour]:
        with self._lock:
            space = self._space(model)
            now = self._store.clock()
            since = self._seen_until - _LATE_SECONDS
            self._seen_until = now
            latest = users_with_newest_lists(self._store, since=since, limit=_PAGE)
            self._fold_in(space, list({user, *latest}))
            while True:
                shortlist = [neighbour.user for neighbour in space.near(user, k + _SPARE, metric)]
                if self._fold_in(space, shortlist) <= _SPARE:
                    break
        exact = UserSpace(model)
        self._fold_in(exact, [user, *shortlist])
        return exact.near(user, k, metric)

    def _space(self, model: Model) -> UserSpace:
        """After a swap, the last model's vectors pick the shortlist for as long as the new ones take."""
        swapped = self._built is None or self._built.space.model is not model
        if self._building is None and (swapped or time.monotonic() > self._built.due_at):  # type: ignore[union-attr]
            self._building = self._builder.submit(self._build, model)
            wait([self._building], _SWAP_PATIENCE_SECONDS if swapped else 0)
        if self._building is not None and (self._built is None or self._building.done()):
            building = self._building
            self._building = None
            self._built = building.result()
            self._seen_until = 0.0
        assert self._built is not None
        return self._built.space

    def _build(self, model: Model) -> _Built:
        began = time.monotonic()
        space = UserSpace(model)
        users = [user for page in user_pages(self._store) for user in page]
        space.make_room(users)
        self._fold_in(space, users)
        now = time.monotonic()
        return _Built(space, now + max(_REBUILD_SECONDS, _IDLE_PER_WORK * (now - began)))

    def _fold_in(self, space: UserSpace, users: list[str]) -> int:
        """Put these users where their histories now place them. Returns how many have no place."""
        unplaced = 0
        for first in range(0, len(users), _PAGE):
            page = users[first : first + _PAGE]
            histories = read_histories(self._store, page)
            data = histories.interactions(int(histories.entries["item"].max(initial=0)) + 1)
            vectors = user_vectors(space.model, data)
            space.put(page, vectors)
            unplaced += int((~vectors.any(axis=1)).sum())
        return unplaced
