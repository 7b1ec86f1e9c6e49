"""The commands that read from a running system: `recommend`, `trending`, `similar`, `together` and others."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
import typer

from recsys_stream.cli.options import AsJson, expand, running_system
from recsys_stream.cli.running_api import ask_running_api
from recsys_stream.cli.terminal import console, printable, progress_bar, say
from recsys_stream.errors import InputError
from recsys_stream.schema.event import check_id
from recsys_stream.schema.limits import MAX_K, MAX_OFFSET
from recsys_stream.schema.query import FILTER_HELP, MAX_PER_HELP, SEEN_HELP, SLOT_HELP, Query, Seen, parse_max_per
from recsys_stream.schema.slots import RULE_PARTS
from recsys_stream.serving.replies import Entry, Listing, Prediction
from recsys_stream.settings import System

if TYPE_CHECKING:
    from recsys_stream.ranking.nearest import ItemMetric
    from recsys_stream.serving.reader import Reader

_CAUSES_SHOWN = 2


def query_options(
    k: Annotated[int, typer.Option("-k", "--k", min=1, max=MAX_K, help="How many items.")] = 10,
    offset: Annotated[int, typer.Option(min=0, max=MAX_OFFSET, help="How many to skip.")] = 0,
    category: Annotated[list[str] | None, typer.Option(help="Only items in this category. May be repeated.")] = None,
    exclude: Annotated[list[str] | None, typer.Option(help="An item to leave out. May be repeated.")] = None,
    seen: Annotated[Seen | None, typer.Option(help=SEEN_HELP)] = None,
    filter: Annotated[str | None, typer.Option(help=FILTER_HELP)] = None,
    max_per: Annotated[list[str] | None, typer.Option(help=f"{MAX_PER_HELP} May be repeated.")] = None,
    slot: Annotated[str | None, typer.Option(help=SLOT_HELP)] = None,
) -> Query:
    """The options of every command that gives a list."""
    return Query.of(k, offset, category or [], exclude or [], seen, filter, parse_max_per(max_per or []), slot)


@expand("system", running_system)
@expand("query", query_options)
def recommend(
    user: Annotated[str, typer.Argument(help="The user's id.")],
    system: System,
    query: Query,
    explain: Annotated[bool, typer.Option("--explain", help="Say what each item is listed for.")] = False,
    as_json: AsJson = False,
) -> None:
    """Print a user's list."""
    _print_page(system, check_id(user, "user"), query, explain=explain, as_json=as_json)


@expand("system", running_system)
@expand("query", query_options)
def trending(system: System, query: Query, as_json: AsJson = False) -> None:
    """Print what is popular now."""
    _print_page(system, None, query, explain=False, as_json=as_json)


@expand("system", running_system)
@expand("query", query_options)
def similar(
    item: Annotated[str, typer.Argument(help="The item's id.")],
    system: System,
    query: Query,
    distance: Annotated[bool, typer.Option("--distance", help="Score by squared distance, not cosine.")] = False,
    cosine: Annotated[bool, typer.Option("--cosine", help="Do not weigh the cosine by evidence.")] = False,
    as_json: AsJson = False,
) -> None:
    """Print the items nearest to one."""
    if distance and cosine:
        raise InputError("give --distance or --cosine, not both")
    metric: ItemMetric = "weighted"
    if distance:
        metric = "distance"
    if cosine:
        metric = "cosine"
    item = check_id(item, "item")
    parameters = {"item": item, "metric": metric, **query.url_parameters()}
    body = _answer(system, "/v1/similar", parameters, lambda reader: reader.similar_items(item, query, metric))
    _print(system, body, f"Similar to {item}", query.offset, as_json)


@expand("system", running_system)
@expand("query", query_options)
def together(
    items: Annotated[list[str], typer.Argument(help="The items' ids.")],
    system: System,
    query: Query,
    as_json: AsJson = False,
) -> None:
    """Print what is bought with these items."""
    ids = [check_id(item, "item") for item in items]
    parameters = {"item": ids, **query.url_parameters()}
    body = _answer(system, "/v1/together", parameters, lambda reader: reader.together(ids, query))
    _print(system, body, f"With {', '.join(items)}", query.offset, as_json)


@expand("system", running_system)
def predict(
    user: Annotated[str, typer.Argument(help="The user's id.")],
    item: Annotated[str, typer.Argument(help="The item's id.")],
    system: System,
    timestamp: Annotated[
        str | None, typer.Option(help="When: epoch seconds, epoch milliseconds or ISO 8601. The default is now.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Print the rating that a user would give an item."""
    user = check_id(user, "user")
    item = check_id(item, "item")
    asked = {"user": user, "item": item, "timestamp": timestamp}
    body = _answer(system, "/v1/predictions", asked, lambda reader: Prediction(reader.predict(user, item, timestamp)))
    print(body.decode() if as_json else f"{msgspec.json.decode(body, type=Prediction).rating:.2f}")


@expand("system", running_system)
@expand("query", query_options)
def export(
    file: Annotated[Path, typer.Argument(help="The file to write, ending in .parquet or .csv.")],
    system: System,
    query: Query,
) -> None:
    """Write every user's list to a file."""
    from recsys_stream.serving.export import export_lists
    from recsys_stream.serving.pages import lazy_reader
    from recsys_stream.storage.redis.connection import Store

    store = Store.connect(system.redis, system.namespace)
    reader = lazy_reader(system)
    with progress_bar() as progress:
        rows = export_lists(store, query, reader, file, progress)
    say(f"Wrote {rows:,} rows to {file}.")


def _answer(system: System, path: str, parameters: Mapping[str, Any], read: Callable[["Reader"], object]) -> bytes:
    """The reply to this HTTP call, from the running API or else from `read`."""
    if body := ask_running_api(system, path, parameters):
        return body
    from recsys_stream.serving.pages import lazy_reader

    return msgspec.json.encode(read(lazy_reader(system)()))


def _print_page(system: System, user: str | None, query: Query, *, explain: bool, as_json: bool) -> None:
    if user is None:
        body = ask_running_api(system, "/v1/trending", query.url_parameters())
    else:
        parameters = {"user": user, "explain": explain, **query.url_parameters()}
        body = ask_running_api(system, "/v1/recommendations", parameters)
    body = body or _read_page(system, user, query, explain=explain)
    _print(system, body, "Everybody" if user is None else f"User {user}", query.offset, as_json)


def _read_page(system: System, user: str | None, query: Query, *, explain: bool) -> bytes:
    from recsys_stream.serving.pages import lazy_reader, read_pages
    from recsys_stream.storage.redis.connection import READ_TIMEOUT, Store

    store = Store.connect(system.redis, system.namespace, READ_TIMEOUT)
    reader = lazy_reader(system)
    (body,) = read_pages(store, [user], query, reader)
    return msgspec.json.encode(reader().explain(user, query, body)) if explain else body


def _print(system: System, body: bytes, heading: str, offset: int, as_json: bool) -> None:
    if as_json:
        print(body.decode())
        return
    from rich.table import Table

    from recsys_stream.storage.redis.catalogue import titles_of
    from recsys_stream.storage.redis.connection import READ_TIMEOUT, Store

    store = Store.connect(system.redis, system.namespace, READ_TIMEOUT)
    listing = msgspec.json.decode(body, type=Listing)
    titles = titles_of(store, {item for entry in listing.items for item in (entry.item, *_causes(entry))})
    explained = any(entry.parts for entry in listing.items)
    table = Table("#", "Item", "Title", "Score", *(["Because of"] if explained else []), box=None)
    for place, entry in enumerate(listing.items, offset + 1):
        cells = [str(place), entry.item, titles.get(entry.item, ""), f"{entry.score:.2f}"]
        if entry.parts:
            cells.append(_reason(entry, entry.parts, titles))
        table.add_row(*map(printable, cells))
    say(f"{printable(heading)}: {listing.source} list, model {listing.model or 'not trained yet'}")
    console.print(table)
    if listing.reason:
        say(f"The list is short ({listing.reason}).")


def _reason(entry: Entry, parts: dict[str, float], titles: Mapping[str, str]) -> str:
    """What the entry is listed for, and by how much rules have moved its score."""
    causes = ["had it before" if item == entry.item else titles.get(item, item) for item in _causes(entry)]
    reason = "; ".join(causes) or _main_part(parts)
    rules = ", ".join(f"{name} {parts[name]:+.2f}" for name in RULE_PARTS if round(parts.get(name, 0), 2))
    return f"{reason} ({rules})" if rules else reason


def _causes(entry: Entry) -> list[str]:
    return [cause.item for cause in (entry.because or [])[:_CAUSES_SHOWN] if cause.contribution > 0]


def _main_part(parts: dict[str, float]) -> str:
    return max(parts, key=parts.__getitem__).replace("_", " ")


COMMANDS = {
    "recommend": recommend,
    "trending": trending,
    "similar": similar,
    "together": together,
    "predict": predict,
    "export": export,
}
