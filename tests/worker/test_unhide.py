"""A worker that dies just after a change that outdates the lists must not lose the refresh."""

import pytest

from recsys_stream.jobs.recovery.restore import restore
from recsys_stream.jobs.recovery.save import save
from recsys_stream.storage.log.log import ITEMS
from recsys_stream.storage.redis.commit import Commit
from recsys_stream.storage.redis.connection import Store
from recsys_stream.worker.worker import Worker
from tests.harness import ids
from tests.shop import describe, small_rig


class KilledError(Exception):
    """Stands for the end of the process."""


def stored_list(rig):
    """User u's list, without what the read function adds from trending."""
    reply = rig.read("u")
    return ids(reply)[: len(reply["items"]) - reply.get("topped_up", 0)]


def restart(rig):

    rig.worker = Worker(rig.system)
    rig.settle()


@pytest.mark.parametrize("restored", [False, True])
def test_an_item_is_back_after_a_kill_during_its_unhide(system, monkeypatch, restored):
    rig = small_rig(system)
    describe(rig, [{"item": "C", "hidden": True}])
    if restored:
        save(system, rig.store)
        restore(system, rig.store)
        restart(rig)
    rig.feed([{"user": "u", "item": "A", "rating": 5}])
    assert stored_list(rig) == ["E", "B", "D"]
    send = Commit.send

    def send_and_die(commit, *arguments):
        send(commit, *arguments)
        raise KilledError

    with monkeypatch.context() as patch:
        patch.setattr(Commit, "send", send_and_die)
        with pytest.raises(KilledError):
            rig.feed([{"item": "C", "hidden": False}], topic=ITEMS)
    restart(rig)
    assert stored_list(rig) == ["C", "E", "B", "D"]


def test_lists_follow_a_setting_whose_writer_died_before_it_dated_the_refresh(system, monkeypatch):
    rig = small_rig(system)

    def die(_):
        raise KilledError

    with monkeypatch.context() as patch:
        patch.setattr(Store, "clock", die)
        with pytest.raises(KilledError):
            rig.configure(list_length=2)
    rig.settle()
    assert stored_list(rig) == ["C", "E"]
