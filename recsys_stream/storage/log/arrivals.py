"""When each record arrived, in microseconds: later than the one before it in its partition, however they are batched.

The log dates records by the millisecond. A record arrives at the end of its millisecond, or a microsecond after the
record before it if that is later. Each partition's last arrival is stored among the system's counts.
"""

from collections.abc import MutableMapping, Sequence

import numpy as np

from recsys_stream.schema.arrays import Longs
from recsys_stream.schema.event import SECOND
from recsys_stream.storage.log.log import Chunk

_LONGEST_LEAD = 60 * SECOND
"""A last arrival this far past both the log's clock and ours came from a clock that has since been set back."""


def arrival_counter(partition: str) -> str:
    """The name of the count that holds a partition's last arrival."""
    return f"last_arrival/{partition}"


def arrival_times(chunks: Sequence[Chunk], counts: MutableMapping[str, int], now: int) -> Longs:
    """A time for each record of the chunks, in turn. The last arrivals in `counts` are moved on past them.

    A time that a record's producer set counts for no later than `now`.
    """
    times = []
    for chunk in chunks:
        if not chunk.records:
            continue
        # Kafka gives a negative time for a record that has none.
        logged = [
            now if record.dated_by_producer and not 0 <= record.arrived <= now else record.arrived
            for record in chunk.records
        ]
        counter = arrival_counter(chunk.name)
        last = counts.get(counter, 0)
        if last > max(now, logged[0]) + _LONGEST_LEAD:
            last = logged[0] - 1
        for time in logged:
            last = time if time > last else last + 1
            times.append(last)
        counts[counter] = last
    return np.array(times, np.int64)
