"""Detect the dialect of a delimited text file from its first lines: its separator, header and first row of data.

Exports often begin with a title, and MovieLens files have no header at all. So a header is first sought by its known
column names. Failing that, the separator is the one that gives the most rows of equal width, and a table with no header
has its columns named by what their values look like.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from recsys_stream.datasets.columns import known_names, normalized
from recsys_stream.datasets.options import FileOptions
from recsys_stream.errors import InputError
from recsys_stream.schema.event import KINDS

_SEPARATORS = ("::", "\t", ";", ",", "|")
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}
_VALUE_PATTERNS = {
    "timestamp": r"\d{8,}(\.\d+)?|\d+[-/.]\w+[-/.]\d+.*|.*\d:\d\d.*",
    "rating": r"[-+]?\d+([.,]\d+)?([eE][-+]?\d+)?",
    "type": "(?i)" + "|".join(KINDS),
}


@dataclass(frozen=True)
class Record:
    """One row of the file, and the line on which it starts."""

    line: int
    cells: list[str]

    @property
    def filled(self) -> list[str]:
        """The cells that are not empty, without the spaces around them."""
        return [cell.strip() for cell in self.cells if cell.strip()]

    @property
    def is_title(self) -> bool:
        """Whether the row is empty or a single phrase, as the lines above an exported table are."""
        return len(self.filled) <= 1 and all(" " in cell for cell in self.filled)


@dataclass(frozen=True)
class Dialect:
    """How to read a delimited file."""

    separator: str
    names: list[str]
    """The columns' names: the header's, or guessed."""
    skip: int
    """How many records come before the data, the header included."""
    padded: bool
    """Whether a space follows each separator."""


def records(lines: Iterable[str], separator: str) -> Iterator[Record]:
    """Split lines into rows. Only one-character separators come with quoting: MovieLens titles hold bare quotes."""
    if len(separator) > 1:
        yield from (Record(n, line.rstrip("\n").split(separator)) for n, line in enumerate(lines, 1))
        return
    reader = csv.reader(lines, delimiter=separator)
    line = 1
    with suppress(csv.Error):
        for cells in reader:
            yield Record(line, cells)
            line = reader.line_num + 1


def detect_dialect(head: Sequence[str], options: FileOptions, source: str) -> Dialect:
    """The dialect of a file that starts with these lines. `source` names the file in errors."""
    separators = [_SEPARATOR_NAMES.get(options.separator, options.separator)] if options.separator else _SEPARATORS
    tables = {separator: list(records(head, separator)) for separator in separators}
    if not options.no_header:
        dialect = _with_known_header(tables, known_names(options))
        if dialect:
            return dialect
    separator = max(tables, key=lambda separator: len(_regular_rows(tables[separator])))
    rows = _regular_rows(tables[separator])
    if not rows:
        raise InputError(f"{source} has no table of two or more columns: if it has, name its --separator")
    first = rows[0]
    first_is_data = options.no_header or any(map(_is_number_or_time, first.cells)) or _starts_with_ids(first.cells)
    if not first_is_data:
        return _with_header(first, tables[separator], separator)
    n_titles = next(n for n, row in enumerate(tables[separator]) if not row.is_title)
    return Dialect(separator, names=_guess_names([row.cells for row in rows]), skip=n_titles, padded=_is_padded(first))


def _with_known_header(tables: dict[str, list[Record]], known: set[str]) -> Dialect | None:
    """The header is the first row with the most known names, if that is at least two."""
    rows = [(separator, row) for separator, table in tables.items() for row in table]
    scores = [len(known.intersection(map(normalized, row.cells))) for _, row in rows]
    if max(scores, default=0) < 2:
        return None
    separator, header = rows[scores.index(max(scores))]
    return _with_header(header, tables[separator], separator)


def _with_header(header: Record, table: list[Record], separator: str) -> Dialect:
    names = [cell.strip() for cell in header.cells]
    return Dialect(separator, names, skip=table.index(header) + 1, padded=_is_padded(header))


def _is_padded(row: Record) -> bool:
    return all(cell.startswith(" ") for cell in row.cells[1:] if cell)


def _regular_rows(table: list[Record]) -> list[Record]:
    """The rows of the commonest width, among those with at least two filled cells."""
    rows = [row for row in table if len(row.filled) > 1]
    if not rows:
        return []
    [(width, _)] = Counter(len(row.cells) for row in rows).most_common(1)
    return [row for row in rows if len(row.cells) == width]


def _is_number_or_time(cell: str) -> bool:
    return _value_type(cell) in ("rating", "timestamp")


def _starts_with_ids(cells: list[str]) -> bool:
    """Whether the first two cells look like ids, as u1 and i9 do."""
    return all(re.search(r"\d", cell) for cell in cells[:2])


def _value_type(cell: str) -> str:
    """What a cell looks like: "timestamp", "rating", "type" or "text"."""
    return next((name for name, pattern in _VALUE_PATTERNS.items() if re.fullmatch(pattern, cell.strip())), "text")


def _column_type(cells: Sequence[str]) -> str:
    """What most of a column's filled cells look like, or "empty"."""
    counts = Counter(_value_type(cell) for cell in cells if cell.strip())
    return max(counts, key=counts.__getitem__, default="empty")


def _guess_names(rows: list[list[str]]) -> list[str]:
    """Names for a table with no header: the MovieLens order, unless the columns' values show another."""
    columns = list(zip(*rows, strict=True))
    types = [_column_type(column) for column in columns]
    has_event_columns = "rating" in types[3:] or "timestamp" in types[3:]
    if types[1:3] == ["text", "text"] and not has_event_columns and _all_distinct(columns[0]):
        return ["item", "title", "categories", *types[3:]]
    if "type" in types[2:] or types[2:3] == ["timestamp"]:
        return ["user", "item", *types[2:]]
    movielens = ["user", "item", "rating", "timestamp"][: len(columns)]
    return movielens + ["other"] * (len(columns) - len(movielens))


def _all_distinct(cells: Sequence[str]) -> bool:
    return len(set(cells)) == len(cells)
