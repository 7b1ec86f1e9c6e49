"""Fetching records from Kafka, and dividing them into decoded batches."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from aiokafka import TopicPartition

from recsys_stream.storage.log.admin import Admin
from recsys_stream.storage.log.batch import Batch
from recsys_stream.storage.log.kafka_reader import KafkaReader
from recsys_stream.storage.log.log import MAX_BURST, MAX_CHUNK, Chunk, Record
from recsys_stream.worker.kafka_resume import Topics
from recsys_stream.worker.schema_waits import SchemaWaits
from recsys_stream.worker.worker import Worker

_SMALLEST_ADDITION = 128
"""A batch that has room for fewer records than this is full. A judgement."""


class Fetcher:
    """Gives the batches that follow some positions. It serves until the worker has to seek again."""

    def __init__(
        self, admin: Admin, topics: Topics, positions: Mapping[TopicPartition, int], worker: Worker, waits: SchemaWaits
    ) -> None:
        self._admin = admin
        self._topics = topics
        self._partitions = {place: topics.partition(place) for place in positions}
        self._reader = KafkaReader(admin.client, positions)
        self._worker = worker
        self._waits = waits

    @property
    def has_records(self) -> bool:
        """Whether fetched records wait for `batches`."""
        return self._reader.next_place is not None

    async def fetch(self, timeout: float) -> None:
        """Ask Kafka for more records, unless some are left."""
        if self.has_records:
            return
        places = [place for place, known in self._partitions.items() if not self._waits.holds(known.identity.topic)]
        await self._reader.fetch(places, timeout)
        if self.has_records:
            # Kafka is asked by name, so these records could be a new topic's, from the old one's offsets.
            self._topics.check(await self._admin.describe_recent())

    def batches(self) -> Iterator[Batch]:
        """Yield what has been fetched, and decode each batch when it is asked for.

        The partitions take turns. Different ones nearly always mean different users, whose batches can overlap.
        """
        while self.has_records:
            chunks = self._take_chunks()
            if chunks:
                yield self._worker.decode(chunks)

    def close(self) -> None:
        """Give up the requests that are under way."""
        self._reader.close()

    def _take_chunks(self) -> list[Chunk]:
        """Take one batch's records: until they have MAX_CHUNK different keys, or are MAX_BURST.

        A key is a user, and a batch ranks each user once. So the more events each user has, the larger it may be.
        """
        reader = self._reader
        starts = dict(reader.positions)
        taken = defaultdict[TopicPartition, list[Record]](list)
        keys = set[bytes | int]()
        n_records = 0
        room = MAX_CHUNK
        while room >= _SMALLEST_ADDITION and (place := reader.next_place) is not None:
            records = reader.take(place, room)
            taken[place] += records
            keys.update([record.key or n for n, record in enumerate(records, n_records)])
            n_records += len(records)
            room = min(MAX_CHUNK - len(keys), MAX_BURST - n_records)

        chunks = []
        for place, records in taken.items():
            reader.pass_turn(place)
            known = self._partitions[place]
            chunk = Chunk(
                known.identity.topic, known.number, known.name, starts[place], reader.positions[place], records
            )
            if not self._waits.admits(chunk):
                reader.seek(place, chunk.start)
            elif chunk.end > chunk.start:
                chunks.append(chunk)
        return chunks
