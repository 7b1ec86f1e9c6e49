"""The logins of a Redis that the API keys guard. The client imports this, so it loads nothing heavy.

The default user may do everything, and takes the write key. The user `reader` may only read lists, and takes either
key, so that a client need not know which of the two it has.
"""

from urllib.parse import quote, urlsplit

READER = "reader"
"""The name of the Redis user that may only read lists."""


def with_login(url: str, user: str, password: str) -> str:
    """Add a user and a password to a redis:// URL that has none."""
    parts = urlsplit(url)
    return parts._replace(netloc=f"{user}:{quote(password, safe='')}@{parts.netloc}").geturl()


def urls_to_try(url: str, api_key: str | None) -> list[str]:
    """The URL as it is and then, if it has no login of its own, with the API key as the reader's password."""
    parts = urlsplit(url)
    has_login = "@" in parts.netloc or "password=" in parts.query
    if api_key and parts.scheme == "redis" and not has_login:
        return [url, with_login(url, READER, api_key)]
    return [url]
