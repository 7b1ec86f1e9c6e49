"""Child processes that stop when told to and never outlive their parent.

Each child gets a guard: a tiny shell process that kills the child's process group as soon as the parent is gone.
"""

import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from recsys_stream.errors import ServiceError

# Only the parent holds the other end of this script's input, so `read` returns when the parent dies, however it dies.
# Unlike PR_SET_PDEATHSIG, a pipe works on macOS too, and belongs to the process rather than to the starting thread.
_GUARD_SCRIPT = 'read _; kill -s KILL -- "-$1"'


@dataclass(eq=False)
class Child:
    """A command in its own process group, so that Ctrl-C reaches only the parent, which stops its children in order.

    `env` adds to the parent's environment. Output is appended to `log`, or shares the parent's if there is none.
    `grace` is the seconds between SIGTERM and SIGKILL. As a context manager it starts and stops the command.
    """

    command: Sequence[str | Path]
    env: Mapping[str, str] = field(default_factory=dict)
    log: Path | None = None
    cwd: Path | None = None
    niceness: int = 0
    grace: float = 10.0
    _process: subprocess.Popen[bytes] | None = field(default=None, init=False, repr=False)
    _guard: subprocess.Popen[bytes] | None = field(default=None, init=False, repr=False)

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def pid(self) -> int:
        """The process id of the latest start."""
        return self._started().pid

    def start(self) -> None:
        """Start the command, unless it is running."""
        if self.alive():
            return
        self._process = self._spawn()
        self._guard = subprocess.Popen(
            ["/bin/sh", "-c", _GUARD_SCRIPT, "guard", str(self.pid)],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=0,
        )

    def alive(self) -> bool:
        """Whether it has been started and has not exited."""
        return self._process is not None and self.exit_code() is None

    def exit_code(self) -> int | None:
        """None while it runs; minus the signal's number if a signal ended it."""
        return self.wait(0)

    def wait(self, timeout: float | None = None) -> int | None:
        """The exit code, or None if it still runs after `timeout` seconds."""
        try:
            code = self._started().wait(timeout)
        except subprocess.TimeoutExpired:
            return None
        guard = self._guard
        self._guard = None
        if guard:
            guard.communicate()  # Closing its input makes the guard kill whatever the child left behind.
        return code

    def stop(self) -> None:
        """Send SIGTERM, and kill it if it outlasts `grace` or if the wait is interrupted."""
        try:
            if self.alive():
                self._started().terminate()
                self.wait(self.grace)
        finally:
            self.kill()

    def kill(self) -> None:
        """End it at once, with the processes that it started."""
        if self.alive():
            with suppress(ProcessLookupError, PermissionError):  # It has just exited; macOS then refuses.
                os.killpg(self.pid, signal.SIGKILL)
            self.wait()

    def restart(self) -> None:
        """Stop it, and start the same command again."""
        self.stop()
        self.start()

    def _spawn(self) -> subprocess.Popen[bytes]:
        nice = ["nice", "-n", str(self.niceness)] if self.niceness else []
        try:
            with self.log.open("ab") if self.log else nullcontext() as output:
                return subprocess.Popen(
                    [*nice, *self.command],
                    env={**os.environ, **self.env},
                    cwd=self.cwd,
                    stdin=subprocess.DEVNULL,
                    stdout=output,
                    stderr=output,
                    # Not a session: Linux shares the processor equally among sessions, whatever their niceness.
                    process_group=0,
                )
        except OSError as error:
            raise ServiceError(f"cannot start {self.command[0]}: {error}") from error

    def _started(self) -> subprocess.Popen[bytes]:
        if self._process is None:
            raise ServiceError(f"{self.command[0]} has not been started")
        return self._process
