"""Parse the `time` column of the DuckDB table `cells`, which holds a file's text, into epoch microseconds.

The quick forms are tried first: compact dates, epoch numbers and ISO 8601. What is left is free-form, such as
"Mar 9, 2026 8:30 PM". It is split into a day and a clock time, and each distinct day is parsed once.
"""

import numpy as np
from duckdb import DuckDBPyConnection

from recsys_stream.datasets.cells import column, numbers
from recsys_stream.datasets.options import DateOrder
from recsys_stream.errors import InputError
from recsys_stream.schema.arrays import Doubles
from recsys_stream.schema.event import MILLISECONDS_FROM, SECOND

# SQL for a row's epoch microseconds, or NULL where its time has another form.
_ISO = r"CASE WHEN regexp_matches(time, '^\d{4}-') THEN epoch_us(try_cast(time AS TIMESTAMPTZ)) END"
_COMPACT = "CASE WHEN length(time) = 8 AND time >= '1970' THEN epoch_us(try_strptime(time, '%Y%m%d')) END"

# Days are matched with single spaces between their parts. Two-digit years come first, as %Y also takes two digits.
_NAMED_MONTHS = ["%d %b %y", "%d %b %Y", "%d %B %y", "%d %B %Y", "%b %d %y", "%b %d %Y", "%B %d %Y"]
_NUMBERED_MONTHS = {
    DateOrder.DAY_FIRST: ["%d %m %y", "%d %m %Y"],
    DateOrder.MONTH_FIRST: ["%m %d %y", "%m %d %Y"],
    DateOrder.YEAR_FIRST: ["%y %m %d"],
}

# For each distinct unread time: its day without a weekday or an ordinal's ending, and its clock as 24-hour H:MM:SS.
# Character 8239 is the narrow space that some programs write before AM and PM.
_SPLIT_DAY_AND_CLOCK = r"""
CREATE TABLE free_form AS SELECT time,
    (part.day).regexp_replace('(?i)^(?:mon|tue|wed|thu|fri|sat|sun)\w*,? |(\d)(?:st|nd|rd|th)\b', '\1', 'g')
            .regexp_replace('[-/., ]+', ' ', 'g') AS day,
    coalesce(try_strptime(upper(replace(part.clock, ' ', '')), ['%I:%M%p', '%I:%M:%S%p'])::TIME::VARCHAR,
             (coalesce(nullif(part.clock, ''), '0:00')).replace(' +', '+').replace(' -', '-')
                 .regexp_replace('^(\d+:\d+)([^:\d]|$)', '\1:00\2')) AS clock
FROM (SELECT time, regexp_extract(replace(trim(time), chr(8239), ' '), '^(.*?)(?:(?:,? +|T)(\d\d?:\d\d.*))?$',
                                  ['day', 'clock']) AS part
      FROM (SELECT DISTINCT time FROM cells SEMI JOIN unread ON cells.rowid = unread.row))
"""


def parse_times(database: DuckDBPyConnection, order: DateOrder | None, where: str) -> Doubles:
    """Each row's time in epoch microseconds, or NaN. A double holds those exactly until the year 2255.

    With no `order`, that of day and month is inferred. `where` names the column in the error if it cannot be.
    """
    if _all_compact_dates(database):
        return column(database, f"coalesce(({_COMPACT})::DOUBLE, 'nan')")
    epochs = numbers(database, "time")
    unit = np.where(epochs >= MILLISECONDS_FROM, SECOND / 1000, SECOND)
    times: Doubles = np.rint(np.clip(epochs, -1, 1e18) * unit)
    if np.isnan(times).any():
        times = np.where(np.isnan(times), column(database, f"coalesce(({_ISO})::DOUBLE, 'nan')"), times)
    if np.isnan(times).any():
        _parse_free_form(database, times, order, where)
    return times


def _all_compact_dates(database: DuckDBPyConnection) -> bool:
    """Whether the column holds dates such as 20260309, which one at a time would pass for epoch seconds."""
    return not database.sql(f"SELECT 1 FROM cells WHERE time IS NOT NULL AND ({_COMPACT}) IS NULL LIMIT 1").fetchall()


def _parse_free_form(database: DuckDBPyConnection, times: Doubles, order: DateOrder | None, where: str) -> None:
    """Fill in the times that are written as people do, such as 9.3.2026 08:30 and Mar 9, 2026 8:30 PM."""
    database.register("unread", {"row": np.flatnonzero(np.isnan(times))})
    database.execute(_SPLIT_DAY_AND_CLOCK)
    database.execute("CREATE TABLE days AS SELECT day, min(time) AS example FROM free_form GROUP BY day")
    date = _date_sql(order or _infer_order(database, where))
    parsed = database.sql(
        f"""SELECT cells.rowid AS row, moment FROM cells JOIN (
            SELECT time, epoch_us(try_cast(date || ' ' || clock AS TIMESTAMPTZ)) AS moment
            FROM free_form JOIN (SELECT day, {date}::VARCHAR AS date FROM days) USING (day)
        ) USING (time) WHERE moment IS NOT NULL"""
    )
    rows, moments = parsed.fetchnumpy().values()
    times[rows] = moments


def _date_sql(order: DateOrder) -> str:
    """SQL that parses the column `day`. One that starts with four digits is year-first, whatever the order."""
    formats = _NUMBERED_MONTHS[order] + _NAMED_MONTHS
    return rf"""CASE WHEN regexp_matches(day, '^\d{{4}} ') THEN try_strptime(day, '%Y %m %d')
        ELSE try_strptime(day, {formats}) END::DATE"""


def _infer_order(database: DuckDBPyConnection, where: str) -> DateOrder:
    """The order under which more of the days exist. Where that settles nothing, dates with dots are day-first."""
    as_day_first = _date_sql(DateOrder.DAY_FIRST)
    as_month_first = _date_sql(DateOrder.MONTH_FIRST)
    [(day_first, month_first, example)] = database.sql(
        rf"""SELECT count(a), count(b),
            min(example) FILTER (a IS DISTINCT FROM b AND NOT regexp_matches(example, '^\s*\d+\.'))
        FROM (SELECT example, {as_day_first} AS a, {as_month_first} AS b FROM days)"""
    ).fetchall()
    if day_first == month_first and example is not None:
        raise InputError(
            f"{where} has dates such as {example!r}, which could start with the day or the month: "
            f"pass --date-order {DateOrder.DAY_FIRST} or --date-order {DateOrder.MONTH_FIRST}"
        )
    return DateOrder.MONTH_FIRST if month_first > day_first else DateOrder.DAY_FIRST
