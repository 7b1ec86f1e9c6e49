"""What the catalogue means for lists: which items may be shown, and what they are like."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np

from recsys_stream.schema.arrays import Mask
from recsys_stream.schema.item import Item
from recsys_stream.state.descriptions import Descriptions
from recsys_stream.state.items import ItemIndex


class Catalogue:
    """Hidden items, categories and features, by item number."""

    def __init__(self, items: ItemIndex) -> None:
        self._items = items
        self._hidden: set[int] = set()
        self._visible: Mask | None = None
        self._categories: dict[int, tuple[str, ...]] = {}
        self.members: defaultdict[str, set[int]] = defaultdict(set)
        self.listed: set[int] = set()
        """Items that the catalogue describes, whether or not they have events."""
        self.descriptions = Descriptions()
        self.revision = 0

    def apply(self, updates: Sequence[Item]) -> None:
        """Take in updates of items that have numbers."""
        numbers = [self._items.numbers[update.item] for update in updates]
        self.descriptions.apply(numbers, updates)
        for number, update in zip(numbers, updates, strict=True):
            if any(field is not None for field in (update.title, update.categories, update.description)):
                self.listed.add(number)
            if update.hidden is not None:
                (self._hidden.add if update.hidden else self._hidden.discard)(number)
            if update.categories is not None:
                self._categorise(number, update.categories)
        self._visible = None
        self.revision += 1

    def is_hidden(self, item: str) -> bool:
        return self._items.numbers.get(item) in self._hidden

    def visible(self) -> Mask | None:
        """The items that are not hidden, or None where that is all."""
        if self._hidden and (self._visible is None or len(self._visible) != len(self._items)):
            self._visible = ~self.mask(self._hidden)
        return self._visible

    def allowed(self, categories: Iterable[str] = (), exclude: Iterable[str] = ()) -> Mask:
        """The visible items that are in any of the categories, if some are given, and are not excluded."""
        groups = [self.members.get(category, set()) for category in categories]
        allowed = self.mask(set().union(*groups)) if groups else np.ones(len(self._items), np.bool_)
        if (visible := self.visible()) is not None:
            allowed &= visible
        excluded = self._items.number(exclude)
        allowed[excluded[excluded >= 0]] = False
        return allowed

    def mask(self, numbers: set[int]) -> Mask:
        mask = np.zeros(len(self._items), np.bool_)
        mask[np.fromiter(numbers, np.int64, len(numbers))] = True
        return mask

    def _categorise(self, number: int, categories: tuple[str, ...]) -> None:
        for category in set(self._categories.get(number, ())):
            self.members[category].discard(number)
            if not self.members[category]:
                del self.members[category]
        for category in categories:
            self.members[category].add(number)
        self._categories[number] = categories
