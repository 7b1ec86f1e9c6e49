"""The logins of a Redis that the API keys guard. The client imports this, so it loads nothing heavy.

The default user may do everything, and takes the write key. The user `reader` may only read lists, and takes either
key, so that a client need not know which of the two it has.
"""

from urllib.parse import quote, urlsplit

READER = "reader"


def with_login(url: str, user: str, password: str) -> str:
    """A redis:// URL that had no login, with this one."""
    parts = urlsplit(url)
    return parts._replace(netloc=f"{user}:{quote(password, safe='')}@{parts.netloc}").geturl()


def urls_to_try(url: str, api_key: str | None) -> list[str]:
    """The URL as it is and then, if it has no login of its own, with the API key as the reader's password."""
    parts = urlsplit(url)
    if api_key and parts.scheme == "redis" and "@" not in parts.netloc and "password=" not in parts.query:
        return [url, with_login(url, READER, api_key)]
    return [url]
