"""How to read a file, where the defaults do not fit. This module imports nothing heavy."""

from dataclasses import dataclass
from enum import StrEnum


class DateOrder(StrEnum):
    DAY_FIRST = "day-first"
    MONTH_FIRST = "month-first"
    YEAR_FIRST = "year-first"


@dataclass(frozen=True)
class FileOptions:
    """A column is given by its name or its number from 1; "none" ignores a column that would be recognised."""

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
    separator: str | None = None
    no_header: bool = False
    date_order: DateOrder | None = None
    encoding: str = "utf-8"
    skip_anonymous: bool = False
    skip_bad_rows: bool = False

    def column(self, role: str) -> str | None:
        """The column that was named for a role, such as "user"."""
        name: str | None = getattr(self, f"{role}_column")
        return name


DEFAULT_OPTIONS = FileOptions()
