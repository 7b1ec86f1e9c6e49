"""Dating the rows of files that have no times, so that a later import wins and the same one again changes nothing.

Such a row is dated by a number of microseconds that goes on from one import to the next. Each file's first number is
kept among the system's counts, by the digest of its content.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from recsys_stream.schema.arrays import Mask
from recsys_stream.schema.imports import Import
from recsys_stream.schema.table import EventTable

_LAST = "row_times"
_FIRST = "row_times/"
_AFTER_FORMAT_1 = 10**9
"""Where to start in a system that began on format 1, which numbered each file from 1. No file has a billion rows."""


def date_rows(
    events: EventTable, untimed: Mask, digest: str, counts: Mapping[str, int], *, began_on_format_1: bool
) -> tuple[EventTable, tuple[int, int]]:
    """The events with their row numbers moved past those of earlier files, and the range that these now take."""
    first = counts.get(_FIRST + digest, counts.get(_LAST, _AFTER_FORMAT_1 if began_on_format_1 else 0))
    times = np.where(untimed, events.times + first, events.times)
    return replace(events, times=times), (first, int(times[untimed].max()))


def row_time_counters(info: Import) -> dict[str, int]:
    """The counts that record an import's range. Each replaces a smaller one."""
    if info.row_times is None:
        return {}
    first, last = info.row_times
    return {_FIRST + info.digest: first, _LAST: last}


def is_row_time_counter(name: str) -> bool:
    """Whether `row_time_counters` makes counts of this name."""
    return name == _LAST or name.startswith(_FIRST)
