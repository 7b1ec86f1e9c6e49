"""A user's history as a reply shows it: one entry for each item, with the events that stand."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from msgspec import UNSET

from recsys_stream.schema.event import SECOND
from recsys_stream.schema.interactions import Interactions
from recsys_stream.schema.kinds import EventTypes, Kind
from recsys_stream.schema.table import as_written
from recsys_stream.serving.replies import HistoryEntry

_VALUE_DECIMALS = 6  # This only hides the error of adding binary fractions.


def history_entries(data: Interactions, item_ids: Sequence[str], types: EventTypes) -> list[HistoryEntry]:
    """An entry for each of one user's rows, whose items have these ids."""
    counts = [Counter[int]() for _ in item_ids]
    values = [0.0] * len(item_ids)
    events = zip(data.event_rows.tolist(), data.events["kind"].tolist(), data.events["rating"], strict=True)
    for row, kind, value in events:
        counts[row][kind] += 1
        if kind == Kind.PURCHASE and value:
            values[row] += as_written(value)
    entries = []
    for row, time in enumerate(data.times.tolist()):
        by_name = {types.name_of(kind): count for kind, count in sorted(counts[row].items())}
        entry = HistoryEntry(
            item=item_ids[row],
            rating=as_written(data.ratings[row]) if Kind.RATING in counts[row] else None,
            timestamp=time / SECOND if time % SECOND else time // SECOND,
            types=list(by_name),
            counts={name: count for name, count in by_name.items() if count > 1} or UNSET,
            value=round(values[row], _VALUE_DECIMALS) or UNSET,
        )
        entries.append(entry)
    return entries


def page_of(data: Interactions, k: int | None, offset: int) -> Interactions:
    """One user's newest `k` rows after the newest `offset`, still oldest first. With neither, it is all their rows."""
    n_newer = np.arange(len(data))[::-1]
    return data.where((n_newer >= offset) & (k is None or n_newer < offset + k))
