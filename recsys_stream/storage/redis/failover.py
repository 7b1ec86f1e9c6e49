"""Connections that follow a failover behind one address, as on ElastiCache.

After such a failover, new connections reach the new primary, while open ones stay on the old one. So a connection is
opened again, when it is next taken from its pool, if any connection of this process has since been answered by a
replica. One that only reads never gets such an answer, so connections also have a maximum age.
"""

import time
from typing import Any

import redis
import redis.asyncio

from recsys_stream.storage.redis.errors import is_from_replica

MAX_AGE_SECONDS = 30.0
"""The longest that reads stay on a former primary. A handshake this often costs nothing measurable, even with TLS."""


def follow_failovers(pool: Any) -> None:
    """Make a redis-py pool, blocking or not, follow failovers. Call it before the pool's first use."""
    mixin = _AsyncReconnecting if isinstance(pool, redis.asyncio.ConnectionPool) else _Reconnecting
    pool.connection_class = type(pool.connection_class.__name__, (mixin, pool.connection_class), {})


class _Expiring:
    """Decides when a connection must be opened again. The two classes below mix it into redis-py's connections."""

    _replica_seen_at = float("-inf")
    """Shared by the whole process, because one part has several pools, and only some of them write."""
    _opened_at = float("-inf")

    def _must_reopen(self) -> bool:
        """Whether the connection is too old, or predates a replica's answer. If so, it counts as opened now."""
        now = time.monotonic()
        if self._opened_at > max(_Expiring._replica_seen_at, now - MAX_AGE_SECONDS):
            return False
        self._opened_at = now
        return True

    @staticmethod
    def _note_if_from_replica(error: redis.ResponseError) -> None:
        if is_from_replica(error):
            _Expiring._replica_seen_at = time.monotonic()


# A pool calls `connect` each time that it hands a connection out, when no reply is pending on it.
class _Reconnecting(_Expiring):
    def connect(self: Any) -> None:
        if self._must_reopen():
            self.disconnect()
        super().connect()  # type: ignore[misc]

    def read_response(self, *arguments: Any, **options: Any) -> Any:
        try:
            return super().read_response(*arguments, **options)  # type: ignore[misc]
        except redis.ResponseError as error:
            self._note_if_from_replica(error)
            raise


class _AsyncReconnecting(_Expiring):
    async def connect(self: Any) -> None:
        if self._must_reopen():
            await self.disconnect(nowait=True)
        await super().connect()  # type: ignore[misc]

    async def read_response(self, *arguments: Any, **options: Any) -> Any:
        try:
            return await super().read_response(*arguments, **options)  # type: ignore[misc]
        except redis.ResponseError as error:
            self._note_if_from_replica(error)
            raise
