"""Read whole columns of the DuckDB table `cells` into NumPy arrays.

`cells` holds a file as text, with a column for each role, such as "user" or "rating". See `formats`.
"""

from typing import Any

import numpy as np
from duckdb import DuckDBPyConnection
from numpy.typing import NDArray

from recsys_stream.schema.arrays import Doubles, Ints, Mask

THOUSANDS = r"\s*-?[1-9]\d{0,2},\d{3}\s*"
"""A number such as 1,234, whose comma may be a decimal sign or a thousands separator."""


def column(database: DuckDBPyConnection, expression: str) -> NDArray[Any]:
    """The value of an SQL expression for each row. The expression must never be NULL."""
    return np.asarray(database.sql(f"SELECT {expression} AS value FROM cells").fetchnumpy()["value"])


def present(database: DuckDBPyConnection, role: str) -> Mask:
    """The rows in which this role's cell is filled."""
    return column(database, f'"{role}" IS NOT NULL')


def factorize(database: DuckDBPyConnection, role: str) -> tuple[list[str], Ints]:
    """A column's distinct texts in order of first appearance, and each row's position among them. NULL counts as ""."""
    text = f"""coalesce("{role}", '')"""
    database.execute(
        f"CREATE OR REPLACE TABLE texts AS SELECT {text} AS text FROM cells GROUP BY ALL ORDER BY min(rowid)"
    )
    pairs = database.sql(f"SELECT cells.rowid AS row, texts.rowid::INT AS code FROM cells JOIN texts ON {text} = text")
    rows, found = pairs.fetchnumpy().values()
    codes = np.empty(len(rows), np.int32)
    codes[rows] = found
    return [value for (value,) in database.sql("SELECT text FROM texts").fetchall()], codes


def numbers(database: DuckDBPyConnection, role: str, sign_only: bool = False) -> Doubles:
    """A column as numbers, with NaN where a cell is missing or no number.

    A comma is read as a decimal sign, unless every comma in the column could be a thousands separator. Those cells are
    then NaN, except with `sign_only`, for a caller that needs no more than the sign.
    """
    [(decimal,)] = database.sql(
        f"""SELECT bool_or(NOT regexp_full_match("{role}", '{THOUSANDS}')) FROM cells WHERE contains("{role}", ',')"""
    ).fetchall()
    text = f"""replace("{role}", ',', '.')""" if decimal or sign_only else f'"{role}"'
    return column(database, f"coalesce(try_cast({text} AS DOUBLE), 'nan')")
