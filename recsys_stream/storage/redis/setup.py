"""Making a namespace ready for use."""

import re
from importlib.resources import files
from string import Template

import msgspec

from recsys_stream.errors import ServiceError
from recsys_stream.schema import limits
from recsys_stream.schema.event import Kind
from recsys_stream.state.history import ENTRY
from recsys_stream.storage.redis.config import Config
from recsys_stream.storage.redis.connection import Store
from recsys_stream.storage.redis.keys import Keys
from recsys_stream.storage.redis.library import load_library
from recsys_stream.storage.redis.users import HEADER_BYTES

# Calling the read function, and what client libraries send by themselves.
_READER_COMMANDS = (
    *("fcall_ro", "fcall"),
    *("ping", "echo", "hello", "select", "quit", "client|setname", "client|setinfo"),
    *("multi", "exec", "discard"),
)
_OLDEST_REDIS = (7, 0)  # Functions came with it.
_OLDEST_REDIS_FOR_LOG = (7, 2)  # WAITAOF, which makes an acknowledgement durable, came with it.


def check_server(store: Store, *, holds_log: bool) -> None:
    """Refuse a Redis that lacks what we use, or that would drop histories when it is full."""
    info = store.redis.info()
    version = tuple(map(int, str(info["redis_version"]).split(".")[:2]))
    if version < _OLDEST_REDIS:
        raise ServiceError(f"this Redis is version {info['redis_version']}; 7.0 or newer is needed")
    if holds_log and version < _OLDEST_REDIS_FOR_LOG:
        raise ServiceError(
            f"this Redis is version {info['redis_version']}, and the embedded log needs 7.2 or newer: "
            "upgrade Redis, or add --kafka"
        )
    # Some hosted services leave these fields out. They have a memory limit all the same.
    if info.get("maxmemory") != 0 and info.get("maxmemory_policy", "").startswith("allkeys"):
        raise ServiceError(
            f"this Redis evicts keys when it is full ({info['maxmemory_policy']}), which would lose histories: "
            "set maxmemory-policy to noeviction"
        )


def _read_function_template() -> Template:
    """The Lua source of the read function, with placeholders for key names and limits."""
    return Template(files(__package__).joinpath("recommend.lua").read_text())


def load_read_function(store: Store) -> None:
    source = _read_function_template().substitute(
        vars(store.keys),
        function=store.keys.recommend_function,
        max_k=limits.MAX_K,
        max_offset=limits.MAX_OFFSET,
        trending_length=limits.TRENDING_LENGTH,
        header_bytes=HEADER_BYTES,
        entry_bytes=ENTRY.itemsize,
        retract=int(Kind.RETRACT),
    )
    load_library(store, source)


def reader_rights(namespace: str) -> list[str]:
    """Redis runs a function with its caller's rights, so the reader gets just the commands and keys of its source.

    None of them lists keys, so a reader learns only about the users whose ids it has, as over HTTP.
    """
    keys = Keys(namespace)
    template = _read_function_template()
    commands = {*_READER_COMMANDS, *re.findall(r"redis\.p?call\('(\w+)'", template.template.lower())}
    names = [getattr(keys, name) for name in template.get_identifiers() if name != "namespace" and hasattr(keys, name)]
    patterns = [f"{name}*" if name.endswith(":") else name for name in names]
    return [*(f"%R~{pattern}" for pattern in patterns), *(f"+{command}" for command in sorted(commands))]


def open_state(store: Store, config: Config, baseline: bytes = b"") -> None:
    """Start a journal and store the config, which makes the state visible to the other parts."""
    keys = store.keys
    position = store.redis.xadd(keys.journal, {"opened": 1})
    pipe = store.redis.pipeline()
    pipe.hset(keys.baseline, mapping={"position": position, "arrays": baseline}).set(keys.position, position)
    pipe.set(keys.config, msgspec.json.encode(config)).execute()
