"""Only `storage/redis` talks to Redis. import-linter checks the imports, and this checks what gets past them."""

import ast
from pathlib import Path

import pytest

import recsys_stream
from recsys_stream.storage.redis.keys import Keys

PACKAGE = Path(recsys_stream.__file__).parent
KEY_NAMES = {*vars(Keys()), "marker"}
RAW_COMMANDS = {"store": {"redis", "keys", "exchange"}, "commit": {"add", "add_many", "expect", "put"}}
"""By the name of a variable, its attributes that reach the client or take a raw command."""


def last_name(node: ast.expr) -> str:
    """`store` for each of `store`, `self._store` and `worker.store`."""
    if isinstance(node, ast.Attribute):
        return node.attr.lstrip("_")
    return node.id if isinstance(node, ast.Name) else ""


def breaches(source: str) -> list[str]:
    """The expressions in the source that use the client, a key's name or a raw command."""
    found = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Attribute):
            owner = last_name(node.value)
            if node.attr in RAW_COMMANDS.get(owner, ()) or (owner == "keys" and node.attr in KEY_NAMES):
                found.append(ast.unparse(node))
        elif isinstance(node, ast.Call) and last_name(node.func) in ("Keys", "stream_key"):
            found.append(ast.unparse(node))
    return found


def test_no_other_package_touches_the_client_or_a_key():
    outside = [path for path in PACKAGE.rglob("*.py") if not path.is_relative_to(PACKAGE / "storage" / "redis")]
    found = [f"{path.relative_to(PACKAGE)}: {breach}" for path in outside for breach in breaches(path.read_text())]
    assert found == []


@pytest.mark.parametrize(
    "source", ["self._store.redis.ping()", "worker.store.keys", "keys.history + user", "Keys('a')", "commit.add('DEL')"]
)
def test_the_check_sees_each_kind_of_breach(source):
    assert breaches(source)
