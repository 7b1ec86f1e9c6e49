"""The embedded log: one Redis Stream for each topic. An entry's id, `milliseconds-sequence`, is its offset."""

from collections.abc import Mapping, Sequence
from typing import Any

from recsys_stream.broker.log import CONSUMED, MAX_CHUNK, Chunk, Record
from recsys_stream.errors import ServiceError

FIELD = b"value"
_PER_MILLISECOND = 1_000_000
_FSYNC_MILLISECONDS = 10_000
_APPEND = """#!lua
local id
for _, value in ipairs(ARGV) do id = redis.call('XADD', KEYS[1], '*', 'value', value) end
return id
"""


def stream_key(namespace: str, topic: str) -> str:
    return f"{namespace}:{topic}"


class StreamLog:
    def __init__(self, redis: Any, namespace: str) -> None:
        """`redis` is an asyncio client."""
        self._redis, self._namespace = redis, namespace
        self._persistent: bool | None = None

    async def append(self, topic: str, records: Sequence[tuple[str, bytes]]) -> dict[str, int]:
        if not records:
            return {}
        if self._persistent is None:
            self._persistent = bool((await self._redis.info("persistence")).get("aof_enabled"))
        pipe = self._redis.pipeline(transaction=False)
        pipe.eval(_APPEND, 1, stream_key(self._namespace, topic), *(value for _, value in records))
        if self._persistent:
            pipe.waitaof(1, 0, _FSYNC_MILLISECONDS)
        try:
            last, *synced = await pipe.execute()
        except Exception:
            self._persistent = None  # After a failover, the next server may be set up differently.
            raise
        if synced and not synced[0][0]:
            raise ServiceError("Redis did not get the events to disk in time; send them again")
        return {topic: _offset(last) + 1}

    async def ends(self) -> dict[str, int]:
        lasts = {topic: await self._redis.xrevrange(stream_key(self._namespace, topic), count=1) for topic in CONSUMED}
        return {topic: _offset(last[0][0]) + 1 for topic, last in lasts.items() if last}

    async def ping(self) -> None:
        await self._redis.ping()

    async def close(self) -> None:
        """The client is the caller's to close."""


class StreamReader:
    """The reading end. A partition is named by its topic."""

    def __init__(self, redis: Any, namespace: str) -> None:
        self._redis = redis
        self._topics = {stream_key(namespace, topic): topic for topic in CONSUMED}
        self.positions: dict[str, int] = {}
        self._read = 0

    def seek(self, positions: Mapping[str, int]) -> None:
        self.positions = dict(positions)
        self._read = self._added() - sum(self._count(key, topic) for key, topic in self._topics.items())

    def read(self, wait: float) -> list[Chunk]:
        after = {key: _entry_id(max(self.positions[topic] - 1, 0)) for key, topic in self._topics.items()}
        chunks = []
        for key, entries in self._redis.xread(after, MAX_CHUNK, round(wait * 1000) or None):
            topic, offsets = self._topics[key.decode()], [_offset(id_) for id_, _ in entries]
            records = [
                Record(offset, offset // _PER_MILLISECOND, fields.get(FIELD))
                for offset, (_, fields) in zip(offsets, entries, strict=True)
            ]
            chunks.append(Chunk(topic, 0, topic, self.positions[topic], offsets[-1] + 1, records))
            self.positions[topic] = chunks[-1].end
            self._read += len(records)
        return chunks

    def lag(self) -> int:
        return max(self._added() - self._read, 0)

    def _added(self) -> int:
        return sum(self._redis.xinfo_stream(key)["entries-added"] for key in self._topics if self._redis.exists(key))

    def _count(self, key: str, topic: str) -> int:
        """The entries from the position on. Redis has no command for it."""
        count, start = 0, self.positions[topic]
        while page := self._redis.xrange(key, _entry_id(start), count=10_000):
            count, start = count + len(page), _offset(page[-1][0]) + 1
        return count


def trim(redis: Any, namespace: str, offsets: Mapping[str, int]) -> None:
    """Drop the records before these offsets, which a snapshot covers."""
    for topic in CONSUMED:
        if offsets.get(topic):
            redis.xtrim(stream_key(namespace, topic), minid=_entry_id(offsets[topic]), approximate=False)


def _offset(entry_id: bytes) -> int:
    milliseconds, _, sequence = entry_id.partition(b"-")
    return int(milliseconds) * _PER_MILLISECOND + int(sequence)


def _entry_id(offset: int) -> str:
    return "{}-{}".format(*divmod(offset, _PER_MILLISECOND))
