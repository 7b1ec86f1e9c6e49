"""Which column plays which role."""

import re
from collections.abc import Mapping, Sequence

from recsys_stream.datasets.options import FileOptions
from recsys_stream.errors import InputError

Roles = Mapping[str, Sequence[str]]
"""Each role's usual column names, the likeliest first, in lower case with no spaces or punctuation."""


def _ids(nouns: str) -> list[str]:
    return [noun + ending for ending in ("id", "code", "no", "number", "") for noun in nouns.split()]


_ITEMS = ["sku", "asin", "isbn", "iid", *_ids("item product movie stock article book track song film game content")]
_TIMES = "timestamp datetime eventtime invoicedate orderdate ratedat createdat updatedat ts unixtime unixreviewtime"

EVENT_ROLES: Roles = {
    "user": [*_ids("user customer visitor member client reviewer account"), "uid", "username"],
    "item": [*_ids("item product"), *_ITEMS],
    "rating": ["rating", "ratings", "stars", "starrating", "score", "overall", "bookrating"],
    "time": [*_TIMES.split(), "timestampms", "date", "time"],
    "type": ["type", "eventtype", "event", "action", "feedbacktype"],
    "quantity": ["quantity", "qty"],
}
ITEM_ROLES: Roles = {
    "item": [*EVENT_ROLES["item"], "id"],
    "title": ["title", "name", "productname", "itemname", "movietitle", "booktitle"],
    "categories": ["categories", "category", "genres", "genre", "tags", "labels"],
    "description": ["description", "overview", "summary", "plot"],
    "hidden": ["hidden", "ishidden"],
}
ID_ROLES = ("user", "item")


def plain(name: str) -> str:
    """A name without its case, spaces and punctuation: `User-ID` is `userid`."""
    return re.sub(r"[\W_]+", "", name.casefold())


def known_names(options: FileOptions) -> set[str]:
    """The plain names that mark a row as a header."""
    usual = {name for roles in (EVENT_ROLES, ITEM_ROLES) for names in roles.values() for name in names}
    named = {plain(options.column(role) or "") for role in {*EVENT_ROLES, *ITEM_ROLES}}
    return usual | {name for name in named if name and not name.isdecimal()}


def assign(names: Sequence[str], roles: Roles, options: FileOptions, source: str) -> dict[str, int]:
    """Each role's position among `names`. The options come first, then the usual names."""
    named = {role: name for role in roles if (name := options.column(role)) is not None}
    found = {role: _position(names, role, name, source) for role, name in named.items() if name.lower() != "none"}
    for role in roles:
        free = {plain(name): n for n, name in reversed(list(enumerate(names))) if n not in found.values()}
        usual = [free[name] for name in roles[role] if name in free]
        if usual and role not in named:
            found[role] = usual[0]
    return found


def require_ids(found: Mapping[str, int], names: Sequence[str], roles: Roles, source: str, hint: str) -> None:
    if missing := [role for role in ID_ROLES if role in roles and role not in found]:
        flags = " and ".join(f"--{role}-column" for role in missing)
        raise InputError(f"{source} has no {' or '.join(missing)} column among {_listed(names)}: use {flags}{hint}")


def _position(names: Sequence[str], role: str, wanted: str, source: str) -> int:
    for spellings, spelling in ((list(names), wanted), ([plain(name) for name in names], plain(wanted))):
        if spelling in spellings:
            return spellings.index(spelling)
    if wanted.isdecimal() and 1 <= int(wanted) <= len(names):
        return int(wanted) - 1
    raise InputError(f"{source} has no column {wanted!r} for --{role}-column: it has {_listed(names)}")


def _listed(names: Sequence[str]) -> str:
    return ", ".join(repr(name[:40]) for name in names[:20]) + (", …" if len(names) > 20 else "")
