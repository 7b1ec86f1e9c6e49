"""Lists of ids and catalogue updates as Python programs hand them over."""

from collections.abc import Iterable, Mapping
from typing import Any

import msgspec

from recsys_stream.errors import InputError
from recsys_stream.schema.item import Item, decode_item
from recsys_stream.schema.objects import id_from, plain

Ids = str | int | Iterable[str | int]
"""One id, or any number of them."""


def ids_from(values: Ids, name: str) -> list[str]:
    if isinstance(values, tuple) and not values:
        return []
    many = isinstance(values, Iterable) and not isinstance(values, str | bytes)
    return [id_from(value, name) for value in (values if many else [values])]  # type: ignore[union-attr]


def items_from(updates: Mapping[str, Any] | Iterable[Mapping[str, Any] | Item]) -> list[Item]:
    """Checked catalogue updates."""
    items = []
    for index, update in enumerate([updates] if isinstance(updates, Mapping) else updates):
        try:
            items.append(decode_item(msgspec.json.encode(update, enc_hook=_as_json)))
        except InputError as error:
            raise InputError(f"item {index}: {error}") from None
    return items


def _as_json(value: Any) -> Any:
    if not hasattr(value, "dtype"):
        raise InputError(f"a {type(value).__name__} has no place in the catalogue")
    return value.tolist() if value.shape else plain(value)
