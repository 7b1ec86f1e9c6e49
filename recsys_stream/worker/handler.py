"""What happens to a batch of records."""

import random
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import accumulate, pairwise

import numpy as np

from recsys_stream.schema.arrays import Longs, Records
from recsys_stream.serving.active_models import ActiveModels
from recsys_stream.state.dating import Dated
from recsys_stream.state.mix.observations import observe_batch
from recsys_stream.state.statistics.live import Undo
from recsys_stream.state.step import Step, step
from recsys_stream.storage.artifacts.erasures import ErasureNotes
from recsys_stream.storage.log.arrivals import arrival_counter, arrival_times
from recsys_stream.storage.log.batch import Batch, decode_batch, halves, independent
from recsys_stream.storage.log.log import Chunk
from recsys_stream.storage.redis.commit import Commit, ConflictError
from recsys_stream.storage.redis.config import request_refresh
from recsys_stream.storage.redis.dead_letters import write_dead_letters
from recsys_stream.storage.redis.embedded_log import applied_counter, is_embedded
from recsys_stream.storage.redis.first_arrivals import write_first_arrivals
from recsys_stream.storage.redis.mix import write_observations
from recsys_stream.storage.redis.state_cache import StateCache
from recsys_stream.storage.redis.take_up import count_take_up
from recsys_stream.storage.redis.users import Users, count_events, write_histories, write_lists
from recsys_stream.worker.lists import Lister

_LONGEST_BACKOFF = 0.005


class Handler:
    def __init__(self, cache: StateCache, active: ActiveModels, lister: Lister, notes: ErasureNotes | None) -> None:
        self._cache = cache
        self._active = active
        self._lister = lister
        self._notes = notes
        self._writer = ThreadPoolExecutor(1, "commits")

    def decode(self, chunks: Sequence[Chunk]) -> Batch:
        """This changes nothing, so any thread may call it."""
        return decode_batch(chunks, self._cache.config.scale)

    def handle(self, batches: Iterable[Batch], meanwhile: Callable[[], object]) -> None:
        """Apply the records exactly once, or raise `OutOfStepError`. `meanwhile` is called during the last write."""
        pending = deque(batches)
        while pending:
            try:
                self._apply(pending, meanwhile)
            except ConflictError:
                # Another worker touched one of these users. A smaller batch is likelier to get through.
                pending.extendleft(map(self.decode, reversed(halves(pending.popleft().chunks))))
                time.sleep(random.uniform(0, _LONGEST_BACKOFF))

    def _apply(self, pending: deque[Batch], meanwhile: Callable[[], object]) -> None:
        """Take the first batches, and drop each once it is written. Redis writes one while the next is ranked."""
        cache = self._cache
        batches = independent(pending)
        undos = deque[Undo]()
        read = self._read(batches)
        writing = None
        try:
            for batch, users in zip(batches, read, strict=True):
                try:
                    # The batches share `counts`, so each goes on from the last arrivals of the one before.
                    arrivals = arrival_times(batch.chunks, users.counts, users.now)
                    event_arrivals = batch.of_events(arrivals)
                    dated = users.date(batch.events, event_arrivals)
                    after = self._step(dated, users)
                    observations = self._observe(batch, dated)
                    undos.append(cache.statistics.apply(after.changes, len(cache.items)))
                    commit = self._commit(batch, arrivals, dated, users, after)
                    write_observations(commit, observations)
                finally:
                    # Even if this batch fails, the one before may get written, and must then not be taken back.
                    if writing is not None:
                        writing.result()
                        del pending[0], undos[0]
                if batch is not batches[-1]:
                    writing = self._writer.submit(cache.send, commit, after.changes)
            commit.meanwhile = meanwhile
            cache.send(commit, after.changes)
            del pending[0]
        except BaseException:
            for undo in reversed(undos):
                cache.statistics.revert(undo)
            raise

    def _read(self, batches: Sequence[Batch]) -> list[Users]:
        """Each batch's users, all as of one instant."""
        cache = self._cache
        ids = [item for batch in batches for item in batch.item_ids()]
        cache.number(ids)
        counters = [arrival_counter(chunk.name) for batch in batches for chunk in batch.chunks]
        users = cache.read([user for batch in batches for user in batch.events.user_ids], counters)
        if any(batch.scale != cache.config.scale for batch in batches) or cache.items.missing(ids):
            raise ConflictError
        self._active.follow()
        cuts = accumulate((len(batch.events.user_ids) for batch in batches), initial=0)
        return [users] if len(batches) == 1 else [users.between(*cut) for cut in pairwise(cuts)]

    def _step(self, dated: Dated, users: Users) -> Step:
        after = step(dated.histories, dated.events, self._cache.items, self._active.params)
        if self._notes and (erased := users.newly_erased(after.histories)):
            marker = self._cache.store.erasure_marker
            # The note of an erasure that was stored ahead would bring its old time back at a restore.
            stored = users.histories.erased
            if lowered := np.flatnonzero(dated.histories.erased < stored).tolist():
                self._notes.drop_covered({marker(users.ids[n]).hex(): int(stored[n]) for n in lowered})
            self._notes.add({marker(user).hex(): time for user, time in erased.items()})
        return after

    def _observe(self, batch: Batch, dated: Dated) -> Records:
        """Call this before the batch moves the item statistics, which tell the known items from the new."""
        cache = self._cache
        # `undo` selects records by the log's own times, which can be earlier than the arrivals that order events.
        logged = np.array([record.milliseconds for chunk in batch.chunks for record in chunk.records], np.int64)
        arrivals = batch.of_events(logged)
        return observe_batch(dated.events, arrivals, dated.histories, cache.items, cache.statistics.counts)

    def _commit(self, batch: Batch, arrivals: Longs, dated: Dated, users: Users, after: Step) -> Commit:
        commit = Commit(self._cache.store)
        for chunk in batch.chunks:
            commit.advance(chunk.name, chunk.start, chunk.end)
            counter = arrival_counter(chunk.name)
            commit.set_count(counter, users.counts[counter])
            if is_embedded(chunk):
                commit.count(applied_counter(chunk.topic), len(chunk.records))
        users.guard(commit)
        if len(self._active.served) > 1:
            count_take_up(commit, self._active.split, dated.events, dated.histories, self._cache.items)
        present = write_histories(commit, users, after.histories)
        write_first_arrivals(commit, users, dated.notes)
        lists = self._lister.lists_for(users.ids, after.interactions)
        write_lists(commit, users.ids, lists, present, self._active.date(users.read_at))
        if not self._cache.config.models:
            # Until there is a model, popularity is all there is, so even strangers' lists follow each batch.
            self._lister.add_trending(commit, categories=False)
        if batch.updates:
            self._cache.describe(commit, batch.updates)
            catalogue = self._cache.catalogue
            if any(update.hidden is False and catalogue.is_hidden(update.item) for update in batch.updates):
                # Lists that were made while the item was hidden lack it.
                request_refresh(commit)
        write_dead_letters(commit, batch.dated_letters(arrivals))
        count_events(commit, batch.events)
        return commit
