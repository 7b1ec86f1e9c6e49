"""The access control list (ACL) with which the API keys guard the Redis that `up` starts.

Redis's default user may do everything, and takes the write key. The user `reader` may only read lists, and takes either
key. `infra/redis/require-keys.sh` writes the same list for Docker Compose.
"""

import hashlib

from recsys_stream.settings import ApiKeys
from recsys_stream.storage.redis.logins import READER
from recsys_stream.storage.redis.read_function import reader_rights


def access_list(keys: ApiKeys, own_password: str, namespace: str) -> str:
    """The text of an ACL file. `own_password` lets the system's own parts log in, as there may be no write key."""
    default = ["user", "default", "on", *_hashed(own_password, keys.write), "~*", "&*", "+@all"]
    reader = ["user", READER, "on", *_hashed(keys.read, keys.write), *reader_rights(namespace)]
    return f"{' '.join(default)}\n{' '.join(reader)}\n"


def _hashed(*passwords: str | None) -> list[str]:
    """The passwords that are set, as ACL rules that hold only their SHA-256 hashes."""
    return [f"#{hashlib.sha256(password.encode()).hexdigest()}" for password in passwords if password]
