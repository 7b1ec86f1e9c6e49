"""Jobs on dead letters, the records that workers refused: send them again, and delete those of erased users."""

import re
from collections.abc import Mapping
from contextlib import suppress

import msgspec

from recsys_stream.errors import InputError
from recsys_stream.schema.dead_letter import DeadLetter
from recsys_stream.schema.event import decode_event
from recsys_stream.schema.item import decode_item
from recsys_stream.serving.publisher import Publisher
from recsys_stream.settings import System
from recsys_stream.storage.log.log import RATINGS
from recsys_stream.storage.redis.config import read_config
from recsys_stream.storage.redis.connection import Store
from recsys_stream.storage.redis.dead_letters import dead_letter_pages, drop_dead_letters

# A pattern, and not a JSON parser, because a record that was cut off still names its user.
_USER = re.compile(rb'"user"\s*:\s*("(?:[^"\\]|\\.)*"|-?\d+)')
_PATIENCE_SECONDS = 10.0


async def replay_dead_letters(system: System) -> tuple[int, int]:
    """Send again those that are now acceptable, as after a change of scale. Returns how many went and how many stay."""
    store = Store.connect(system.redis, system.namespace)
    sent = 0
    total = 0
    scale = read_config(store).scale
    async with Publisher(system) as publisher:
        for page in dead_letter_pages(store):
            events = []
            updates = []
            ids = []
            for letter_id, letter in page:
                with suppress(InputError):
                    if letter.topic == RATINGS:
                        # Dated by its first arrival, so that it cannot outrank what the user did since.
                        event = decode_event(letter.record, letter.arrival, scale)
                        events.append(event._replace(time=min(event.time, letter.arrival)))
                    else:
                        updates.append(decode_item(letter.record))
                    ids.append(letter_id)
            ends = await publisher.events(events) | await publisher.items(updates)
            drop_dead_letters(store, ids)
            await publisher.applied(ends, _PATIENCE_SECONDS)
            sent += len(ids)
            total += len(page)
    return sent, total - sent


def drop_letters_of_erased(store: Store, erased: Mapping[str, int]) -> None:
    """Delete the dead letters that erased users sent before their erasure.

    `erased` gives the time of each erasure by the user's marker, a hash of their id, in hexadecimal.
    """
    if not erased:
        return
    for page in dead_letter_pages(store):
        drop_dead_letters(store, [letter_id for letter_id, letter in page if _is_erased(store, letter, erased)])


def user_named_in(record: bytes) -> str | None:
    """The user whom a record names, even if it is not a valid event."""
    match = _USER.search(record)
    if match:
        with suppress(ValueError):
            return str(msgspec.json.decode(match[1]))
    return None


def _is_erased(store: Store, letter: DeadLetter, erased: Mapping[str, int]) -> bool:
    user = user_named_in(letter.record)
    return user is not None and letter.arrival <= erased.get(store.erasure_marker(user).hex(), -1)
