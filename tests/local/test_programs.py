import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from recsys_stream.errors import ServiceError
from recsys_stream.local.programs import JAVA, MAVEN, REDIS_SERVER, cached, locate


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def on_path(tmp_path, monkeypatch):
    def put(program, version_line):
        script = tmp_path / program.name
        script.write_text(f"#!/bin/sh\necho '{version_line}'\n")
        script.chmod(0o755)
        return script

    monkeypatch.setenv("PATH", str(tmp_path))
    return put


@pytest.mark.parametrize(
    ("program", "version_line"),
    [
        (REDIS_SERVER, "Redis server v=7.2.0 sha=00000000:0 malloc=libc bits=64"),
        (REDIS_SERVER, "Redis server v=10.0.1 sha=00000000:0 malloc=libc bits=64"),
        (JAVA, "openjdk 17.0.15 2025-04-15"),
        (JAVA, "java 25 2025-09-16 LTS"),
        (MAVEN, "\x1b[1mApache Maven 3.8.7\x1b[m"),
    ],
)
def test_recent_program_on_path_is_used(on_path, program, version_line):
    script = on_path(program, version_line)
    assert locate(program) == script


@pytest.mark.parametrize(
    ("program", "version_line"),
    [
        (REDIS_SERVER, "Redis server v=7.0.15 sha=00000000:0 malloc=libc bits=64"),
        (JAVA, "openjdk 11.0.2 2019-01-15"),
        (JAVA, "Unable to locate a Java Runtime."),
    ],
)
def test_unfit_program_on_path_gives_way_to_the_cache(on_path, program, version_line):
    on_path(program, version_line)
    prefix = cached(program.package, lambda folder: None)
    assert locate(program).is_relative_to(prefix)


def test_interrupted_fetch_starts_afresh():
    def interrupted(folder):
        (folder / "half").touch()
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        cached("program", interrupted)
    folder = cached("program", lambda folder: (folder / "whole").touch())
    assert (folder / "whole").exists()
    assert not (folder / "half").exists()


def test_simultaneous_callers_share_one_complete_fetch():
    fetches = []

    def fetch(folder):
        fetches.append(folder)
        time.sleep(0.1)
        (folder / "whole").touch()

    with ThreadPoolExecutor(3) as pool:
        assert all(pool.map(lambda _: (cached("program", fetch) / "whole").exists(), range(3)))
    assert len(fetches) == 1


def test_unusable_cache_says_how_to_move_it(tmp_path):
    (tmp_path / "cache").touch()
    with pytest.raises(ServiceError, match="XDG_CACHE_HOME"):
        cached("program", lambda folder: None)
