"""`Worker`: all that a worker does, apart from how its records arrive.

A driver (`faust_app.py` for Kafka, `embedded.py` for a Redis Stream) calls `apply` with each batch, `keep_up` when it
has none, and `check` and `report` every second, all inside `retry_transient`.
"""

import gc
import os
import socket
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

import numpy as np

from recsys_stream.monitoring.scrub import Scrubber
from recsys_stream.schema.arrays import Doubles
from recsys_stream.serving.active_models import ActiveModels
from recsys_stream.serving.slots import SlotCopies
from recsys_stream.settings import System
from recsys_stream.storage.artifacts.archive import Archive
from recsys_stream.storage.artifacts.background_load import BackgroundLoad
from recsys_stream.storage.artifacts.erasures import ErasureNotes
from recsys_stream.storage.artifacts.models import ModelStore
from recsys_stream.storage.artifacts.snapshots import SnapshotStore
from recsys_stream.storage.log.batch import Batch
from recsys_stream.storage.log.log import Chunk
from recsys_stream.storage.log.sources.reader import Readers
from recsys_stream.storage.redis.commit import OutOfStepError
from recsys_stream.storage.redis.config import MissingStateError, read_config
from recsys_stream.storage.redis.connection import Store
from recsys_stream.storage.redis.errors import RedisError, is_transient, server_message
from recsys_stream.storage.redis.layout import refuse_if_moved
from recsys_stream.storage.redis.lock import is_retrain_locked
from recsys_stream.storage.redis.offsets import stored_offsets
from recsys_stream.storage.redis.read_function import load_on_new_masters
from recsys_stream.storage.redis.state_cache import StateCache
from recsys_stream.storage.redis.workers import Heartbeat, live_workers, remove_heartbeat, write_heartbeat
from recsys_stream.telemetry import DELAY_BOUNDS, log
from recsys_stream.worker.due_users import Share
from recsys_stream.worker.handler import Handler
from recsys_stream.worker.list_refresher import ListRefresher
from recsys_stream.worker.lists import Lister
from recsys_stream.worker.pipeline import Pipeline

IDLE_SECONDS = 0.05
"""How often a worker with nothing to do looks for a new model or a list that is due."""
REPORT_SECONDS = 1.0
"""How often a worker writes its heartbeat."""
RETRY_SECONDS = 0.2
"""The pause between tries while Redis or Kafka is away."""

# Lists in one piece of the refresh. A live event waits for at most one piece, so they are short while events flow.
# The numbers are judgements.
_PIECE_BESIDE_EVENTS = 16
_PIECE_WHEN_QUIET = 256
_QUIET_AFTER_SECONDS = 0.25
# More than a fetch holds, so that its records are gone before a collection would look at them.
_OBJECTS_PER_COLLECTION = 50_000


class Worker:
    """One worker process's state and work."""

    def __init__(self, system: System) -> None:
        self.store = Store.connect(system.redis, system.namespace)
        self.name = f"{socket.gethostname()}-{os.getpid()}"
        self._snapshots = SnapshotStore(system.snapshots_dir)
        self._store_id = BackgroundLoad(system.snapshots_dir, Archive(system.snapshots_dir).store_id, "")
        self._scrubber = Scrubber(system.snapshots_dir, self.store)
        cache = StateCache(self.store)
        self._active = ActiveModels(cache, ModelStore(system.models_dir))
        lister = Lister(cache, self._active)
        self._erasure_notes = None if system.kafka else ErasureNotes(system.erasures_dir)
        self._handler = Handler(cache, self._active, lister, self._erasure_notes)
        self._registry_login = system.registry
        self._pipeline = Pipeline(cache, self._handler, self._note_written)
        self._refresher = ListRefresher(cache, self._active, lister)
        self._slot_copies = SlotCopies(cache)
        self._delays: list[Doubles] = []
        """For each batch since the last heartbeat, the seconds from each record's time in the log to its list."""
        self._delay_counts = np.zeros(len(DELAY_BOUNDS) + 1, np.int64)
        self._delay_sum = 0.0
        self._has_catalogue_changed = False
        """Whether a batch of the present `apply` has updated items."""
        self._handled_at = 0.0
        self._reported_at = 0.0
        self._reported: tuple[object, ...] = ()
        self._is_last_try = False
        """The state was missing while no restore ran, and has not been seen since."""
        self.waiting = False
        """Redis is away, or takes no writes."""
        self.in_step = False
        """False when the driver must seek to the stored offsets before it reads on."""
        # Without this, each full garbage collection walks all of Numba's objects, and delays events by 100 ms.
        gc.freeze()
        gc.set_threshold(_OBJECTS_PER_COLLECTION)

    @property
    def settled(self) -> bool:
        """Whether the live models are loaded, or known not to load."""
        return self._active.settled

    @property
    def readers(self) -> Readers:
        """The reader of each source's topic, as of the last `follow_sources`."""
        return self._handler.readers

    @property
    def has_outdated_sources(self) -> bool:
        """Whether the system's sources have changed since `follow_sources`."""
        return self._handler.has_outdated_sources

    def follow_sources(self) -> None:
        """Take up the system's sources as they are now. The driver must then seek to the stored offsets."""
        self._handler.follow_sources(self._registry_login)
        self.in_step = False

    @contextmanager
    def retry_transient(self) -> Iterator[None]:
        """Outlast a Redis that is away or full. Whatever was under way is done again from the stored offsets."""
        try:
            yield
        except OutOfStepError:
            self.in_step = False
        except MissingStateError:
            # Restores hold the lock, but one may have ended since the read, so a second try decides.
            # With nobody at work on the state, a restart restores it.
            is_restoring = is_retrain_locked(self.store)
            if self._is_last_try and not is_restoring:
                raise
            self._is_last_try = not is_restoring
            self._wait("its state is being restored" if is_restoring else "its state is missing")
        except RedisError as error:
            if not is_transient(error):
                raise
            self._wait(server_message(error))

    def _wait(self, cause: str) -> None:
        if not self.waiting:
            log.warning("waiting for Redis", cause=cause)
        self.in_step = False
        self.waiting = True

    def handle(self, chunks: Sequence[Chunk]) -> None:
        """Decode and apply the records as one batch."""
        self.apply([self.decode(chunks)])

    def decode(self, chunks: Sequence[Chunk]) -> Batch:
        """Check the records, and sort them into events, catalogue updates and dead letters."""
        return self._handler.decode(chunks)

    def apply(self, batches: Iterable[Batch]) -> None:
        """Apply the batches exactly once, or raise `OutOfStepError`."""
        self._has_catalogue_changed = False
        self._pipeline.apply(batches)
        self._slot_copies.keep_up(catalogue_changed=self._has_catalogue_changed)
        self._handled_at = time.monotonic()

    def _note_written(self, batch: Batch) -> None:
        self._has_catalogue_changed |= bool(batch.updates)
        self._delays.append(time.time() - batch.logged / 1000)

    def _count_delays(self) -> None:
        """Move the latest records' delays into the histogram that the heartbeat carries."""
        delays = np.maximum(np.concatenate([[], *self._delays]), 0)
        self._delays = []
        self._delay_counts += np.bincount(np.searchsorted(DELAY_BOUNDS, delays), minlength=len(self._delay_counts))
        self._delay_sum += float(delays.sum())

    def keep_up(self) -> bool:
        """Do one piece of background work. Returns whether more is waiting."""
        self._slot_copies.keep_up()
        quiet = time.monotonic() - self._handled_at > _QUIET_AFTER_SECONDS
        return self._refresher.run(_PIECE_WHEN_QUIET if quiet else _PIECE_BESIDE_EVENTS)

    def report_is_due(self, partitions: int) -> bool:
        """Tell whether to `report` now: it is time, the models or the partitions have changed, or Redis was away."""
        changed = self._reported != (self._active.following, partitions)
        return changed or self.waiting or time.monotonic() - self._reported_at >= REPORT_SECONDS

    def report(
        self, partitions: int, lag: int, blocked: int = 0, of_sources: int = 0, by_topic: Mapping[str, int] = {}
    ) -> None:
        """Write this worker's heartbeat, and divide the background work among the workers that are alive.

        `lag` counts the records that wait on its `partitions`, and `blocked` those that it cannot read yet.
        `of_sources` counts the partitions that are sources', and `by_topic` divides the lag.
        """
        self._count_delays()
        active = self._active
        heartbeat = Heartbeat(
            worker=self.name,
            at=self.store.clock(),
            following=active.following,
            models={variant: served.name for variant, served in active.served.items()},
            problem=active.problem,
            partitions=partitions,
            lag=lag,
            blocked=blocked,
            delay_counts=self._delay_counts.tolist(),
            delay_sum=self._delay_sum,
            model_store=self._store_id.latest(),
            source_partitions=of_sources,
            source_lags={reader.name: by_topic[topic] for topic, reader in self.readers.items() if topic in by_topic},
        )
        write_heartbeat(self.store, heartbeat)
        # Only a write shows this: a Redis that is full, or is a replica, still answers reads.
        if self.waiting:
            log.info("Redis is back")
            self.waiting = False
            self._is_last_try = False
        self._divide_background_work()
        self._reported = (active.following, partitions)
        self._reported_at = time.monotonic()

    def _divide_background_work(self) -> None:
        """Take a share of the idle users. The first worker by name also checks the saved files for damage."""
        names = sorted({self.name, *(peer.worker for peer in live_workers(self.store))})
        self._refresher.due_users.share = Share(place=names.index(self.name), n_workers=len(names))
        if names[0] == self.name:
            self._scrubber.start_if_due()

    def check(self, positions: Mapping[str, int]) -> None:
        """Raise if Redis has come back with older data, which no commit would show where nothing arrives.

        `positions` are the driver's offsets by partition. This also starts to move erasure notes to their bucket.
        """
        if self._erasure_notes:
            self._erasure_notes.pass_on()
        refuse_if_moved(self.store)
        load_on_new_masters(self.store)
        if self._snapshots.newest_seen() > read_config(self.store).snapshot:
            raise MissingStateError("Redis holds older data than the newest snapshot; a restart restores it")
        if not positions.items() <= stored_offsets(self.store).items():
            raise OutOfStepError

    def leave(self) -> None:
        """Remove this worker's heartbeat, so that the others take over its share at once."""
        with suppress(RedisError):
            remove_heartbeat(self.store, self.name)
