"""The dashboard and the API page in a real Chromium, behind API keys."""

import shutil
import threading
import uuid
from contextlib import contextmanager
from urllib.parse import urlencode

import httpx
import pytest
import uvicorn
from playwright.sync_api import expect, sync_playwright

from recsys_stream.api.app import create_app
from recsys_stream.api.server import listen
from recsys_stream.datasets.synthetic import power_law_events
from recsys_stream.params.variants import Variant
from recsys_stream.settings import ApiKeys, System
from recsys_stream.storage.log.log import ITEMS
from recsys_stream.worker.embedded import run_embedded
from tests.harness import Rig, eventually, ids, messages

KEYS = ApiKeys("write-key", "read-key")
ODD_USER = " a b/{c}:*?&#%2F+🙂 "
ODD_ITEM = "<i> x/../{y} & 🙂"
ODD_TITLE = '<script>document.title="run"</script><img src=x>' + "long" * 40

PHONE = {"width": 360, "height": 740}

# How far above the bottom of a chart's canvas, in pixels, the colour of its first line reaches. 0 if it is absent.
LINE_HEIGHT = """chart => {
    const canvas = chart.querySelector("canvas");
    const copy = new OffscreenCanvas(canvas.width, canvas.height).getContext("2d");
    copy.drawImage(canvas, 0, 0);
    const pixels = copy.getImageData(0, 0, canvas.width, canvas.height).data;
    const colour = getComputedStyle(chart.querySelector(".series-0")).color.match(/\\d+/g);
    for (let at = 0; at < pixels.length; at += 4) {
        const matches = pixels[at + 3] > 128 && colour.every((value, n) => Math.abs(pixels[at + n] - value) < 8);
        if (matches) return canvas.height - Math.floor(at / 4 / canvas.width);
    }
    return 0;
}"""
# A line at zero reaches this high: the padding under the plot, and half of a dot.
HEIGHT_OF_ZERO = 11

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    """The Chromium on PATH, or else Playwright's own."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        yield browser
        browser.close()


@contextmanager
def serving(rig):
    """The API on a real port, with the rig's worker running."""
    listener = listen("127.0.0.1", 0)
    stop = threading.Event()
    server = uvicorn.Server(uvicorn.Config(create_app(rig.system, KEYS), log_config=None, timeout_graceful_shutdown=1))
    threads = [
        threading.Thread(target=server.run, args=([listener],)),
        threading.Thread(target=run_embedded, args=(rig.worker, stop)),
    ]
    for thread in threads:
        thread.start()
    try:
        eventually(lambda: server.started)
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/"
    finally:
        server.should_exit = True
        stop.set()
        for thread in threads:
            thread.join()


@pytest.fixture(scope="module")
def site(redis_url, tmp_path_factory):
    rig = Rig(System(tmp_path_factory.mktemp("site"), redis_url, f"test{uuid.uuid4().hex[:12]}"))
    rig.configure(variants=(Variant("first"), Variant("second")))
    rig.settle()
    events = power_law_events(3000, 120, 100, seed=0)
    rig.feed([{"item": item, "title": f"Title of {item}"} for item in events.item_ids], topic=ITEMS)
    rig.feed([{"item": ODD_ITEM, "title": ODD_TITLE, "categories": ["<b>bold</b>"]}], topic=ITEMS)
    fans = [{"user": user, "item": ODD_ITEM, "rating": 5, "timestamp": 1} for user in [ODD_USER, *events.user_ids[:30]]]
    rig.feed([*messages(events), *fans, b"<script>not JSON</script>"])
    rig.retrain()
    with serving(rig) as rig.url:
        yield rig


@pytest.fixture
def visit(browser):
    """Opens pages, and fails the test on a script error, a breach of the policy or a request to another site."""
    contexts = []
    problems = []

    def open_page(url, user=None, key=KEYS.write, path="", **options):
        contexts.append(browser.new_context(http_credentials={"username": "", "password": key}, **options))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", lambda line: line.text.startswith("Failed to load") or problems.append(line.text))
        page.on("request", lambda request: request.url.startswith(url) or problems.append(request.url))
        page.goto(url + path + (f"#{urlencode({'user': user})}" if user else ""))
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert problems == []


def listed(page):
    return [title.get_attribute("title") for title in page.locator("#list .title > bdi:first-child").all()]


def test_the_page_shows_the_system_and_suggests_a_user(site, visit):
    page = visit(site.url)
    expect(page.locator("#health")).to_have_text("Healthy")
    expect(page.locator("#list li")).to_have_count(10)
    assert listed(page) == ids(site.read(page.input_value("#user")))
    expect(page.locator("#list")).to_contain_text("Title of")
    expect(page.locator("#models .badge")).to_have_text(["live", "live"])
    expect(page.locator("#models")).to_contain_text("ndcg")
    expect(page.locator("#workers")).to_contain_text(site.worker.name)
    expect(page.locator("#experiment tbody tr")).to_contain_text(["first", "second"])
    expect(page.locator("#dead-letters")).to_contain_text("JSON is malformed")


def test_a_rating_changes_the_list_and_reaches_the_charts(site, visit):
    page = visit(site.url, "a newcomer")
    expect(page.locator("#list h3")).to_contain_text("trending")
    first = listed(page)[0]
    page.locator("#list li").first.locator(".stars button").last.dblclick(delay=300)
    expect(page.locator("#outcome")).to_contain_text("The new list was stored")
    assert first not in listed(page)
    assert listed(page) == ids(site.read("a newcomer"))
    expect(page.locator("#history li")).to_contain_text(["★ 5"])
    expect(page.locator("#history li")).to_have_count(1)
    expect(page.locator("#list .badge", has_text="new").first).to_be_visible()
    explained = page.locator("#list details", has_text="Because of").first
    explained.locator("summary").click()
    *terms, score = map(float, explained.locator(".terms > :nth-child(3n)").all_inner_texts())
    assert sum(terms) == pytest.approx(score, abs=0.08)
    eventually(lambda: page.locator("#delay").evaluate(LINE_HEIGHT) > 0)
    eventually(lambda: page.locator("#throughput").evaluate(LINE_HEIGHT) > HEIGHT_OF_ZERO)
    page.locator("#history button").click()
    expect(page.locator("#history")).to_contain_text("No events yet")


def test_a_chart_follows_the_pointer_the_colour_scheme_and_the_width(site, visit):
    def sample(at, lag):
        return {"at": at, "events_per_second": 0, "lag": lag, "delay": {"median": None, "p99": None}}

    # The first sample has no neighbour, so it is a dot.
    samples = [sample(1000, lag=700), *(sample(at, lag=3) for at in range(1040, 1061, 2))]
    page = visit(site.url)
    page.route("**/v1/activity*", lambda route: route.fulfill(json={"every": 2, "span": 300, "samples": samples}))
    chart = page.locator("#lag")
    expect(chart.locator("strong")).to_have_text("3")
    eventually(lambda: chart.evaluate(LINE_HEIGHT) > 70)
    assert page.locator("#throughput").evaluate(LINE_HEIGHT) in range(1, HEIGHT_OF_ZERO + 1)
    assert page.locator("#delay").evaluate(LINE_HEIGHT) == 0

    chart.locator(".u-over").hover(position={"x": 2, "y": 40})
    expect(chart.locator("strong")).to_have_text("700")
    expect(chart.locator(".time-axis")).not_to_contain_text("now")
    page.mouse.move(0, 0)
    expect(chart.locator("strong")).to_have_text("3")

    page.emulate_media(color_scheme="dark")
    page.set_viewport_size(PHONE)
    eventually(
        lambda: chart.locator("canvas").bounding_box()["width"] == chart.locator(".plot").bounding_box()["width"]
    )
    eventually(lambda: chart.evaluate(LINE_HEIGHT) > 70)


def test_users_text_stays_text_and_fits_a_phone(site, visit):
    page = visit(site.url, viewport=PHONE, color_scheme="dark")
    expect(page.locator("#list li")).to_have_count(10)
    page.fill("#user", ODD_USER)
    page.keyboard.press("Enter")
    for _ in ("typed", "from the link"):
        expect(page.locator("#history .title > bdi")).to_have_text([ODD_TITLE, "<b>bold</b>"])
        page.reload()
    expect(page.locator("#user")).to_have_value(ODD_USER)
    expect(page.locator("#dead-letters")).to_contain_text("<script>not JSON</script>")
    page.locator("#list summary").first.click()
    assert page.locator("main :is(script, img, b, i)").count() == 0
    assert page.title() == "recsys-stream"
    assert page.evaluate("() => document.documentElement.scrollWidth") == 360


def test_a_read_key_is_told_that_it_cannot_rate(site, visit):
    page = visit(site.url, key=KEYS.read)
    expect(page.locator("#list li")).to_have_count(10)
    expect(page.get_by_text("This key may only read")).to_be_visible()
    assert page.locator(".panes button").count() == page.locator(".panes button:disabled").count() > 0


def test_the_api_page_shows_every_route_and_asks_no_other_site(site, visit):
    document = httpx.get(site.url + "openapi.json", auth=("", KEYS.read), trust_env=False).json()
    routes = {(method.upper(), path) for path, methods in document["paths"].items() for method in methods}
    page = visit(site.url, key=KEYS.read, path="docs", viewport=PHONE, color_scheme="dark")
    expect(page.locator(".opblock")).to_have_count(len(routes))
    methods = page.locator(".opblock-summary-method").all_inner_texts()
    paths = [path.get_attribute("data-path") for path in page.locator(".opblock-summary-path").all()]
    assert set(zip(methods, paths, strict=True)) == routes
    expect(page.locator("html")).to_have_css("color-scheme", "dark")
    page.locator(".opblock-get", has=page.locator("[data-path='/v1/recommendations']")).click()
    expect(page.locator("tr[data-param-name=k]")).to_contain_text("maximum")
    assert page.evaluate("() => document.documentElement.scrollWidth") == PHONE["width"]


def test_the_api_page_sends_an_example_request_with_the_key_of_the_login(site, visit):
    page = visit(site.url, key=KEYS.read, path="docs")
    page.locator(".opblock-get", has=page.locator("[data-path='/v1/recommendations']")).click()
    page.get_by_role("button", name="Try it out").click()
    page.get_by_role("button", name="Execute").click()
    reply = page.locator(".live-responses-table .response")
    expect(reply.locator(".response-col_status")).to_have_text("200")
    expect(reply).to_contain_text('"items"')


@pytest.mark.parametrize(("page", "folder"), [("", "dashboard"), ("docs", "docs")])
def test_the_policy_allows_no_frame_and_no_inline_code(site, page, folder):
    with httpx.Client(auth=("", KEYS.read), trust_env=False) as client:
        policy = client.get(site.url + page).headers["Content-Security-Policy"]
        assert client.get(f"{site.url}{folder}/__init__.py").status_code == 404
        assert client.get(site.url + page, auth=None).status_code == 401
    assert {"default-src 'none'", "script-src 'self'", "frame-ancestors 'none'"} <= set(policy.split("; "))
    assert "unsafe" not in policy


def test_an_empty_system_says_what_to_do_and_a_lost_one_says_so(rig, visit):
    with serving(rig) as url:
        page = visit(url)
        for text in ("There are no users yet", "No model yet", "None runs"):
            expect(page.get_by_text(text)).to_be_visible()
        httpx.post(f"{url}v1/events?wait=true", json={"user": "u", "item": "i"}, auth=("", KEYS.write), trust_env=False)
        page.fill("#user", "v")
        page.keyboard.press("Enter")
        page.get_by_role("button", name="Like i", exact=True).click()
        expect(page.locator("#history li")).to_contain_text("like")
    expect(page.locator("#alerts")).to_contain_text("out of date: the API does not answer")
