"""Each format's way of becoming the DuckDB table `cells`: one text column for each role, in the source's order.

A missing value is NULL, and the extra column `blank` marks rows that hold nothing at all.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Protocol

from duckdb import DuckDBPyConnection

from recsys_stream.datasets.columns import ID_ROLES
from recsys_stream.datasets.layout import Layout, records
from recsys_stream.errors import InputError


@dataclass(frozen=True)
class Damage:
    """The rows that could not be split into cells: how many, and the first one's place and cause."""

    count: int
    place: int
    cause: str


class Format(Protocol):
    unit: str
    names: list[str]

    def load(self, columns: Mapping[str, int]) -> Damage | None:
        """Make the table `cells` from the columns at these positions."""

    def place(self, row: int) -> int:
        """Where a row of `cells` is in the source, counted in `unit`s from 1."""


class Delimited:
    unit = "line"

    def __init__(self, database: DuckDBPyConnection, path: Path, layout: Layout, name: str) -> None:
        self._database = database
        self._path = path
        self._layout = layout
        self._name = name
        self.names = layout.names

    def load(self, columns: Mapping[str, int]) -> Damage | None:
        layout = self._layout
        every = [f"c{n}" for n in range(len(self.names))]
        cells = {role: f"ltrim(c{n}, ' ')" if layout.padded else f"c{n}" for role, n in columns.items()}
        quote = '"' if len(layout.separator) == 1 else ""
        self._database.execute(
            f"""CREATE TABLE cells AS SELECT {_named(cells)}, {_all_blank(every)} AS blank
            FROM read_csv(?, sep = ?, skip = ?, columns = ?, quote = ?, escape = ?,
                          header = false, auto_detect = false, store_rejects = true)""",
            [str(self._path), layout.separator, layout.skip, dict.fromkeys(every, "VARCHAR"), quote, quote],
        )
        return self._damage()

    def place(self, row: int) -> int:
        with self._path.open(encoding="utf-8") as lines:
            data = islice(records(lines, self._layout.separator), self._layout.skip, None)
            whole = (record.line for record in data if len(record.cells) >= len(self.names))
            return next(islice(whole, row, None), self._layout.skip + row + 1)

    def _damage(self) -> Damage | None:
        rejects = self._database.execute(
            """SELECT line_byte_position, any_value(csv_line), bool_or(error_type = 'UNQUOTED VALUE') FROM reject_errors
            WHERE trim(csv_line, ?) <> '' GROUP BY ALL ORDER BY 1""",
            [self._layout.separator + " \t\n"],
        ).fetchall()
        for position, text, misquoted in rejects:
            # An open quote takes in the rows after it, which must not pass for one bad row.
            if misquoted and "\n" in text.strip():
                raise InputError(f"{self._name} line {self._line_at(position)}: a quote is not closed")
        if not rejects:
            return None
        position, text, misquoted = rejects[0]
        cause = f"{text.strip()[:60]!r} does not have {len(self.names)} fields"
        return Damage(len(rejects), self._line_at(position), "a quote is out of place" if misquoted else cause)

    def _line_at(self, position: int) -> int:
        """The first line with text that reaches this byte. DuckDB's own numbers miss line breaks inside quotes."""
        number = 0
        with self._path.open("rb") as lines:
            for number, line in enumerate(lines, 1):  # noqa: B007
                position -= len(line)
                if position < 0 and line.strip():
                    break
        return number


class Json:
    """One object a line, or one array of objects."""

    def __init__(self, database: DuckDBPyConnection, path: Path, is_array: bool) -> None:
        self._database = database
        self._path = path
        self._is_array = is_array
        self.unit = "record" if is_array else "line"
        shape = "format = 'array'" if is_array else "format = 'newline_delimited', ignore_errors = true"
        self._objects = f"read_json_objects({_literal(str(path))}, {shape})"
        keys = database.sql(f"SELECT DISTINCT unnest(json_keys(json)) FROM {self._objects} ORDER BY 1")
        self.names = [key for (key,) in keys.fetchall()]

    def load(self, columns: Mapping[str, int]) -> Damage | None:
        pointers = ["/" + self.names[n].replace("~", "~0").replace("/", "~1") for n in columns.values()]
        cells = {role: self._text(f"found[{n}]", role) for n, role in enumerate(columns, 1)}
        # An unreadable record stays in the table, as a blank row, so that the later rows keep their places.
        self._database.execute(
            f"""CREATE TABLE cells AS SELECT {_named(cells)}, blank FROM (
                SELECT json_extract(json, [{", ".join(map(_literal, pointers))}]) AS found,
                       NOT coalesce(starts_with(json, '{{'), false) AS blank FROM {self._objects})"""
        )
        [(count, first)] = self._database.sql("SELECT count(*), min(rowid) FROM cells WHERE blank").fetchall()
        return Damage(count, self.place(first), "this is not a valid JSON object") if count else None

    def place(self, row: int) -> int:
        if self._is_array:
            return row + 1
        with self._path.open("rb") as lines:
            return next(islice((number for number, line in enumerate(lines, 1) if line.strip()), row, None))

    @staticmethod
    def _text(value: str, role: str) -> str:
        if role not in ID_ROLES:
            return f"({value} ->> '$')"
        # An id is a string or a whole number, which pandas writes as 7.0 in a column with gaps.
        return rf"""CASE WHEN starts_with({value}, '"') THEN {value} ->> '$'
            WHEN regexp_full_match({value}, '-?\d+|-?\d{{1,15}}\.0') THEN split_part({value}, '.', 1) END"""


class Typed:
    """Parquet or a DataFrame, as the view `typed`."""

    unit = "row"

    def __init__(self, database: DuckDBPyConnection) -> None:
        self._database = database
        view = database.table("typed")
        self.names = view.columns
        self._types = [column.id for column in view.types]

    def load(self, columns: Mapping[str, int]) -> Damage | None:
        cells = {role: self._text(n, role) for role, n in columns.items()}
        blank = _all_blank(list(cells.values()))
        self._database.execute(f"CREATE TABLE cells AS SELECT {_named(cells)}, {blank} AS blank FROM typed")
        return None

    def place(self, row: int) -> int:
        return row + 1

    def _text(self, position: int, role: str) -> str:
        value, kind = f"#{position + 1}", self._types[position]
        if kind in ("list", "array"):
            return f"to_json({value})::VARCHAR"
        if kind == "blob":
            return f"decode({value})"
        if kind not in ("float", "double"):
            return f"{value}::VARCHAR"
        if role not in ID_ROLES:
            return f"CASE WHEN NOT isnan({value}) THEN {value}::VARCHAR END"
        inexact = f"the {role} ids are floating-point numbers too large to be exact: store them as text or integers"
        return f"""CASE WHEN isnan({value}) THEN NULL
            WHEN abs({value}) >= {2 ** (24 if kind == "float" else 53)} THEN error({_literal(inexact)})
            WHEN {value} = trunc({value}) THEN {value}::BIGINT::VARCHAR ELSE {value}::VARCHAR END"""


def _is_blank(text: str) -> str:
    # Any text that starts with a visible character sorts after "!", which spares most values the slow trim.
    return f"CASE WHEN {text} >= '!' THEN false ELSE coalesce(trim({text}, ' \t') = '', true) END"


def _all_blank(texts: list[str]) -> str:
    return " AND ".join(map(_is_blank, texts))


def _named(cells: Mapping[str, str]) -> str:
    return ", ".join(f'CASE WHEN NOT {_is_blank(text)} THEN {text} END AS "{role}"' for role, text in cells.items())


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
