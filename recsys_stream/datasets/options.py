"""How to read a file, where the defaults do not fit. This module imports nothing heavy."""

from dataclasses import dataclass


@dataclass(frozen=True)
class FileOptions:
    event_type: str | None = None
    skip_bad_rows: bool = False
