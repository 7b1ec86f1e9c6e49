"""Catalogue entries."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Item:
    """What the catalogue says of an item. In an update, a field that is None keeps its value."""

    item: str
    title: str | None = None
    categories: tuple[str, ...] | None = None
    description: str | None = None
    hidden: bool | None = None
