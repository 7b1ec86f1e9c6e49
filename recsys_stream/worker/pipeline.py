"""Getting batches of events into Redis exactly once, and fast. What a batch does is in `handler.py`.

- Pipelining: in a backlog, while Redis writes one batch, the next is ranked and the one after it is decoded. One thread
  does all that in turn, as a second one would wait for the interpreter's lock, and Redis with it.
- Reverting: a batch moves this process's item statistics before it is ranked, so they are moved back if it is not
  written.
- Retrying: commits are optimistic. If another worker has touched one of the users, the batch is read again, in halves.
- Levelling: where some shards have a batch and others lack it, it is handled again, and only the others get their part.
"""

import random
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future
from itertools import islice
from typing import TypeVar

from recsys_stream.schema.arrays import Records
from recsys_stream.state.statistics.live import Undo
from recsys_stream.storage.log.batch import Batch, halves, independent
from recsys_stream.storage.log.cuts import are_level, cut_at_offsets, shards_past
from recsys_stream.storage.log.log import Chunk
from recsys_stream.storage.redis.commit import Commit, ConflictError, OutOfStepError
from recsys_stream.storage.redis.state_cache import StateCache
from recsys_stream.storage.redis.users import Users
from recsys_stream.worker.handler import Handler
from recsys_stream.worker.merges import with_linked_users

Result = TypeVar("Result")

# After a conflict a worker waits for a random time up to this, so that two do not collide again. A judgement.
_LONGEST_BACKOFF_SECONDS = 0.005
_PAUSE_POLL_SECONDS = 0.01
"""How soon a worker looks again whether a snapshot still holds it up."""
_IN_FLIGHT = 3
"""The batches that the pipeline works on at once: it writes one, ranks one and decodes one."""


class Pipeline:
    """Runs batches through the handler and commits them, in order. One thread at a time may use it.

    `on_written` is called with each batch that Redis has written.
    """

    def __init__(self, cache: StateCache, handler: Handler, on_written: Callable[[Batch], None]) -> None:
        self._cache = cache
        self._handler = handler
        self._on_written = on_written
        self._undos = deque[Undo]()
        """For each batch that has moved the statistics and is not yet written, oldest first, how to revert that."""

    def apply(self, batches: Iterable[Batch]) -> None:
        """Apply the records exactly once, or raise `OutOfStepError`.

        After the first two, each is taken from `batches` while Redis writes, which is when a generator decodes it.
        """
        later = iter(batches)
        pending = deque(islice(later, _IN_FLIGHT - 1))
        while pending:
            try:
                self._commit_first(pending, later)
            except ConflictError:
                self._revert_statistics()
                # A smaller batch is likelier to get through.
                self._replace_first(pending, halves(pending[0].chunks))
                time.sleep(random.uniform(0, _LONGEST_BACKOFF_SECONDS))
            except BaseException:
                self._revert_statistics()
                raise

    def _commit_first(self, pending: deque[Batch], later: Iterator[Batch]) -> None:
        """Read the users of the first batches that do not depend on each other, and go on to commit them."""
        users_by_batch = self._handler.read_users(independent(pending))
        if self._add_linked_users(pending, users_by_batch):
            return
        first_users = users_by_batch[0]
        if not are_level(first_users.offsets):
            self._level_first(pending, first_users)
            return
        if first_users.read_at < self._cache.config.pause_until:
            time.sleep(_PAUSE_POLL_SECONDS)
            return
        self._commit_in_turn(pending, deque(users_by_batch), later)

    def _commit_in_turn(self, pending: deque[Batch], read: deque[Users], later: Iterator[Batch]) -> None:
        """Commit the first batches, whose users are in `read`, and go on for as long as others can be read ahead."""

        def take_later() -> None:
            pending.extend(islice(later, max(_IN_FLIGHT - len(pending), 0)))

        def handle_second() -> Commit:
            take_later()
            return self._handler.handle(pending[1], read[1], self._update_statistics)

        commit = self._handler.handle(pending[0], read[0], self._update_statistics)
        while len(read) > 1:
            commit = self._write_first(pending, commit, handle_second)
            read.popleft()
            if len(read) == 1:
                read += self._read_second(pending, read[0])
        self._write_first(pending, commit, take_later)

    def _write_first(self, pending: deque[Batch], commit: Commit, meanwhile: Callable[[], Result]) -> Result:
        """Send the first batch's commit and drop that batch. Returns what `meanwhile` makes during the write."""
        outcome = Future[Result]()

        def run_meanwhile() -> None:
            try:
                outcome.set_result(meanwhile())
            except Exception as error:
                # It is raised after Redis's reply, as the batch may get written, and must then not be reverted.
                outcome.set_exception(error)

        self._cache.send(commit, run_meanwhile)
        self._drop_first(pending)
        return outcome.result()

    def _read_second(self, pending: deque[Batch], of_first: Users) -> list[Users]:
        """Read the second batch's users before the first is written, unless it has to wait for that."""
        if len(independent(islice(pending, 2))) < 2:
            return []
        users = self._handler.read_ahead(pending[1], of_first)
        if users is None or not are_level(users.offsets) or with_linked_users(pending[1], users) is not None:
            return []
        return [users]

    def _add_linked_users(self, pending: deque[Batch], users_by_batch: list[Users]) -> bool:
        """Give the first batches the users whom merges link to theirs. Returns whether they must be read again."""
        has_grown = False
        for n, users in enumerate(users_by_batch):
            grown = with_linked_users(pending[n], users)
            if grown is not None:
                pending[n] = grown
                has_grown = True
        return has_grown

    def _level_first(self, pending: deque[Batch], users: Users) -> None:
        """Commit the first batch to the shards that lack it. If one has only a part of it, cut it there instead."""
        batch = pending[0]
        if any(min(users.offsets[chunk.name]) != chunk.start for chunk in batch.chunks):
            raise OutOfStepError
        pieces = cut_at_offsets(batch.chunks, users.offsets)
        if len(pieces) > 1:
            self._replace_first(pending, pieces)
            return
        commit = self._handler.handle(batch, users, self._update_statistics)
        commit.skip(shards_past(batch.chunks[0], users.offsets))
        commit.send(self._cache.position)
        # Only some of its changes were written, and the next read learns those from the journals.
        self._revert_statistics()
        self._on_written(pending.popleft())

    def _update_statistics(self, changes: Records) -> None:
        self._undos.append(self._cache.statistics.apply(changes, len(self._cache.items)))

    def _revert_statistics(self) -> None:
        """Take every batch that has not been written out of the statistics, newest first."""
        while self._undos:
            self._cache.statistics.revert(self._undos.pop())

    def _drop_first(self, pending: deque[Batch]) -> None:
        """Forget the first batch, which Redis has written."""
        self._undos.popleft()
        self._on_written(pending.popleft())

    def _replace_first(self, pending: deque[Batch], pieces: Sequence[Sequence[Chunk]]) -> None:
        """Replace the first batch by these pieces of it, each decoded afresh."""
        pending.popleft()
        pending.extendleft(map(self._handler.decode, reversed(pieces)))
