"""The manual's reference page, written from the code: `python -m recsys_stream.cli.reference > docs/reference.md`."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import msgspec

from recsys_stream.cli import build
from recsys_stream.params import Params

_OPTIONS_HEAD = "| Option | Default | Meaning |\n|---|---|---|"


def reference() -> str:
    commands = dict(_commands(build(), "recsys-stream"))
    groups = _shared_groups(commands)
    parts = [
        "# Reference",
        "This page is generated from the code. Every option is also an environment variable: `--data-dir` is\n"
        "`RECSYS_DATA_DIR`. Pass passwords and keys that way, as other users of a machine can read a command line.",
        "## Commands",
        *(part for name, command in commands.items() for part in _command(name, command, groups)),
        "## Shared options",
        *(part for title, options in groups.items() for part in (f"### {title}", _table(list(options.values())))),
        "## Model parameters",
        "These go in the TOML file that `--settings` names, as in `taste.factors = 32`, or into `Params` in Python.",
        "\n".join(["| Parameter | Default | Meaning |\n|---|---|---|", *_parameters(Params(), "")]),
    ]
    return "\n\n".join(parts) + "\n"


def _commands(group: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from _commands(command, f"{prefix} {name}")
        else:
            yield f"{prefix} {name}", command


def _shared_groups(commands: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """The options in each panel of `--help` that several commands have."""
    uses = Counter(panel for c in commands.values() for panel in {p.rich_help_panel for p in c.params})
    groups: dict[str, dict[str, Any]] = {}
    for option in (option for command in commands.values() for option in command.params):
        if option.rich_help_panel and uses[option.rich_help_panel] > 1:
            groups.setdefault(option.rich_help_panel, {})[option.name] = option
    return groups


def _command(name: str, command: Any, groups: dict[str, dict[str, Any]]) -> Iterator[str]:
    yield f"### {name}"
    yield " ".join(command.help.split())
    if own := [option for option in command.params if option.rich_help_panel not in groups]:
        yield _table(own)
    if titles := [title for title in groups if any(option.rich_help_panel == title for option in command.params)]:
        yield "Also: " + ", ".join(f"[{t.lower()}](#{t.lower().replace(' ', '-')})" for t in titles) + "."


def _table(options: list[Any]) -> str:
    def row(option: Any) -> str:
        is_argument = option.param_type_name == "argument"
        names = [option.name.upper()] if is_argument else option.opts + option.secondary_opts
        return _row(", ".join(f"`{name}`" for name in names), option.default or None, option.help)

    return "\n".join([_OPTIONS_HEAD, *map(row, options)])


def _parameters(params: Any, prefix: str) -> Iterator[str]:
    (_,), schemas = msgspec.json.schema_components([type(params)])
    for name, schema in schemas[type(params).__name__]["properties"].items():
        value = getattr(params, name)
        if isinstance(value, msgspec.Struct):
            yield from _parameters(value, f"{prefix}{name}.")
        else:
            yield _row(f"`{prefix}{name}`", value, schema.get("description"))


def _row(name: str, default: object, meaning: str | None) -> str:
    shown = "" if default is None else f"`{str(default).lower() if isinstance(default, bool) else default}`"
    return "| " + " | ".join((name, shown, (meaning or "").replace("|", r"\|"))) + " |"


if __name__ == "__main__":
    print(reference(), end="")
