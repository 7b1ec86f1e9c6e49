"""Writes a sample of every stored format, from synthetic events: `python -m tests.formats.write FOLDER`.

Run it once for each new version, into a new folder. The samples of released versions never change.
"""

import json
import sys
import tempfile
from pathlib import Path

from recsys_stream.datasets import power_law_events
from recsys_stream.local.redis import running_redis
from recsys_stream.settings import System
from recsys_stream.storage.log.log import ITEMS
from tests.harness import Rig, ids, messages

EVENTS = messages(power_law_events(160, 16, 20, seed=8))
PROFILE = {"type": "profile", "user": "u1", "attributes": {"country": "DE"}, "timestamp": 1}
UNAPPLIED = {"user": "u1", "item": "from the log", "rating": 4, "timestamp": EVENTS[-1]["timestamp"]}
_READ = {"string": "GET {}", "hash": "HGETALL {}", "set": "SMEMBERS {}", "list": "LRANGE {} 0 -1"}
_READ |= {"zset": "ZRANGE {} 0 -1 WITHSCORES", "stream": "XRANGE {} - +"}
_WRITE = {"string": "SET", "hash": "HSET", "set": "SADD", "list": "RPUSH", "zset": "ZADD"}


def commands_that_recreate(store):
    """Each byte is a character of Latin-1. Redis's own dumps would tie the sample to a version of Redis."""
    for key in sorted(store.redis.keys()):
        kind = store.redis.type(key).decode()
        value = store.exchange([key if word == "{}" else word for word in _READ[kind].split()])
        if kind == "stream":
            commands = [[b"XADD", key, id_, *fields] for id_, fields in value]
        else:
            words = [value] if kind == "string" else value[::-1] if kind == "zset" else value
            commands = [[_WRITE[kind].encode(), key, *words]]
        yield from ([word.decode("latin-1") for word in command] for command in commands)


def write(folder):
    with tempfile.TemporaryDirectory() as scratch, running_redis(Path(scratch)) as server:
        rig = Rig(System(folder, server.url))
        rig.feed([*EVENTS[:150], PROFILE, {"type": "erase", "user": "u2"}, b"broken"])
        rig.feed(
            [{"item": f"i{n}", "title": f"Film {n}", "categories": ["A"], "hidden": n == 3} for n in range(20)],
            topic=ITEMS,
        )
        rig.retrain()
        at_snapshot = rig.state()
        rig.feed([*EVENTS[150:], {"type": "erase", "user": "u3"}])
        rig.store.redis.xadd("recsys:ratings", {"value": json.dumps(UNAPPLIED)})
        expected = {"at_snapshot": at_snapshot, "state": rig.state(), "list": ids(rig.read("u1"))}
        (folder / "expected.json").write_text(json.dumps(expected) + "\n")
        (folder / "redis.jsonl").write_text("".join(f"{json.dumps(c)}\n" for c in commands_that_recreate(rig.store)))


if __name__ == "__main__":
    (target := Path(sys.argv[1])).mkdir()
    write(target)
