"""Making a namespace ready for use."""

from importlib.resources import files
from string import Template

import msgspec

from recsys_stream.errors import ServiceError
from recsys_stream.online.history import ENTRY
from recsys_stream.schema import limits
from recsys_stream.schema.event import Kind
from recsys_stream.store.config import Config
from recsys_stream.store.connection import Store
from recsys_stream.store.users import HEADER_BYTES

_OLDEST_REDIS = (7, 2)


def check_server(store: Store) -> None:
    """Refuse a Redis that lacks what we use, or that would drop histories when it is full."""
    info = store.redis.info()
    if tuple(map(int, str(info["redis_version"]).split(".")[:2])) < _OLDEST_REDIS:
        raise ServiceError(f"this Redis is version {info['redis_version']}; 7.2 or newer is needed")
    if info["maxmemory"] and info["maxmemory_policy"].startswith("allkeys"):
        raise ServiceError(
            f"this Redis evicts keys when it is full ({info['maxmemory_policy']}), which would lose histories: "
            "set maxmemory-policy to noeviction"
        )


def load_read_function(store: Store) -> None:
    source = Template(files(__package__).joinpath("recommend.lua").read_text()).substitute(
        vars(store.keys),
        function=store.keys.recommend_function,
        max_k=limits.MAX_K,
        max_offset=limits.MAX_OFFSET,
        trending_length=limits.TRENDING_LENGTH,
        header_bytes=HEADER_BYTES,
        entry_bytes=ENTRY.itemsize,
        retract=int(Kind.RETRACT),
    )
    store.redis.function_load(source, replace=True)


def open_state(store: Store, config: Config, baseline: bytes = b"") -> None:
    """Start a journal and store the config, which makes the state visible to the other parts."""
    keys = store.keys
    position = store.redis.xadd(keys.journal, {"opened": 1})
    pipe = store.redis.pipeline()
    pipe.hset(keys.baseline, mapping={"position": position, "arrays": baseline}).set(keys.position, position)
    pipe.set(keys.config, msgspec.json.encode(config)).execute()
