"""Opening a file or a DataFrame, and reporting its bad rows."""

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
from typing import Any, Protocol

import duckdb

from recsys_stream.datasets.columns import Roles, assign, require_ids
from recsys_stream.datasets.formats import Damage, Delimited, Format, Json, Typed
from recsys_stream.datasets.layout import find_layout
from recsys_stream.datasets.options import FileOptions
from recsys_stream.errors import InputError

_GZIP = b"\x1f\x8b"
_PARQUET = b"PAR1"
_ZIP = b"PK\x03\x04"
_HEAD_LINES = 100
_CHUNK = 1 << 20


class DataFrame(Protocol):
    """A pandas DataFrame, or any other that DuckDB can scan."""

    @property
    def columns(self) -> Any: ...


@dataclass
class Source:
    """An open table. After `load`, its columns are in the table `cells` of `database`."""

    name: str
    database: duckdb.DuckDBPyConnection
    format: Format
    options: FileOptions
    damage: Damage | None = None

    def columns(self, roles: Roles) -> dict[str, int]:
        return assign(self.format.names, roles, self.options, self.name)

    def load(self, roles: Roles) -> dict[str, str]:
        """Load the columns that have a role, and return their names. The other roles become columns of NULL."""
        columns = self.columns(roles)
        hint = ", or --no-header if the first row is data" if isinstance(self.format, Delimited) else ""
        require_ids(columns, self.format.names, roles, self.name, hint)
        self.damage = self.format.load(columns)
        for role in roles.keys() - columns.keys():
            self.database.execute(f'ALTER TABLE cells ADD COLUMN "{role}" VARCHAR')
        return {role: self.format.names[n] for role, n in columns.items()}

    def refuse_bad_rows(self, count: int, first: int = 0, cause: str = "") -> None:
        """Unless bad rows are to be skipped, raise for the earliest: damaged, or the `first` of `count` in `cells`."""
        if self.options.skip_bad_rows:
            return
        faults = [self.damage] if self.damage else []
        if count:
            faults.append(Damage(count, self.format.place(first), cause))
        if faults:
            earliest = min(faults, key=lambda fault: fault.place)
            total = sum(fault.count for fault in faults)
            advice = "Correct this row, or leave it" if total == 1 else f"Correct the {total:,} bad rows, or leave them"
            where = f"{self.name} {self.format.unit} {earliest.place}"
            raise InputError(f"{where}: {earliest.cause}. {advice} out with --skip-bad-rows.")

    def skipped(self, counts: dict[str, int]) -> dict[str, int]:
        """The reasons for which rows were left out, damage included."""
        counts = counts | {"malformed": self.damage.count if self.damage else 0}
        return {reason: count for reason, count in counts.items() if count}


@contextmanager
def opened(source: str | os.PathLike[str] | DataFrame, options: FileOptions) -> Iterator[Source]:
    name = os.fspath(source) if isinstance(source, str | os.PathLike) else "the DataFrame"
    with tempfile.TemporaryDirectory(prefix="recsys-") as folder, _database(folder) as database:
        try:
            if isinstance(source, str | os.PathLike):
                yield Source(name, database, _file_format(name, Path(folder) / "copy", database, options), options)
            else:
                yield Source(name, database, _frame_format(source, database), options)
        except duckdb.Error as error:
            cause = str(error).splitlines()[0].replace(str(Path(folder) / "copy"), name)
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
    return Typed(database)


def _file_format(name: str, copy: Path, database: duckdb.DuckDBPyConnection, options: FileOptions) -> Format:
    if _copy_plainly(name, copy, options.encoding) == _PARQUET:
        database.read_parquet(str(copy)).create_view("typed")
        return Typed(database)
    with copy.open(encoding="utf-8") as lines:
        head = list(islice(lines, _HEAD_LINES))
    start = "".join(head).lstrip()
    if not start:
        raise InputError(f"{name} is empty")
    if re.match(r'\[\s*\{\s*"', start):
        return Json(database, copy, is_array=True)
    if any(re.match(r'\s*\{\s*"', line) for line in head[:5]) and not options.separator:
        return Json(database, copy, is_array=False)
    return Delimited(database, copy, find_layout(head, options, name), name)


def _copy_plainly(name: str, copy: Path, encoding: str) -> bytes:
    """Copy a file unzipped, with text in UTF-8 and one kind of line end, as DuckDB needs. Return its first bytes."""
    try:
        with open(name, "rb") as file:
            stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(_GZIP) else file
            magic = stream.peek(4)[:4]
            if magic == _ZIP:
                raise InputError(f"{name} is a zip archive or a workbook: unpack it, or save it as CSV")
            if magic == _PARQUET:
                with copy.open("wb") as target:
                    shutil.copyfileobj(stream, target, _CHUNK)
            else:
                _copy_text(io.TextIOWrapper(stream, encoding), copy)
            return magic
    except (UnicodeError, LookupError):
        advice = "name its encoding with --encoding, such as cp1252 or utf-16"
        raise InputError(f"{name} cannot be read as {encoding} text: {advice}") from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{name} cannot be read: {getattr(error, 'strerror', None) or error}") from None


def _copy_text(text: io.TextIOBase, copy: Path) -> None:
    with text, copy.open("w", encoding="utf-8") as target:
        target.write(text.read(1).removeprefix("\ufeff"))
        shutil.copyfileobj(text, target, _CHUNK)
