"""The jobs that a command asks for: retrain, import, roll back, erase, back up, undo and rebuild.

Each function here takes the retrain lock if its job needs it, calls the module that does the work, and returns only
when the lists show the effect.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple

from recsys_stream.errors import ServiceError, StorageError
from recsys_stream.jobs.identity import is_own_store, require_own_store
from recsys_stream.jobs.imports.bulk_load import finish_import
from recsys_stream.jobs.imports.steps import CatalogueImport, write_import
from recsys_stream.jobs.live_models import roll_back
from recsys_stream.jobs.recovery.restore import prepare, replace_state
from recsys_stream.jobs.recovery.save import save
from recsys_stream.jobs.recovery.undo import Preview, mistaken_import, mistaken_period, undo
from recsys_stream.jobs.retrain import Retrain
from recsys_stream.jobs.schedule import FIRST_MODEL_EVENTS, what_has_grown
from recsys_stream.jobs.waiting import await_fresh_lists, await_log_applied
from recsys_stream.schema.arrays import Mask
from recsys_stream.schema.event import erasure
from recsys_stream.schema.item import Item
from recsys_stream.schema.limits import MAX_BATCH
from recsys_stream.schema.progress import Progress, silent
from recsys_stream.schema.table import EventTable
from recsys_stream.serving.publisher import Publisher
from recsys_stream.settings import System
from recsys_stream.storage.artifacts.models import ModelStore
from recsys_stream.storage.artifacts.snapshots import SnapshotStore
from recsys_stream.storage.log.records import item_records
from recsys_stream.storage.redis.config import read_config
from recsys_stream.storage.redis.connection import Store
from recsys_stream.storage.redis.lock import retrain_lock
from recsys_stream.storage.redis.retrains import Outcome
from recsys_stream.storage.redis.setup import check_server
from recsys_stream.storage.redis.user_registry import count_users
from recsys_stream.storage.redis.workers import live_workers
from recsys_stream.training.spark import Spark

# All three are judgements.
_RETRAIN_FROM_SHARE = 0.1
"""An import that makes up this share of all events is large enough to retrain."""
_OPTIONAL_WAIT_SECONDS = 3.0
"""How long to wait for the workers where the job can go on without them."""
_REQUIRED_WAIT_SECONDS = 30.0
"""How long to wait for them where it cannot."""


class Period(NamedTuple):
    """A span of arrival times to undo, in epoch seconds. With no end, it lasts until now."""

    start: float
    end: float | None = None


def retrain_now(
    system: System, progress: Progress = silent, *, force: bool = False, spark: Spark | None = None
) -> list[Outcome]:
    """Train on all that the log holds now, after any retrain that is running. Returns an outcome for each variant."""
    store = Store.connect(system.redis, system.namespace)
    progress("Waiting for the workers", 0, 0)
    await_log_applied(system, _OPTIONAL_WAIT_SECONDS)
    with retrain_lock(store, progress) as still_locked:
        outcomes = Retrain(system, store, still_locked, progress, force=force, spark=spark).run()
    if any(outcome.model for outcome in outcomes):
        await_fresh_lists(store, progress)
    return outcomes


def import_events(
    system: System,
    events: EventTable,
    progress: Progress = silent,
    *,
    train: bool = True,
    file: str = "",
    untimed: Mask | None = None,
) -> list[Outcome]:
    """Merge checked events into the histories, and save a snapshot. Returns the outcomes of a retrain, if any.

    With `train`, a first or a large import also retrains, as the model would know little of it. `file` names the import
    for `undo`. `untimed` marks the rows that have no time, and are dated by their number.
    """
    store = Store.connect(system.redis, system.namespace)
    with retrain_lock(store, progress) as still_locked:
        write_import(system, store, file, events, untimed, progress)
        total = store.counts().get("events", 0)
        has_model = bool(read_config(store).models)
        is_large = len(events) >= _RETRAIN_FROM_SHARE * total or what_has_grown(store)
        if train and total >= FIRST_MODEL_EVENTS and (is_large or not has_model):
            outcomes = Retrain(system, store, still_locked, progress).run()
        else:
            outcomes = []
            save(system, store, progress)
            finish_import(store)
    await_fresh_lists(store, progress)
    return outcomes


def import_items(
    system: System, items: Sequence[Item], progress: Progress = silent, *, train: bool = True, file: str = ""
) -> list[Outcome]:
    """Import a catalogue through the log, which orders it with the apps' own updates. Returns as `import_events` does.

    With `train`, a first or a much larger one also retrains, so that the model learns to embed new items from it.
    """
    if not items:
        return []
    store = Store.connect(system.redis, system.namespace)
    with retrain_lock(store, progress) as still_locked:
        asyncio.run(_publish_catalogue(system, store, items, file, progress))
        if not (train and read_config(store).models and what_has_grown(store)):
            return []
        outcomes = Retrain(system, store, still_locked, progress).run()
    await_fresh_lists(store, progress)
    return outcomes


async def _publish_catalogue(
    system: System, store: Store, items: Sequence[Item], file: str, progress: Progress
) -> None:
    async with Publisher(system) as publisher:
        records = [value for _, value in item_records(items)]
        running = CatalogueImport(system, store, file, records, await publisher.log.ends())
        for first in range(0, len(items), MAX_BATCH):
            progress("Importing the catalogue", first, len(items))
            ends = await publisher.items(items[first : first + MAX_BATCH])
            if not await publisher.applied(ends, _REQUIRED_WAIT_SECONDS):
                raise ServiceError("no worker applies the catalogue: start one, and import it again")
        running.finish(await publisher.log.ends())


def roll_back_now(system: System, variant: str | None, to: str | None, progress: Progress = silent) -> str:
    """Make the model named `to` live, or else the one before the variant's live one. Returns its name."""
    store = Store.connect(system.redis, system.namespace)
    with retrain_lock(store, progress):
        require_own_store(system, store)
        name = roll_back(store, ModelStore(system.models_dir), variant, to)
    await_fresh_lists(store, progress)
    return name


def erase_now(system: System, user: str) -> None:
    """Send a user's erasure through the log, and wait until a worker has applied it."""
    asyncio.run(_publish_and_wait(system, "erasure", lambda publisher: publisher.events([erasure(user)])))


def update_items_now(system: System, updates: Sequence[Item]) -> None:
    """Send catalogue updates through the log, and wait until a worker has applied them."""
    asyncio.run(_publish_and_wait(system, "update", lambda publisher: publisher.items(updates)))


async def _publish_and_wait(
    system: System, what: str, publish: Callable[[Publisher], Awaitable[dict[str, int]]]
) -> None:
    async with Publisher(system) as publisher:
        if not await publisher.applied(await publish(publisher), _REQUIRED_WAIT_SECONDS):
            raise ServiceError(f"the {what} is in the log, but no worker has applied it yet: start one")


def back_up_now(system: System, progress: Progress = silent) -> int:
    """Save a snapshot, and return how many users it holds."""
    store = Store.connect(system.redis, system.namespace)
    await_log_applied(system, _OPTIONAL_WAIT_SECONDS)
    with retrain_lock(store, progress):
        users = save(system, store, progress).n_users
        if is_own_store(system, store):
            finish_import(store)
    return users


def undo_now(
    system: System,
    wanted: str | Period,
    confirm: Callable[[Preview], bool],
    progress: Progress = silent,
    *,
    spark: Spark | None = None,
) -> bool:
    """Take back the import of the file with this name, or a period, if `confirm` agrees. Says whether it did."""
    store = Store.connect(system.redis, system.namespace)
    with retrain_lock(store, progress) as still_locked:
        require_own_store(system, store)
        if isinstance(wanted, Period):
            now = store.clock()
            end = now if wanted.end is None else min(wanted.end, now)
            mistake = mistaken_period(system, store, wanted.start, end)
        else:
            mistake = mistaken_import(system, store, wanted)
        if mistake.is_in_log and not await_log_applied(system, _REQUIRED_WAIT_SECONDS):
            raise ServiceError("some of what is to be undone may still wait in the log: start a worker, and undo again")
        if not undo(system, store, mistake, confirm, still_locked, progress, spark):
            return False
    await_fresh_lists(store, progress)
    return True


def rebuild_now(system: System, force: bool, progress: Progress = silent, *, accept_loss: bool = False) -> str:
    """Restore Redis if it needs that, or anyway with `force`, and wait for the workers to apply the log after it.

    Returns a sentence for the user on how things stand.
    """
    store = Store.connect(system.redis, system.namespace)
    if not SnapshotStore(system.snapshots_dir).newest_number():
        raise StorageError(f"there is no snapshot in {system.snapshots_dir}: is that the system's model store?")
    if force:
        check_server(store, holds_log=system.kafka is None)
        with retrain_lock(store, progress):
            replace_state(system, store, progress, accept_loss=accept_loss)
    prepare(system, store, progress, accept_loss=accept_loss)
    progress("Applying the log", 0, 0)
    if not await_log_applied(system, _REQUIRED_WAIT_SECONDS) or not live_workers(store):
        return "Redis holds the newest snapshot. A worker that runs will apply the log after it and make the lists."
    await_fresh_lists(store, progress)
    return f"Redis holds the newest snapshot and the log after it: {count_users(store):,} users."
