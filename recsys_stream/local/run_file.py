"""The run file, `running.json`, through which other commands find the system that `up` runs on a data folder.

`up` chooses ports and passwords as it starts, so a command that is given only `--data-dir` reads them here.
"""

import os
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout

from recsys_stream.local.server import LOCK_FILE
from recsys_stream.settings import System

_RUN_FILE = "running.json"


@dataclass(frozen=True)
class RunningSystem:
    """The content of the run file."""

    system: System
    """How to connect to Redis, the log and the model store."""
    url: str
    """The address of the HTTP API."""
    pids: dict[str, int]
    """The id of each child process, by its name, such as "worker"."""
    has_keys: bool = False
    """Whether the API asks for a key."""


def write_run_file(running: RunningSystem) -> None:
    """Write the run file atomically. Only its owner may read it, as it may hold passwords."""
    path = running.system.data_dir / _RUN_FILE
    partial = path.with_suffix(".partial")
    with open(partial, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(msgspec.json.encode(running, enc_hook=str))
    partial.replace(path)


def remove_run_file(data_dir: Path) -> None:
    """Delete the run file, if there is one."""
    (data_dir / _RUN_FILE).unlink(missing_ok=True)


def find_running_system(data_dir: Path) -> RunningSystem | None:
    """The system that `up` runs on this folder now, or None.

    A live `up` holds the folder's lock. If the lock is free, any run file was left behind by one that was killed.
    """
    try:
        content = (data_dir / _RUN_FILE).read_bytes()
        with FileLock(data_dir / LOCK_FILE, timeout=0):
            return None
    except FileNotFoundError:
        return None
    except Timeout:
        running = msgspec.json.decode(content, type=RunningSystem, dec_hook=lambda kind, text: kind(text))
        return replace(running, system=replace(running.system, data_dir=data_dir))
