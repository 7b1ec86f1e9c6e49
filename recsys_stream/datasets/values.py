"""Whole columns of the table `cells`, turned from text into arrays."""

from typing import Any

import numpy as np
from duckdb import DuckDBPyConnection
from numpy.typing import NDArray

from recsys_stream.schema.arrays import Doubles, Ints, Mask

THOUSANDS = r"\s*-?[1-9]\d{0,2},\d{3}\s*"
"""A number such as 1,234, whose comma may be a decimal sign or a thousands separator."""


def column(database: DuckDBPyConnection, expression: str) -> NDArray[Any]:
    """An expression that is never NULL, for each row."""
    return np.asarray(database.sql(f"SELECT {expression} AS value FROM cells").fetchnumpy()["value"])


def present(database: DuckDBPyConnection, role: str) -> Mask:
    return column(database, f'"{role}" IS NOT NULL')


def coded(database: DuckDBPyConnection, role: str) -> tuple[list[str], Ints]:
    """The distinct texts in order of first appearance, and each row's position among them. Missing is ""."""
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
    """NaN where a cell is missing or no number. A comma is a decimal sign, unless all of them could be thousands."""
    [(decimal,)] = database.sql(
        f"""SELECT bool_or(NOT regexp_full_match("{role}", '{THOUSANDS}')) FROM cells WHERE contains("{role}", ',')"""
    ).fetchall()
    text = f"""replace("{role}", ',', '.')""" if decimal or sign_only else f'"{role}"'
    return column(database, f"coalesce(try_cast({text} AS DOUBLE), 'nan')")
