"""The connection to Redis: `Store`, which every function of this package takes, and the client behind it.

`servers` lists the kinds of URL. The Python client imports this, so it loads no NumPy.
"""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

import hiredis
import msgspec
import redis
import redis.asyncio

from recsys_stream.storage.redis.keys import DEFAULT_NAMESPACE, HOME_TAG, Keys, tag_in
from recsys_stream.storage.redis.routing import REDIRECTIONS, following
from recsys_stream.storage.redis.servers import Servers
from recsys_stream.storage.redis.shards import Places, Value, gather, pick, places_by_shard, shard_number, total_counts

Word = bytes | str | int | float
"""One element of a Redis command: its name or an argument."""

READ_TIMEOUT = 2.0
"""Seconds that a read for a caller waits, so that it fails fast when Redis is down."""
WORK_TIMEOUT = 30.0
"""Seconds that a worker or a job waits for a reply. A judgement: well above its longest command."""
# Both sizes trade Python's overhead for each call against the delay before Redis can start reading.
_PACKED_WORDS = 128
"""Words that hiredis packs in one call."""
_PIECE_BYTES = 1 << 16
"""Bytes that are gathered before they are written to the socket."""


@dataclass(frozen=True, eq=False, repr=False)
class Store:
    """One shard of one namespace: a client and the names of the keys. Threads may share a blocking store.

    `connect` gives the home shard, which stands for the whole system and leads to the others (see the module `shards`).
    Only this package uses `redis` and `keys`. Other code passes the store to the package's functions.
    """

    # redis-py types every reply as a union of all shapes, which would need a cast at each call.
    redis: Any
    keys: Keys
    number: int
    """This shard's place in `shards`."""
    _layout: "_Layout"

    @classmethod
    def connect(cls, url: str, namespace: str = DEFAULT_NAMESPACE, timeout: float = WORK_TIMEOUT) -> "Store":
        """A store whose calls block. No connection is opened before the first call."""
        return _Layout(Servers(redis, url, timeout), namespace).home

    @classmethod
    def connect_async(cls, url: str, namespace: str = DEFAULT_NAMESPACE, timeout: float = WORK_TIMEOUT) -> "Store":
        """A store for asyncio. It works with this package's `async` functions only."""
        return _Layout(Servers(redis.asyncio, url, timeout), namespace).home

    @property
    def servers(self) -> Servers:
        """The servers that hold all the shards."""
        return self._layout.servers

    @property
    def shards(self) -> list["Store"]:
        """All shards of the system, with home first. On a cluster, the first use blocks while it reads their names."""
        return self._layout.known or self._layout.read()

    async def shards_async(self, *, anew: bool = False) -> list["Store"]:
        """`shards` for an asyncio store. With `anew`, it first does as `forget_shards`."""
        layout = self._layout
        if layout.known and not (anew and layout.servers.cluster):
            return layout.known
        names = await layout.home.redis.get(layout.home.keys.shards)
        return layout.adopt(names) if names else await asyncio.to_thread(layout.read)

    def forget_shards(self) -> None:
        """On a cluster, read the shards' names again at their next use, because `move` may have changed them."""
        if self._layout.servers.cluster:
            self._layout.known = []

    def shard_of(self, user: str) -> "Store":
        """The shard that holds this user."""
        shards = self.shards
        return shards[shard_number(user, len(shards))]

    def divide(self, users: Sequence[str]) -> list[tuple["Store", Places]]:
        """Each shard that holds any of these users, with their places in `users`."""
        shards = self.shards
        by_shard = zip(shards, places_by_shard(users, len(shards)), strict=True)
        return [(shard, places) for shard, places in by_shard if places]

    def for_users(
        self, users: Sequence[str], read: Callable[["Store", Sequence[str]], Sequence[Value]]
    ) -> Sequence[Value]:
        """One value for each user, in order. `read` is given a shard and its users, and returns a value for each."""
        divided = self.divide(users)
        parts = [read(shard, pick(users, places)) for shard, places in divided]
        return gather([places for _, places in divided], parts)

    @property
    def namespace(self) -> str:
        """The prefix of every key. Several systems can share one Redis under different namespaces."""
        return self.keys.namespace

    def erasure_marker(self, user: str) -> bytes:
        """The hash of a user's id under which their erasure is recorded, so that the id itself need not be kept."""
        return self.keys.marker(user)

    def close(self) -> None:
        """Close a blocking store's connections."""
        for client in self.servers.clients():
            client.close()
        if self.servers.cluster:
            self.servers.cluster.close()

    async def aclose(self) -> None:
        """Close an asyncio store's connections."""
        for client in self.servers.clients():
            await client.aclose()
        if self.servers.cluster:
            self.servers.cluster.close()

    def exchange(self, *commands: Sequence[Word], meanwhile: Callable[[], object] | None = None) -> Any:
        """Send commands together to this shard, and return the last one's raw reply. Blocking clients only."""
        (reply,) = exchange_all([(self, commands)], meanwhile)
        return reply

    def clock(self) -> float:
        """Redis's time in epoch seconds. All hosts use it, so that their own clocks need not agree."""
        return seconds(self.redis.time())

    def counts(self) -> dict[str, int]:
        """All the system's counts by name, such as the events applied. See the module `counts`."""
        return total_counts(exchange_all([(shard, [["HGETALL", shard.keys.counts]]) for shard in self.shards]))


class _Layout:
    """A system's shards. On a cluster their names are stored (see the module `layout`). Otherwise the URL tells."""

    def __init__(self, servers: Servers, namespace: str) -> None:
        self.servers = servers
        n_shards = servers.n_shards or 1
        tag = HOME_TAG if servers.cluster or n_shards > 1 else None
        self.home = Store(servers.client(tag), Keys(namespace, tag), 0, self)
        self.known = [] if servers.cluster else self._with_tags([str(number) for number in range(n_shards)])

    def read(self) -> list[Store]:
        """The shards of a cluster's system. Where there is none yet, they are those that a new one would get."""
        assert self.servers.cluster is not None
        names = self.servers.read_blocking(HOME_TAG, self.home.keys.shards)
        return self.adopt(names) if names else self._with_tags(self.servers.cluster.spread_tags(self.servers.n_shards))

    def adopt(self, names: bytes) -> list[Store]:
        """Take the shards with these stored names as known."""
        self.known = self._with_tags([tag_in(name) for name in msgspec.json.decode(names)])
        return self.known

    def _with_tags(self, tags: Sequence[str]) -> list[Store]:
        namespace = self.home.namespace
        others = [Store(self.servers.client(tag), Keys(namespace, tag), n, self) for n, tag in enumerate(tags[1:], 1)]
        return [self.home, *others]


Request = tuple[Store, Sequence[Sequence[Word]]]
"""A shard, and commands for it."""


def exchange_all(requests: Sequence[Request], meanwhile: Callable[[], object] | None = None) -> list[Any]:
    """As `exchange_each`, but raise the first error reply."""
    replies = exchange_each(requests, meanwhile)
    for reply in replies:
        if isinstance(reply, Exception):
            raise reply
    return replies


def exchange_each(requests: Sequence[Request], meanwhile: Callable[[], object] | None = None) -> list[Any]:
    """Send each shard its commands, so that all work at once. Returns each one's last raw reply, or its error reply.

    This is for the hot path. redis-py checks each word in Python, which for a batch costs more than Redis does.
    """
    replies = _exchange_once(requests, meanwhile)
    for n, reply in enumerate(replies):
        if isinstance(reply, REDIRECTIONS) and requests[n][0].servers.cluster:
            replies[n] = _exchange_redirected(requests[n])
    return replies


def _exchange_redirected(request: Request) -> Any:
    """Send one shard its commands again, until the cluster takes them. Returns as `exchange_each` does."""

    def send() -> Any:
        (reply,) = _exchange_once([request], None)
        if isinstance(reply, REDIRECTIONS):
            raise reply
        return reply

    shard, _ = request
    return following(shard.redis.connection_pool, send)


def _exchange_once(requests: Sequence[Request], meanwhile: Callable[[], object] | None) -> list[Any]:
    connections = []
    try:
        for shard, commands in requests:
            connections.append(shard.redis.connection_pool.get_connection())
            connections[-1].send_packed_command(_packed(commands))
        if meanwhile:
            meanwhile()
        sent = zip(connections, requests, strict=True)
        return [_last_reply(connection, len(commands)) for connection, (_, commands) in sent]
    except BaseException:
        for connection in connections:
            connection.disconnect()  # Replies may be left unread.
        raise
    finally:
        for connection, (shard, _) in zip(connections, requests, strict=False):
            shard.redis.connection_pool.release(connection)


def _last_reply(connection: Any, n_replies: int) -> Any:
    """Read all these replies, and return the first that is an error, or else the last."""
    error = None
    for _ in range(n_replies):
        try:
            reply = connection.read_response()
        except redis.ResponseError as refusal:
            error = error or refusal
    return error or reply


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
    full batch takes about 5% more CPU time (`benchmarks.devices`).
    """
    pack: Any = hiredis.pack_command  # Its stub allows only commands of one word.
    piece = b""
    for command in commands:
        if len(command) <= _PACKED_WORDS and len(piece) <= _PIECE_BYTES:
            piece += pack(tuple(command))
            continue
        piece += b"*%d\r\n" % len(command)
        for at in range(0, len(command), _PACKED_WORDS):
            if len(piece) > _PIECE_BYTES:
                yield piece
                piece = b""
            # hiredis takes these words for a whole command, and starts with a line that counts them.
            _, _, words = pack(tuple(command[at : at + _PACKED_WORDS])).partition(b"\n")
            piece += words
    yield piece
