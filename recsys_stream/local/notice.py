"""How other commands find the system that runs on a data folder."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
from filelock import FileLock, Timeout

from recsys_stream.settings import System

_NOTICE = "running.json"
_LOCK = "server.lock"


@dataclass(frozen=True)
class Notice:
    system: System
    url: str
    pids: dict[str, int]


def post(notice: Notice) -> None:
    """Only its owner may read the file, as it may hold passwords."""
    path = notice.system.data_dir / _NOTICE
    partial = path.with_suffix(".partial")
    with open(partial, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(msgspec.json.encode(notice, enc_hook=str))
    partial.replace(path)


def withdraw(data_dir: Path) -> None:
    (data_dir / _NOTICE).unlink(missing_ok=True)


def find(data_dir: Path) -> Notice | None:
    """None unless `up` is running there now. A notice that a killed one left behind does not count."""
    try:
        posted = (data_dir / _NOTICE).read_bytes()
        with FileLock(data_dir / _LOCK, timeout=0):
            return None
    except FileNotFoundError:
        return None
    except Timeout:
        notice = msgspec.json.decode(posted, type=Notice, dec_hook=lambda kind, text: kind(text))
        return replace(notice, system=replace(notice.system, data_dir=data_dir))
