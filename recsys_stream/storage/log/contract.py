"""Generates the files in `streams/`: the topics' settings and their records' JSON Schemas, for other apps.

Write them anew with `python -m recsys_stream.storage.log.contract`.
"""

from pathlib import Path
from typing import Any

import msgspec

from recsys_stream.schema.dead_letter import DeadLetter
from recsys_stream.schema.event import Message
from recsys_stream.schema.item import ItemMessage
from recsys_stream.storage.log.log import DEAD_LETTERS, ITEMS, RATINGS
from recsys_stream.storage.log.topics import TOPICS, topic_name

_VALUES = {RATINGS: Message, ITEMS: ItemMessage, DEAD_LETTERS: DeadLetter}
_DIALECT = "https://json-schema.org/draft/2020-12/schema"


def contract_files() -> dict[str, bytes]:
    """Each file's content, by its path in the folder."""
    topics = {
        topic_name("recsys", name): {**topic._asdict(), "value": f"schemas/{name}.json"}
        for name, topic in TOPICS.items()
    }
    schemas = {
        f"schemas/{name}.json": {"$schema": _DIALECT, **msgspec.json.schema(kind)} for name, kind in _VALUES.items()
    }
    documents: dict[str, Any] = {"topics.json": topics, **schemas}
    return {path: msgspec.json.format(msgspec.json.encode(document)) + b"\n" for path, document in documents.items()}


if __name__ == "__main__":
    for path, content in contract_files().items():
        Path("streams", path).write_bytes(content)
