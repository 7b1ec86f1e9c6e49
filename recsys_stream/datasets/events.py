"""Events from a file."""

from dataclasses import dataclass
from pathlib import Path

import duckdb
import numpy as np

from recsys_stream.datasets.options import FileOptions
from recsys_stream.schema.event import KINDS, Kind
from recsys_stream.schema.scale import Scale
from recsys_stream.schema.table import EventTable, _factorise


@dataclass(frozen=True)
class ReadResult:
    events: EventTable
    skipped: dict[str, int]


def read_events(source: str | Path, options: FileOptions = FileOptions(), scale: Scale | None = None) -> ReadResult:
    colons = str(source).endswith(".dat")
    rows = duckdb.read_csv(str(source), all_varchar=True, sep="::" if colons else ",", header=not colons)
    kind = KINDS[options.event_type or "rating"]
    if "Quantity" in rows.columns:
        rows = rows.filter("CustomerID IS NOT NULL AND Quantity::DOUBLE > 0")
        rows = rows.select("CustomerID, StockCode, 0::FLOAT, epoch_us(InvoiceDate::TIMESTAMP)")
        kind = kind or Kind.PURCHASE
    else:
        rows = rows.select("#1, #2, #3::FLOAT, #4::BIGINT * 1000000")
    users, items, ratings, times = rows.fetchnumpy().values()
    (user_ids, users), (item_ids, items) = _factorise(users), _factorise(items)
    kinds = np.full(len(users), kind, np.uint8)
    return ReadResult(EventTable(user_ids, item_ids, users, items, kinds, ratings, times), {})
