"""Getting batches of events into Redis exactly once, and fast. What a batch does is in `handler.py`.

- Pipelining: in a backlog, a thread has Redis write one batch while the next is ranked.
- Reverting: a batch moves this process's item statistics before it is ranked, so they are moved back if it is not
  written.
- Retrying: commits are optimistic. If another worker has touched one of the users, the batch is read again, in halves.
"""

import random
import time
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor

from recsys_stream.schema.arrays import Records
from recsys_stream.state.statistics.live import Undo
from recsys_stream.storage.log.batch import Batch, halves, independent
from recsys_stream.storage.redis.commit import ConflictError
from recsys_stream.storage.redis.state_cache import StateCache
from recsys_stream.worker.handler import Handler

# After a conflict a worker waits for a random time up to this, so that two do not collide again. A judgement.
_LONGEST_BACKOFF_SECONDS = 0.005


class Pipeline:
    """Runs batches through the handler and commits them, in order. One thread at a time may use it."""

    def __init__(self, cache: StateCache, handler: Handler) -> None:
        self._cache = cache
        self._handler = handler
        self._writer = ThreadPoolExecutor(1, "commits")
        self._undos = deque[Undo]()
        """For each batch that has moved the statistics and is not yet written, oldest first, how to revert that."""

    def apply(self, batches: Iterable[Batch], meanwhile: Callable[[], object]) -> None:
        """Apply the records exactly once, or raise `OutOfStepError`. `meanwhile` is called during the last write."""
        pending = deque(batches)
        while pending:
            try:
                self._commit_first(pending, meanwhile)
            except ConflictError:
                self._revert_statistics()
                self._halve_first(pending)
                time.sleep(random.uniform(0, _LONGEST_BACKOFF_SECONDS))
            except BaseException:
                self._revert_statistics()
                raise

    def _commit_first(self, pending: deque[Batch], meanwhile: Callable[[], object]) -> None:
        """Commit as many of the first batches as do not depend on each other, and drop each once it is written."""
        batches = independent(pending)
        users_by_batch = self._handler.read_users(batches)
        writing: Future[None] | None = None
        for batch, users in zip(batches, users_by_batch, strict=True):
            try:
                handled = self._handler.handle(batch, users, self._update_statistics)
            finally:
                # Even if this batch fails, the one before may get written, and must then not be reverted.
                if writing is not None:
                    writing.result()
                    self._drop_first(pending)
            if batch is batches[-1]:
                handled.commit.meanwhile = meanwhile
                self._cache.send(handled.commit, handled.changes)
                self._drop_first(pending)
            else:
                writing = self._writer.submit(self._cache.send, handled.commit, handled.changes)

    def _update_statistics(self, changes: Records) -> None:
        self._undos.append(self._cache.statistics.apply(changes, len(self._cache.items)))

    def _revert_statistics(self) -> None:
        """Take every batch that has not been written out of the statistics, newest first."""
        while self._undos:
            self._cache.statistics.revert(self._undos.pop())

    def _drop_first(self, pending: deque[Batch]) -> None:
        """Forget the first batch, which Redis has written."""
        pending.popleft()
        self._undos.popleft()

    def _halve_first(self, pending: deque[Batch]) -> None:
        """Replace the first batch by its halves, decoded afresh. A smaller batch is likelier to get through."""
        refused = pending.popleft()
        for chunks in reversed(halves(refused.chunks)):
            pending.appendleft(self._handler.decode(chunks))
