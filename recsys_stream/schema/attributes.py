"""A user's attributes, such as their country, which an app sends in a profile event, and how they are checked."""

from typing import Any

import msgspec

from recsys_stream.errors import InputError
from recsys_stream.schema.limits import MAX_ATTRIBUTE_BYTES

Scalar = str | bool | int | float
Attributes = dict[str, Scalar | list[Scalar] | None]

NO_ATTRIBUTES = "{}"
"""What `check_attributes` returns for a profile that says nothing, which clears the user's attributes."""
_DECODER = msgspec.json.Decoder(Attributes)


def check_attributes(given: Any) -> str:
    """Return the attributes as JSON in one fixed form: sorted by name, and without those that are null."""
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
