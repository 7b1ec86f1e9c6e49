"""Checked events and catalogue updates as the log's records: a key and a value each."""

from collections.abc import Sequence

import msgspec

from recsys_stream.schema.event import Event
from recsys_stream.schema.item import Item, ItemMessage


def event_records(events: Sequence[Event]) -> list[tuple[str, bytes]]:
    return [(event.user, msgspec.json.encode(event.message())) for event in events]


def item_records(updates: Sequence[Item]) -> list[tuple[str, bytes]]:
    return [(update.item, msgspec.json.encode(ItemMessage(**vars(update)))) for update in updates]
