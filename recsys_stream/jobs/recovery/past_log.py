"""Read the log's past, the records that workers have already applied, for a replay.

Kafka keeps its own past until retention drops it. The embedded log, a Redis Stream, is trimmed after each snapshot, so
its records are first copied into the archive, in files called segments.
"""

import asyncio
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from recsys_stream.errors import DamagedError
from recsys_stream.settings import System
from recsys_stream.state.snapshot import Snapshot
from recsys_stream.storage.artifacts.segments import Segment, SegmentStore
from recsys_stream.storage.artifacts.snapshots import SnapshotInfo
from recsys_stream.storage.log.log import CONSUMED, Chunk, Record
from recsys_stream.storage.redis.connection import Store
from recsys_stream.storage.redis.embedded_log import applied_counter, read_range, record_at

_SEGMENT_BYTES = 32 * 2**20
"""The size at which a segment is closed. Each is held in memory whole."""
_CHUNK_RECORDS = 50_000
"""The embedded log is replayed in chunks of so many records. A judgement: one takes less memory than a page does."""


class LogPosition(NamedTuple):
    """How far the log had been applied at some time: the offsets and the counts that Redis then held."""

    offsets: Mapping[str, int]
    counts: Mapping[str, int]

    @classmethod
    def of(cls, snapshot: Snapshot | SnapshotInfo) -> "LogPosition":
        """The position at which a snapshot was taken."""
        return cls(snapshot.offsets, snapshot.counts)


def archive_log(system: System, store: Store, ends: Mapping[str, int]) -> None:
    """Copy the embedded log's records before these offsets into the archive."""
    segments = SegmentStore(system.snapshots_dir)
    for topic in CONSUMED:
        start = max((info.end for info in segments.infos() if info.topic == topic), default=0)
        segment = Segment(topic, [], [])
        size = 0
        for record in read_range(store, topic, start, ends.get(topic, 0)):
            segment.offsets.append(record.offset)
            segment.values.append(record.value or b"")
            size += len(segment.values[-1])
            if size >= _SEGMENT_BYTES:
                segments.save(segment)
                segment = Segment(topic, [], [])
                size = 0
        if segment.offsets:
            segments.save(segment)


def read_past(system: System, store: Store, start: LogPosition, end: LogPosition) -> Iterator[Chunk]:
    """The records between two positions that can still be read. `gaps_between` says whether that is all of them."""
    if system.kafka:
        from recsys_stream.storage.log.kafka_replay import read_kafka

        return read_kafka(system.kafka, system.namespace, start.offsets, end.offsets)
    return _read_embedded(system, store, start.offsets, end.offsets)


def gaps_between(system: System, store: Store, start: LogPosition, end: LogPosition) -> list[str]:
    """A sentence for each part of the log between two positions that can no longer be read."""
    advanced = {name for name, offset in end.offsets.items() if offset > start.offsets.get(name, 0)}
    if system.kafka:
        if not advanced.isdisjoint(CONSUMED):
            return ["The system has moved from the embedded log to Kafka since."]
        if not advanced:
            return []
        from recsys_stream.storage.log.kafka_replay import gaps_in_kafka

        return asyncio.run(gaps_in_kafka(system.kafka, system.namespace, start.offsets, end.offsets))
    if not advanced.issubset(CONSUMED):
        return ["Some of the records are in Kafka, and --kafka is not given."]
    # The embedded log's offsets are not consecutive, so a gap shows only in the number of records.
    found: Counter[str] = Counter()
    for chunk in _read_embedded(system, store, start.offsets, end.offsets):
        found[chunk.topic] += len(chunk.records)
    gaps = []
    for topic in CONSUMED:
        applied = end.counts.get(applied_counter(topic), 0) - start.counts.get(applied_counter(topic), 0)
        if found[topic] < applied:
            gaps.append(f"The embedded log lacks {applied - found[topic]:,} of {applied:,} records of {topic}.")
    return gaps


def _read_embedded(system: System, store: Store, starts: Mapping[str, int], ends: Mapping[str, int]) -> Iterator[Chunk]:
    """Each topic's records from the archive's sound segments, and then those that are still in Redis."""
    segments = SegmentStore(system.snapshots_dir)
    for topic in CONSUMED:
        start = starts.get(topic, 0)
        end = ends.get(topic, 0)
        for info in segments.infos():
            if info.topic != topic or info.end <= start or info.start >= end:
                continue
            with suppress(DamagedError):
                segment = segments.load(info)
                pairs = zip(segment.offsets, segment.values, strict=True)
                records = (record_at(offset, value) for offset, value in pairs if start <= offset < end)
                yield from _chunks_of(topic, start, records)
                start = min(info.end, end)
        yield from _chunks_of(topic, start, read_range(store, topic, start, end))


def _chunks_of(topic: str, start: int, records: Iterator[Record]) -> Iterator[Chunk]:
    while page := list(islice(records, _CHUNK_RECORDS)):
        end = page[-1].offset + 1
        yield Chunk(topic, 0, topic, start, end, page)
        start = end
