"""Writing every user's list to one file, a page of users at a time."""

import csv
import gzip
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec

from recsys_stream.errors import InputError
from recsys_stream.schema.progress import Progress, silent
from recsys_stream.serving.pages import Beyond, read_pages
from recsys_stream.serving.replies import Listing
from recsys_stream.storage.redis.catalogue import titles_of
from recsys_stream.storage.redis.connection import Store
from recsys_stream.storage.redis.reads import Page
from recsys_stream.storage.redis.user_registry import count_users, list_times, user_pages

_ROWS_PER_PAGE = 20_000
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n", "'")
_TYPES = {"rank": "INTEGER", "score": "DOUBLE"}


class Row(NamedTuple):
    user: str
    rank: int
    item: str
    title: str | None
    score: float
    model: str | None
    variant: str


def export_lists(store: Store, page: Page, beyond: Beyond, path: Path, progress: Progress = silent) -> int:
    """Write this page of each user's list, as HTTP would answer it. Returns the rows. The file appears only whole."""
    write = {".csv": _write_csv, ".parquet": _write_parquet}.get(path.suffix.lower())
    if write is None:
        raise InputError(f"{path}: the name must end in .csv or .parquet")
    try:
        with tempfile.TemporaryDirectory(prefix=".export-", dir=path.parent) as folder:
            partial = Path(folder).absolute() / "lists"
            count = write(_rows(store, page, beyond, progress), partial)
            partial.replace(path)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror or error}") from None
    return count


def _rows(store: Store, page: Page, beyond: Beyond, progress: Progress) -> Iterator[list[Row]]:
    done = 0
    total = count_users(store)
    for users in user_pages(store, max(1, _ROWS_PER_PAGE // page.k)):
        bodies = read_pages(store, [page._replace(user=user) for user in users], beyond)
        # A user who was erased since the scan found them would get the trending list, under their id.
        present = list_times(store, users)
        listings = [msgspec.json.decode(body, type=Listing) for body in bodies]
        titles = titles_of(store, {entry.item for listing in listings for entry in listing.items})
        yield [
            Row(user, rank, entry.item, titles.get(entry.item), entry.score, listing.model, listing.variant)
            for user, listing, made_at in zip(users, listings, present, strict=True)
            if made_at is not None
            for rank, entry in enumerate(listing.items, page.offset + 1)
        ]
        done += len(users)
        progress("Exporting lists", min(done, total), total)


def _write_csv(pages: Iterable[list[Row]], path: Path) -> int:
    count = 0
    with path.open("w", encoding="utf-8", newline="") as file:
        # Quoted, so that a spreadsheet which splits at semicolons finds no new cell inside a text.
        writer = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)
        writer.writerow(Row._fields)
        for rows in pages:
            writer.writerows([_as_text(cell) if isinstance(cell, str) else cell for cell in row] for row in rows)
            count += len(rows)
    return count


def _as_text(cell: str) -> str:
    """An apostrophe keeps a spreadsheet from running a formula. Dropping one leading apostrophe undoes this."""
    return f"'{cell}" if cell.startswith(_FORMULA_STARTS) or cell.lstrip().startswith(_FORMULA_STARTS) else cell


def _write_parquet(pages: Iterable[list[Row]], path: Path) -> int:
    import duckdb

    count = 0
    encoder = msgspec.json.Encoder()
    with tempfile.NamedTemporaryFile(suffix=".jsonl.gz") as spool:
        with gzip.open(spool.name, "wb", compresslevel=1) as file:
            for rows in pages:
                file.write(encoder.encode_lines([row._asdict() for row in rows]))
                count += len(rows)
        columns = {name: _TYPES.get(name, "VARCHAR") for name in Row._fields}
        try:
            with duckdb.connect() as database:
                database.read_json(spool.name, columns=columns, format="newline_delimited").write_parquet(str(path))
        except duckdb.IOException as error:
            raise OSError(str(error)) from None
    return count
