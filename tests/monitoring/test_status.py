import shutil

import msgspec
import pytest

from recsys_stream.datasets.synthetic import power_law_events
from recsys_stream.errors import ModelError
from recsys_stream.jobs.live_models import publish
from recsys_stream.monitoring.activity import Activity
from recsys_stream.monitoring.alerts import alerts_of, retrain_trouble
from recsys_stream.monitoring.health import STALLED_SECONDS, outages, read_workers
from recsys_stream.monitoring.status import read_status
from recsys_stream.storage.artifacts.models import ModelStore
from recsys_stream.storage.redis.config import update_config
from recsys_stream.storage.redis.offsets import claim_offsets
from recsys_stream.storage.redis.retrains import Outcome, record_outcome
from recsys_stream.storage.redis.workers import Heartbeat, live_workers, write_heartbeat
from tests.harness import messages

EVENT = {"user": "u", "item": "i"}
HOUR = 3600


def status_of(rig):
    return read_status(rig.system, rig.store)


def later(status, seconds):
    return msgspec.structs.replace(status, at=status.at + seconds)


def alerts(status):
    return {alert.name: alert.message for alert in alerts_of(status)}


def report(rig, name, ago=0.0, **facts):
    """The rig's own heartbeat, as another worker might have sent it."""
    rig.worker.report(partitions=1, lag=0)
    own = next(heartbeat for heartbeat in live_workers(rig.store) if heartbeat.worker == rig.worker.name)
    rig.worker.leave()
    write_heartbeat(rig.store, Heartbeat(**msgspec.structs.asdict(own) | {"worker": name, "at": own.at - ago} | facts))


def states(rig):
    workers = read_workers(rig.store)
    return [worker.state for worker in workers], [outage.name for outage in outages(workers)]


@pytest.fixture
def trained(rig):
    rig.feed(messages(power_law_events(300, 20, 30, seed=0)))
    rig.retrain()
    rig.worker.report(partitions=1, lag=0)
    return rig


def test_the_status_counts_what_was_applied(rig):
    rig.feed([EVENT, EVENT | {"item": "j"}, b"{", {"user": "u"}])
    rig.worker.report(partitions=1, lag=7)
    status = status_of(rig)
    assert (status.events, status.users, status.items, status.lag, status.dead_letters.total) == (2, 1, 2, 7, 2)
    assert [letter.preview for letter in status.dead_letters.newest] == ['{"user": "u"}', "{"]
    assert 0 < status.delay.median <= status.delay.p99
    assert alerts(status) == {}


@pytest.mark.parametrize(("ago", "raised"), [(5, []), (20, ["no_worker"])])
def test_the_lag_of_a_paused_or_dead_worker_is_counted_from_the_log(rig, ago, raised):
    rig.feed([EVENT])
    report(rig, "paused", ago=ago)
    for _ in range(3):
        rig.store.redis.xadd(f"{rig.system.namespace}:ratings", {"value": msgspec.json.encode(EVENT)})
    status = status_of(rig)
    assert (status.lag, status.workers[0].lag, list(alerts(status))) == (3, None, raised)


def test_the_lag_is_unknown_with_no_worker_and_no_way_to_the_systems_kafka(rig):
    claim_offsets(rig.store, {"ratings/0@cluster": 0})
    assert status_of(rig).lag is None


def test_a_silent_worker_is_an_outage_until_its_partitions_are_taken(rig):
    claim_offsets(rig.store, {"ratings/0@now": 0, "ratings/1@now": 0, "retired:ratings/0@earlier": 0})
    report(rig, "a", ago=20)
    report(rig, "b", partitions=1)
    assert states(rig) == (["silent", "working"], ["worker_stuck"])
    report(rig, "b", partitions=2)
    assert states(rig) == (["replaced", "working"], [])


@pytest.mark.parametrize("between", ["nothing", "applies", "catches up"])
def test_a_worker_is_stalled_only_if_it_stays_behind_and_applies_nothing(rig, between):
    report(rig, "a", lag=5)
    assert states(rig) == (["working"], [])
    if between == "applies":
        rig.feed([EVENT])
    if between == "catches up":
        report(rig, "a", lag=0)
        states(rig)
    report(rig, "a", ago=-STALLED_SECONDS - 1, lag=50)
    assert states(rig) == ((["stalled"], ["worker_stuck"]) if between == "nothing" else (["working"], []))


def test_a_model_that_does_not_load_raises_an_alert(trained):
    (live,) = trained.system.models_dir.glob("2*")
    damaged = shutil.copytree(live, live.with_name(live.name + "1"))
    next(damaged.glob("*.npy")).write_bytes(b"")
    publish(trained.store, ModelStore(trained.system.models_dir), "default", damaged.name)
    trained.settle()
    trained.worker.report(partitions=1, lag=0)
    assert f"serving {live.name} instead" in alerts(status_of(trained))["model_not_loaded"]


def test_an_old_model_is_stale_only_while_events_wait(trained):
    update_config(trained.store, lambda _: {"retrain_every": HOUR})
    assert alerts(later(status_of(trained), 100 * HOUR)) == {}
    trained.feed([EVENT])
    status = status_of(trained)
    assert alerts(later(status, 1.9 * HOUR)) == {}
    assert "3 h old" in alerts(later(status, 3 * HOUR))["stale_model"]
    assert retrain_trouble(later(status, 3 * HOUR)).name == "stale_model"
    trained.store.redis.set(trained.store.keys.retrain_lock, "held")
    assert retrain_trouble(later(status_of(trained), 3 * HOUR)) is None


def test_with_no_schedule_a_model_may_be_a_week_old(trained):
    trained.feed([EVENT])
    status = status_of(trained)
    assert [list(alerts(later(status, days * 24 * HOUR))) for days in (6, 8)] == [[], ["stale_model"]]


def test_many_events_with_no_model_raise_an_alert(rig):
    rig.feed(messages(power_law_events(1200, 60, 80, seed=0)))
    assert "There is no model" in alerts(status_of(rig))["stale_model"]


def test_a_failed_retrain_raises_an_alert_until_one_succeeds(rig):
    with pytest.raises(ModelError):
        rig.retrain()
    assert "no events to train on" in retrain_trouble(status_of(rig)).message
    rig.feed([EVENT])
    rig.retrain()
    status = status_of(rig)
    assert retrain_trouble(status) is None
    assert status.retrains.totals == {"published": 1, "rejected": 0, "failed": 1}


def test_one_variants_success_does_not_hide_anothers_rejection(rig):
    record_outcome(rig.store, Outcome("rejected", 1, 1, 10, "a", reason="it is worse"))
    record_outcome(rig.store, Outcome("published", 2, 2, 10, "b", "model"))
    assert "variant a was rejected: it is worse" in alerts(status_of(rig))["retrain_rejected"]
    assert retrain_trouble(status_of(rig)) is None
    record_outcome(rig.store, Outcome("published", 3, 1, 10, "a", "model"))
    assert "retrain_rejected" not in alerts(status_of(rig))


def test_a_list_past_its_age_raises_an_alert_until_it_is_refreshed(rig):
    rig.configure(max_list_age=300)
    rig.feed([EVENT])
    rig.store.redis.zadd(rig.store.keys.users, {"u": rig.store.clock() - HOUR})
    assert "60 min old, past the limit of 5 min" in alerts(status_of(rig))["stale_lists"]
    rig.settle()
    assert status_of(rig).lists.oldest_age == 0


def test_activity_tells_what_happened_between_two_samples(rig):
    activity = Activity()
    for events in ([EVENT], [EVENT] * 5, []):
        if events:
            rig.feed(events)
        rig.worker.report(partitions=1, lag=len(events))
        activity.sample(rig.system, rig.store)
    busy, idle = activity.samples
    assert (busy.lag, idle.lag, idle.events_per_second, idle.delay.median) == (5, 0, 0, None)
    assert min(busy.events_per_second, busy.delay.median) > 0
