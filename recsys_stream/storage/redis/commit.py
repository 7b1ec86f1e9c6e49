"""Writing to Redis: everything at once, or nothing."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from typing import Any

from redis.exceptions import NoScriptError

from recsys_stream.storage.redis.connection import Store, Word

_SCRIPT = files(__package__).joinpath("commit.lua").read_bytes()
_SHA = hashlib.sha1(_SCRIPT, usedforsecurity=False).hexdigest()
_WORDS_PER_COMMAND = 4000  # Lua passes at most 8,000 arguments to one call


class ConflictError(Exception):
    """Somebody else wrote first. Read again and repeat."""


class OutOfStepError(Exception):
    """The stored offsets are not where this batch starts. Consume again from the stored ones."""


@dataclass(frozen=True)
class Committed:
    position: bytes
    undisturbed: bool
    """Nobody else added to the journal since the read."""


@dataclass
class Commit:
    """Collects checks and writes for one call of `commit.lua`. Sending it twice changes nothing more.

    Lua would copy and hash every byte of a history or a list. So these go past it, in an MSETNX of the same
    transaction. That writes nothing while one of its keys exists, and among them is the latch, which is set before
    the script, and which the script deletes, with the old values, only if it has succeeded.

    Without the latch a full batch takes about 9% more CPU time, mostly in Redis (`benchmarks.devices`).
    """

    store: Store
    entry: dict[str, bytes] = field(default_factory=dict)
    """What the journal is told, if anything."""
    meanwhile: Callable[[], object] | None = None
    """Called once all is sent, while Redis writes."""
    _guards: list[tuple[type[Exception], list[Word]]] = field(default_factory=list)
    _versions: list[Word] = field(default_factory=list)
    _commands: list[Sequence[Word]] = field(default_factory=list)
    _keys: list[str] = field(default_factory=list)
    _values: list[bytes] = field(default_factory=list)

    def expect(self, reply: Word, *command: Word, otherwise: type[Exception] = ConflictError) -> None:
        """Go ahead only if the read command gives this reply. Nil counts as empty text."""
        self._guards.append((otherwise, [reply, *command]))

    def expect_versions(self, keys: Sequence[str], headers: Sequence[bytes]) -> None:
        self._versions += interleave(keys, headers)

    def advance(self, partition: str, start: int, end: int) -> None:
        """Move a partition's offset from `start`, where it must be, to `end`."""
        self.expect(start, "HGET", self.store.keys.offsets, partition, otherwise=OutOfStepError)
        self.add("HSET", self.store.keys.offsets, partition, end)

    def count(self, name: str, amount: int) -> None:
        if amount:
            self.add("HINCRBY", self.store.keys.counts, name, amount)

    def set_count(self, name: str, value: int) -> None:
        """Give one of the system's counts this value."""
        self.add("HSET", self.store.keys.counts, name, value)

    def add(self, *command: Word) -> None:
        self._commands.append(command)

    def add_many(self, command: Sequence[Word], words: Sequence[Word]) -> None:
        """A variadic command over any number of single or paired words."""
        self._commands += _pieces(command, words)

    def put(self, keys: Iterable[str], values: Iterable[bytes]) -> None:
        """Set strings, after all other writes."""
        self._keys += keys
        self._values += values

    def send(self, position: bytes) -> Committed:
        """Write, provided that all which was read at this journal position still holds."""
        keys = self.store.keys
        words: list[Word] = [3, keys.position, keys.journal, keys.before, position]
        entries = [interleave(list(self.entry), list(self.entry.values()))] if self.entry else []
        clearing = _pieces(["DEL"], [*self._keys, keys.latch])
        for section in ([guard for _, guard in self._guards], [self._versions], self._commands, entries, clearing):
            words.append(len(section))
            for part in section:
                words.append(len(part))
                words += part
        try:
            reply = self._transact(["EVALSHA", _SHA, *words])
        except NoScriptError:
            reply = self._transact(["EVAL", _SCRIPT, *words])
        if reply[0] == b"done":
            return Committed(reply[1], bool(reply[2]))
        raise self._guards[reply[1]][0] if reply[0] == b"guard" else ConflictError

    def send_unchecked(self) -> None:
        """Just run the writes: for a restore, when there is no journal and so no other writer."""
        if self._commands:
            self.store.exchange(*self._commands)

    def _transact(self, script: list[Word]) -> Any:
        latch = self.store.keys.latch, b""
        strings = ["MSETNX", *latch, *interleave(self._keys, self._values)]
        _, reply, _ = self.store.exchange(
            ["MULTI"], ["SET", *latch], script, strings, ["EXEC"], meanwhile=self.meanwhile
        )
        if isinstance(reply, Exception):
            raise reply
        return reply


def _pieces(command: Sequence[Word], words: Sequence[Word]) -> list[Sequence[Word]]:
    return [[*command, *words[at : at + _WORDS_PER_COMMAND]] for at in range(0, len(words), _WORDS_PER_COMMAND)]


def interleave(firsts: Sequence[Word], seconds: Sequence[Word]) -> list[Word]:
    words: list[Word] = [b""] * (2 * len(firsts))
    words[::2] = firsts
    words[1::2] = seconds
    return words
