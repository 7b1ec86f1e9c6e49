"""Commands that read from the running system."""

from typing import Annotated

import msgspec
import typer

from recsys_stream.cli.options import expand, running_system
from recsys_stream.cli.terminal import console, printable, say
from recsys_stream.schema.limits import MAX_K, MAX_OFFSET
from recsys_stream.settings import System


@expand("system", running_system)
def recommend(
    user: Annotated[str, typer.Argument(help="The user's id.")],
    system: System,
    k: Annotated[int, typer.Option("-k", "--k", min=1, max=MAX_K, help="How many items.")] = 10,
    offset: Annotated[int, typer.Option(min=0, max=MAX_OFFSET, help="How many to skip.")] = 0,
    category: Annotated[list[str] | None, typer.Option(help="Only items in this category. May be repeated.")] = None,
    exclude: Annotated[list[str] | None, typer.Option(help="An item to leave out. May be repeated.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print the HTTP call's body.")] = False,
) -> None:
    """Print a user's list."""
    from rich.table import Table

    from recsys_stream.schema.event import check_id
    from recsys_stream.store.connection import READ_TIMEOUT, Store
    from recsys_stream.store.reads import Page, ran_out

    store = Store.connect(system.redis, system.namespace, READ_TIMEOUT)
    page = Page(check_id(user, "user"), k, offset, category or (), exclude or ())
    body = store.redis.execute_command(*page.command(store.keys))
    if ran_out(body):
        from recsys_stream.serving.reader import Reader

        body = Reader(system).recommend(page)
    if as_json:
        print(body.decode())
        return
    reply, table = msgspec.json.decode(body), Table("#", "Item", "Title", "Score", box=None)
    ids = [entry["item"] for entry in reply["items"]]
    for place, title in enumerate(store.redis.hmget(store.keys.titles, ids) if ids else ()):
        cells = str(offset + place + 1), ids[place], (title or b"").decode(), f"{reply['items'][place]['score']:.2f}"
        table.add_row(*map(printable, cells))
    say(f"User {printable(user)}: {reply['source']} list, model {reply['model'] or 'not trained yet'}")
    console.print(table)
    if "reason" in reply:
        say(f"The list is short: {reply['reason']}.")


COMMANDS = {"recommend": recommend}
