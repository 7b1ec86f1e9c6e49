"""Nothing that a caller sends is ignored in silence."""

import asyncio

import pytest

from recsys_stream.client import AsyncClient, Client
from tests.shop import get, listening, new_system, post, small_rig

EVENTS = [
    {"user": "v", "item": "A", "ratng": 5, "rating": None},
    {"user": "v", "item": "B", "ratng": 1, "attributes": {"age": 30}},
    {"user": "w", "type": "profile", "item": "A", "attributes": {"age": 30}},
]
IGNORED = ["ratng", "attributes", "item"]


@pytest.fixture(scope="module")
def http(redis_url, tmp_path_factory):
    with listening(small_rig(new_system(redis_url, tmp_path_factory.mktemp("small")))) as client:
        yield client


@pytest.mark.parametrize("query", ["max_price=1", "categories=Bags", "verbose"])
def test_every_route_refuses_an_unknown_parameter_by_name(http, query):
    routes = [(method, path) for path, calls in get(http, "/openapi.json")["paths"].items() for method in calls]
    routes += [("get", path) for path in ("/", "/docs", "/openapi.json", "/dashboard/some-user")]
    assert len(routes) > 20
    for method, path in routes:
        response = http.request(method, f"{path}?{query}", json=[] if method == "post" else None)
        assert response.status_code == 422, path
        assert f"no parameter `{query.partition('=')[0]}`" in response.json()["error"]


def test_a_refusal_lists_the_parameters_that_the_call_takes(http):
    assert "k, offset, category, exclude" in http.get("/v1/trending?categories=Bags").json()["error"]


def test_a_parameter_with_two_values_is_refused_and_an_empty_one_is_not(http):
    assert "`user` takes one value" in http.get("/v1/recommendations?user=u&user=v").json()["error"]
    assert http.get("/v1/recommendations?user=u&k=&category=").status_code == 200


def test_the_body_of_a_read_refuses_an_unknown_field(http):
    for path, body in {"/v1/recommendations": {"users": ["u"]}, "/v1/rank": {"user": "u", "items": ["A"]}}.items():
        response = http.post(path, json=body | {"max_price": 1})
        assert response.status_code == 422
        assert "max_price" in response.json()["error"]


def test_a_write_names_its_ignored_fields_and_stores_the_rest(http):
    assert post(http, "/v1/items", {"item": "D", "title": "d", "hiden": True}) == {
        "accepted": 1,
        "ignored": ["hiden"],
    }
    assert get(http, "/v1/items", item="D")["items"][0]["title"] == "d"
    assert post(http, "/v1/events", EVENTS) == {"accepted": 3, "ignored": IGNORED}
    assert post(http, "/v1/events", {"user": "v", "item": "C", "attributes": None}) == {"accepted": 1}


def test_the_names_in_a_reply_are_bounded(http):
    ignored = post(http, "/v1/items", [{"item": "D", f"{n}{'x' * 1000}": 1} for n in range(100)])["ignored"]
    assert [len(name) for name in ignored] == [100] * 20


def test_the_clients_name_ignored_fields(http):
    async def publish():
        async with AsyncClient(str(http.base_url)) as client:
            return await client.publish(iter(EVENTS))

    with Client(str(http.base_url)) as client:
        assert client.publish(EVENTS) == asyncio.run(publish()) == {"accepted": 3, "ignored": IGNORED}
        assert client.update_items({"item": "D", "hiden": True}) == {"accepted": 1, "ignored": ["hiden"]}
        assert client.update_items({"item": "D", "hidden": False}) == {"accepted": 1}
