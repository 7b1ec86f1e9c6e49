"""Catalogue entries from a file or a DataFrame."""

import os
from dataclasses import dataclass

import msgspec

from recsys_stream.datasets.columns import EVENT_ROLES, ITEM_ROLES
from recsys_stream.datasets.options import DEFAULT_OPTIONS, FileOptions
from recsys_stream.datasets.source import DataFrame, opened
from recsys_stream.errors import InputError
from recsys_stream.schema.event import check_id
from recsys_stream.schema.item import Item, decode_item

_NO_CATEGORY = ("", "(no genres listed)")
_TRUTHS = {"true": True, "yes": True, "1": True, "1.0": True, "false": False, "no": False, "0": False, "0.0": False}


@dataclass(frozen=True)
class Catalogue:
    """`skipped` counts the rows left out, by reason. `columns` names the column that was read for each role."""

    items: list[Item]
    skipped: dict[str, int]
    columns: dict[str, str]


def is_catalogue(source: str | os.PathLike[str] | DataFrame, options: FileOptions = DEFAULT_OPTIONS) -> bool:
    """Whether a table describes items: it has a title, categories, a description or `hidden`, but no user."""
    with opened(source, options) as table:
        of_events = table.columns(EVENT_ROLES)
        of_items = table.columns(ITEM_ROLES)
    is_order_lines = "quantity" in of_events and "time" in of_events
    return "user" not in of_events and not is_order_lines and bool(of_items.keys() - {"item"})


def read_items(source: str | os.PathLike[str] | DataFrame, options: FileOptions = DEFAULT_OPTIONS) -> list[Item]:
    return read_catalogue(source, options).items


def read_catalogue(source: str | os.PathLike[str] | DataFrame, options: FileOptions = DEFAULT_OPTIONS) -> Catalogue:
    """One entry an item. An empty cell says nothing, and a later row updates an earlier one."""
    items: dict[str, Item] = {}
    faults: list[tuple[int, str]] = []
    with opened(source, options) as table:
        columns = table.load(ITEM_ROLES)
        query = "SELECT rowid, item, title, categories, description, hidden FROM cells WHERE NOT blank"
        for row, *cells in table.database.sql(query).fetchall():
            try:
                item = _item(*cells)
                # As the log will see it, so that a row past a limit is refused here and does not become a dead letter.
                items[item.item] = decode_item(msgspec.json.encode(items.get(item.item, item).after(item)))
            except InputError as error:
                faults.append((row, str(error)))
        table.refuse_bad_rows(len(faults), *(faults[0] if faults else (0, "")))
    if not items:
        raise InputError(f"{table.name} holds no items")
    return Catalogue(list(items.values()), table.skipped({"bad item": len(faults)}), columns)


def _item(
    item: str | None, title: str | None, categories: str | None, description: str | None, hidden: str | None
) -> Item:
    if item is None:
        raise InputError("the row has no item")
    if hidden is not None and hidden.strip().lower() not in _TRUTHS:
        raise InputError(f"hidden {hidden[:40]!r} is not true or false")
    return Item(
        check_id(item, "item"),
        title and title.strip(),
        None if categories is None else _categories(categories),
        description and description.strip(),
        None if hidden is None else _TRUTHS[hidden.strip().lower()],
    )


def _categories(text: str) -> tuple[str, ...]:
    """A list, which arrives as JSON, or names with | between them."""
    try:
        names = [str(name) for name in msgspec.json.decode(text, type=list[str | int | None]) if name is not None]
    except msgspec.DecodeError:
        names = text.split("|")
    return tuple(dict.fromkeys(name.strip() for name in names if name.strip() not in _NO_CATEGORY))
