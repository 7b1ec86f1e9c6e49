"""Segments of the embedded log in the archive.

Records move here from Redis once a snapshot covers them. That frees Redis's memory, and still lets `undo` or a restore
replay them from an earlier snapshot. Kafka keeps its own records, so it has no segments.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from recsys_stream.settings import Location
from recsys_stream.storage.artifacts.archive import Archive
from recsys_stream.storage.artifacts.folder import Contents

PREFIX = "log-"


class Segment(NamedTuple):
    """Consecutive records of one topic. The record of a user who has since been erased is empty."""

    topic: str
    offsets: list[int]
    values: list[bytes]


class SegmentInfo(NamedTuple):
    """What a segment's name says, so that even a damaged one can be placed."""

    name: str
    topic: str
    start: int
    end: int
    """One past its last record's offset."""


class SegmentStore:
    """The archive's segments: one folder for each, named `log-TOPIC-START-END`."""

    def __init__(self, root: Location) -> None:
        self._archive = Archive(root)

    def infos(self) -> list[SegmentInfo]:
        """All segments, by topic and then oldest first."""
        infos = []
        for name in self._archive.names(PREFIX):
            topic, start, end = name.removeprefix(PREFIX).rsplit("-", 2)
            infos.append(SegmentInfo(name, topic, int(start), int(end)))
        return infos

    def save(self, segment: Segment) -> None:
        """Write a segment that has at least one record, in place of any with the same offsets."""
        arrays = {
            "offsets": np.array(segment.offsets, np.int64),
            "starts": np.cumsum([0, *map(len, segment.values)]),
            "values": np.frombuffer(b"".join(segment.values), np.uint8),
        }
        name = f"{PREFIX}{segment.topic}-{segment.offsets[0]:020d}-{segment.offsets[-1] + 1:020d}"
        self._archive.write(name, Contents(manifest={}, arrays=arrays, documents={}))

    def load(self, info: SegmentInfo) -> Segment:
        """Read a segment. Raises `DamagedError` if it is not as it was written."""
        arrays = self._archive.read(info.name).arrays
        joined = arrays["values"].tobytes()
        values = [joined[start:end] for start, end in pairwise(arrays["starts"].tolist())]
        return Segment(info.topic, arrays["offsets"].tolist(), values)
