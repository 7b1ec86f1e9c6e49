"""Writes the same page of every user's list to one CSV or Parquet file, for `recsys-stream export`.

Users are read a block at a time, so the rows are never all in memory.
"""

import csv
import gzip
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec

from recsys_stream.errors import InputError
from recsys_stream.schema.progress import Progress, silent
from recsys_stream.schema.query import Query
from recsys_stream.serving.pages import LazyReader, read_pages
from recsys_stream.serving.replies import Listing
from recsys_stream.storage.redis.catalogue import titles_of
from recsys_stream.storage.redis.connection import Store
from recsys_stream.storage.redis.user_registry import count_users, list_times, user_pages

_ROWS_PER_BLOCK = 20_000
"""About how many rows are in memory at once. A judgement: a few megabytes."""
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n", "'")
"""What makes a spreadsheet take a cell for a formula, and the apostrophe that escapes it."""
_PARQUET_TYPES = {"rank": "INTEGER", "score": "DOUBLE"}
"""The Parquet columns that are not text."""


class ExportRow(NamedTuple):
    """One listed item of one user. The fields are the file's columns, and `rank` counts from 1."""

    user: str
    rank: int
    item: str
    title: str | None
    score: float
    model: str | None
    variant: str


def export_lists(store: Store, query: Query, reader: LazyReader, path: Path, progress: Progress = silent) -> int:
    """Write this page of each user's list, as HTTP would answer it, and return the number of rows.

    The file is written under another name and then renamed, so nobody sees half of it.
    """
    write = {".csv": _write_csv, ".parquet": _write_parquet}.get(path.suffix.lower())
    if write is None:
        raise InputError(f"{path}: the name must end in .csv or .parquet")
    try:
        with tempfile.TemporaryDirectory(prefix=".export-", dir=path.parent) as folder:
            partial = Path(folder).absolute() / "lists"
            count = write(_rows(store, query, reader, progress), partial)
            partial.replace(path)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from None
    return count


def _rows(store: Store, query: Query, reader: LazyReader, progress: Progress) -> Iterator[list[ExportRow]]:
    """The rows of all users, a block at a time."""
    done = 0
    total = count_users(store)
    for users in user_pages(store, max(1, _ROWS_PER_BLOCK // query.k)):
        bodies = read_pages(store, users, query, reader)
        # A user who was erased since the scan found them would get the trending list, under their id.
        made_at_times = list_times(store, users)
        listings = [msgspec.json.decode(body, type=Listing) for body in bodies]
        titles = titles_of(store, {entry.item for listing in listings for entry in listing.items})
        yield [
            ExportRow(user, rank, entry.item, titles.get(entry.item), entry.score, listing.model, listing.variant)
            for user, listing, made_at in zip(users, listings, made_at_times, strict=True)
            if made_at is not None
            for rank, entry in enumerate(listing.items, query.offset + 1)
        ]
        done += len(users)
        progress("Exporting lists", min(done, total), total)


def _write_csv(blocks: Iterable[list[ExportRow]], path: Path) -> int:
    count = 0
    with path.open("w", encoding="utf-8", newline="") as file:
        # Quoted, so that a spreadsheet which splits at semicolons finds no new cell inside a text.
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(ExportRow._fields)
        for rows in blocks:
            writer.writerows([_as_text(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
            count += len(rows)
    return count


def _as_text(cell: str) -> str:
    """An apostrophe keeps a spreadsheet from running a formula. Dropping one leading apostrophe undoes this."""
    if cell.startswith(_FORMULA_STARTS) or cell.lstrip().startswith(_FORMULA_STARTS):
        return f"'{cell}"
    return cell


def _write_parquet(blocks: Iterable[list[ExportRow]], path: Path) -> int:
    """Spool the rows to compressed JSON lines, which DuckDB then converts."""
    import duckdb

    count = 0
    encoder = msgspec.json.Encoder()
    with tempfile.NamedTemporaryFile(suffix=".jsonl.gz") as spool:
        with gzip.open(spool.name, "wb", compresslevel=1) as file:
            for rows in blocks:
                file.write(encoder.encode_lines([row._asdict() for row in rows]))
                count += len(rows)
        columns = {name: _PARQUET_TYPES.get(name, "VARCHAR") for name in ExportRow._fields}
        try:
            with duckdb.connect() as database:
                database.read_json(spool.name, columns=columns, format="newline_delimited").write_parquet(str(path))
        except duckdb.IOException as error:
            raise OSError(str(error)) from None
    return count
