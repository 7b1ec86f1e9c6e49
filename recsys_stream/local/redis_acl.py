"""The access control list with which the API keys guard the Redis that `up` starts. See `storage.redis.logins`."""

import hashlib

from recsys_stream.settings import ApiKeys
from recsys_stream.storage.redis.logins import READER
from recsys_stream.storage.redis.read_function import reader_rights


def access_list(keys: ApiKeys, own_password: str, namespace: str) -> str:
    """The text of an ACL file. `own_password` is for the system's parts, as there may be no write key."""
    default = ["user", "default", "on", *_hashed(own_password, keys.write), "~*", "&*", "+@all"]
    reader = ["user", READER, "on", *_hashed(keys.read, keys.write), *reader_rights(namespace)]
    return f"{' '.join(default)}\n{' '.join(reader)}\n"


def _hashed(*passwords: str | None) -> list[str]:
    return [f"#{hashlib.sha256(password.encode()).hexdigest()}" for password in passwords if password]
