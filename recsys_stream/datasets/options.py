"""Options for reading a file, where what is detected does not fit. This module imports nothing heavy."""

from dataclasses import dataclass
from enum import StrEnum


class DateOrder(StrEnum):
    """Which part comes first in a date of numbers, such as 01/02/03."""

    DAY_FIRST = "day-first"
    MONTH_FIRST = "month-first"
    YEAR_FIRST = "year-first"


@dataclass(frozen=True)
class FileOptions:
    """How to read a file of events, items or users. Whatever is left unset is detected.

    A column is given by its name or its number from 1; "none" ignores a column that would be recognised.
    """

    user_column: str | None = None
    item_column: str | None = None
    rating_column: str | None = None
    time_column: str | None = None
    type_column: str | None = None
    quantity_column: str | None = None
    title_column: str | None = None
    categories_column: str | None = None
    description_column: str | None = None
    hidden_column: str | None = None
    event_type: str | None = None
    """One type for every row, such as "view"."""
    separator: str | None = None
    """The text between columns, or "tab" or "space"."""
    no_header: bool = False
    """The first row is data."""
    date_order: DateOrder | None = None
    encoding: str = "utf-8"
    skip_anonymous: bool = False
    """Leave out and count rows with no user."""
    skip_bad_rows: bool = False
    """Leave out and count bad rows, where otherwise the first one raises an error."""

    def column(self, role: str) -> str | None:
        """The column that was named for a role, such as "user"."""
        name: str | None = getattr(self, f"{role}_column")
        return name


DEFAULT_OPTIONS = FileOptions()
