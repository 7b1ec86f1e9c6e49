"""Events in whatever form a Python program hands them over."""

from collections.abc import Iterable, Mapping
from typing import Any

from recsys_stream.datasets.options import FileOptions
from recsys_stream.schema.event import Kind, check_rating
from recsys_stream.schema.objects import events_from
from recsys_stream.schema.scale import Scale
from recsys_stream.schema.table import EventTable, shortest


def table_from(source: Any, options: FileOptions, scale: Scale | None, arrived: int | None = None) -> EventTable:
    """From a file's path, a DataFrame, one dict, any number of dicts, or a table. `arrived` is as for `events_from`."""
    if isinstance(source, list):
        return EventTable.of(events_from(source, scale, arrived=arrived))
    if isinstance(source, EventTable):
        ratings = source.ratings[source.kinds == Kind.RATING]
        for extreme in (ratings.min(), ratings.max()) if len(ratings) else ():
            check_rating(shortest(extreme), scale)
        return source
    if isinstance(source, Mapping):
        source = [source]
    if is_table(source):
        from recsys_stream.datasets import read_events  # DuckDB loads only for those who pass a file or a DataFrame.

        return read_events(source, options, scale).events
    return EventTable.of(events_from(source, scale, arrived=arrived))


def is_table(source: Any) -> bool:
    """Whether this is a file's path or a DataFrame."""
    return isinstance(source, str) or hasattr(source, "columns") or not isinstance(source, Iterable)
