"""Where the table lies in a delimited text file: its separator, its header and its first row."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from recsys_stream.datasets.columns import known_names, plain
from recsys_stream.datasets.options import FileOptions
from recsys_stream.errors import InputError
from recsys_stream.schema.event import KINDS

_SEPARATORS = ("::", "\t", ";", ",", "|")
_SPELLED = {"tab": "\t", "\\t": "\t", "space": " "}
_LOOKS = {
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
        return [cell.strip() for cell in self.cells if cell.strip()]

    @property
    def is_title(self) -> bool:
        """Whether the row is empty, or is a phrase alone."""
        return len(self.filled) <= 1 and all(" " in cell for cell in self.filled)


@dataclass(frozen=True)
class Layout:
    """`skip` records come before the data. In a `padded` file a space follows each separator."""

    separator: str
    names: list[str]
    skip: int
    padded: bool


def records(lines: Iterable[str], separator: str) -> Iterator[Record]:
    """Only one-character separators come with quoting: MovieLens titles hold bare quotes."""
    if len(separator) > 1:
        yield from (Record(n, line.rstrip("\n").split(separator)) for n, line in enumerate(lines, 1))
        return
    reader = csv.reader(lines, delimiter=separator)
    line = 1
    with suppress(csv.Error):
        for cells in reader:
            yield Record(line, cells)
            line = reader.line_num + 1


def find_layout(head: Sequence[str], options: FileOptions, source: str) -> Layout:
    """The layout of a file that starts with these lines."""
    separators = [_SPELLED.get(options.separator, options.separator)] if options.separator else _SEPARATORS
    tables = {separator: list(records(head, separator)) for separator in separators}
    if not options.no_header and (layout := _under_known_header(tables, known_names(options))):
        return layout
    separator = max(tables, key=lambda separator: len(_regular(tables[separator])))
    rows = _regular(tables[separator])
    if not rows:
        raise InputError(f"{source} has no table of two or more columns: if it has, name its --separator")
    first = rows[0]
    if options.no_header or any(_is_value(cell) for cell in first.cells) or _all_numbered(first.cells):
        titles = next(n for n, row in enumerate(tables[separator]) if not row.is_title)
        return Layout(separator, _names_by_look([row.cells for row in rows]), titles, _padded(first))
    return _under(first, tables[separator], separator)


def _under_known_header(tables: dict[str, list[Record]], known: set[str]) -> Layout | None:
    """The header is the first row with the most known names, if that is at least two."""
    rows = [(separator, row) for separator, table in tables.items() for row in table]
    scores = [len(known.intersection(map(plain, row.cells))) for _, row in rows]
    if max(scores, default=0) < 2:
        return None
    separator, header = rows[scores.index(max(scores))]
    return _under(header, tables[separator], separator)


def _under(header: Record, table: list[Record], separator: str) -> Layout:
    return Layout(separator, [cell.strip() for cell in header.cells], table.index(header) + 1, _padded(header))


def _padded(row: Record) -> bool:
    return all(cell.startswith(" ") for cell in row.cells[1:] if cell)


def _regular(table: list[Record]) -> list[Record]:
    """The rows of the commonest width."""
    rows = [row for row in table if len(row.filled) > 1]
    widths = Counter(len(row.cells) for row in rows).most_common(1)
    return [row for row in rows if len(row.cells) == widths[0][0]]


def _is_value(cell: str) -> bool:
    return _look(cell) in ("rating", "timestamp")


def _all_numbered(cells: list[str]) -> bool:
    """Whether the first two cells look like ids, as u1 and i9 do."""
    return all(re.search(r"\d", cell) for cell in cells[:2])


def _look(cell: str) -> str:
    return next((name for name, pattern in _LOOKS.items() if re.fullmatch(pattern, cell.strip())), "text")


def _names_by_look(rows: list[list[str]]) -> list[str]:
    """Names for a table with no header: the MovieLens order, unless most of a column's values show another."""
    columns = list(zip(*rows, strict=True))
    looks = [Counter(_look(cell) for cell in column if cell.strip()).most_common(1) for column in columns]
    names = [look[0][0] if look else "empty" for look in looks]
    if names[1:3] == ["text", "text"] and not {"rating", "timestamp"} & set(names[3:]) and _distinct(columns[0]):
        return ["item", "title", "categories", *names[3:]]
    if "type" in names[2:] or names[2:3] == ["timestamp"]:
        return ["user", "item", *names[2:]]
    return ["user", "item", "rating", "timestamp", *["other"] * len(names)][: len(names)]


def _distinct(cells: Sequence[str]) -> bool:
    return len(set(cells)) == len(cells)
