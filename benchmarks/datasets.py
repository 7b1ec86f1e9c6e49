"""The three real data sets, prepared as the evaluation protocols say. RECSYS_TEST_DATA names their folder."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path

from recsys_stream.datasets import FileOptions, read_events
from recsys_stream.evaluation.splits import without_repeats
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
        sys.exit(f"Set RECSYS_TEST_DATA to a folder that holds {name}/{FILES[name]}.")
    return Path(os.environ["RECSYS_TEST_DATA"]) / name


def load(name: str) -> Dataset:
    path = folder(name) / FILES[name]
    if name in RATED:
        return Dataset(name, read_events(path).events, LIKED_FROM[name])
    # Each customer's first purchase of each product, as a plain interaction. The reader leaves out guests and returns.
    lines = read_events(path, FileOptions(event_type="interaction")).events
    return Dataset(name, without_repeats(lines.by_time()), None)
