"""Events and ids as Python programs hand them over."""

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
    """Checked events, which arrive a microsecond apart from `arrived` on, by default from now. See `check_event`."""
    arrived = now() if arrived is None else arrived
    events = []
    for index, fields in enumerate(objects):
        try:
            events.append(check_event(_message(fields), arrived + index, scale, stamp))
        except (msgspec.ValidationError, InputError) as error:
            raise InputError(f"event {index}: {error}") from None
    return events


def _message(fields: Mapping[str, Any]) -> Message:
    """Most events hold only plain values, so the others are converted only once msgspec has refused them."""
    if not isinstance(fields, (dict, Mapping)):
        raise InputError(f"expected a dict with user and item, got {type(fields).__name__}")
    try:
        return msgspec.convert(fields, Message)
    except msgspec.ValidationError:
        known = {name: plain(fields[name]) for name in Message.__struct_fields__ if name in fields}
        return msgspec.convert(known, Message)


def id_from(value: object, name: str) -> str:
    text = plain(value)
    if type(text) not in (str, int):
        raise InputError(f"the {name} id {value!r} is neither text nor a whole number")
    return check_id(text, name)


def plain(value: Any) -> Any:
    """A NumPy scalar or a date as the JSON value that it stands for."""
    if type(value) in (str, int, float):
        return value
    if isinstance(value, date):
        return value.isoformat()
    if hasattr(value, "dtype") and not value.shape:
        return str(value) if value.dtype.kind == "M" else value.item()
    return value
