"""Checking events and single ids as Python programs hand them to `Recommender` or the client.

The rules are those of `event.py`. Unlike JSON, Python's values may also be NumPy scalars and dates.
"""

from collections.abc import Iterable, Mapping
from datetime import date
from typing import Any

import msgspec

from recsys_stream.errors import InputError
from recsys_stream.schema.event import Event, Message, check_event, check_id, now
from recsys_stream.schema.scale import Scale


def events_from(
    objects: Iterable[Mapping[str, Any]], scale: Scale | None, stamp: bool = True, arrived: int | None = None
) -> list[Event]:
    """Return dicts as checked events. `scale` and `stamp` are as for `check_event`.

    They arrive a microsecond apart, which keeps their order, from `arrived` on, by default from now.
    """
    arrived = now() if arrived is None else arrived
    events = []
    for index, fields in enumerate(objects):
        try:
            events.append(check_event(_message(fields), arrived + index, scale, stamp))
        except (msgspec.ValidationError, InputError) as error:
            raise InputError(f"event {index}: {error}") from None
    return events


def _message(fields: Mapping[str, Any]) -> Message:
    """Convert a dict. Most hold only plain values, so others are made plain only once msgspec has refused them."""
    if not isinstance(fields, (dict, Mapping)):
        raise InputError(f"expected a dict with user and item, got {type(fields).__name__}")
    try:
        return msgspec.convert(fields, Message)
    except msgspec.ValidationError:
        known = {name: plain(fields[name]) for name in Message.__struct_fields__ if name in fields}
        return msgspec.convert(known, Message)


def id_from(value: object, name: str) -> str:
    """Return a text or a whole number as a checked id. `name` says whose it is, for the message."""
    text = plain(value)
    if type(text) not in (str, int):
        raise InputError(f"the {name} id {value!r} is neither text nor a whole number")
    return check_id(text, name)


def plain(value: Any) -> Any:
    """Return a NumPy scalar or a date as the JSON value that it stands for, and anything else as it is."""
    if type(value) in (str, int, float):
        return value
    if isinstance(value, date):
        return value.isoformat()
    if hasattr(value, "dtype") and not value.shape:
        is_datetime = value.dtype.kind == "M"
        return str(value) if is_datetime else value.item()
    return value
