"""Checking lists of ids and catalogue updates as Python programs hand them to `Recommender` or the client."""

from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from recsys_stream.errors import InputError
from recsys_stream.schema.item import Item, decode_item
from recsys_stream.schema.objects import id_from, plain

Ids = str | int | Iterable[str | int]
"""One id, or any number of them."""


def ids_from(values: Ids, name: str) -> list[str]:
    """Return one id or several as a list of checked texts. `name` says whose they are, for the message."""
    if isinstance(values, tuple) and not values:
        return []  # The default of most calls, which so skips the slower test below.
    if isinstance(values, Iterable) and not isinstance(values, str | bytes):
        return [id_from(value, name) for value in values]
    return [id_from(values, name)]


def items_from(updates: Mapping[str, Any] | Iterable[Mapping[str, Any] | Item]) -> list[Item]:
    """Return one catalogue update or several as checked items. They go through JSON, so the rules are those of HTTP."""
    items = []
    for index, update in enumerate([updates] if isinstance(updates, Mapping) else updates):
        try:
            items.append(decode_item(msgspec.json.encode(update, enc_hook=_as_json)))
        except InputError as error:
            raise InputError(f"item {index}: {error}") from None
    return items


def _as_json(value: Any) -> Any:
    """Convert a NumPy array or scalar for the JSON encoder, and refuse any other type that it does not know."""
    if not hasattr(value, "dtype"):
        raise InputError(f"a {type(value).__name__} has no place in the catalogue")
    return value.tolist() if value.shape else plain(value)
