"""Find the programs that the local servers need: on PATH if recent enough, or else fetch them once from conda-forge."""

import asyncio
import re
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import platformdirs
from filelock import FileLock

from recsys_stream.errors import ServiceError

Announce = Callable[[str], None]
"""Called with a sentence for the user before a slow first fetch."""


def quiet(message: str) -> None:
    """An `Announce` that prints nothing."""


@dataclass(frozen=True)
class Program:
    """An executable that is needed, and the conda-forge package to fetch where it is missing."""

    name: str
    oldest: tuple[int, ...]
    """The oldest version on PATH that will do."""
    version_pattern: str
    """Finds the version in the output of `--version`, with a group for each number."""
    package: str
    versions: str
    """The package's acceptable versions, in conda's notation."""
    folder: str = "bin"
    """Where the executable lies within the installed package."""
    needs_dependencies: bool = True


# WAITAOF, which makes an acknowledgement durable, came with Redis 7.2.
REDIS_SERVER = Program("redis-server", (7, 2), r"v=(\d+)\.(\d+)", "redis-server", ">=7.2,<9")
REDIS_CLI = Program("redis-cli", (7, 2), r"cli (\d+)\.(\d+)", "redis-server", ">=7.2,<9")
JAVA = Program("java", (17,), r"(?m)^(?:openjdk|java) (\d+)", "openjdk", ">=17,<22", "lib/jvm/bin")
# Maven's dependencies are a second Java of 500 MB.
MAVEN = Program("mvn", (3, 6, 3), r"Maven (\d+)\.(\d+)\.(\d+)", "maven", ">=3.6.3,<4", needs_dependencies=False)


def locate(program: Program, announce: Announce = quiet) -> Path:
    """The program's executable, fetched from conda-forge if PATH has none that will do."""
    found = shutil.which(program.name)
    if found and _version(found, program) >= program.oldest:
        return Path(found).absolute()

    def fetch(prefix: Path) -> None:
        announce(f"Fetching {program.package} from conda-forge into {prefix} (first run only)")
        _install(program, prefix)

    return cached(program.package, fetch) / program.folder / program.name


def cached(name: str, fill: Callable[[Path], None]) -> Path:
    """The folder `name` in the user's cache, which `fill` fills on first use. An interrupted fill starts again."""
    folder = platformdirs.user_cache_path("recsys-stream") / name
    # A marker rather than a rename, because conda packages record the path that they were installed to.
    complete = folder / ".complete"
    if complete.exists():
        return folder
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_name(f"{name}.lock")):
            if not complete.exists():
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                fill(folder)
                complete.touch()
    except OSError as error:
        raise ServiceError(f"cannot fill {folder}: {error}. Set XDG_CACHE_HOME to a writable folder.") from error
    return folder


def _version(executable: str, program: Program) -> tuple[int, ...]:
    """The version that an executable reports. Empty if it reports none, as macOS's stub for a missing Java does."""
    try:
        answer = subprocess.run([executable, "--version"], capture_output=True, text=True, errors="replace")
    except OSError:
        return ()
    match = re.search(program.version_pattern, answer.stdout)
    return tuple(map(int, match.groups())) if match else ()


def _install(program: Program, prefix: Path) -> None:
    import rattler  # Large, and needed on a first run only.

    async def solve_and_install() -> None:
        wanted = [f"{program.package} {program.versions}"]
        records = await rattler.solve(["conda-forge"], wanted, virtual_packages=rattler.VirtualPackage.detect())
        if not program.needs_dependencies:
            records = [record for record in records if record.name.normalized == program.package]
        await rattler.install(records, prefix, show_progress=False)

    try:
        asyncio.run(solve_and_install())
    except Exception as error:  # rattler's errors share no base class.
        oldest = ".".join(map(str, program.oldest))
        raise ServiceError(
            f"cannot fetch {program.package} from conda-forge: {error}\n"
            f"Check the network, or put {program.name} {oldest} or newer on PATH."
        ) from error
