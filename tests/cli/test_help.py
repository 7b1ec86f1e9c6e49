"""Help is where a mismatch between Typer and Click shows first."""

import pytest

from recsys_stream.cli import build


def command_paths(command, path=()):
    yield path
    for name, child in getattr(command, "commands", {}).items():
        yield from command_paths(child, (*path, name))


def test_every_command_prints_its_help(capsys):
    group = build()
    for path in command_paths(group):
        with pytest.raises(SystemExit) as exited:
            group([*path, "--help"], prog_name="recsys-stream")
        assert exited.value.code == 0
        assert "Usage" in capsys.readouterr().out
