"""Read users' attributes, such as country or age, from a file or a DataFrame, as `profile` events."""

import re

import msgspec

from recsys_stream.datasets.columns import EVENT_ROLES, require_ids
from recsys_stream.datasets.events import ReadResult
from recsys_stream.datasets.options import DEFAULT_OPTIONS, FileOptions
from recsys_stream.datasets.source import BadRow, OpenTable, TableSource, open_table
from recsys_stream.errors import InputError
from recsys_stream.schema.event import Message, check_event, now
from recsys_stream.schema.table import EventTable

_ROLES = {"user": [*EVENT_ROLES["user"], "id"]}
# A number with a leading zero is a code, and stays text.
_JSON_VALUE = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?|true|false")


def read_users(source: TableSource, options: FileOptions = DEFAULT_OPTIONS) -> ReadResult:
    """Make a profile event of each row, dated now. Every column but the user's is an attribute."""
    events = []
    bad_rows: list[BadRow] = []
    arrived = now()
    with open_table(source, options) as table:
        user_column, names = _load(table)
        query = "SELECT rowid, * EXCLUDE (blank) FROM cells WHERE NOT blank"
        for row, user, *cells in table.database.sql(query).fetchall():
            attributes = dict(zip(names, map(_parse_value, cells), strict=True))
            message = Message(user or "", type="profile", attributes=attributes)
            try:
                # Each row is a microsecond after the one before, so that a user's later row wins.
                events.append(check_event(message, arrived + row, None))
            except InputError as error:
                bad_rows.append(BadRow(row, str(error)))
        table.refuse_bad_rows(len(bad_rows), bad_rows[0] if bad_rows else None)
    if not (events and names):
        raise InputError(f"{table.name} holds no users with attributes")
    columns = {"user": user_column, "attributes": ", ".join(names)}
    return ReadResult(EventTable.of(events), table.skipped({"bad user": len(bad_rows)}), columns)


def _load(table: OpenTable) -> tuple[str, list[str]]:
    """Load the user's column and then the others into `cells`. Returns the name of the first, and those of the rest."""
    names = table.format.names
    found = table.columns(_ROLES)
    require_ids(found, names, _ROLES, table.name)
    others = [n for n in range(len(names)) if n != found["user"]]
    table.malformed = table.format.load(found | {f"attribute{n}": n for n in others})
    return names[found["user"]], [names[n] for n in others]


def _parse_value(cell: str | None) -> object:
    """A number or a boolean where the cell spells one, and otherwise its text."""
    text = cell and cell.strip()
    return msgspec.json.decode(text) if text and _JSON_VALUE.fullmatch(text) else text
