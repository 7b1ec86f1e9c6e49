"""Wait for the workers: until they have applied the log, and until they have brought the lists up to date."""

import asyncio
import time

from recsys_stream.errors import ServiceError
from recsys_stream.schema.progress import Progress, silent
from recsys_stream.serving.publisher import Publisher
from recsys_stream.settings import System
from recsys_stream.storage.redis.config import read_config
from recsys_stream.storage.redis.connection import Store
from recsys_stream.storage.redis.user_registry import count_stale_lists, count_users
from recsys_stream.storage.redis.workers import ALIVE_SECONDS, live_workers

_POLL_SECONDS = 0.02
# Long enough for a worker that has just died to be replaced.
_PATIENCE_SECONDS = 2 * ALIVE_SECONDS


def await_log_applied(system: System, patience: float) -> bool:
    """Wait until the workers have applied all that the log holds now. False if `patience` seconds pass first."""

    async def wait() -> bool:
        async with Publisher(system) as publisher:
            return await publisher.applied(await publisher.log.ends(), patience)

    return asyncio.run(wait())


def await_fresh_lists(store: Store, progress: Progress = silent) -> None:
    """Wait until every worker serves the live models, and has rewritten the lists that the last change made stale.

    Raises `ServiceError` if no worker runs, or if one cannot load a model.
    """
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
        time.sleep(_POLL_SECONDS)
