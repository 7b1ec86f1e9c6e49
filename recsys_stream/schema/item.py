"""An item of the catalogue: its title, categories and description, and whether it is hidden.

An `ItemMessage` is an update as an app sends it, and an `Item` is one that has been checked. The catalogue is optional:
an item needs no entry to be recommended.
"""

from dataclasses import dataclass, replace
from typing import Annotated

import msgspec
from msgspec import Meta

from recsys_stream.schema.event import Id, check_id, decode_record
from recsys_stream.schema.limits import MAX_CATEGORIES, MAX_ID_LENGTH


@dataclass(frozen=True)
class Item:
    """What the catalogue says of an item. In an update, a field that is None keeps its value."""

    item: str
    title: str | None = None
    categories: tuple[str, ...] | None = None
    description: str | None = None
    hidden: bool | None = None

    def after(self, update: "Item") -> "Item":
        """Return this entry with the fields that the update gives replaced."""
        return replace(self, **{name: value for name, value in vars(update).items() if value is not None})


Category = Annotated[str, Meta(min_length=1, max_length=MAX_ID_LENGTH)]


class ItemMessage(msgspec.Struct, omit_defaults=True):
    """An update of the catalogue, as apps send it. Fields that are left out keep their value."""

    item: Annotated[Id, Meta(description="The item's id. An integer means its digits.")]
    title: str | None = None
    categories: Annotated[tuple[Category, ...], Meta(max_length=MAX_CATEGORIES)] | None = None
    description: str | None = None
    hidden: Annotated[bool | None, Meta(description="A hidden item is in no list.")] = None


_DECODER = msgspec.json.Decoder(ItemMessage)


def decode_item(record: bytes | msgspec.Raw) -> Item:
    """Return the checked update in one JSON record, or raise `InputError`."""
    message = decode_record(record, _DECODER)
    return Item(check_id(message.item, "item"), message.title, message.categories, message.description, message.hidden)
