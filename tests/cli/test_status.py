import json
import re

import pytest

from recsys_stream.cli import build
from recsys_stream.cli.terminal import console
from recsys_stream.errors import ServiceError
from recsys_stream.params.variants import Variant


@pytest.fixture
def command(system, capsys):
    def run(*arguments):
        capsys.readouterr()
        where = ["--redis", system.redis, "--namespace", system.namespace, "--data-dir", str(system.data_dir)]
        build().main([*arguments, *where], standalone_mode=False)
        return capsys.readouterr().out

    return run


def test_status_leads_with_the_alerts(rig, command):
    assert command("status").startswith("Critical: No worker is alive")
    rig.feed([{"user": "u", "item": "i"}, {"user": "u", "item": "i", "type": "\x1b[2J[red]"}])
    (outcome,) = rig.retrain()
    rig.worker.report(partitions=1, lag=0)
    printed = command("status")
    assert printed.startswith("All is well.")
    assert all(text in printed for text in (outcome.model, rig.worker.name, "[red]"))
    assert "\x1b" not in printed
    assert json.loads(command("status", "--json"))["models"][0]["name"] == outcome.model


def test_a_worker_on_another_host_does_not_make_this_one_healthy(rig, command):
    own = rig.worker.name
    rig.worker.name = f"other-{rig.worker.name}"
    rig.worker.report(partitions=1, lag=0)
    assert command("health") == command("health", "retrain") == "Healthy.\n"
    with pytest.raises(ServiceError, match="No worker is alive"):
        command("health", "worker")
    rig.worker.name = own
    rig.worker.report(partitions=1, lag=0)
    assert command("health", "worker") == "Healthy.\n"


def test_experiments_prints_a_row_for_each_variant_and_breaks_no_interval(rig, command, monkeypatch):
    assert command("experiments").startswith("No experiment runs")
    rig.configure(variants=(Variant("a"), Variant("b"), Variant("rare", 1e-6)))
    rig.settle()
    rig.feed([{"user": f"u{n}", "item": "i"} for n in range(100)])
    monkeypatch.setattr(console, "_width", 30)
    printed = command("experiments")
    assert len(re.findall(r"\([-+.\d]+ to [-+.\d]+\)", printed)) == 3
    printed = " ".join(printed.split())
    assert all(text in printed for text in ("Positive events", "0.0 baseline", "+0.0", "rare 0 0 too few users"))
    assert re.search("Users +Shown +Click rate", command("experiments", "--measure", "click_rate"))
    assert sum(result["users"] for result in json.loads(command("experiments", "--json"))["variants"]) == 100
