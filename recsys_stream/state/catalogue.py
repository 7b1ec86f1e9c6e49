"""The catalogue as the ranker needs it: which items are hidden, their categories, and their hashed features.

Every process that ranks holds one, and feeds it the catalogue's updates in order. Titles are not kept here.
"""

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
        """The items in each category."""
        self.listed: set[int] = set()
        """Items that the catalogue describes, whether or not they have events."""
        self.descriptions = Descriptions()
        self.revision = 0
        """Rises with every `apply`, so that readers can cache what they derive."""

    def apply(self, updates: Sequence[Item]) -> None:
        """Apply updates, in order. Their items must have numbers already."""
        numbers = [self._items.numbers[update.item] for update in updates]
        self.descriptions.apply(numbers, updates)
        for number, update in zip(numbers, updates, strict=True):
            if any(field is not None for field in (update.title, update.categories, update.description)):
                self.listed.add(number)
            if update.hidden:
                self._hidden.add(number)
            elif update.hidden is not None:
                self._hidden.discard(number)
            if update.categories is not None:
                self._categorise(number, update.categories)
        self._visible = None
        self.revision += 1

    def is_hidden(self, item: str) -> bool:
        """Tell whether the item with this id is hidden. An unknown item is not."""
        return self._items.numbers.get(item) in self._hidden

    def visible(self) -> Mask | None:
        """Return a mask of the items that are not hidden, or None if none is hidden. Do not write to it."""
        if self._hidden and (self._visible is None or len(self._visible) != len(self._items)):
            self._visible = ~self.mask(self._hidden)
        return self._visible

    def allowed(self, categories: Iterable[str] = (), exclude: Iterable[str] = ()) -> Mask:
        """Return a mask of the visible items that are not excluded, and are in any of the categories if given."""
        groups = [self.members.get(category, set()) for category in categories]
        allowed = self.mask(set().union(*groups)) if groups else np.ones(len(self._items), np.bool_)
        visible = self.visible()
        if visible is not None:
            allowed &= visible
        excluded = self._items.number(exclude)
        allowed[excluded[excluded >= 0]] = False
        return allowed

    def mask(self, numbers: set[int]) -> Mask:
        """Return a mask over all items that is true for these numbers."""
        mask = np.zeros(len(self._items), np.bool_)
        mask[np.fromiter(numbers, np.int64, len(numbers))] = True
        return mask

    def _categorise(self, number: int, categories: tuple[str, ...]) -> None:
        """Replace an item's categories. A category with no items left is dropped."""
        for category in set(self._categories.get(number, ())):
            self.members[category].discard(number)
            if not self.members[category]:
                del self.members[category]
        for category in categories:
            self.members[category].add(number)
        self._categories[number] = categories
