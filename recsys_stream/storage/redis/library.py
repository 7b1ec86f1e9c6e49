"""Loading a namespace's Lua library into a Redis that may be refusing writes."""

import threading
import time

import redis

from recsys_stream.storage.redis.connection import Store
from recsys_stream.storage.redis.errors import is_refusal, is_transient, server_message
from recsys_stream.telemetry import log

_RETRY_SECONDS = 1.0


def load_library(store: Store, source: str) -> None:
    """Load the library. While Redis refuses writes, as when it is full, the one that it already has serves reads."""
    try:
        store.redis.function_load(source, replace=True)
    except redis.ResponseError as error:
        loaded = _loaded_source(store) if is_refusal(error) else None
        if loaded is None:
            raise
        if loaded != source:
            log.warning("Redis keeps another release's read function for now", cause=server_message(error))
            threading.Thread(target=_load_when_accepted, args=(store, source), daemon=True).start()


def _loaded_source(store: Store) -> str | None:
    namespace = store.keys.namespace
    # The name is a pattern that ignores case, so several libraries may match.
    for reply in store.redis.execute_command("FUNCTION", "LIST", "LIBRARYNAME", namespace, "WITHCODE"):
        library = dict(zip(reply[::2], reply[1::2], strict=True))
        if library[b"library_name"].decode() == namespace:
            return str(library[b"library_code"].decode())
    return None


def _load_when_accepted(store: Store, source: str) -> None:
    while True:
        time.sleep(_RETRY_SECONDS)
        try:
            store.redis.function_load(source, replace=True)
            return
        except redis.RedisError as error:
            if not is_transient(error):
                raise
