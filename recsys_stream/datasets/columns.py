"""Recognise a table's columns by their names, and give each a role, such as "user", "item" or "time".

A column that the user names in `FileOptions` takes its role first. The other roles are looked up by their usual names.
"""

import re
from collections.abc import Mapping, Sequence

from recsys_stream.datasets.options import FileOptions
from recsys_stream.errors import InputError

Roles = Mapping[str, Sequence[str]]
"""Each role's usual column names, the likeliest first, in lower case with no spaces or punctuation."""


def _id_names(nouns: str) -> list[str]:
    """Each noun with each usual ending: userid, usercode and so on, and last the noun alone."""
    return [noun + ending for ending in ("id", "code", "no", "number", "") for noun in nouns.split()]


_ITEMS = [
    "sku",
    "asin",
    "isbn",
    "iid",
    *_id_names("item product movie stock article book track song film game content"),
]
_TIMES = "timestamp datetime eventtime invoicedate orderdate ratedat createdat updatedat ts unixtime unixreviewtime"

EVENT_ROLES: Roles = {
    "user": [*_id_names("user customer visitor member client reviewer account"), "uid", "username"],
    "item": [*_id_names("item product"), *_ITEMS],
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
"""The roles that a table cannot do without, and whose cells are ids even where they look like numbers."""


def normalized(name: str) -> str:
    """A name without its case, spaces and punctuation: `User-ID` is `userid`."""
    return re.sub(r"[\W_]+", "", name.casefold())


def known_names(options: FileOptions) -> set[str]:
    """The normalized names that mark a row as a header: the usual ones, and those that the options give."""
    usual = {name for roles in (EVENT_ROLES, ITEM_ROLES) for names in roles.values() for name in names}
    named = {normalized(options.column(role) or "") for role in {*EVENT_ROLES, *ITEM_ROLES}}
    return usual | {name for name in named if name and not name.isdecimal()}


def assign_roles(names: Sequence[str], roles: Roles, options: FileOptions, source: str) -> dict[str, int]:
    """The position among `names` of each role that has a column. `source` names the table in errors."""
    found = {}
    for role in roles:
        named = options.column(role)
        if named is not None and named.lower() != "none":
            found[role] = _find_named(names, role, named, source)
    for role, usual_names in roles.items():
        if options.column(role) is None:
            position = _find_usual(names, usual_names, taken=set(found.values()))
            if position is not None:
                found[role] = position
    return found


def require_ids(found: Mapping[str, int], names: Sequence[str], roles: Roles, source: str, hint: str = "") -> None:
    """Raise unless the id columns among `roles` were found. `hint` ends the error's advice."""
    missing = [role for role in ID_ROLES if role in roles and role not in found]
    if missing:
        flags = " and ".join(f"--{role}-column" for role in missing)
        raise InputError(f"{source} has no {' or '.join(missing)} column among {_listed(names)}: use {flags}{hint}")


def _find_usual(names: Sequence[str], usual_names: Sequence[str], taken: set[int]) -> int | None:
    """The first column, of those not taken, that has the likeliest of the usual names."""
    free: dict[str, int] = {}
    for position, name in enumerate(names):
        if position not in taken:
            free.setdefault(normalized(name), position)
    return next((free[name] for name in usual_names if name in free), None)


def _find_named(names: Sequence[str], role: str, wanted: str, source: str) -> int:
    """The column that an option names: by its exact name, by its normalized name, or by its number from 1."""
    if wanted in names:
        return names.index(wanted)
    normalized_names = [normalized(name) for name in names]
    if normalized(wanted) in normalized_names:
        return normalized_names.index(normalized(wanted))
    if wanted.isdecimal() and 1 <= int(wanted) <= len(names):
        return int(wanted) - 1
    raise InputError(f"{source} has no column {wanted!r} for --{role}-column: it has {_listed(names)}")


def _listed(names: Sequence[str]) -> str:
    return ", ".join(repr(name[:40]) for name in names[:20]) + (", …" if len(names) > 20 else "")
