"""An item of the catalogue: its texts, categories and attributes, and whether it is hidden, expired or deleted.

An `ItemMessage` is an update as an app sends it, and an `Item` is one that has been checked. The catalogue is optional:
an item needs no entry to be recommended.
"""

import dataclasses
import math
from dataclasses import dataclass
from typing import Annotated

import msgspec
from msgspec import UNSET, Meta, UnsetType

from recsys_stream.errors import InputError
from recsys_stream.schema.attributes import Attributes, Scalar
from recsys_stream.schema.event import SECOND, Id, check_id, decode_record, parse_time
from recsys_stream.schema.limits import (
    MAX_ATTRIBUTE_NAME_LENGTH,
    MAX_CATEGORIES,
    MAX_ID_LENGTH,
    MAX_ITEM_ATTRIBUTE_BYTES,
    MAX_ITEM_ATTRIBUTES,
)

NEVER = 2**62
"""The `expires_at` of an update that takes an item's expiry away. It is later than any time."""

BUILT_IN_NAMES = ("item", "categories")
"""Names that mean an item's id and its categories in a filter, so that no attribute can have them."""

_LARGEST_INTEGER = 2**63 - 1


@dataclass(frozen=True)
class Item:
    """What the catalogue says of an item, or an update of that. In an update, a field that is None keeps its value."""

    item: str
    title: str | None = None
    categories: tuple[str, ...] | None = None
    description: str | None = None
    hidden: bool | None = None
    attributes: Attributes | None = None
    """In an update, an attribute that is left out keeps its value, and one that is None is removed."""
    expires_at: int | None = None
    """In microseconds since 1970. In the stored entry of a deleted item, it is when the item was deleted."""
    deleted: bool | None = None
    """An update that deletes the item has no other field. Any other update makes a deleted item a new one."""
    replace: bool | None = None
    """Whether the update is the whole entry, so that what it leaves out is cleared."""

    @property
    def starts_anew(self) -> bool:
        """Whether nothing of the entry before this update remains."""
        return bool(self.deleted or self.replace)

    @property
    def describes(self) -> bool:
        """Whether it says something of what the item is, and not only whether it may be listed."""
        return (self.title, self.categories, self.description, self.attributes) != (None, None, None, None)

    def spelled_out(self) -> "Item":
        """Return the update with an empty value for each field that it clears by leaving it out, attributes aside."""
        if not self.starts_anew:
            return self
        return dataclasses.replace(
            self,
            title=self.title or "",
            categories=self.categories or (),
            description=self.description or "",
            hidden=bool(self.hidden),
            expires_at=self.expires_at or NEVER,
        )

    def after(self, update: "Item") -> "Item":
        """Return this entry with the update applied. Raises `InputError` if that gives it too many attributes."""
        if update.deleted:
            return update
        before = Item(self.item) if self.deleted or update.replace else self
        given = {name: value for name, value in vars(update).items() if value is not None}
        given.update(deleted=None, replace=None)
        if update.attributes is not None:
            given["attributes"] = check_size(merged_attributes(before.attributes, update.attributes)) or None
        if update.expires_at == NEVER:
            given["expires_at"] = None
        return dataclasses.replace(before, **given)

    def is_visible(self, moment: int) -> bool:
        """Whether this entry's item may be listed at that time."""
        return not (self.hidden or self.deleted) and (self.expires_at is None or self.expires_at > moment)

    def is_revealed_by(self, update: "Item", moment: int) -> bool:
        """Whether this entry's item is in no list at that time, and may be listed after the update."""
        return not self.is_visible(moment) and self.after(update).is_visible(moment)

    def message(self) -> "ItemMessage":
        """Return the update in the form in which apps send it."""
        if self.deleted:
            return ItemMessage(self.item, deleted=True)
        message = ItemMessage(self.item, self.title, self.categories, self.description, self.hidden, self.attributes)
        message.deleted = self.deleted
        message.replace = self.replace
        if self.expires_at is not None:
            message.expires_at = None if self.expires_at == NEVER else self.expires_at / SECOND
        return message


Category = Annotated[str, Meta(min_length=1, max_length=MAX_ID_LENGTH)]


class ItemMessage(msgspec.Struct, omit_defaults=True):
    """An update of the catalogue, as apps send it. Fields that are left out keep their value."""

    item: Annotated[Id, Meta(description="The item's id. An integer means its digits.")]
    title: str | None = None
    categories: Annotated[tuple[Category, ...], Meta(max_length=MAX_CATEGORIES)] | None = None
    description: str | None = None
    hidden: Annotated[bool | None, Meta(description="A hidden item is in no list.")] = None
    attributes: Annotated[
        Attributes | None,
        Meta(description="What filters can name. One that is left out keeps its value, and null removes one."),
    ] = None
    expires_at: Annotated[
        float | str | UnsetType | None,
        Meta(description="When the item leaves all lists: epoch seconds, milliseconds or ISO 8601. Null is never."),
    ] = UNSET
    deleted: Annotated[bool | None, Meta(description="True deletes the item, whatever the other fields say.")] = None
    replace: Annotated[bool | None, Meta(description="True clears the fields and attributes that are left out.")] = None


_DECODER = msgspec.json.Decoder(ItemMessage)


def decode_item(record: bytes | msgspec.Raw) -> Item:
    """Return the checked update in one JSON record, or raise `InputError`."""
    return check_item(decode_record(record, _DECODER))


def check_item(message: ItemMessage) -> Item:
    """Return the checked update, or raise `InputError`. msgspec has already checked the message's types."""
    if message.deleted:
        return deletion(message.item)
    if message.attributes:
        _check_attributes(message.attributes)
    return Item(
        item=check_id(message.item, "item"),
        title=message.title,
        categories=message.categories,
        description=message.description,
        hidden=message.hidden,
        attributes=message.attributes,
        expires_at=_expiry(message.expires_at),
        deleted=message.deleted,
        replace=message.replace,
    )


def deletion(item: object) -> Item:
    """Return the update that deletes the item with this id."""
    return Item(check_id(item, "item"), deleted=True)


def merged_attributes(before: Attributes | None, update: Attributes) -> Attributes:
    """Return an item's attributes after an update, sorted by name."""
    return {name: value for name, value in sorted({**(before or {}), **update}.items()) if value is not None}


def check_size(merged: Attributes) -> Attributes:
    """Return all of an item's attributes, or raise `InputError` if they are too many or too large."""
    if len(merged) > MAX_ITEM_ATTRIBUTES:
        raise InputError(
            f"the item would have {len(merged):,} attributes; the limit is {MAX_ITEM_ATTRIBUTES}, and null removes one"
        )
    size = len(msgspec.json.encode(merged))
    if size > MAX_ITEM_ATTRIBUTE_BYTES:
        raise InputError(
            f"the item's attributes would have {size:,} bytes as JSON; the limit is {MAX_ITEM_ATTRIBUTE_BYTES:,}"
        )
    return merged


def is_usable_number(value: Scalar) -> bool:
    """Whether a value is no number, or is a finite one that fits 64 bits."""
    if isinstance(value, float):
        return math.isfinite(value)
    return isinstance(value, str) or abs(value) <= _LARGEST_INTEGER


def _check_attributes(attributes: Attributes) -> None:
    for name, value in attributes.items():
        if not 0 < len(name) <= MAX_ATTRIBUTE_NAME_LENGTH:
            raise InputError(
                f"the attribute name {name[:40]!r} has {len(name):,} characters; "
                f"it needs 1 to {MAX_ATTRIBUTE_NAME_LENGTH}"
            )
        if name in BUILT_IN_NAMES:
            raise InputError(f"no attribute can be named {name}: that is a field of the item itself")
        if value is not None and not all(map(is_usable_number, value if isinstance(value, list) else [value])):
            raise InputError(f"the attribute {name} has a number that does not fit 64 bits: send it as text")
    check_size(merged_attributes(None, attributes))


def _expiry(given: float | str | UnsetType | None) -> int | None:
    """Return a message's `expires_at` as an update has it."""
    if given is UNSET:
        return None
    # Databases often write the last day of the year 9999 for "never".
    if given is None or (isinstance(given, str) and given.startswith("9999-")):
        return NEVER
    try:
        moment = parse_time(given)
    except InputError as error:
        raise InputError(f"expires_at: {error}") from None
    if moment == 0:
        raise InputError("expires_at is 0, which is 1970: for an item that never expires, send null")
    return moment
