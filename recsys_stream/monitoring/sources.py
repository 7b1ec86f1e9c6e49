"""The status of each source: how far behind it is, and what became of its records."""

from collections.abc import Mapping
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from recsys_stream.mapping.presets import kind_of
from recsys_stream.mapping.spec import Source
from recsys_stream.storage.redis.source_counts import source_counts


class SourceStatus(msgspec.Struct, frozen=True):
    """One of the user's own topics."""

    name: str
    topic: str
    kind: Literal["events", "items"]
    lag: Annotated[int | None, Meta(description="Records that await a worker. Null if the topic cannot be read yet.")]
    records: Annotated[int, Meta(description="All that were read, skipped ones and dead letters included.")]
    skipped: Annotated[int, Meta(description="Those that held no event or item for us, such as page views.")]
    dead_letters: int


def source_statuses(
    sources: Mapping[str, Source], lags: Mapping[str, int], counts: Mapping[str, int]
) -> list[SourceStatus]:
    """Return the status of each source, in order of name. `lags` are by name, and `counts` are the system's."""
    statuses = []
    for name, source in sorted(sources.items()):
        counted = source_counts(counts, name)._asdict()
        statuses.append(SourceStatus(name, source.topic, kind_of(source), lags.get(name), **counted))
    return statuses
