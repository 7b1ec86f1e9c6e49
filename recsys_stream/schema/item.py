"""Catalogue entries."""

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
    message = decode_record(record, _DECODER)
    return Item(check_id(message.item, "item"), message.title, message.categories, message.description, message.hidden)
