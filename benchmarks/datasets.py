"""The real data sets, prepared as the evaluation protocols say. RECSYS_TEST_DATA names their folder."""

import gzip
import os
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from recsys_stream.datasets import FileOptions, read_events
from recsys_stream.evaluation.splits import without_repeats
from recsys_stream.schema.event import Kind
from recsys_stream.schema.table import EventTable

FILES = {
    "ml-latest-small": "ratings.csv",
    "movietweetings-100k": "ratings.dat",
    "online-retail": "online-retail.csv.gz",
}
NAMES = list(FILES)
LIKED_FROM = {"ml-latest-small": 4.0, "movietweetings-100k": 8.0}
RATED = list(LIKED_FROM)


@dataclass(frozen=True)
class Dataset:
    """Ratings are in file order, purchases in time order. `liked_from` is the lowest rating that counts as liked."""

    name: str
    events: EventTable
    liked_from: float | None


def folder(name: str) -> Path:
    if "RECSYS_TEST_DATA" not in os.environ:
        sys.exit(f"Set RECSYS_TEST_DATA to a folder that holds {name}/. docs/contributing.md lists the files.")
    return Path(os.environ["RECSYS_TEST_DATA"]) / name


def load(name: str) -> Dataset:
    path = folder(name) / FILES[name]
    if name in RATED:
        return Dataset(name, read_events(path).events, LIKED_FROM[name])
    # Each customer's first purchase of each product, as a plain interaction. The reader leaves out guests and returns.
    lines = read_events(path, FileOptions(event_type="interaction")).events
    return Dataset(name, without_repeats(lines.by_time()), None)


def sequences(name: str) -> EventTable:
    """A set with one user and their items on each line. It has no times, so row numbers stand in for them."""
    with gzip.open(folder(name) / "sequences.txt.gz", "rt") as lines:
        histories = {user: items for user, *items in map(str.split, lines)}
    item_ids, items = np.unique([item for history in histories.values() for item in history], return_inverse=True)
    return EventTable(
        user_ids=list(histories),
        item_ids=item_ids.tolist(),
        users=np.repeat(np.arange(len(histories), dtype=np.int32), list(map(len, histories.values()))),
        items=items.astype(np.int32),
        kinds=np.full(len(items), Kind.INTERACTION, np.uint8),
        ratings=np.zeros(len(items), np.float32),
        times=np.arange(1, len(items) + 1),
    )


def purchases(name: str) -> EventTable:
    """The order lines of online-retail or complete-journey. The reader leaves out guests and returns."""
    if name == "online-retail":
        return read_events(folder(name) / FILES[name]).events
    columns = FileOptions(user_column="household_id", item_column="product_id", time_column="transaction_timestamp")
    return read_events(folder(name) / "transactions.parquet", columns).events
