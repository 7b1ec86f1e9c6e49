"""Atomic writes to Redis, with optimistic concurrency control.

A writer reads without a lock, computes, and collects its writes in a `Commit`, with guards that state what it read. The
script `commit.lua` checks all guards and then makes all writes, or makes none. The log's offsets are among both, which
is why each event takes effect exactly once.

The journal is the Redis Stream to which each change of shared state adds an entry (see `state_cache`). A position is
the id of one of its entries. Each shard has its own journal, and a system's position lists the position of each.

A commit has a part for each shard that it writes to. The parts are sent together, and each is atomic by itself, so one
may be written while another is not.
"""

import hashlib
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from importlib.resources import files
from typing import Any, NamedTuple

from redis.exceptions import NoScriptError

from recsys_stream.storage.redis.connection import Store, Word, exchange_each

_SCRIPT = files(__package__).joinpath("commit.lua").read_bytes()
NOT_DURABLE = b"#!lua\nredis.set_repl(redis.REPL_REPLICA)\n"
"""The start of a script whose writes reach the replicas, but not the append-only file."""
_SCRIPTS = {True: _SCRIPT, False: NOT_DURABLE + _SCRIPT.removeprefix(b"#!lua\n")}
"""By `Commit.is_durable`."""
_SHAS = {script: hashlib.sha1(script, usedforsecurity=False).hexdigest() for script in _SCRIPTS.values()}
_WORDS_PER_COMMAND = 4000
"""Lua passes at most 8,000 arguments to one call. The number is even, so that no field is parted from its value."""


class ConflictError(Exception):
    """Another process changed what this commit had read, so nothing was written. Read again and repeat."""


class OutOfStepError(Exception):
    """The stored offsets are not where this batch starts. Consume again from the stored ones."""


class Committed(NamedTuple):
    """The result of one shard's part of a commit, which was written."""

    position: bytes
    """The position of the shard's journal after the commit."""
    undisturbed: bool
    """Whether no other process added to that journal between the read and the commit."""


class _Guard(NamedTuple):
    """A condition of a commit."""

    words: list[Word]
    """The expected reply, and then the read command that must give it."""
    error: type[Exception]
    """What to raise if the reply is another."""


@dataclass
class Commit:
    """Collects guards and writes for one call of `commit.lua`. Sending it twice changes nothing more.

    A commit is itself the part for its `store`. `on`, `of` and `everywhere` give the parts for other shards, which are
    commits too, and are sent with it.

    Histories and lists are large, and Lua would copy and hash every byte of them. So they bypass the script, and a key
    called the latch makes their write depend on its success. One transaction runs three commands:

        SET latch
        the script                  if it succeeds, it deletes the latch and the old histories and lists
        MSETNX latch, new values    writes nothing if any of its keys exists, as the latch does after a failure

    Without the latch a full batch takes about 14% more CPU time, mostly in Redis (`benchmarks.devices`).
    """

    store: Store
    entry: dict[str, bytes] = field(default_factory=dict)
    """The fields of the entry to add to the journal. With none, no entry is added."""
    is_durable: bool = True
    """Without it, a Redis that restarts has the earlier values again. That is for what can be computed anew."""
    _guards: list[_Guard] = field(default_factory=list)
    _versions: list[Word] = field(default_factory=list)
    _commands: list[Sequence[Word]] = field(default_factory=list)
    _keys: list[str] = field(default_factory=list)
    _values: list[bytes] = field(default_factory=list)
    _others: dict[int, "Commit"] = field(default_factory=dict)
    _skipped: Collection[int] = ()

    def on(self, shard: Store) -> "Commit":
        """The part of this commit that goes to this shard."""
        if shard.number == self.store.number:
            return self
        if shard.number not in self._others:
            self._others[shard.number] = Commit(shard, is_durable=self.is_durable)
        return self._others[shard.number]

    def of(self, user: str) -> "Commit":
        """The part of this commit that goes to this user's shard."""
        return self.on(self.store.shard_of(user))

    def everywhere(self) -> list["Commit"]:
        """The part for each shard, for writing state of which each has a copy."""
        return [self.on(shard) for shard in self.store.shards]

    def skip(self, shards: Collection[int]) -> None:
        """Leave out the parts for the shards with these numbers, which already have what this commit does."""
        self._skipped = shards

    def expect(self, reply: Word, *command: Word, otherwise: type[Exception] = ConflictError) -> None:
        """Add a guard: write only if the read command gives this reply. Nil counts as empty text."""
        self._guards.append(_Guard(words=[reply, *command], error=otherwise))

    def expect_versions(self, keys: Sequence[str], headers: Sequence[bytes]) -> None:
        """Write only if each history still starts with this header, which changes at every write."""
        self._versions += interleave(keys, headers)

    def advance(self, partition: str, start: int, end: int) -> None:
        """Move a partition's offset from `start`, where it must be, to `end`, in every shard."""
        for part in self.everywhere():
            part.expect(start, "HGET", part.store.keys.offsets, partition, otherwise=OutOfStepError)
            part.add("HSET", part.store.keys.offsets, partition, end)

    def count(self, name: str, amount: int) -> None:
        """Add to one of the system's counts."""
        if amount:
            self.add("HINCRBY", self.store.keys.counts, name, amount)

    def mark(self, name: str, value: int) -> None:
        """Give one of the counts that say how far a shard has come (`shards.MARKS`) this value, in every shard."""
        for part in self.everywhere():
            part.add("HSET", part.store.keys.counts, name, value)

    def add(self, *command: Word) -> None:
        """Add one write command. Commands run in the order in which they are added."""
        self._commands.append(command)

    def add_many(self, command: Sequence[Word], words: Sequence[Word]) -> None:
        """Add a variadic command, such as DEL or HSET, over any number of single or paired arguments."""
        self._commands += _split_command(command, words)

    def put(self, keys: Iterable[str], values: Iterable[bytes]) -> None:
        """Set large string values, after all other writes. They bypass the script, as the class describes."""
        if not self.is_durable:
            self.add_many(["MSET"], interleave(list(keys), list(values)))  # Only a script can skip that file.
            return
        self._keys += keys
        self._values += values

    def send(self, position: bytes, meanwhile: Callable[[], object] | None = None) -> dict[int, Committed]:
        """Write each part, provided that all which was read at this position of the system still holds for its shard.

        Returns the results by shard number. A part that fails writes nothing. Once all parts have been tried, this
        raises the first failed guard's error, or `ConflictError`. `meanwhile` runs while Redis works.
        """
        script = _SCRIPTS[self.is_durable]
        positions = split_position(position)
        parts = self._parts()
        arguments = [part._script_arguments(positions[part.store.number]) for part in parts]
        requests = [
            (part.store, part._transaction(["EVALSHA", _SHAS[script], *words]))
            for part, words in zip(parts, arguments, strict=True)
        ]
        replies = list(map(Commit._script_reply, parts, exchange_each(requests, meanwhile)))
        for n, part in enumerate(parts):
            if isinstance(replies[n], NoScriptError):
                replies[n] = part._script_reply(
                    part.store.exchange(*part._transaction(["EVAL", script, *arguments[n]]))
                )
        return {part.store.number: part._result(reply) for part, reply in zip(parts, replies, strict=True)}

    def send_unchecked(self) -> None:
        """Run the commands with no guards and no transaction: for a restore, which is the only writer."""
        for part in self._parts():
            if part._commands:
                part.store.exchange(*part._commands)

    def _parts(self) -> list["Commit"]:
        """The parts to send: all that have something to check or to write, and are not skipped."""
        parts = [self, *self._others.values()]
        return [part for part in parts if part._has_content() and part.store.number not in self._skipped]

    def _has_content(self) -> bool:
        return bool(self.entry or self._guards or self._versions or self._commands or self._keys)

    def _script_reply(self, reply: Any) -> Any:
        """The script's reply or error, out of the reply to a `_transaction`."""
        if isinstance(reply, Exception) or not self._keys:
            return reply
        _, of_script, _ = reply
        return of_script

    def _result(self, reply: Any) -> Committed:
        """What the script's reply says of this part. Raises if the part was not written."""
        if isinstance(reply, Exception):
            raise reply
        outcome, *details = reply
        if outcome == b"done":
            new_position, undisturbed = details
            return Committed(position=new_position, undisturbed=bool(undisturbed))
        if outcome == b"guard":
            (failed,) = details
            raise self._guards[failed].error
        raise ConflictError

    def _script_arguments(self, position: bytes) -> list[Word]:
        """The number of keys, KEYS and ARGV, in the layout that `commit.lua` describes."""
        keys = self.store.keys
        script_keys = [keys.position, keys.journal, keys.before, keys.absent]
        guards = [guard.words for guard in self._guards]
        entries = [interleave(list(self.entry), list(self.entry.values()))] if self.entry else []
        deletions = _split_command(["DEL"], [*self._keys, keys.latch]) if self._keys else []
        words: list[Word] = [len(script_keys), *script_keys, position]
        for section in (guards, [self._versions], self._commands, entries, deletions):
            words.append(len(section))
            for part in section:
                words.append(len(part))
                words += part
        return words

    def _transaction(self, script: list[Word]) -> list[list[Word]]:
        """The commands that run the script between setting the latch and writing the large values, if there are any."""
        if not self._keys:
            return [script]
        latch = self.store.keys.latch
        set_values: list[Word] = ["MSETNX", latch, b"", *interleave(self._keys, self._values)]
        return [["MULTI"], ["SET", latch, b""], script, set_values, ["EXEC"]]


def split_position(position: bytes) -> list[bytes]:
    """A system's position as the position of each shard's journal."""
    return position.split(b" ")


def join_positions(positions: Iterable[bytes]) -> bytes:
    """The reverse of `split_position`. With one shard, the system's position is that of its journal."""
    return b" ".join(positions)


def _split_command(command: Sequence[Word], words: Sequence[Word]) -> list[Sequence[Word]]:
    """One variadic command as several, each short enough for Lua."""
    return [[*command, *words[at : at + _WORDS_PER_COMMAND]] for at in range(0, len(words), _WORDS_PER_COMMAND)]


def interleave(firsts: Sequence[Word], seconds: Sequence[Word]) -> list[Word]:
    """`[firsts[0], seconds[0], firsts[1], …]`, which is how Redis's commands take pairs."""
    words: list[Word] = [b""] * (2 * len(firsts))
    words[::2] = firsts
    words[1::2] = seconds
    return words
