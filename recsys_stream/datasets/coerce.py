"""Turn events, in whatever form a Python program passes them to the library, into a checked `EventTable`."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from recsys_stream.datasets.options import FileOptions
from recsys_stream.schema.arguments import events_or_skipped
from recsys_stream.schema.event import Event, Kind, check_rating
from recsys_stream.schema.kinds import BUILT_IN, EventTypes
from recsys_stream.schema.scale import Scale
from recsys_stream.schema.table import EventTable, as_written

if TYPE_CHECKING:
    from recsys_stream.datasets import ReadResult


class Coerced(NamedTuple):
    """The events of a source, and how many of its dicts were left out for a negative quantity."""

    events: EventTable
    skipped: int = 0


def table_from(
    source: Any, options: FileOptions, scale: Scale | None, arrived: int | None = None, types: EventTypes = BUILT_IN
) -> Coerced:
    """Convert a file's path, a DataFrame, one dict, any number of dicts, or an `EventTable`.

    Ratings outside `scale` are refused. `arrived` is the time of arrival that `events_or_skipped` gives to dicts.
    """
    if not isinstance(source, list):  # Every single update is a list, and the checks below take time.
        if isinstance(source, EventTable):
            _check_ratings(source, scale)
            return Coerced(source)
        if isinstance(source, Mapping):
            source = [source]
        elif read := read_if_table(source, options, scale, types):
            return Coerced(read.events)
    checked = events_or_skipped(source, scale, stamp=True, arrived=arrived, types=types)
    events = list(filter(None, checked))
    return Coerced(EventTable.of(events), len(checked) - len(events))


def lone_event(source: Any, scale: Scale | None, arrived: int, types: EventTypes) -> Event | None:
    """The event of a source that is one dict, alone or in a list, unless it is skipped. None for any other source."""
    events = [source] if isinstance(source, dict) else source
    if not isinstance(events, list) or len(events) != 1:
        return None
    return events_or_skipped(events, scale, True, arrived, types)[0]


def read_if_table(source: Any, options: FileOptions, scale: Scale | None, types: EventTypes) -> "ReadResult | None":
    """The events of a location or a DataFrame, with the account of how they were read. None for any other form."""
    if isinstance(source, list) or not is_table(source):
        return None
    from recsys_stream.datasets import read_events  # DuckDB loads only for those who pass a file or a DataFrame.

    return read_events(source, options, scale, types)


def is_table(source: Any) -> bool:
    """Whether this is for the file reader: a path, a DataFrame, or any other non-iterable, which it refuses by name."""
    return isinstance(source, str) or hasattr(source, "columns") or not isinstance(source, Iterable)


def _check_ratings(events: EventTable, scale: Scale | None) -> None:
    ratings = events.ratings[events.kinds == Kind.RATING]
    if len(ratings):
        check_rating(as_written(ratings.min()), scale)
        check_rating(as_written(ratings.max()), scale)
