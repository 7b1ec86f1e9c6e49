"""The connection to Redis: `Store`, which every function of this package takes, and the client behind it.

A URL is redis://, rediss:// for TLS, or redis+sentinel://. The Python client imports this, so it loads no NumPy.
"""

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
"""One element of a Redis command: its name or an argument."""

SENTINEL_SCHEME = "redis+sentinel"
READ_TIMEOUT = 2.0
"""Seconds that a read for a caller waits, so that it fails fast when Redis is down."""
WORK_TIMEOUT = 30.0
"""Seconds that a worker or a job waits for a reply. A judgement: well above its longest command."""
# Both sizes trade Python's overhead for each call against the delay before Redis can start reading.
_PACKED_WORDS = 128
"""Words that hiredis packs in one call."""
_PIECE_BYTES = 1 << 16
"""Bytes that are gathered before they are written to the socket."""
_SENTINEL_PORT = 26379
_MAX_CONNECTIONS = 10_000
"""Redis's default `maxclients`, so that the pool is never the limit."""


@dataclass(frozen=True)
class Store:
    """One namespace in one Redis: a client and the names of the keys. Threads may share a blocking store.

    Only this package uses `redis` and `keys`. Other code passes the store to the package's functions.
    """

    # redis-py types every reply as a union of all shapes, which would need a cast at each call.
    redis: Any
    keys: Keys

    @classmethod
    def connect(cls, url: str, namespace: str = DEFAULT_NAMESPACE, timeout: float = WORK_TIMEOUT) -> "Store":
        """A store whose calls block. No connection is opened before the first call."""
        return cls(_client(redis, url, timeout), Keys(namespace))

    @classmethod
    def connect_async(cls, url: str, namespace: str = DEFAULT_NAMESPACE, timeout: float = WORK_TIMEOUT) -> "Store":
        """A store for asyncio. It works with this package's `async` functions only."""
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
            replies = [connection.read_response() for _ in commands]
            return replies[-1]
        except BaseException:
            connection.disconnect()  # Replies may be left unread.
            raise
        finally:
            pool.release(connection)

    def clock(self) -> float:
        """Redis's time in epoch seconds. All hosts use it, so that their own clocks need not agree."""
        return seconds(self.redis.time())

    def counts(self) -> dict[str, int]:
        """All the system's counts by name, such as the events applied. See the module `counts`."""
        return {name.decode(): int(count) for name, count in self.redis.hgetall(self.keys.counts).items()}


def seconds(reply: Sequence[int | bytes]) -> float:
    """Redis's reply to TIME, as epoch seconds."""
    whole, microseconds = reply
    return int(whole) + int(microseconds) / 1e6


def without_secrets(url: str) -> str:
    """The URL without its login and its query, so that a message may show it."""
    parts = urlsplit(url)
    return parts._replace(netloc=parts.netloc.rpartition("@")[2], query="").geturl()


def _packed(commands: Sequence[Sequence[Word]]) -> Iterator[bytes]:
    """The commands in Redis's wire protocol, in pieces.

    hiredis is slow on a long command, and Redis can read one piece while the next is packed. With redis-py's packing a
    full batch takes about 7% more CPU time (`benchmarks.devices`).
    """
    pack: Any = hiredis.pack_command  # Its stub allows only commands of one word.
    piece = b""
    for command in commands:
        piece += b"*%d\r\n" % len(command)
        for at in range(0, len(command), _PACKED_WORDS):
            if len(piece) > _PIECE_BYTES:
                yield piece
                piece = b""
            # hiredis takes these words for a whole command, and starts with a line that counts them.
            _, _, words = pack(tuple(command[at : at + _PACKED_WORDS])).partition(b"\n")
            piece += words
    yield piece


def _client(library: Any, url: str, timeout: float) -> Any:
    """A client from `library`, which is `redis` or `redis.asyncio`."""
    # No retries: only a caller knows whether its command is safe to repeat.
    options = {
        "protocol": 2,
        "retry": library.retry.Retry(NoBackoff(), 0),
        "socket_timeout": timeout,
        "socket_connect_timeout": READ_TIMEOUT,
        "max_connections": _MAX_CONNECTIONS,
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
    """A client of the primary that a URL `redis+sentinel://[[USER]:PASSWORD@]HOST:PORT[,HOST:PORT…]/SERVICE` names."""
    parts = urlsplit(url)
    _, _, host_list = parts.netloc.rpartition("@")
    hosts = [urlsplit(f"//{host}") for host in host_list.split(",")]
    addresses = [(host.hostname, host.port or _SENTINEL_PORT) for host in hosts]
    sentinel = library.Sentinel(addresses, sentinel_kwargs=options | {"socket_timeout": READ_TIMEOUT})
    return sentinel.master_for(
        parts.path.strip("/"),
        username=unquote(parts.username or "") or None,
        password=unquote(parts.password or "") or None,
        **options,
    )
