import re

import jsonschema
import pytest

from tests.shop import get, listening, new_system, small_rig

JSON = "application/json"


@pytest.fixture(scope="module")
def http(redis_url, tmp_path_factory):
    with listening(small_rig(new_system(redis_url, tmp_path_factory.mktemp("small")))) as client:
        yield client


def calls(document):
    return [
        (method, path, operation)
        for path, operations in document["paths"].items()
        for method, operation in operations.items()
        if operation.get("tags") in (["Reading"], ["Writing"])
    ]


def test_every_example_request_works_and_every_reply_fits_its_schema(http):
    def check(body, content):
        jsonschema.validate(body, content["schema"] | {"components": document["components"]})

    document = get(http, "/openapi.json")
    assert len(calls(document)) >= 14
    for method, path, operation in calls(document):
        query = {p["name"]: p["schema"]["examples"][0] for p in operation["parameters"] if "examples" in p["schema"]}
        body = operation.get("requestBody", {}).get("content", {}).get(JSON, {})
        response = http.request(method, path, params=query, json=body.get("example"))
        assert response.is_success, response.text
        check(response.json(), operation["responses"][str(response.status_code)]["content"][JSON])
        for content in filter(None, [body, *(reply["content"][JSON] for reply in operation["responses"].values())]):
            check(content["example"], content)


def test_the_page_shows_every_call_and_needs_nothing_from_outside(http):
    page = http.get("/docs").text
    for method, path, _ in calls(get(http, "/openapi.json")):
        assert f"{method.upper()} {path}<" in page
    assert "<script" not in page
    links = set(re.findall(r'(?:href|src)="([^"]*)"', page))
    assert links - {f"#{name}" for name in re.findall(r'id="([^"]*)"', page)} == {"data:,", "openapi.json"}
