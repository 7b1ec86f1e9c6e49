"""A real Chromium, for the tests of the console and of the API page.

Playwright keeps an event loop running in the tests' thread, so the browser lasts only for one file.
"""

import shutil
from contextlib import ExitStack

import pytest
from playwright.sync_api import sync_playwright

from tests.api.console.browsing import (
    KEYS,
)


@pytest.fixture(scope="module")
def browser():
    """One profile of the Chromium on PATH, or else of Playwright's own. The console keeps nothing beyond a tab."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        yield browser.new_context()
        browser.close()


@pytest.fixture
def visit(browser):
    """Opens pages, and fails the test on a script error, a breach of the policy or a request to another site."""
    problems = []

    def open_page(site, address="", key=KEYS.write, viewport=None, color_scheme="light"):
        page = opened.enter_context(browser.new_page())
        page.emulate_media(color_scheme=color_scheme)
        if viewport:
            page.set_viewport_size(viewport)
        if key:
            page.add_init_script(f"sessionStorage['recsys-stream key'] ??= '{key}'")
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda line: line.text.startswith("Failed to load") or problems.append(line.text))
        page.on("request", lambda request: request.url.startswith(site.url) or problems.append(request.url))
        page.goto(site.url + address)
        return page

    with ExitStack() as opened:
        yield open_page
    assert problems == []
