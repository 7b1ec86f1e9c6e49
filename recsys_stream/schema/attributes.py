"""What an app says of a user in a profile event."""

from typing import Any

import msgspec

from recsys_stream.errors import InputError
from recsys_stream.schema.limits import MAX_ATTRIBUTE_BYTES

Value = str | bool | int | float
Attributes = dict[str, Value | list[Value] | None]

NO_ATTRIBUTES = "{}"
_DECODER = msgspec.json.Decoder(Attributes)


def check_attributes(given: Any) -> str:
    """The attributes as JSON in one fixed form: sorted by name, and without those that are null."""
    if given is None:
        raise InputError('an event of type profile needs attributes, such as {"country": "DE"}')
    try:
        attributes = _DECODER.decode(msgspec.json.encode(given, enc_hook=lambda value: value.tolist()))
    except (ValueError, TypeError, AttributeError, RecursionError):
        raise InputError("attributes must be an object of texts, numbers, booleans or arrays of those") from None
    packed = msgspec.json.encode({name: value for name, value in sorted(attributes.items()) if value is not None})
    if len(packed) > MAX_ATTRIBUTE_BYTES:
        raise InputError(f"the attributes have {len(packed):,} bytes as JSON; the limit is {MAX_ATTRIBUTE_BYTES:,}")
    return packed.decode()
