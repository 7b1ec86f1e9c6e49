"""Decoding a batch of the log's raw records into checked events, catalogue updates and dead letters.

A dead letter is a record that failed its checks, with the reason. Nothing here reads or writes any state, so a worker
can decode one batch while it applies another.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from recsys_stream.errors import InputError
from recsys_stream.schema.arrays import Longs
from recsys_stream.schema.dead_letter import DeadLetter
from recsys_stream.schema.event import SECOND, Event, decode_event
from recsys_stream.schema.item import Item, decode_item
from recsys_stream.schema.scale import Scale
from recsys_stream.schema.table import EventTable
from recsys_stream.state.history import item_ids_of
from recsys_stream.storage.log.log import MAX_CHUNK, RATINGS, Chunk


class Batch(NamedTuple):
    """The decoded records of some chunks. Each record became an event, a catalogue update or a dead letter."""

    chunks: Sequence[Chunk]
    scale: Scale | None
    """What the ratings were checked against."""
    events: EventTable
    """With their stated times, or UNTIMED. `state.dating` gives them the times that order them."""
    updates: list[Item]
    dead_letters: list[DeadLetter]
    rejected: list[int]
    """The position of each dead letter among all the chunks' records."""

    def of_events(self, values: Longs) -> Longs:
        """Out of one value for each record, those of the events."""
        if len(values) == len(self.events):
            return values
        sizes = [len(chunk.records) for chunk in self.chunks]
        is_event = np.repeat([chunk.topic == RATINGS for chunk in self.chunks], sizes)
        is_event[self.rejected] = False
        return np.compress(is_event, values)

    def dated_letters(self, arrivals: Longs) -> list[DeadLetter]:
        """The dead letters, each with its record's arrival. `arrivals` has one for each record."""
        pairs = zip(self.dead_letters, self.rejected, strict=True)
        return [msgspec.structs.replace(letter, arrived=int(arrivals[n]) / SECOND) for letter, n in pairs]

    def item_ids(self) -> list[str]:
        """The ids of the items that the batch's events and updates name."""
        return item_ids_of(self.events) + [update.item for update in self.updates]

    def is_full(self) -> bool:
        """Whether the batch has as many records as one may, so that more are probably waiting."""
        return sum(len(chunk.records) for chunk in self.chunks) >= MAX_CHUNK


def decode_batch(chunks: Sequence[Chunk], scale: Scale | None) -> Batch:
    """Decode and check every record. Ratings must lie within `scale`, if there is one."""
    events: list[Event] = []
    updates: list[Item] = []
    dead_letters: list[DeadLetter] = []
    rejected = []
    for chunk in chunks:
        for record in chunk.records:
            value = record.value or b""
            try:
                if chunk.topic == RATINGS:
                    events.append(decode_event(value, record.arrived, scale, stamp=False))
                else:
                    updates.append(decode_item(value))
            except InputError as error:
                rejected.append(len(events) + len(updates) + len(dead_letters))
                logged_at = record.milliseconds / 1000
                letter = DeadLetter.of(value, str(error), chunk.topic, chunk.partition, record.offset, logged_at)
                dead_letters.append(letter)
    return Batch(chunks, scale, EventTable.of(events), updates, dead_letters, rejected)


def independent(batches: Iterable[Batch]) -> list[Batch]:
    """The leading batches that can be computed from one read, since none needs what an earlier one writes.

    A batch depends on an earlier one that shares a user with it, or that updates the catalogue.
    """
    found: list[Batch] = []
    users: set[str] = set()
    for batch in batches:
        if found and (found[-1].updates or not users.isdisjoint(batch.events.user_ids)):
            break
        found.append(batch)
        users.update(batch.events.user_ids)
    return found


def halves(chunks: Sequence[Chunk]) -> list[Sequence[Chunk]]:
    """The same records as two batches, or as one if there is only one record."""
    if len(chunks) > 1:
        return [chunks[: len(chunks) // 2], chunks[len(chunks) // 2 :]]
    chunk = chunks[0]
    middle = len(chunk.records) // 2
    if not middle:
        return [chunks]
    cut = chunk.records[middle].offset
    early = chunk.records[:middle]
    late = chunk.records[middle:]
    return [[chunk._replace(end=cut, records=early)], [chunk._replace(start=cut, records=late)]]
