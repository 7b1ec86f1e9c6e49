"""Dead letters after the fact: sending them again, and letting them go."""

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
    """Send again those that are now acceptable, as after a change of scale. Returns their count, and the others'."""
    store = Store.connect(system.redis, system.namespace)
    sent = 0
    total = 0
    scale = read_config(store).scale
    async with Publisher(system) as publisher:
        for page in dead_letter_pages(store):
            events = []
            updates = []
            ids = []
            for id_, letter in page:
                with suppress(InputError):
                    if letter.topic == RATINGS:
                        # Dated by its first arrival, so that it cannot outrank what the user did since.
                        event = decode_event(letter.record, letter.arrival, scale)
                        events.append(event._replace(time=min(event.time, letter.arrival)))
                    else:
                        updates.append(decode_item(letter.record))
                    ids.append(id_)
            ends = await publisher.events(events) | await publisher.items(updates)
            drop_dead_letters(store, ids)
            await publisher.applied(ends, _PATIENCE_SECONDS)
            sent = sent + len(ids)
            total = total + len(page)
    return sent, total - sent


def shed_erased(store: Store, erased: Mapping[str, int]) -> None:
    """Delete the dead letters that erased users sent before their erasure."""
    for page in dead_letter_pages(store) if erased else ():
        drop_dead_letters(store, [id_ for id_, letter in page if _is_erased(store, letter, erased)])


def user_named_in(record: bytes) -> str | None:
    """The user whom a record names, even if it is not a valid event."""
    if match := _USER.search(record):
        with suppress(ValueError):
            return str(msgspec.json.decode(match[1]))
    return None


def _is_erased(store: Store, letter: DeadLetter, erased: Mapping[str, int]) -> bool:
    user = user_named_in(letter.record)
    return user is not None and letter.arrival <= erased.get(store.erasure_marker(user).hex(), -1)
