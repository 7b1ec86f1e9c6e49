"""What a worker does on spare capacity: it keeps trending and idle users' lists current, and looks for bad data."""

import time
import zlib
from contextlib import suppress
from typing import NamedTuple

from recsys_stream.serving.active_models import ActiveModels
from recsys_stream.storage.redis.commit import Commit, ConflictError
from recsys_stream.storage.redis.config import start_refresh, update_config
from recsys_stream.storage.redis.mix import review_observations
from recsys_stream.storage.redis.state_cache import StateCache
from recsys_stream.storage.redis.user_registry import users_with_oldest_lists
from recsys_stream.storage.redis.users import write_lists
from recsys_stream.worker.lists import Lister

_TRENDING_SECONDS = 0.25
_CATEGORY_SECONDS = 5.0
_IDLE_PER_WORK = 30
"""Trending lists wait this many times as long as they take, so that a large catalogue cannot use up a worker."""
_LONGEST_WAIT = 30.0
_CHEAP_SECONDS = 0.02
_REVIEW_SECONDS = 1.0
"""How often the mix of new events is judged: as often as a worker reports its state."""
_DUE_AT = 0.8
"""The share of the maximum age at which a list is due. The rest is time in which to get to it."""


class _Inputs(NamedTuple):
    """What trending lists are made from."""

    models: tuple[tuple[str, str | None], ...]
    catalogue: int
    position: bytes


class ListRefresher:
    def __init__(self, cache: StateCache, active: ActiveModels, lister: Lister) -> None:
        self._cache = cache
        self._active = active
        self._lister = lister
        self._trending = {True: _Pace(_CATEGORY_SECONDS), False: _Pace(_TRENDING_SECONDS)}
        self._position = b""
        self._changed_at = 0.0
        self._standing_in = False
        self._next_review = 0.0
        self.share = (0, 1)
        """This worker's place among the live ones, and their number."""

    def run(self, users: int) -> bool:
        """Do one short piece of work, with at most this many lists. True if more is waiting."""
        now = self._cache.read().read_at
        self._active.follow()
        if self._cache.config.refresh_requested:
            start_refresh(self._cache.store)
            return True
        if self._standing_in and not self._active.problem:
            # The live model has loaded at last, and the lists made meanwhile are another's.
            update_config(self._cache.store, lambda _: {}, refresh=True)
        self._standing_in = bool(self._active.problem)
        if self._position != self._cache.position:
            self._position = self._cache.position
            self._changed_at = now
        if time.monotonic() >= self._next_review:
            self._next_review = time.monotonic() + _REVIEW_SECONDS
            review_observations(self._cache.store)
        if not self._active.settled:
            return False
        with suppress(ConflictError):
            self._write_trending()
            return self._refresh(self._due(now, users))
        return True

    def _write_trending(self) -> None:
        cache = self._cache
        models = tuple((s.variant, s.name) for s in self._active.served.values())
        inputs = _Inputs(models, cache.catalogue.revision, cache.position)
        for categories, pace in self._trending.items():
            if pace.is_due(inputs):
                began = time.thread_time()
                commit = Commit(cache.store)
                self._lister.add_trending(commit, categories=categories)
                commit.send(cache.position)
                pace.done(inputs, time.thread_time() - began)
                return

    def _due(self, now: float, count: int) -> list[str]:
        """This worker's share of the oldest lists. A list made since the last change is current at any age."""
        config = self._cache.config
        (place, workers) = self.share
        store = self._cache.store
        before = max(config.stale_before, min(now - _DUE_AT * config.max_list_age, self._changed_at))
        oldest = users_with_oldest_lists(store, before=before, limit=count * workers * workers)
        return [user.decode() for user in oldest if zlib.crc32(user) % workers == place][:count]

    def _refresh(self, ids: list[str]) -> bool:
        if not ids:
            return False
        cache = self._cache
        commit = Commit(self._cache.store)
        users = cache.read(ids)
        self._active.follow()
        users.guard(commit)
        lists = self._lister.lists_for(ids, users.histories.interactions(len(cache.items)))
        write_lists(commit, ids, lists, [bool(header) for header in users.headers], self._active.date(users.read_at))
        commit.send(cache.position)
        return True


class _Pace:
    """When to write trending lists again: at once for a new model, soon for a new catalogue, else at intervals."""

    def __init__(self, interval: float) -> None:
        self._interval = interval
        self._written = _Inputs((), 0, b"")
        self._soonest = self._next = 0.0

    def is_due(self, inputs: _Inputs) -> bool:
        if inputs.models != self._written.models:
            return True
        wait_until = self._next if inputs.catalogue == self._written.catalogue else self._soonest
        return inputs != self._written and time.monotonic() >= wait_until

    def done(self, inputs: _Inputs, cost: float) -> None:
        now = time.monotonic()
        rest = min(_IDLE_PER_WORK * cost, _LONGEST_WAIT)
        self._written, self._next = inputs, now + max(rest, self._interval)
        self._soonest = now if cost < _CHEAP_SECONDS else now + rest
