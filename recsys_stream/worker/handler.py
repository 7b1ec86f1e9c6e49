"""What happens to an event: see `Handler.handle`.

The worker takes events in batches, and each batch becomes a `Commit`: one Redis transaction for each shard. This module
works out what is in it. `pipeline.py` sends it, and deals with whatever can go wrong then.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import accumulate, compress, pairwise

import msgspec
import numpy as np

from recsys_stream.schema.arrays import Longs, Records
from recsys_stream.schema.dead_letter import UNKNOWN, DeadLetter
from recsys_stream.schema.interactions import Interactions
from recsys_stream.serving.active_models import ActiveModels
from recsys_stream.settings import RegistryLogin
from recsys_stream.state.dating import Dated
from recsys_stream.state.history import Histories
from recsys_stream.state.mix.observations import observe_batch
from recsys_stream.state.refresh_policy import SHORTEST_WAIT
from recsys_stream.state.step import step
from recsys_stream.state.take_up import new_choices, on_scale
from recsys_stream.storage.artifacts.erasures import ErasureNotes
from recsys_stream.storage.log.arrivals import arrival_counter, arrival_times
from recsys_stream.storage.log.batch import Batch, decode_batch
from recsys_stream.storage.log.log import ITEMS, Chunk
from recsys_stream.storage.log.sources.reader import Readers, open_readers
from recsys_stream.storage.redis.commit import Commit, ConflictError, OutOfStepError
from recsys_stream.storage.redis.dead_letters import write_dead_letters
from recsys_stream.storage.redis.due_lists import make_due_at
from recsys_stream.storage.redis.embedded_log import count_applied, is_embedded
from recsys_stream.storage.redis.first_arrivals import write_first_arrivals
from recsys_stream.storage.redis.item_updates import write_updates
from recsys_stream.storage.redis.journal import write_changes, write_order_lines
from recsys_stream.storage.redis.merges import write_refused_merges
from recsys_stream.storage.redis.mix import write_observations
from recsys_stream.storage.redis.outcomes import write_outcomes
from recsys_stream.storage.redis.shards import pick
from recsys_stream.storage.redis.source_counts import count_source_records
from recsys_stream.storage.redis.state_cache import StateCache
from recsys_stream.storage.redis.take_up import count_take_up
from recsys_stream.storage.redis.users import Users, count_events, write_histories, write_lists
from recsys_stream.worker.lists import Lister
from recsys_stream.worker.merges import note_erased_visitors
from recsys_stream.worker.waiting import can_wait


class Handler:
    """Turns a batch of the log's records into a commit, in three stages: `decode`, `read_users` and `handle`.

    `erasure_notes` is needed only on the embedded log, which would be lost together with Redis.
    """

    def __init__(
        self, cache: StateCache, active: ActiveModels, lister: Lister, erasure_notes: ErasureNotes | None
    ) -> None:
        self._cache = cache
        self._active = active
        self._lister = lister
        self._erasure_notes = erasure_notes
        self.readers: Readers = {}

    @property
    def has_outdated_sources(self) -> bool:
        """Whether `readers` are not those of the system's sources."""
        return {reader.name: reader.source for reader in self.readers.values()} != self._cache.config.sources

    def follow_sources(self, login: RegistryLogin) -> None:
        """Open a reader for each of the system's sources."""
        self.readers = open_readers(self._cache.config.sources, login)

    def decode(self, chunks: Sequence[Chunk]) -> Batch:
        """Check each record, and set bad ones aside as dead letters. This changes nothing."""
        config = self._cache.config
        return decode_batch(chunks, config.scale, self.readers, config.event_types())

    def read_users(self, batches: Sequence[Batch]) -> list[Users]:
        """Give new items their numbers, and read each batch's users from Redis, all as of one instant.

        The read also brings the shared state and the models up to date. Raises `ConflictError` if the batches must be
        decoded again, because the rating scale, the event types or the items' numbers have changed.
        """
        cache = self._cache
        cache.number([item for batch in batches for item in batch.item_ids()])
        users = cache.read(*_to_read(batches))
        if not all(map(self._fits_cache, batches)):
            raise ConflictError
        if any(batch.source_counts for batch in batches) and self.has_outdated_sources:
            raise OutOfStepError
        self._active.follow()
        if len(batches) == 1:
            return [users]
        cuts = accumulate((len(batch.events.user_ids) for batch in batches), initial=0)
        return [users.between(first, end) for first, end in pairwise(cuts)]

    def read_ahead(self, batch: Batch, of_previous: Users) -> Users | None:
        """Read a batch's users when the batch before it is handled but not yet written. The cache stays as it is.

        Returns None if only `read_users` will do, as when the batch has a new item or another process has written.
        """
        if not self._fits_cache(batch) or (batch.source_counts and self.has_outdated_sources):
            return None
        users = self._cache.read_without_catching_up(*_to_read([batch]))
        if users is None:
            return None
        # Redis lacks the arrivals of the batch before, so the two share their counts.
        for name, count in users.counts.items():
            of_previous.counts.setdefault(name, count)
        return replace(users, counts=of_previous.counts)

    def _fits_cache(self, batch: Batch) -> bool:
        """Whether the batch was checked against the present scale and event types, and all its items have numbers."""
        cache = self._cache
        checks = cache.config.scale, cache.config.event_types()
        return (batch.scale, batch.types) == checks and not cache.items.missing(batch.item_ids())

    def handle(self, batch: Batch, users: Users, update_statistics: Callable[[Records], None]) -> Commit:
        """Merge a batch's events into their users' histories, rank anew for those users, and collect the writes.

        `update_statistics` applies changes to this process's item statistics. It is the caller's, because the caller
        must revert them if the commit fails.
        """
        # Batches that were read together share `counts`, so each goes on from the last arrivals of the one before.
        arrivals = arrival_times(batch.chunks, users.counts, users.now)
        dated = users.date(batch.events, batch.of_events(arrivals))
        merged = step(dated.histories, dated.events, self._cache.items, self._active.params)
        self._note_erasures(users, dated.histories, merged.histories)
        observations = self._observe_mix(batch, dated)
        update_statistics(merged.changes)
        ranked = np.flatnonzero(~can_wait(dated.events, users)).tolist()
        lists = self._lists_of(ranked, users, merged.interactions)

        commit = self._begin_commit(batch, users)
        self._write_outcomes(commit, users, dated, merged.histories)
        self._write_users(commit, users, dated, merged.histories, ranked, lists)
        self._write_trending(commit)
        self._write_catalogue(commit, batch, users)
        self._write_monitoring(commit, batch, arrivals, observations)
        write_changes(commit, users.ids, merged.changes)
        write_order_lines(commit, users.ids, merged.order_lines)
        return commit

    def _lists_of(self, ranked: list[int], users: Users, data: Interactions) -> list[bytes]:
        """The new lists of the users at these positions."""
        if len(ranked) == len(users.ids):
            return self._lister.lists_for(users.ids, data)
        return self._lister.lists_for(pick(users.ids, ranked), data.of(np.array(ranked))) if ranked else []

    def _note_erasures(self, users: Users, before: Histories, after: Histories) -> None:
        """Record new erasures outside Redis, so that a restore from an older snapshot cannot bring their users back."""
        if self._erasure_notes is None:
            return
        erased = users.newly_erased(after)
        if not erased:
            return
        marker = self._cache.store.erasure_marker
        # Dating pulls back an erasure whose stored time is in the future. Its old note would restore that time.
        stored = users.histories.erased
        pulled_back = np.flatnonzero(before.erased < stored).tolist()
        if pulled_back:
            self._erasure_notes.drop_covered({marker(users.ids[n]).hex(): int(stored[n]) for n in pulled_back})
        self._erasure_notes.add({marker(user).hex(): time for user, time in erased.items()})

    def _observe_mix(self, batch: Batch, dated: Dated) -> Records:
        """Describe the events for the bad-data monitor. The statistics must not hold them yet: they tell new items."""
        cache = self._cache
        # The `undo` command selects records by the log's own times, which can be earlier than the arrivals.
        logged = batch.of_events(batch.logged)
        return observe_batch(dated.events, logged, dated.histories, cache.items, cache.statistics.counts)

    def _begin_commit(self, batch: Batch, users: Users) -> Commit:
        """Start a commit that moves the log's offsets past the batch, which is what makes its effects happen once.

        Redis refuses it unless the stored offsets are where the batch starts, and the users are as they were read.
        """
        commit = Commit(self._cache.store)
        for chunk in batch.chunks:
            commit.advance(chunk.name, chunk.start, chunk.end)
            counter = arrival_counter(chunk.name)
            commit.mark(counter, users.counts[counter])
            if is_embedded(chunk):
                count_applied(commit, chunk)
        users.guard(commit)
        return commit

    def _write_outcomes(self, commit: Commit, users: Users, dated: Dated, after: Histories) -> None:
        """Move the sums of outcomes and, in an experiment, count the events on items that had been offered."""
        cache = self._cache
        write_outcomes(commit, cache.config, users.ids, users.histories, after, cache.items.order)
        if len(self._active.served) > 1:
            # All variants are judged by the first one's idea of a positive event.
            weighting = on_scale(next(iter(self._active.served.values())).ranker.model.weighting, cache.config.scale)
            choices = list(new_choices(dated.events, dated.histories, after, cache.items, weighting))
            count_take_up(commit, self._active.split, choices, users.ids, cache.items)

    def _write_users(
        self,
        commit: Commit,
        users: Users,
        dated: Dated,
        histories: Histories,
        ranked: list[int],
        lists: Sequence[bytes],
    ) -> None:
        """Store the users' new histories, and the lists of the `ranked` ones. An empty history removes both."""
        has_history = write_histories(commit, users, histories)
        write_first_arrivals(commit, users, dated.notes)
        write_refused_merges(commit, dated.events, dated.histories, users.read_at)
        note_erased_visitors(commit, users, histories)
        made_at = self._active.date(users.read_at)
        write_lists(commit, pick(users.ids, ranked), lists, [has_history[user] for user in ranked], made_at)
        make_due_at(commit, list(compress(users.ids, has_history)), users.read_at + SHORTEST_WAIT)

    def _write_trending(self, commit: Commit) -> None:
        """Until there is a model, popularity is all there is, so the list for unknown users follows each batch."""
        if not self._cache.config.models:
            self._lister.add_trending(commit, categories=False)

    def _write_catalogue(self, commit: Commit, batch: Batch, users: Users) -> None:
        """Store the batch's updates of items. One that would give its item too many attributes is a dead letter."""
        if not batch.updates:
            return
        refused = write_updates(commit, self._cache, batch.updates, users.now, alone=not len(batch.events))
        letters = [
            DeadLetter.of(msgspec.json.encode(update.message()), reason, ITEMS, UNKNOWN, UNKNOWN, users.read_at)
            for update, reason in refused
        ]
        write_dead_letters(commit, letters)

    def _write_monitoring(self, commit: Commit, batch: Batch, arrivals: Longs, observations: Records) -> None:
        """Store the dead letters, the counts of events, and the observations for the bad-data monitor."""
        write_dead_letters(commit, batch.dated_letters(arrivals))
        count_source_records(commit, batch.source_counts)
        count_events(commit, batch.events)
        commit.count("skipped", batch.skipped)
        write_observations(commit, observations)


def _to_read(batches: Sequence[Batch]) -> tuple[list[str], list[str], list[str]]:
    """The users, the counters and the partitions that these batches need from Redis."""
    user_ids = [user for batch in batches for user in batch.events.user_ids]
    partitions = [chunk.name for batch in batches for chunk in batch.chunks]
    return user_ids, [arrival_counter(partition) for partition in partitions], partitions
