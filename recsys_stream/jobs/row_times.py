"""Date the rows of files that have no times, so that a later import wins and the same one again changes nothing.

Such a row's time, in microseconds since 1970, is its row number, and the numbering goes on from one import to the next.
So these rows are older than any real event. The system's counts in Redis keep the last number that was used, and each
file's starting number under the digest of its content.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from recsys_stream.schema.arrays import Mask
from recsys_stream.schema.imports import Import
from recsys_stream.schema.table import EventTable

_LAST_USED = "row_times"
_START_PREFIX = "row_times/"
_AFTER_FORMAT_1 = 10**9
"""Where to start in a system that began on format 1, which numbered each file from 1. No file has a billion rows."""


def date_rows(
    events: EventTable, untimed: Mask, digest: str, counts: Mapping[str, int], *, began_on_format_1: bool
) -> tuple[EventTable, tuple[int, int]]:
    """Move the row numbers of the `untimed` events past those of earlier files.

    Returns the events, and the start and the end of the range that their numbers now take.
    """
    last_used = counts.get(_LAST_USED, _AFTER_FORMAT_1 if began_on_format_1 else 0)
    first = counts.get(_START_PREFIX + digest, last_used)
    times = np.where(untimed, events.times + first, events.times)
    return replace(events, times=times), (first, int(times[untimed].max()))


def row_time_counters(info: Import) -> dict[str, int]:
    """The counts that record an import's range of row numbers. Store each only in the place of a smaller one."""
    if info.row_times is None:
        return {}
    first, last = info.row_times
    return {_START_PREFIX + info.digest: first, _LAST_USED: last}


def is_row_time_counter(name: str) -> bool:
    """Whether `row_time_counters` makes counts of this name."""
    return name == _LAST_USED or name.startswith(_START_PREFIX)
