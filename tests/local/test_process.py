import os
import select
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from recsys_stream.errors import ServiceError
from recsys_stream.local.process import Child


@pytest.fixture
def pipe(tmp_path):
    """A named pipe, whose reader sees the end only once every process that writes to it is gone."""
    os.mkfifo(tmp_path / "pipe")
    return tmp_path / "pipe"


def writers_are_gone(reader):
    return bool(select.select([reader], [], [], 10)[0]) and reader.read() == b""


def test_output_goes_to_the_log_and_the_environment_is_added_to(tmp_path, monkeypatch):
    monkeypatch.setenv("INHERITED", "old")
    script = "echo $INHERITED; echo $ADDED >&2; exit 3"
    with Child(["sh", "-c", script], env={"ADDED": "new"}, log=tmp_path / "log") as child:
        assert child.wait() == 3
    assert (tmp_path / "log").read_text() == "old\nnew\n"


def test_output_is_shared_with_the_parent_without_a_log(capfd):
    with Child(["echo", "hello"]) as child:
        child.wait()
    assert capfd.readouterr().out == "hello\n"


def test_stop_asks_first():
    with Child(["sleep", "60"]) as child:
        assert child.alive()
        assert child.exit_code() is None
    assert child.exit_code() == -signal.SIGTERM


def test_stop_kills_a_child_that_ignores_the_request(pipe):
    with Child(["sh", "-c", 'trap "" TERM; exec sleep 60 > "$0"', pipe], grace=0.1) as child:
        pipe.open("rb").close()
    assert child.exit_code() == -signal.SIGKILL


def test_restart_gives_a_new_process():
    with Child(["sleep", "60"]) as child:
        first = child.pid
        child.restart()
        assert child.alive()
        assert child.pid != first


def test_child_is_out_of_reach_of_the_terminal():
    with Child(["sleep", "60"]) as child:
        assert (os.getpgid(child.pid), os.getsid(child.pid)) == (child.pid, os.getsid(0))


def test_niceness_lowers_the_priority(capfd):
    with Child([sys.executable, "-c", "import os; print(os.nice(0))"], niceness=5) as child:
        child.wait()
    assert int(capfd.readouterr().out) == min(os.nice(0) + 5, 19)


def test_child_outlives_the_thread_that_started_it():
    child = Child(["sleep", "60"])
    with ThreadPoolExecutor(1) as pool:
        pool.submit(child.start).result()
    assert child.wait(0.2) is None
    child.kill()


def test_what_a_child_leaves_behind_ends_with_it(pipe):
    with Child(["sh", "-c", 'exec > "$0"; sleep 60 &', pipe]) as child, pipe.open("rb") as reader:
        assert child.wait() == 0
        assert writers_are_gone(reader)


PARENT = """
import sys
from recsys_stream.local.process import Child
with Child(["sh", "-c", 'exec > "$0"; sleep 60 & sleep 60', sys.argv[1]]):
    print(flush=True)
    sys.stdin.read()
"""


def test_child_and_grandchildren_die_with_a_killed_parent(pipe):
    command = [sys.executable, "-c", PARENT, pipe]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent, pipe.open("rb") as reader:
        parent.stdout.readline()
        parent.kill()
        assert writers_are_gone(reader)


def test_missing_program_is_named():
    with pytest.raises(ServiceError, match="cannot start no-such-program"):
        Child(["no-such-program"]).start()
