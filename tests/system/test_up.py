"""`recsys-stream up` with the embedded log, as users run it."""

import json
import os
import re
import signal
import socket
import subprocess
from pathlib import Path

import msgspec
import pytest

from recsys_stream.datasets import power_law_events
from recsys_stream.schema.query import Query
from recsys_stream.serving.reader import Reader
from tests.harness import COMMAND, Up, eventually, ids, messages, plain_state, run

EVENTS = messages(power_law_events(2000, 100, 150, seed=2))
FILES = Path(__file__).parents[1] / "datasets" / "files"


def is_running(pid):
    stat = Path(f"/proc/{pid}/stat")
    try:
        os.kill(pid, 0)
        return not (stat.exists() and stat.read_text().rpartition(")")[2].split()[0] == "Z")
    except OSError:
        return False


@pytest.fixture(scope="module")
def up(tmp_path_factory):
    with Up(tmp_path_factory.mktemp("up") / "data with spaces") as up:
        assert up.http.post("/v1/events?wait=true", json=EVENTS).status_code == 200
        # The retrain job has the lowest priority, so beside other tests it may wait long for a core.
        eventually(lambda: up.read(EVENTS[0]["user"])["source"] == "personal", 300)
        yield up


def test_the_first_model_trains_by_itself_and_all_reads_agree(up):
    user = EVENTS[0]["user"]
    over_http = up.http.get("/v1/recommendations", params={"user": user}).json()
    assert over_http == json.loads(up.run("recommend", user, "--json")) == up.read(user)
    assert (len(over_http["items"]), over_http["source"]) == (10, "personal")
    assert ids(over_http)[0] in up.run("recommend", user, "-k", 3)


def test_a_reading_command_lets_the_api_answer_and_loads_no_model(up):
    item = EVENTS[0]["item"]
    line = [COMMAND, "similar", item, "--max-per=item:1", "--cosine", "--json", "--data-dir", up.data_dir]
    done = subprocess.run(line, capture_output=True, check=True, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    assert b" typer" in done.stderr
    assert b" numba" not in done.stderr
    alone = Reader(up.system).similar_items(item, Query(max_per={"item": 1}), "cosine")
    assert done.stdout.strip() == msgspec.json.encode(alone)


def test_retrain_returns_when_the_lists_use_the_new_model_and_rollback_undoes_it(up):
    def models():
        return {up.read(user)["model"] for user in ["stranger", *(event["user"] for event in EVENTS[::20])]}

    [old] = eventually(lambda: len(models()) == 1 and models())
    said = up.run("retrain")
    [new] = models()
    assert new in said
    assert [(m["name"], m["live"]) for m in json.loads(up.run("models", "list", "--json"))] == [
        (new, True),
        (old, False),
    ]
    assert old in up.run("models", "rollback")
    assert models() == {old}


def test_a_failed_import_applies_nothing_and_a_second_import_changes_nothing(up):
    before = up.state()
    assert "line 6" in up.run("import", FILES / "bad-row.csv", ok=False)
    assert up.state() == before
    assert "Imported 12 events" in up.run("import", FILES / "clean.csv")
    once = up.state()
    assert up.read("007")["source"] == "personal"
    assert len(up.http.get("/v1/history?user=007").json()["events"]) == 3
    up.run("import", FILES / "spreadsheet-de.csv")
    assert up.state() == once != before


def test_a_second_up_on_the_folder_and_a_busy_port_get_clear_messages(up, tmp_path):
    assert "already runs on" in run("up", "--data-dir", up.data_dir, "--port", 0, ok=False)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        for options in (["--port", port], ["--port", 0, "--redis-port", port]):
            assert f"port {port} is in use" in run("up", "--data-dir", tmp_path, *options, ok=False)
    assert "nothing runs on" in run("retrain", "--data-dir", tmp_path, ok=False)
    assert up.http.get("/readyz").status_code == 200


def test_listening_beyond_loopback_needs_a_key(tmp_path):
    assert "RECSYS_API_KEY" in run("up", "--data-dir", tmp_path, "--host", "0.0.0.0", ok=False)


def test_parts_that_die_are_started_again(up):
    before = up.pids
    for name in ("redis", "worker"):
        os.kill(before[name], signal.SIGKILL)
    eventually(lambda: all(up.pids[name] != before[name] for name in ("redis", "worker")))
    eventually(lambda: up.http.get("/readyz").is_success)
    assert up.http.post("/v1/events?wait=true", json={"user": "back", "item": "again"}).status_code == 200
    assert up.read("back")["source"] == "personal"


def test_acknowledged_events_survive_a_kill_of_everything_and_a_clean_stop(tmp_path):
    with Up(tmp_path / "data", "--retrain-every", "never") as up:
        pids = up.pids
        os.kill(pids["worker"], signal.SIGSTOP)
        assert up.http.post("/v1/events", json=EVENTS).status_code == 202
        os.kill(up.process.pid, signal.SIGKILL)
        eventually(lambda: not any(map(is_running, pids.values())), 10)
    with up:
        eventually(lambda: up.state() == plain_state(EVENTS))
        pids = up.pids
        os.kill(up.process.pid, signal.SIGINT)
        assert up.process.wait(30) == 0
        assert not any(map(is_running, pids.values()))
        assert "Traceback" not in up.log.read_text()


def test_the_demo_shows_a_list_change_and_its_delay():
    shown = run("demo")
    assert all(words in shown for words in ("synthetic", "Their list before", "Their list after", " ms."))


@pytest.mark.long
def test_the_demo_shop_is_called_synthetic_and_fills_its_slots():
    shown = run("demo", "--shop")
    assert "Data: a synthetic shop" in shown
    heading, _, third, *_ = (line for line in shown.splitlines() if re.match(r"\W [#23] ", line))
    assert re.findall(r"[\w-]+", heading) == ["home", "cart", "buy-again"]
    assert re.match(r"\W 3 \W Gift Card", third)
    assert "Everything has stopped" in shown
