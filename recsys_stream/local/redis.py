"""Run a real Redis on loopback that keeps its data in a folder. `up` does so unless it is given `--redis`."""

import stat
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from recsys_stream.errors import ServiceError
from recsys_stream.local.programs import REDIS_SERVER, Announce, locate, quiet
from recsys_stream.local.server import LOOPBACK, Server, claim_port, sole_use

_PORT_OPTION = "--redis-port"
_ACL_FILE = "users.acl"
_SETTINGS = {
    "bind": LOOPBACK,
    "maxmemory-policy": "noeviction",
    "appendonly": "yes",
    "save": "",  # The append-only file has everything, so periodic dumps would only cost forks.
    "rdbcompression": "no",  # Compressing is most of the work of rewriting that file.
    "locale-collate": "C",  # Otherwise Redis refuses to start under a locale that is not installed.
}


def make_private(folder: Path) -> None:
    """Create the folder if need be, and shut out everybody but its owner."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        folder.chmod(stat.S_IRWXU)
    except OSError as error:
        raise ServiceError(f"cannot make {folder} private: {error.strerror}. Run as its owner.") from error


class LocalRedis(Server):
    """The process of a Redis server on this machine."""

    @property
    def url(self) -> str:
        """Its URL, with no login."""
        return f"redis://{LOOPBACK}:{self.port}/0"


@contextmanager
def running_redis(
    folder: Path,
    port: int = 0,
    announce: Announce = quiet,
    fsync: Literal["everysec", "always"] = "everysec",
    access_list: str | None = None,
) -> Iterator[LocalRedis]:
    """Run Redis on `folder`, with all that it held before loaded. Port 0 picks a free one.

    `access_list` is the text of an ACL file. With one, only the folder's owner may read Redis's files.
    WAITAOF does not hasten an fsync: under "everysec" it waits up to a second for the next one.
    """
    with sole_use(folder, "Redis") as folder:
        executable = locate(REDIS_SERVER, announce)
        port = claim_port(port, "Redis", _PORT_OPTION)
        settings = {**_SETTINGS, "port": str(port), "appendfsync": fsync}
        if access_list:
            # In a file, as anybody can read a command line.
            make_private(folder)
            (folder / _ACL_FILE).write_text(access_list)
            settings["aclfile"] = _ACL_FILE
        arguments = [word for name, value in settings.items() for word in (f"--{name}", value)]
        with LocalRedis(
            [executable, *arguments],
            name="Redis",
            port=port,
            port_option=_PORT_OPTION,
            ready_line="Ready to accept connections",
            cwd=folder,
            log=folder / "redis.log",
        ) as server:
            yield server
