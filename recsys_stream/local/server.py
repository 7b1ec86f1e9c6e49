"""What a local Redis and a local Kafka share: a loopback port, a folder of their own, and a wait until ready."""

import errno
import random
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from recsys_stream.errors import ServiceError
from recsys_stream.local.process import Child

LOOPBACK = "127.0.0.1"
LOCK_FILE = "server.lock"
"""The file in a data folder that is locked for as long as a server runs on that folder."""

# Below the ports that the system hands to outgoing connections, one of which could take ours before the server does.
_ANY_PORTS = range(20_000, 32_000)
_POLL_SECONDS = 0.02
_RELEASE_SECONDS = 1.0  # A server that has just been killed holds its port a moment longer.
_START_SECONDS = 600.0  # Loading a large data folder takes minutes.
_CAUSE_LINES = 10


def claim_port(port: int, name: str, option: str) -> int:
    """Check that a server can listen on `port`, and return it. For 0, return any free port.

    Errors call the server `name`, and say to choose another port with the command-line `option`.
    """
    deadline = time.monotonic() + _RELEASE_SECONDS
    while True:
        candidate = port or random.SystemRandom().choice(_ANY_PORTS)
        try:
            with socket.create_server((LOOPBACK, candidate)) as listener:
                return int(listener.getsockname()[1])
        except (OSError, OverflowError) as error:
            if getattr(error, "errno", None) != errno.EADDRINUSE:
                raise ServiceError(f"{name} cannot use port {port}: {error}. Choose another with {option}.") from error
            if time.monotonic() > deadline:
                raise ServiceError(
                    f"{name} cannot start: port {port} is in use. "
                    f"Stop the program that holds it, or choose another port with {option}."
                ) from error
        time.sleep(_POLL_SECONDS)


@contextmanager
def sole_use(folder: Path, name: str) -> Iterator[Path]:
    """Create and lock a server's folder, as two servers on the same files would ruin them."""
    lock = FileLock(folder / LOCK_FILE, thread_local=False)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire(blocking=False)
    except Timeout:
        raise ServiceError(f"{name} already runs on {folder}. Stop it, or choose another --data-dir.") from None
    except OSError as error:
        raise ServiceError(f"{name} cannot write to {folder}: {error.strerror}. Choose another --data-dir.") from error
    try:
        yield folder.resolve()
    finally:
        lock.release()


def cause_in(log: Path) -> str:
    """A log's last lines, to show as the cause under an error message: indented, and without Java's stack frames."""
    lines = [line for line in log.read_text(errors="replace").splitlines() if line.strip() and line[0] != "\t"]
    distinct = list(dict.fromkeys(lines))
    return "\n".join(f"  {line}" for line in distinct[-_CAUSE_LINES:])


@dataclass(eq=False, kw_only=True)
class Server(Child):
    """A child that listens on `port`, and is ready once it has written `ready_line` to its log.

    Its own log is the evidence because an answer on the port could come from somebody else's server.
    """

    name: str
    port: int
    port_option: str
    """The command-line option that sets the port, for error messages."""
    ready_line: str
    log: Path

    def start(self) -> None:
        """Start on the same port and data as before, and return when it is ready."""
        if self.alive():
            return
        claim_port(self.port, self.name, self.port_option)
        if self.log.exists():
            self.log.replace(self.log.with_suffix(".previous.log"))
        try:
            super().start()
            self._wait_until_ready()
        except BaseException:
            self.kill()
            raise

    def _wait_until_ready(self) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while self.wait(_POLL_SECONDS) is None:
            if self.ready_line.encode() in self.log.read_bytes():
                return
            if time.monotonic() > deadline:
                raise self._failure(f"was not ready after {_START_SECONDS:.0f} s")
        raise self._failure(f"exited with code {self.exit_code()} while starting")

    def _failure(self, what: str) -> ServiceError:
        return ServiceError(f"{self.name} {what}. From {self.log}:\n{cause_in(self.log)}")
