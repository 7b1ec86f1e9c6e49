"""From raw records to checked events, catalogue updates and dead letters."""

from collections.abc import Sequence
from typing import NamedTuple

from recsys_stream.broker.log import RATINGS, Chunk
from recsys_stream.errors import InputError
from recsys_stream.schema.dead_letter import DeadLetter
from recsys_stream.schema.event import decode_event
from recsys_stream.schema.item import Item, decode_item
from recsys_stream.schema.scale import Scale
from recsys_stream.schema.table import EventTable


class Batch(NamedTuple):
    chunks: Sequence[Chunk]
    scale: Scale | None
    """What the ratings were checked against."""
    events: EventTable
    updates: list[Item]
    dead_letters: list[DeadLetter]


def decode_batch(chunks: Sequence[Chunk], scale: Scale | None) -> Batch:
    events, updates, dead_letters = [], [], []
    for chunk in chunks:
        for record in chunk.records:
            value = record.value or b""
            try:
                if chunk.topic == RATINGS:
                    events.append(decode_event(value, record.arrived, scale))
                else:
                    updates.append(decode_item(value))
            except InputError as error:
                place = chunk.topic, chunk.partition, record.offset, record.milliseconds / 1000
                dead_letters.append(DeadLetter.of(value, str(error), *place))
    return Batch(chunks, scale, EventTable.of(events), updates, dead_letters)


def halves(chunks: Sequence[Chunk]) -> list[Sequence[Chunk]]:
    """The same records as two batches, or as one if there is only one record."""
    if len(chunks) > 1:
        return [chunks[: len(chunks) // 2], chunks[len(chunks) // 2 :]]
    chunk, middle = chunks[0], len(chunks[0].records) // 2
    if not middle:
        return [chunks]
    cut, early, late = chunk.records[middle].offset, chunk.records[:middle], chunk.records[middle:]
    return [[chunk._replace(end=cut, records=early)], [chunk._replace(start=cut, records=late)]]
