"""What happens to a batch of records."""

import random
import time
from collections.abc import Callable, Sequence

from recsys_stream.artifacts.erasures import ErasureNotes
from recsys_stream.broker.log import Chunk
from recsys_stream.online.history import item_ids_of
from recsys_stream.online.step import Step, step
from recsys_stream.processor.batch import Batch, decode_batch, halves
from recsys_stream.processor.lists import Lister
from recsys_stream.serving.lineup import Lineup
from recsys_stream.store.commit import Commit, ConflictError
from recsys_stream.store.config import update_config
from recsys_stream.store.dead_letters import write_dead_letters
from recsys_stream.store.replica import Replica
from recsys_stream.store.take_up import count_take_up
from recsys_stream.store.users import Users, count_events, write_histories, write_lists

_LONGEST_BACKOFF = 0.005


class Handler:
    def __init__(self, replica: Replica, lineup: Lineup, lister: Lister, notes: ErasureNotes | None) -> None:
        self._replica, self._lineup, self._lister, self._notes = replica, lineup, lister, notes

    def decode(self, chunks: Sequence[Chunk]) -> Batch:
        """This changes nothing, so any thread may call it."""
        return decode_batch(chunks, self._replica.config.scale)

    def handle(self, batch: Batch, meanwhile: Callable[[], object]) -> None:
        """Apply the records exactly once, or raise `OutOfStepError`. `meanwhile` is called while Redis writes."""
        pending = [batch]
        while pending:
            part = pending.pop()
            try:
                self._apply(part, meanwhile)
            except ConflictError:
                # Another worker touched one of these users. A smaller batch is likelier to get through.
                pending += map(self.decode, reversed(halves(part.chunks)))
                time.sleep(random.uniform(0, _LONGEST_BACKOFF))

    def _apply(self, batch: Batch, meanwhile: Callable[[], object]) -> None:
        replica = self._replica
        ids = item_ids_of(batch.events) + [update.item for update in batch.updates]
        replica.number(ids)
        users = replica.read(batch.events.user_ids)
        if replica.config.scale != batch.scale or replica.items.missing(ids):
            raise ConflictError
        self._lineup.follow()

        after = step(users.histories, batch.events, replica.items, self._lineup.params)
        if self._notes and (erased := users.newly_erased(after.histories)):
            self._notes.add({replica.store.keys.marker(user).hex(): time for user, time in erased.items()})
        undo = replica.statistics.apply(after.changes, len(replica.items))
        try:
            replica.send(self._fill(Commit(replica.store, meanwhile=meanwhile), batch, users, after), after.changes)
        except BaseException:
            replica.statistics.revert(undo)
            raise
        if any(update.hidden is False and replica.catalogue.is_hidden(update.item) for update in batch.updates):
            # Lists that were made while the item was hidden lack it.
            update_config(replica.store, lambda _: {}, refresh=True)

    def _fill(self, commit: Commit, batch: Batch, users: Users, after: Step) -> Commit:
        for chunk in batch.chunks:
            commit.advance(chunk.name, chunk.start, chunk.end)
        users.guard(commit)
        if len(self._lineup.served) > 1:
            count_take_up(commit, self._lineup.split, batch.events, users.histories, self._replica.items)
        present = write_histories(commit, users, after.histories)
        lists = self._lister.lists_for(users.ids, after.interactions)
        write_lists(commit, users.ids, lists, present, self._lineup.date(users.read_at))
        if not self._replica.config.models:
            # Until there is a model, popularity is all there is, so even strangers' lists follow each batch.
            self._lister.add_trending(commit, categories=False)
        if batch.updates:
            self._replica.describe(commit, batch.updates)
        write_dead_letters(commit, batch.dead_letters)
        count_events(commit, batch.events)
        return commit
