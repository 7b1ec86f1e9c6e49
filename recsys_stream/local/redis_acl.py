"""The access control list with which the API keys guard the Redis that `up` starts. See `storage.redis.logins`."""

import hashlib
import re

from recsys_stream.settings import ApiKeys
from recsys_stream.storage.redis.keys import Keys
from recsys_stream.storage.redis.logins import READER
from recsys_stream.storage.redis.setup import read_function_template

# Calling the read function, and what client libraries send by themselves.
_READER_COMMANDS = (
    *("fcall_ro", "fcall"),
    *("ping", "echo", "hello", "select", "quit", "client|setname", "client|setinfo"),
    *("multi", "exec", "discard"),
)


def access_list(keys: ApiKeys, own_password: str, namespace: str) -> str:
    """The text of an ACL file. `own_password` is for the system's parts, as there may be no write key."""
    default = ["user", "default", "on", *_hashed(own_password, keys.write), "~*", "&*", "+@all"]
    reader = ["user", READER, "on", *_hashed(keys.read, keys.write), *_reader_rights(Keys(namespace))]
    return f"{' '.join(default)}\n{' '.join(reader)}\n"


def _hashed(*passwords: str | None) -> list[str]:
    return [f"#{hashlib.sha256(password.encode()).hexdigest()}" for password in passwords if password]


def _reader_rights(keys: Keys) -> list[str]:
    """Redis runs a function with its caller's rights, so the reader gets just the commands and keys of its source.

    None of them lists keys, so a reader learns only about the users whose ids it has, as over HTTP.
    """
    template = read_function_template()
    commands = {*_READER_COMMANDS, *re.findall(r"redis\.p?call\('(\w+)'", template.template.lower())}
    names = [getattr(keys, name) for name in template.get_identifiers() if name != "namespace" and hasattr(keys, name)]
    patterns = [f"{name}*" if name.endswith(":") else name for name in names]
    return [*(f"%R~{pattern}" for pattern in patterns), *(f"+{command}" for command in sorted(commands))]
