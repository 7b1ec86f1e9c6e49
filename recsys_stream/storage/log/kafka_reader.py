"""Reading partitions from given offsets, with one fetch request to each leader at the moment when records are wanted.

aiokafka's consumer fetches ahead. It would return the first record that arrives during a batch, and leave the others
for the batch after the next. It also makes an object of its own for each record, which costs more than decoding it.
So this module sends the requests itself, through aiokafka's client, and has aiokafka unpack the replies.
"""

import asyncio
import random
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from itertools import islice
from typing import Any, NamedTuple

from aiokafka import TopicPartition
from aiokafka.consumer.fetcher import READ_COMMITTED, PartitionRecords
from aiokafka.errors import KafkaError, OffsetOutOfRangeError, TopicAuthorizationFailedError
from aiokafka.protocol.fetch import FetchRequest
from aiokafka.record.memory_records import MemoryRecords

from recsys_stream.storage.log.admin import RETRY_SECONDS
from recsys_stream.storage.log.kafka import record_of
from recsys_stream.storage.log.log import Record
from recsys_stream.telemetry import log

_CONNECTION = "fetch"  # A connection of its own: a broker answers in order, and a fetch may wait for records.
# These three are judgements.
_WAIT_MILLISECONDS = 100
"""How long a broker holds a request while it has no record for it."""
_PARTITION_BYTES = 2 * 1024 * 1024
"""Room for a whole batch of a source's records, which are often ten times as large as native ones."""
_REPLY_BYTES = 32 * 1024 * 1024
_WITH_REPLICA_FIELD = 11
"""From this version of the reply on, a partition's records are preceded by a preferred replica."""


class _Answer(NamedTuple):
    """A leader's answer for one partition."""

    place: TopicPartition
    offset: int
    """The offset that was asked for."""
    error: int
    aborted_transactions: Any
    packed: bytes | None


class _Unpacker(PartitionRecords):  # type: ignore[misc]
    """Yields an answer's records as ours. It checks their checksums, and leaves out those of aborted transactions."""

    def __init__(self, answer: _Answer) -> None:
        records = MemoryRecords(answer.packed)
        super().__init__(
            answer.place, records, answer.aborted_transactions, answer.offset, None, None, True, READ_COMMITTED
        )

    def __iter__(self) -> Iterator[Record]:
        return self._records_iterator  # type: ignore[no-any-return]

    def _consumer_record(self, _: TopicPartition, record: Any) -> Record:
        return record_of(record)


class KafkaReader:
    """Reads on from `positions`, through a started `AIOKafkaClient`. `fetch` gets records, and `take` hands them out.

    `fetch` runs in the client's event loop.
    """

    def __init__(self, client: Any, positions: Mapping[TopicPartition, int]) -> None:
        self._client = client
        self.positions = dict(positions)
        """Each partition's offset after the records that have been taken."""
        self._held: dict[TopicPartition, _Unpacker] = {}
        self._requests: dict[int, asyncio.Task[list[_Answer]]] = {}
        for topic in {place.topic for place in positions}:
            client.add_topic(topic)

    @property
    def next_place(self) -> TopicPartition | None:
        """The partition whose turn it is, among those that have fetched records left to take."""
        return next(iter(self._held), None)

    async def fetch(self, places: Collection[TopicPartition], timeout: float) -> None:
        """Ask for these partitions' next records, and return once one leader has answered. Others go on meanwhile.

        Raises `OffsetOutOfRangeError` and `TopicAuthorizationFailedError`. After other errors a later call asks again.
        """
        for leader, led in self._by_leader(places).items():
            if leader not in self._requests:
                offsets = {place: self.positions[place] for place in led}
                self._requests[leader] = asyncio.create_task(self._ask(leader, offsets))
        if not self._requests:
            await asyncio.sleep(RETRY_SECONDS)
            return
        await asyncio.wait(self._requests.values(), timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
        for leader in [leader for leader, request in self._requests.items() if request.done()]:
            for answer in self._requests.pop(leader).result():
                self._hold(answer)

    def take(self, place: TopicPartition, most: int) -> list[Record]:
        """Return the partition's next fetched records. Transaction markers move its position without giving any."""
        unpacker = self._held[place]
        records = list(islice(unpacker, most))
        self.positions[place] = unpacker.next_fetch_offset
        if len(records) < most:
            del self._held[place]
        return records

    def pass_turn(self, place: TopicPartition) -> None:
        """Put the partition behind the others that have records to take."""
        if place in self._held:
            self._held[place] = self._held.pop(place)

    def seek(self, place: TopicPartition, offset: int) -> None:
        """Drop what was fetched of the partition, and read it from this offset."""
        self._held.pop(place, None)
        self.positions[place] = offset

    def close(self) -> None:
        """Give up the requests that are under way."""
        for request in self._requests.values():
            request.cancel()

    def _by_leader(self, places: Collection[TopicPartition]) -> dict[int, list[TopicPartition]]:
        """The partitions by their leaders. For those that have none, the cluster is asked again."""
        by_leader = defaultdict(list)
        for place in places:
            leader = self._client.cluster.leader_for_partition(place)
            if leader is None or leader < 0:
                self._client.force_metadata_update()
            else:
                by_leader[leader].append(place)
        return by_leader

    async def _ask(self, leader: int, offsets: Mapping[TopicPartition, int]) -> list[_Answer]:
        """Return the leader's answers that hold records or an error. If it has only errors, pause before that."""
        by_topic = defaultdict(list)
        # A broker fills its reply in the order of the request, so no partition may always come last.
        for place in random.sample(list(offsets), len(offsets)):
            by_topic[place.topic].append((place.partition, offsets[place], _PARTITION_BYTES))
        request = FetchRequest(_WAIT_MILLISECONDS, 1, _REPLY_BYTES, READ_COMMITTED, list(by_topic.items()))
        try:
            reply = await self._client.send(leader, request, group=_CONNECTION)
        except KafkaError as error:
            log.warning("a fetch from Kafka failed", broker=leader, cause=str(error))
            await self._wait_for_leaders()
            return []
        aborted_at = -3 if reply.API_VERSION >= _WITH_REPLICA_FIELD else -2
        answers = []
        for topic, partitions in reply.topics:
            for partition, error_code, *fields in partitions:
                if error_code or fields[-1]:
                    place = TopicPartition(topic, partition)
                    answers.append(_Answer(place, offsets[place], error_code, fields[aborted_at], fields[-1]))
        if answers and all(answer.error for answer in answers):
            await self._wait_for_leaders()
        return answers

    async def _wait_for_leaders(self) -> None:
        self._client.force_metadata_update()
        await asyncio.sleep(RETRY_SECONDS)

    def _hold(self, answer: _Answer) -> None:
        """Keep an answer's records, unless another leader has answered for that offset first."""
        if answer.offset != self.positions[answer.place]:
            return
        if answer.error == OffsetOutOfRangeError.errno:
            raise OffsetOutOfRangeError({answer.place: answer.offset})
        if answer.error == TopicAuthorizationFailedError.errno:
            raise TopicAuthorizationFailedError(answer.place.topic)
        if answer.error:
            self._client.force_metadata_update()
        else:
            self._held[answer.place] = _Unpacker(answer)
