"""Commands that report on the running system."""

from recsys_stream.cli.options import Command

COMMANDS: dict[str, Command] = {}
