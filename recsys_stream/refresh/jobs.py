"""The batch jobs as people ask for them: each returns when the lists show its effect."""

import asyncio
from collections.abc import Sequence

from recsys_stream.errors import ServiceError
from recsys_stream.refresh.bulk import finish_import, load_events
from recsys_stream.refresh.retrain import retrain
from recsys_stream.refresh.schedule import FIRST_MODEL_EVENTS
from recsys_stream.refresh.state import save
from recsys_stream.refresh.waiting import await_fresh_lists
from recsys_stream.schema.item import Item
from recsys_stream.schema.limits import MAX_BATCH
from recsys_stream.schema.progress import Progress, silent
from recsys_stream.schema.table import EventTable
from recsys_stream.serving.publisher import Publisher
from recsys_stream.settings import System
from recsys_stream.store.config import read_config
from recsys_stream.store.connection import Store
from recsys_stream.store.lock import retrain_lock
from recsys_stream.store.retrains import Outcome

_RETRAIN_FROM_SHARE = 0.1
_DRAIN_PATIENCE, _ITEMS_PATIENCE = 3.0, 30.0


def retrain_now(system: System, progress: Progress = silent) -> list[Outcome]:
    """Train on all that the log holds now, after any retrain that is running."""
    store = Store.connect(system.redis, system.namespace)
    progress("Waiting for the workers", 0, 0)
    asyncio.run(_drain(system))
    with retrain_lock(store, lambda: progress("Waiting for the running retrain", 0, 0)) as still_locked:
        outcomes = retrain(system, store, still_locked, progress)
    if any(outcome.model for outcome in outcomes):
        await_fresh_lists(store, progress)
    return outcomes


def import_events(
    system: System, events: EventTable, progress: Progress = silent, *, train: bool = True
) -> list[Outcome]:
    """Apply checked events. A first or a large import also retrains, as the model would know little of it."""
    store = Store.connect(system.redis, system.namespace)
    with retrain_lock(store, lambda: progress("Waiting for the running retrain", 0, 0)) as still_locked:
        load_events(store, events, progress)
        total, has_model = store.counts().get("events", 0), bool(read_config(store).models)
        if train and total >= FIRST_MODEL_EVENTS and (not has_model or len(events) >= _RETRAIN_FROM_SHARE * total):
            outcomes = retrain(system, store, still_locked, progress)
        else:
            outcomes = []
            save(system, store, progress)
            finish_import(store)
    await_fresh_lists(store, progress)
    return outcomes


def import_items(system: System, items: Sequence[Item], progress: Progress = silent) -> None:
    """The catalogue goes through the log, which puts it in order with the apps' own updates."""

    async def publish() -> None:
        async with Publisher(system) as publisher:
            for first in range(0, len(items), MAX_BATCH):
                progress("Importing the catalogue", first, len(items))
                if not await publisher.applied(
                    await publisher.items(items[first : first + MAX_BATCH]), _ITEMS_PATIENCE
                ):
                    raise ServiceError("no worker applies the catalogue: start one, and import it again")

    asyncio.run(publish())


async def _drain(system: System) -> None:
    async with Publisher(system) as publisher:
        await publisher.applied(await publisher.log.ends(), _DRAIN_PATIENCE)
