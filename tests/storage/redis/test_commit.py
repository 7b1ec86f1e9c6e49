"""Strings go past the script, and still are written with the rest or not at all."""

import pytest
import redis

from recsys_stream.storage.redis.commit import Commit, ConflictError


def commit_of(store, values):
    commit = Commit(store)
    commit.put(values, values.values())
    commit.count("written", 1)
    return commit


def send(commit):
    return commit.send(commit.store.redis.get(commit.store.keys.position))


@pytest.mark.parametrize("count", [0, 1, 64, 5000])
def test_strings_replace_the_old_ones_even_if_redis_has_forgotten_the_script(rig, count):
    keys = [f"{rig.store.keys.top}é\r\n{n}" for n in range(count)]
    for value in (b"old", b"\r\n*2\r\n" * 100):
        send(commit_of(rig.store, dict.fromkeys(keys, value)))
        assert rig.store.redis.mget(keys) == [value] * count
        rig.store.redis.script_flush()
    assert rig.store.counts() == {"written": 2}


@pytest.mark.parametrize("stored", [None, b"old"])
@pytest.mark.parametrize(("command", "error"), [("GET", ConflictError), ("NO-SUCH-COMMAND", redis.ResponseError)])
def test_no_string_is_touched_if_the_script_refuses_or_fails(rig, stored, command, error):
    key = f"{rig.store.keys.top}u"
    if stored:
        rig.store.redis.set(key, stored)
    commit = commit_of(rig.store, {key: b"new"})
    commit.expect("something else", command, key)
    with pytest.raises(error):
        send(commit)
    assert (rig.store.redis.get(key), rig.store.counts()) == (stored, {})
