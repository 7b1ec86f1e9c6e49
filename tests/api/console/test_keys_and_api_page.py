"""Signing in to the console, what its pages may load, and the API page."""

import re

import httpx
import msgspec
import pytest
from playwright.sync_api import expect

from recsys_stream.datasets.demo_shop import SyntheticShop
from tests.api.console.browsing import (
    KEYS,
    PHONE,
    place,
    serving,
)
from tests.harness import Rig
from tests.shop import describe, new_system


@pytest.fixture(scope="module")
def shop(redis_url, tmp_path_factory):
    """The synthetic shop's catalogue and a few purchases, with no model."""
    items = SyntheticShop(n_shoppers=1).items
    rig = Rig(new_system(redis_url, tmp_path_factory.mktemp("shop")))
    describe(rig, [msgspec.to_builtins(item.message()) for item in items])
    rig.feed([{"user": "buyer", "item": item.item, "type": "purchase"} for item in items[:20]])
    with serving(rig):
        yield rig


def test_a_wrong_key_is_told_in_the_page_and_the_key_can_be_changed(shop, visit):
    def sign_in(key):
        page.fill("#key", key)
        page.keyboard.press("Enter")

    page = visit(shop, place(user="stranger"), key=None)
    sign_in("güess")
    expect(page.locator("#sign-in .notice")).to_have_text("That is not a key of this system.")
    for key in (KEYS.read, KEYS.write):
        with page.expect_response("**/dashboard/context*") as context:
            sign_in(key)
        assert context.value.json()["may_write"] == (key == KEYS.write)
        page.reload()
        expect(page.locator("#list li")).to_have_count(10)
        page.click("#change-key")
        expect(page.locator("#list")).to_have_count(0)


@pytest.mark.parametrize(("page", "folder"), [("", "dashboard"), ("docs", "docs")])
def test_a_page_needs_no_key_and_allows_no_frame_and_no_inline_code(shop, page, folder):
    with httpx.Client(base_url=shop.url, trust_env=False) as http:
        policy = http.get(page).headers["Content-Security-Policy"]
        assert http.get(f"{folder}/__init__.py", auth=("", KEYS.read)).status_code == 404
        assert http.get(f"{folder}/%2E%2E/main.js").status_code == 404
        assert http.get("v1/status").headers["WWW-Authenticate"].startswith("Basic")
        assert http.get("v1/status", headers={"X-API-Key": ""}).headers["WWW-Authenticate"].startswith("Bearer")
    assert {"default-src 'none'", "script-src 'self'", "frame-ancestors 'none'"} <= set(policy.split("; "))
    assert "unsafe" not in policy


def test_the_console_links_to_the_api_page_whose_example_has_a_filter_and_a_key(shop, visit):
    page = visit(shop)
    page.get_by_role("link", name="API docs").click()
    expect(page.locator(".info pre:not(.version)")).to_contain_text(
        re.compile("Authorization: Bearer .*filter=price < 20", re.S)
    )
    page.locator(".opblock-get", has=page.locator("[data-path='/v1/recommendations']")).click()
    page.get_by_role("button", name="Try it out").click()
    page.get_by_role("button", name="Execute").click()
    expect(page.locator(".live-responses-table .response .response-col_status")).to_have_text("200")
    expect(page.locator(".curl-command")).to_contain_text(re.compile(f"filter=.*Bearer {KEYS.write}", re.S))


def test_the_api_page_shows_every_route_and_fits_a_phone(shop, visit):
    document = httpx.get(shop.url + "openapi.json", trust_env=False).json()
    routes = {(method.upper(), path) for path, methods in document["paths"].items() for method in methods}
    page = visit(shop, "docs", key=None, viewport=PHONE, color_scheme="dark")
    expect(page.locator(".opblock")).to_have_count(len(routes))
    methods = page.locator(".opblock-summary-method").all_inner_texts()
    paths = page.locator(".opblock-summary-path").evaluate_all("paths => paths.map((path) => path.dataset.path)")
    assert set(zip(methods, paths, strict=True)) == routes
    expect(page.locator("html")).to_have_css("color-scheme", "dark")
    page.locator(".opblock-get", has=page.locator("[data-path='/v1/recommendations']")).click()
    expect(page.locator("tr[data-param-name=k]")).to_contain_text("maximum")
    assert page.evaluate("() => document.documentElement.scrollWidth") == PHONE["width"]
