"""Changes to all of a snapshot's histories, made a page at a time. `spill` is a folder for the new entries."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from recsys_stream.state.history import Histories
from recsys_stream.state.history_pages import Page, joined_pages, page_of, pages_in_order
from recsys_stream.state.items import ItemIndex
from recsys_stream.state.snapshot import Snapshot


def rewritten(snapshot: Snapshot, change: Callable[[Page], Histories], spill: Path) -> Snapshot:
    """Return the snapshot with each page's histories changed. A user who is left with nothing is removed."""
    pages = pages_in_order(snapshot.user_ids, snapshot.histories)
    user_ids, histories = joined_pages((page_of(page.ids, change(page).pack()) for page in pages), spill)
    return replace(snapshot, user_ids=user_ids, histories=histories)


def renumbered(snapshot: Snapshot, later_ids: Sequence[str], spill: Path) -> Snapshot:
    """Return the snapshot with its items numbered as in a later one, whose `item_ids` these are.

    An item that was removed between the two gets a number after all those.
    """
    later = ItemIndex(later_ids)
    item_ids = list(later_ids)
    numbers = np.arange(len(snapshot.item_ids), dtype=np.int32)
    moved = [number for number, item in enumerate(snapshot.item_ids) if item != later_ids[number]]
    for number in moved:
        item = snapshot.item_ids[number]
        numbers[number] = later.numbers.get(item, len(item_ids))
        if item not in later.numbers:
            item_ids.append(item)

    def with_new_numbers(page: Page) -> Histories:
        entries = page.histories.entries.copy()
        entries["item"] = numbers[entries["item"]]
        return replace(page.histories, entries=entries)

    snapshot = replace(snapshot, item_ids=item_ids)
    return rewritten(snapshot, with_new_numbers, spill) if moved else snapshot
