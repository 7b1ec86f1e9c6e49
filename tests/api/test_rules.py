"""The business rules, through every interface that reads a list."""

import asyncio
import json

import pytest

from recsys_stream.api import writes
from recsys_stream.client import AsyncClient, Client
from recsys_stream.worker.list_refresher import ListRefresher
from tests.harness import Rig, ids
from tests.shop import HOSTILE, command, describe, films, get, listening, post, small_rig, trained_rig

USER = films()[0].user_ids[0]


def everywhere(rig, http, capsys, user, k=10, offset=0, category=(), exclude=()):
    """The reply, after checking that all interfaces give the same."""
    page = {"k": k, "offset": offset, "category": category, "exclude": exclude}
    system = rig.system
    expected = get(http, "/v1/recommendations", user=user, **page)
    assert rig.read(user, k, offset=offset, category=category, exclude=exclude) == expected
    assert post(http, "/v1/recommendations", {"users": [user], **page})["lists"] == [expected]

    async def ask_async(**transport):
        async with AsyncClient(**transport, namespace=system.namespace) as client:
            return await client.recommend(user, **page)

    for transport in ({"redis": system.redis}, {"url": str(http.base_url)}):
        with Client(**transport, namespace=system.namespace) as client:
            assert client.recommend(user, **page) == asyncio.run(ask_async(**transport)) == expected
    filters = [f"--category={name}" for name in category] + [f"--exclude={item}" for item in exclude]
    capsys.readouterr()
    command(system, "recommend", user, "--json", "-k", k, "--offset", offset, *filters)
    assert json.loads(capsys.readouterr().out) == expected
    return expected


def test_the_small_model_reads_the_same_everywhere(system, capsys):
    rig = small_rig(system)
    with listening(rig) as http:
        short = everywhere(rig, http, capsys, "u", 50)
        assert [(entry["item"], entry["score"]) for entry in short["items"]] == [("C", 5), ("E", 4), ("B", 3), ("D", 3)]
        assert "seen or hidden" in short["reason"]
        assert ids(everywhere(rig, http, capsys, "u", 2, exclude=["C"])) == ["E", "B"]
        assert ids(everywhere(rig, http, capsys, "u", 1, offset=1, category=["x"])) == ["B"]
        assert "in other categories" in everywhere(rig, http, capsys, "u", category=["none"])["reason"]
        post(http, "/v1/items", {"item": "C", "hidden": True})
        assert ids(everywhere(rig, http, capsys, "u")) == ["E", "B", "D"]


def test_a_hidden_item_stays_gone_after_a_retrain_and_is_back_when_wait_returns(system):
    rig = trained_rig(system)
    best = ids(rig.read(USER))[0]
    describe(rig, [{"item": best, "hidden": True}])
    rig.retrain(force=True)
    with listening(rig) as http:
        for user in (USER, "stranger"):
            assert best not in ids(get(http, "/v1/recommendations", user=user, k=1000)) + ids(rig.read(user, 1000))
        post(http, "/v1/items", {"item": best, "hidden": False})
        assert ids(rig.read(USER))[0] == best


def test_waiting_for_an_item_to_be_back_gives_up(system, monkeypatch):
    rig = small_rig(system)
    describe(rig, [{"item": "C", "hidden": True}])
    monkeypatch.setattr(writes, "_PATIENCE_SECONDS", 1.0)
    monkeypatch.setattr(ListRefresher, "run", lambda *_: False)
    with listening(rig) as http:
        response = http.post("/v1/items?wait=true", json={"item": "C", "hidden": False})
    assert response.status_code == 202
    assert "some lists still lack" in response.json()["reason"]


@pytest.mark.parametrize("query", [{"user": USER}, {"user": USER, "category": ["Horror", "Crime"]}])
def test_pages_go_on_through_the_catalogue_while_others_send_events(system, query):
    rig = trained_rig(system, list_length=15)
    (events, items) = films()
    seen = {event.item for event in events if event.user == USER}
    eligible = [i.item for i in items if i.item not in seen and i.categories[0] in query.get("category", i.categories)]
    with listening(rig) as http:
        paged = []
        for offset in range(0, len(items), 37):
            paged += get(http, "/v1/recommendations", k=37, offset=offset, **query)["items"]
            post(http, "/v1/events", [{"user": f"other{n}", "item": eligible[-offset // 37]} for n in range(5)])
        assert get(http, "/v1/recommendations", k=1000, **query)["items"] == paged
    assert sorted(entry["item"] for entry in paged) == sorted(eligible)
    assert [entry["score"] for entry in paged] == sorted((entry["score"] for entry in paged), reverse=True)


def test_thousands_of_items_come_in_one_page(system):
    rig = Rig(system)
    rig.feed([{"user": n % 3, "item": f"i{n}"} for n in range(4500)])
    with listening(rig) as http:
        for reply in (get(http, "/v1/recommendations", user="0", k=3000), get(http, "/v1/trending", k=3000)):
            assert len(set(ids(reply))) == 3000
            assert "reason" not in reply


def test_any_text_survives_the_round_trip(rig):
    with listening(rig) as http:
        post(http, "/v1/items", [{"item": text, "title": text, "categories": [text]} for text in HOSTILE])
        post(http, "/v1/events", [{"user": text, "item": text} for text in HOSTILE])
        assert [entry["title"] for entry in get(http, "/v1/items", item=HOSTILE)["items"]] == HOSTILE
        for text, other in zip(HOSTILE, HOSTILE[1:] + HOSTILE[:1], strict=True):
            assert [event["item"] for event in get(http, "/v1/history", user=text)["events"]] == [text]
            reply = get(http, "/v1/recommendations", user=text, k=50, exclude=other)
            assert (reply["user"], sorted(ids(reply))) == (text, sorted(set(HOSTILE) - {text, other}))
            assert ids(get(http, "/v1/trending", category=text)) == [text]


def test_bad_requests_name_their_fault(rig):
    queries = {"k=5": "user", "user=": "user", "user=u&k=0": "$.k", "user=u&offset=x": "$.offset", "user=%ff": "utf-8"}
    queries |= {"user=u&explain=true&k=10000&because=10000": "limit", f"user={'u' * 1025}": "1024"}
    bodies = {b"{": "truncated", b'{"users": [1.5]}': "$.users[0]", b'{"users": [""]}': "$.users[0]"}
    bodies[json.dumps({"users": list(range(1000)), "k": 2000}).encode()] = "limit"
    with listening(rig) as http:
        responses = [(http.get(f"/v1/recommendations?{query}"), word) for query, word in queries.items()]
        responses += [(http.post("/v1/recommendations", content=body), word) for body, word in bodies.items()]
    for response, word in responses:
        assert response.status_code == 422
        assert word in response.json()["error"]
