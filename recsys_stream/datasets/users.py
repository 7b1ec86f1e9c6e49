"""Users' attributes from a file or a DataFrame."""

import os
import re

import msgspec

from recsys_stream.datasets.columns import EVENT_ROLES, require_ids
from recsys_stream.datasets.events import ReadResult
from recsys_stream.datasets.options import DEFAULT_OPTIONS, FileOptions
from recsys_stream.datasets.source import DataFrame, Source, opened
from recsys_stream.errors import InputError
from recsys_stream.schema.event import Message, check_event, now
from recsys_stream.schema.table import EventTable

_ROLES = {"user": [*EVENT_ROLES["user"], "id"]}
# A number with a leading zero is a code, and stays text.
_JSON_VALUE = re.compile(r"-?(0|[1-9][0-9]{0,14})(\.[0-9]+)?|true|false")


def read_users(source: str | os.PathLike[str] | DataFrame, options: FileOptions = DEFAULT_OPTIONS) -> ReadResult:
    """A profile event for each row, dated now. Every column but the user's is an attribute."""
    events = []
    faults = list[tuple[int, str]]()
    arrived = now()
    with opened(source, options) as table:
        user_column, names = _load(table)
        query = "SELECT rowid, * EXCLUDE (blank) FROM cells WHERE NOT blank"
        for row, user, *cells in table.database.sql(query).fetchall():
            message = Message(user or "", type="profile", attributes=dict(zip(names, map(_value, cells), strict=True)))
            try:
                events.append(check_event(message, arrived + row, None))
            except InputError as error:
                faults.append((row, str(error)))
        table.refuse_bad_rows(len(faults), *(faults[0] if faults else (0, "")))
    if not (events and names):
        raise InputError(f"{table.name} holds no users with attributes")
    columns = {"user": user_column, "attributes": ", ".join(names)}
    return ReadResult(EventTable.of(events), table.skipped({"bad user": len(faults)}), columns)


def _load(table: Source) -> tuple[str, list[str]]:
    """The names of the user's column and of the others, which `cells` then holds in that order."""
    names = table.format.names
    found = table.columns(_ROLES)
    require_ids(found, names, _ROLES, table.name, "")
    others = [n for n in range(len(names)) if n != found["user"]]
    table.damage = table.format.load(found | {f"attribute{n}": n for n in others})
    return names[found["user"]], [names[n] for n in others]


def _value(cell: str | None) -> object:
    text = cell and cell.strip()
    return msgspec.json.decode(text) if text and _JSON_VALUE.fullmatch(text) else text
