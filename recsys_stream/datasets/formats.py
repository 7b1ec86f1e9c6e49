"""Load delimited text, JSON, Parquet or a DataFrame into the DuckDB table `cells`, alike for every format.

`cells` has one text column for each role, such as "user" or "time", and its rows are in the source's order. A missing
value is NULL. The extra column `blank` marks rows that hold nothing at all.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Protocol

from duckdb import DuckDBPyConnection

from recsys_stream.datasets.columns import ID_ROLES
from recsys_stream.datasets.dialect import Dialect, records
from recsys_stream.errors import InputError


@dataclass(frozen=True)
class RowErrors:
    """Some rows that are wrong: how many, and the first one's place in the source and cause."""

    count: int
    place: int
    cause: str


class Format(Protocol):
    """A source of one format, whose columns are known but not loaded yet."""

    unit: str
    """What an error message calls a place in the source: "line", "record" or "row"."""
    names: list[str]
    """The columns' names."""

    def load(self, columns: Mapping[str, int]) -> RowErrors | None:
        """Make the table `cells` from each role's column, by position. Returns the malformed rows, if any."""

    def place(self, row: int) -> int:
        """Where a row of `cells` is in the source, counted in `unit`s from 1."""


class DelimitedFormat:
    """A text file with a separator between columns, such as CSV. `name` is what errors call the file."""

    unit = "line"

    def __init__(self, database: DuckDBPyConnection, path: Path, dialect: Dialect, name: str) -> None:
        self._database = database
        self._path = path
        self._dialect = dialect
        self._name = name
        self.names = dialect.names

    def load(self, columns: Mapping[str, int]) -> RowErrors | None:
        """Make the table `cells`. Rows that do not split into the right number of cells are left out and returned."""
        dialect = self._dialect
        all_columns = [f"c{n}" for n in range(len(self.names))]
        cells = {role: f"ltrim(c{n}, ' ')" if dialect.padded else f"c{n}" for role, n in columns.items()}
        quote = '"' if len(dialect.separator) == 1 else ""
        self._database.execute(
            f"""CREATE TABLE cells AS SELECT {_select_list(cells)}, {_all_blank(all_columns)} AS blank
            FROM read_csv(?, sep = ?, skip = ?, columns = ?, quote = ?, escape = ?,
                          header = false, auto_detect = false, store_rejects = true)""",
            [str(self._path), dialect.separator, dialect.skip, dict.fromkeys(all_columns, "VARCHAR"), quote, quote],
        )
        return self._malformed_rows()

    def place(self, row: int) -> int:
        """The line on which a row starts. The file is read again, as a quoted cell may span lines."""
        with self._path.open(encoding="utf-8") as lines:
            data = islice(records(lines, self._dialect.separator), self._dialect.skip, None)
            whole = (record.line for record in data if len(record.cells) >= len(self.names))
            return next(islice(whole, row, None), self._dialect.skip + row + 1)

    def _malformed_rows(self) -> RowErrors | None:
        """The rows that DuckDB rejected, apart from those that hold only separators."""
        rejects = self._database.execute(
            """SELECT line_byte_position, any_value(csv_line), bool_or(error_type = 'UNQUOTED VALUE') FROM reject_errors
            WHERE trim(csv_line, ?) <> '' GROUP BY ALL ORDER BY 1""",
            [self._dialect.separator + " \t\n"],
        ).fetchall()
        for position, text, misquoted in rejects:
            # An open quote takes in the rows after it, which must not pass for one bad row.
            if misquoted and "\n" in text.strip():
                raise InputError(f"{self._name} line {self._line_at(position)}: a quote is not closed")
        if not rejects:
            return None
        position, text, misquoted = rejects[0]
        cause = f"{text.strip()[:60]!r} does not have {len(self.names)} fields"
        return RowErrors(len(rejects), self._line_at(position), "a quote is out of place" if misquoted else cause)

    def _line_at(self, position: int) -> int:
        """The first line with text that reaches this byte. DuckDB's own numbers miss line breaks inside quotes."""
        number = 0
        with self._path.open("rb") as lines:
            for number, line in enumerate(lines, 1):  # noqa: B007
                position -= len(line)
                if position < 0 and line.strip():
                    break
        return number


class JsonFormat:
    """A JSON file: one object a line, or one array of objects. The objects' keys are the columns."""

    def __init__(self, database: DuckDBPyConnection, path: Path, is_array: bool) -> None:
        self._database = database
        self._path = path
        self._is_array = is_array
        self.unit = "record" if is_array else "line"
        shape = "format = 'array'" if is_array else "format = 'newline_delimited', ignore_errors = true"
        self._objects = f"read_json_objects({_literal(str(path))}, {shape})"
        keys = database.sql(f"SELECT DISTINCT unnest(json_keys(json)) FROM {self._objects} ORDER BY 1")
        self.names = [key for (key,) in keys.fetchall()]

    def load(self, columns: Mapping[str, int]) -> RowErrors | None:
        """Make the table `cells`, and return the records that are not JSON objects."""
        pointers = ["/" + self.names[n].replace("~", "~0").replace("/", "~1") for n in columns.values()]
        cells = {role: self._text(f"found[{n}]", role) for n, role in enumerate(columns, 1)}
        # An unreadable record stays in the table, as a blank row, so that the later rows keep their places.
        self._database.execute(
            f"""CREATE TABLE cells AS SELECT {_select_list(cells)}, blank FROM (
                SELECT json_extract(json, [{", ".join(map(_literal, pointers))}]) AS found,
                       NOT coalesce(starts_with(json, '{{'), false) AS blank FROM {self._objects})"""
        )
        [(count, first)] = self._database.sql("SELECT count(*), min(rowid) FROM cells WHERE blank").fetchall()
        return RowErrors(count, self.place(first), "this is not a valid JSON object") if count else None

    def place(self, row: int) -> int:
        """The number of a record in an array, or else its line, empty lines counted."""
        if self._is_array:
            return row + 1
        with self._path.open("rb") as lines:
            return next(islice((number for number, line in enumerate(lines, 1) if line.strip()), row, None))

    @staticmethod
    def _text(value: str, role: str) -> str:
        """SQL that turns a JSON value into text."""
        if role not in ID_ROLES:
            return f"({value} ->> '$')"
        # An id is a string or a whole number, which pandas writes as 7.0 in a column with gaps.
        return rf"""CASE WHEN starts_with({value}, '"') THEN {value} ->> '$'
            WHEN regexp_full_match({value}, '-?\d+|-?\d{{1,15}}\.0') THEN split_part({value}, '.', 1) END"""


class TypedFormat:
    """A Parquet file or a DataFrame, whose columns have types. The caller has registered it as the view `typed`."""

    unit = "row"

    def __init__(self, database: DuckDBPyConnection) -> None:
        self._database = database
        view = database.table("typed")
        self.names = view.columns
        self._types = [column.id for column in view.types]

    def load(self, columns: Mapping[str, int]) -> RowErrors | None:
        """Make the table `cells`. No row of a typed table can be malformed."""
        cells = {role: self._text(n, role) for role, n in columns.items()}
        blank = _all_blank(list(cells.values()))
        self._database.execute(f"CREATE TABLE cells AS SELECT {_select_list(cells)}, {blank} AS blank FROM typed")
        return None

    def place(self, row: int) -> int:
        """The row's number from 1."""
        return row + 1

    def _text(self, position: int, role: str) -> str:
        """SQL that turns a column into text. NaN becomes NULL, and an id of 7.0 becomes 7."""
        value = f"#{position + 1}"
        kind = self._types[position]
        if kind in ("list", "array"):
            return f"to_json({value})::VARCHAR"
        if kind == "blob":
            return f"decode({value})"
        if kind not in ("float", "double"):
            return f"{value}::VARCHAR"
        if role not in ID_ROLES:
            return f"CASE WHEN NOT isnan({value}) THEN {value}::VARCHAR END"
        exact_bits = 24 if kind == "float" else 53
        inexact = f"the {role} ids are floating-point numbers too large to be exact: store them as text or integers"
        return f"""CASE WHEN isnan({value}) THEN NULL
            WHEN abs({value}) >= {2**exact_bits} THEN error({_literal(inexact)})
            WHEN {value} = trunc({value}) THEN {value}::BIGINT::VARCHAR ELSE {value}::VARCHAR END"""


def _is_blank(text: str) -> str:
    """SQL for whether a text is NULL or only spaces and tabs."""
    # Any text that starts with a visible character sorts after "!", which spares most values the slow trim.
    return f"CASE WHEN {text} >= '!' THEN false ELSE coalesce(trim({text}, ' \t') = '', true) END"


def _all_blank(texts: list[str]) -> str:
    return " AND ".join(map(_is_blank, texts))


def _select_list(cells: Mapping[str, str]) -> str:
    """SQL that names each text after its role, and makes it NULL where it is blank."""
    return ", ".join(f'CASE WHEN NOT {_is_blank(text)} THEN {text} END AS "{role}"' for role, text in cells.items())


def _literal(text: str) -> str:
    """A text as a quoted SQL string."""
    return "'" + text.replace("'", "''") + "'"
