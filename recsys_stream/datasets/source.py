"""Open a file or a DataFrame as a table in a temporary DuckDB database, and report its bad rows by their place.

A file's format is recognised by its content, not by its name.
"""

import gzip
import io
import os
import re
import shutil
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import duckdb

from recsys_stream.datasets.columns import Roles, assign_roles, require_ids
from recsys_stream.datasets.dialect import detect_dialect
from recsys_stream.datasets.formats import DelimitedFormat, Format, JsonFormat, RowErrors, TypedFormat
from recsys_stream.datasets.options import FileOptions
from recsys_stream.errors import InputError

_GZIP_MAGIC = b"\x1f\x8b"
_PARQUET_MAGIC = b"PAR1"
_ZIP_MAGIC = b"PK\x03\x04"
_HEAD_LINES = 100
"""How many lines the format and the dialect are detected from. A judgement: far more than any title takes."""
_CHUNK_BYTES = 1 << 20


class DataFrame(Protocol):
    """A pandas DataFrame, or any other that DuckDB can scan."""

    @property
    def columns(self) -> Any:
        """The columns' names. Having this attribute is what tells a DataFrame from other objects."""


TableSource = str | os.PathLike[str] | DataFrame
"""A file's path, or a DataFrame."""


class BadRow(NamedTuple):
    """A row whose values are not acceptable: its `rowid` in the table `cells`, and why."""

    row: int
    cause: str


@dataclass
class OpenTable:
    """An open file or DataFrame. After `load`, its columns are in the table `cells` of `database`."""

    name: str
    """What errors call it."""
    database: duckdb.DuckDBPyConnection
    format: Format
    options: FileOptions
    malformed: RowErrors | None = None
    """The rows that `load` could not split into cells."""

    def columns(self, roles: Roles) -> dict[str, int]:
        """The position of the column for each of these roles that has one."""
        return assign_roles(self.format.names, roles, self.options, self.name)

    def load(self, roles: Roles) -> dict[str, str]:
        """Load the columns that have a role, and return their names. The other roles become columns of NULL."""
        columns = self.columns(roles)
        hint = ", or --no-header if the first row is data" if isinstance(self.format, DelimitedFormat) else ""
        require_ids(columns, self.format.names, roles, self.name, hint)
        self.malformed = self.format.load(columns)
        for role in roles.keys() - columns.keys():
            self.database.execute(f'ALTER TABLE cells ADD COLUMN "{role}" VARCHAR')
        return {role: self.format.names[n] for role, n in columns.items()}

    def refuse_bad_rows(self, count: int, first: BadRow | None) -> None:
        """Raise for the earliest row that is malformed or bad, unless the options say to skip such rows.

        The caller has found `count` bad rows in `cells`, of which `first` is the first.
        """
        if self.options.skip_bad_rows:
            return
        errors = [self.malformed] if self.malformed else []
        if first is not None:
            errors.append(RowErrors(count, self.format.place(first.row), first.cause))
        if errors:
            earliest = min(errors, key=lambda error: error.place)
            total = sum(error.count for error in errors)
            advice = "Correct this row, or leave it" if total == 1 else f"Correct the {total:,} bad rows, or leave them"
            where = f"{self.name} {self.format.unit} {earliest.place}"
            raise InputError(f"{where}: {earliest.cause}. {advice} out with --skip-bad-rows.")

    def skipped(self, counts: dict[str, int]) -> dict[str, int]:
        """The caller's counts of rows left out, by reason, with the malformed rows added and the zeros dropped."""
        counts = counts | {"malformed": self.malformed.count if self.malformed else 0}
        return {reason: count for reason, count in counts.items() if count}


@contextmanager
def open_table(source: TableSource, options: FileOptions) -> Iterator[OpenTable]:
    """Open a source for the length of the block, in which any error of DuckDB becomes an `InputError`."""
    name = os.fspath(source) if isinstance(source, str | os.PathLike) else "the DataFrame"
    with tempfile.TemporaryDirectory(prefix="recsys-") as folder, _database(folder) as database:
        copy = Path(folder) / "copy"
        try:
            if isinstance(source, str | os.PathLike):
                table_format = _file_format(name, copy, database, options)
            else:
                table_format = _frame_format(source, database)
            yield OpenTable(name, database, table_format, options)
        except duckdb.Error as error:
            cause = str(error).splitlines()[0].replace(str(copy), name)
            raise InputError(f"{name} cannot be read: {cause}") from None


def _database(folder: str) -> duckdb.DuckDBPyConnection:
    database = duckdb.connect(config={"autoinstall_known_extensions": False, "temp_directory": folder})
    return database.execute("SET TimeZone = 'UTC'; SET enable_progress_bar = false")


def _frame_format(frame: DataFrame, database: duckdb.DuckDBPyConnection) -> Format:
    if not hasattr(frame, "columns"):
        raise InputError(f"events come from a path or a DataFrame, not from a {type(frame).__name__}")
    # A column of Python objects gets its type from all of its values, not from a sample.
    database.execute(f"SET pandas_analyze_sample = {2**31}")
    database.register("typed", frame)
    return TypedFormat(database)


def _file_format(name: str, copy: Path, database: duckdb.DuckDBPyConnection, options: FileOptions) -> Format:
    """Make a copy of the file that DuckDB can read, and recognise its format."""
    if _copy_normalized(name, copy, options.encoding) == _PARQUET_MAGIC:
        database.read_parquet(str(copy)).create_view("typed")
        return TypedFormat(database)
    with copy.open(encoding="utf-8") as lines:
        head = list(islice(lines, _HEAD_LINES))
    start = "".join(head).lstrip()
    if not start:
        raise InputError(f"{name} is empty")
    if re.match(r'\[\s*\{\s*"', start):
        return JsonFormat(database, copy, is_array=True)
    if any(re.match(r'\s*\{\s*"', line) for line in head[:5]) and not options.separator:
        return JsonFormat(database, copy, is_array=False)
    return DelimitedFormat(database, copy, detect_dialect(head, options, name), name)


def _copy_normalized(name: str, copy: Path, encoding: str) -> bytes:
    """Copy a file unzipped, with text in UTF-8 and one kind of line end, as DuckDB needs. Return its first bytes."""
    try:
        with open(name, "rb") as file:
            stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(_GZIP_MAGIC) else file
            magic = stream.peek(4)[:4]
            if magic == _ZIP_MAGIC:
                raise InputError(f"{name} is a zip archive or a workbook: unpack it, or save it as CSV")
            if magic == _PARQUET_MAGIC:
                with copy.open("wb") as target:
                    shutil.copyfileobj(stream, target, _CHUNK_BYTES)
            else:
                _copy_text(io.TextIOWrapper(stream, encoding), copy)
            return magic
    except (UnicodeError, LookupError):
        advice = "name its encoding with --encoding, such as cp1252 or utf-16"
        raise InputError(f"{name} cannot be read as {encoding} text: {advice}") from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{name} cannot be read: {getattr(error, 'strerror', None) or error}") from None


def _copy_text(text: io.TextIOBase, copy: Path) -> None:
    """Copy text as UTF-8, without a byte order mark."""
    with text, copy.open("w", encoding="utf-8") as target:
        target.write(text.read(1).removeprefix("\ufeff"))
        shutil.copyfileobj(text, target, _CHUNK_BYTES)
