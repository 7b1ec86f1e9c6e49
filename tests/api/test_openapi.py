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


def test_the_page_names_only_files_that_the_api_serves(http):
    """What the page then shows, and what its scripts ask for, is tested in a browser in the folder `console`."""
    links = re.findall(r'(?:href|src)="([^"]*)"', http.get("/docs").text)
    assert {"docs/vendor/swagger-ui-bundle.js", "openapi.json"} <= set(links)
    for link in links:
        assert re.fullmatch(r"\.|\w[\w./-]*", link)
        assert http.get(f"/{link}").status_code == 200
