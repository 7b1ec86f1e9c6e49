"""Waiting for the workers to bring the lists up to date."""

import time

from recsys_stream.errors import ServiceError
from recsys_stream.schema.progress import Progress, silent
from recsys_stream.storage.redis.config import read_config
from recsys_stream.storage.redis.connection import Store
from recsys_stream.storage.redis.user_registry import count_stale_lists, count_users
from recsys_stream.storage.redis.workers import ALIVE_SECONDS, live_workers

_LOOK_SECONDS = 0.02
# Long enough for a worker that has just died to be replaced.
_PATIENCE_SECONDS = 2 * ALIVE_SECONDS


def await_fresh_lists(store: Store, progress: Progress = silent) -> None:
    """Return when every worker serves the live models, and no list is from before the last change that asked for it."""
    stale_before = read_config(store).stale_before
    total = count_users(store)
    worker_seen = time.monotonic()
    while True:
        stale = count_stale_lists(store, before=stale_before)
        workers = live_workers(store)
        models = read_config(store).models
        progress("Refreshing lists", max(total - stale, 0), total)
        if workers:
            worker_seen = time.monotonic()
        elif time.monotonic() - worker_seen > _PATIENCE_SECONDS:
            raise ServiceError(f"no worker is running, so {stale:,} lists are not refreshed yet: start one")
        for worker in workers:
            if worker.following == models and worker.problem:
                raise ServiceError(f"worker {worker.worker} cannot load the model: {worker.problem}")
        if workers and not stale and all(worker.following == models for worker in workers):
            return
        time.sleep(_LOOK_SECONDS)
