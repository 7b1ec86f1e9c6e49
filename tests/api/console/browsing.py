"""What the browser tests need: systems behind the real HTTP server, and ways to read a page."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from urllib.parse import urlencode

import uvicorn
from playwright.sync_api import expect

from recsys_stream.api.server import listen, server_config
from recsys_stream.settings import ApiKeys
from recsys_stream.worker.embedded import run_embedded
from recsys_stream.worker.faust_app import run_faust
from tests.harness import eventually

KEYS = ApiKeys("write-key", "read-key")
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
# The texts of the cells, links and controls that reach past the window's right edge, or that scroll sideways.
CLIPPED = """() => [...document.querySelectorAll("html, .table, td, a, button, input, select, .card")]
    .filter((element) => !element.closest("summary") && element.checkVisibility())
    .filter((element) => element.getBoundingClientRect().right > innerWidth + 1
        || (!element.matches("input, button, select") && element.scrollWidth > element.clientWidth + 1))
    .map((element) => element.textContent.slice(0, 60))"""

expect.set_options(timeout=30_000)


class PausableWorker:
    """Runs a worker in a thread, on its system's log."""

    def __init__(self, worker, system):
        self._may_run = threading.Event()
        self._may_run.set()
        self._is_held = threading.Event()
        self.stop = threading.Event()
        retry_transient = worker.retry_transient

        # Both drivers enter this before each piece of work.
        def held_retry_transient():
            if not self._may_run.is_set():
                self._is_held.set()
                self._may_run.wait()
            return retry_transient()

        def run():
            if system.kafka:
                asyncio.run(run_faust(worker, system.kafka, self.stop))
            else:
                run_embedded(worker, self.stop)

        worker.retry_transient = held_retry_transient
        self.thread = threading.Thread(target=run)

    @contextmanager
    def paused(self):
        """The worker stands still, and its last heartbeat stays in Redis, as after SIGSTOP."""
        self._is_held.clear()
        self._may_run.clear()
        try:
            assert self._is_held.wait(30)
            yield
        finally:
            self._may_run.set()


@contextmanager
def serving(rig):
    """Gives the rig a running `driver` of its worker, and the `url` of an API that has KEYS."""
    listener = listen("127.0.0.1", 0)
    server = uvicorn.Server(server_config(rig.system, KEYS))
    server.config.timeout_graceful_shutdown = 1
    rig.driver = PausableWorker(rig.worker, rig.system)
    rig.url = f"http://127.0.0.1:{listener.getsockname()[1]}/"
    threads = [threading.Thread(target=server.run, args=([listener],)), rig.driver.thread]
    for thread in threads:
        thread.start()
    try:
        eventually(lambda: server.started)
        yield rig
    finally:
        server.should_exit = True
        rig.driver.stop.set()
        for thread in threads:
            thread.join()


def in_a_thread(function, *arguments):
    """For a function that starts an event loop, as Playwright already has one in the test's thread."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, *arguments).result()


def place(**parameters):
    """The end of the console's address for a page."""
    return f"#{urlencode(parameters)}"


def listed(page, card="#list"):
    """The ids of the items in a card, once it has loaded."""
    links = page.locator(f"{card} li .label a.item")
    expect(links.first).to_be_visible()
    expect(page.locator("[aria-busy=true]")).to_have_count(0)
    return links.evaluate_all("links => links.map((link) => link.title)")


def show_user(page, user):
    page.fill("#user", user)
    page.keyboard.press("Enter")


def store_tried_events(page):
    page.click("#store")
    page.locator("dialog").get_by_role("button", name="Store").click()
