import json
from pathlib import Path

import jsonschema
import msgspec
import pytest

from recsys_stream.schema.dead_letter import DeadLetter
from recsys_stream.schema.event import decode_event, now
from recsys_stream.schema.item import decode_item
from recsys_stream.storage.log.contract import contract_files

STREAMS = Path(__file__).parents[3] / "streams"
DECODERS = {
    "ratings": lambda line: decode_event(line, now(), None),
    "items": decode_item,
    "dead-letters": lambda line: msgspec.json.decode(line, type=DeadLetter),
}


def test_the_published_contract_is_the_codes():
    assert {path: (STREAMS / path).read_bytes() for path in contract_files()} == contract_files()


@pytest.mark.parametrize("topic", DECODERS)
def test_samples_fit_their_schema_and_the_product_accepts_them(topic):
    schema = json.loads((STREAMS / "schemas" / f"{topic}.json").read_bytes())
    lines = (STREAMS / "samples" / f"{topic}.jsonl").read_bytes().splitlines()
    assert [DECODERS[topic](line) for line in lines]
    for line in lines:
        jsonschema.validate(json.loads(line), schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"user": "", "item": ""}, schema)
