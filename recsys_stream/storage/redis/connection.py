"""Connecting to Redis."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote, urlsplit

import hiredis
import redis
import redis.asyncio
from redis.backoff import NoBackoff

from recsys_stream.errors import InputError
from recsys_stream.storage.redis.failover import follow_failovers
from recsys_stream.storage.redis.keys import DEFAULT_NAMESPACE, Keys

Word = bytes | str | int | float

SENTINEL_SCHEME = "redis+sentinel"
READ_TIMEOUT = 2.0
"""Seconds that a read for a caller waits, so that it fails fast when Redis is down."""
WORK_TIMEOUT = 30.0
_PACKED_WORDS = 128
_PIECE_BYTES = 1 << 16


@dataclass(frozen=True)
class Store:
    """One namespace in one Redis."""

    # redis-py types every reply as a union of all shapes, which would need a cast at each call.
    redis: Any
    keys: Keys

    @classmethod
    def connect(cls, url: str, namespace: str = DEFAULT_NAMESPACE, timeout: float = WORK_TIMEOUT) -> "Store":
        return cls(_client(redis, url, timeout), Keys(namespace))

    @classmethod
    def connect_async(cls, url: str, namespace: str = DEFAULT_NAMESPACE, timeout: float = WORK_TIMEOUT) -> "Store":
        """The same, with a client whose calls are awaited."""
        return cls(_client(redis.asyncio, url, timeout), Keys(namespace))

    @property
    def namespace(self) -> str:
        """The prefix of every key. Several systems can share one Redis under different namespaces."""
        return self.keys.namespace

    def erasure_marker(self, user: str) -> bytes:
        """The hash of a user's id under which their erasure is recorded, so that the id itself need not be kept."""
        return self.keys.marker(user)

    def close(self) -> None:
        """Close a blocking store's connections."""
        self.redis.close()

    async def aclose(self) -> None:
        """Close an asyncio store's connections."""
        await self.redis.aclose()

    def exchange(self, *commands: Sequence[Word], meanwhile: Callable[[], object] | None = None) -> Any:
        """Send commands together, and return the last one's raw reply. Blocking clients only.

        This is for the hot path. redis-py checks each word in Python, which for a batch costs more than Redis does.
        """
        pool = self.redis.connection_pool
        connection = pool.get_connection()
        try:
            connection.send_packed_command(_packed(commands))
            if meanwhile:
                meanwhile()
            return [connection.read_response() for _ in commands][-1]
        except BaseException:
            connection.disconnect()  # Replies may be left unread.
            raise
        finally:
            pool.release(connection)

    def clock(self) -> float:
        """Redis's time, which all hosts share."""
        return seconds(self.redis.time())

    def counts(self) -> dict[str, int]:
        return {name.decode(): int(count) for name, count in self.redis.hgetall(self.keys.counts).items()}


def seconds(reply: Sequence[int | bytes]) -> float:
    """The reply to TIME."""
    return int(reply[0]) + int(reply[1]) / 1e6


def without_secrets(url: str) -> str:
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="").geturl()


def _packed(commands: Sequence[Sequence[Word]]) -> Iterator[bytes]:
    """What to write, in pieces: hiredis is slow on a long command, and Redis can read one while the next is packed.

    With redis-py's packing a full batch takes about 7% more CPU time (`benchmarks.devices`).
    """
    pack: Any = hiredis.pack_command  # Its stub allows only commands of one word.
    piece = b""
    for command in commands:
        piece += b"*%d\r\n" % len(command)
        for at in range(0, len(command), _PACKED_WORDS):
            if len(piece) > _PIECE_BYTES:
                yield piece
                piece = b""
            piece += pack(tuple(command[at : at + _PACKED_WORDS])).partition(b"\n")[2]
    yield piece


def _client(library: Any, url: str, timeout: float) -> Any:
    # No retries: only a caller knows whether its command is safe to repeat.
    options = {
        "protocol": 2,
        "retry": library.retry.Retry(NoBackoff(), 0),
        "socket_timeout": timeout,
        "socket_connect_timeout": READ_TIMEOUT,
        "max_connections": 10_000,
    }
    try:
        if url.startswith(f"{SENTINEL_SCHEME}://"):
            return _through_sentinel(library, url, options)
        client = library.Redis.from_url(url, **options)
    except ValueError:
        # The URL may hold a password, so it is not repeated.
        raise InputError("the Redis URL is not like redis://HOST:PORT, rediss://… or redis+sentinel://…") from None
    follow_failovers(client.connection_pool)
    return client


def _through_sentinel(library: Any, url: str, options: dict[str, Any]) -> Any:
    """redis+sentinel://[[USER]:PASSWORD@]HOST:PORT[,HOST:PORT…]/SERVICE"""
    parts = urlsplit(url)
    hosts = [urlsplit(f"//{host}") for host in parts.netloc.rpartition("@")[2].split(",")]
    asking = options | {"socket_timeout": READ_TIMEOUT}
    sentinel = library.Sentinel([(host.hostname, host.port or 26379) for host in hosts], sentinel_kwargs=asking)
    login = {"username": unquote(parts.username or "") or None, "password": unquote(parts.password or "") or None}
    return sentinel.master_for(parts.path.strip("/"), **login, **options)
