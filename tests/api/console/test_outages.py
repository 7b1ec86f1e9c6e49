"""The console while events are stored, a worker is paused or Redis is away, on each kind of log."""

import re
from contextlib import contextmanager
from dataclasses import replace

import httpx
import msgspec
import pytest
from confluent_kafka.admin import NewTopic
from playwright.sync_api import expect

from recsys_stream.cli.options import ConfigChanges
from recsys_stream.cli.startup import prepare_system
from recsys_stream.client import Client
from recsys_stream.local.redis import running_redis
from recsys_stream.mapping.spec import Source
from recsys_stream.monitoring.status import read_status
from recsys_stream.settings import KafkaAccess
from tests.api.console.browsing import (
    KEYS,
    in_a_thread,
    listed,
    place,
    serving,
    show_user,
    store_tried_events,
)
from tests.harness import Rig
from tests.kafka import administer, producer_for
from tests.shop import new_system


@pytest.fixture(scope="module", params=["embedded", "kafka"])
def live(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("live")
    with running_redis(folder / "redis", fsync="always") as redis:
        system = new_system(redis.url, folder)
        if request.param == "kafka":
            system = replace(system, kafka=KafkaAccess(request.getfixturevalue("kafka_address")))
            topic = f"{system.namespace}-tracks"
            administer(system, "create_topics", [NewTopic(topic, 1)])
            source = Source(topic=topic, type="event", types={"seen": "view", "*": "ignore"})
            in_a_thread(prepare_system, system, ConfigChanges({"sources": {"web": source}}))
        with serving(Rig(system)) as rig, Client(rig.url, api_key=KEYS.write) as rig.client:
            rig.redis = redis
            yield rig


@contextmanager
def without_redis(live):
    live.redis.kill()
    try:
        yield
    finally:
        live.redis.start()


def history_of(site, user):
    return {entry["item"]: entry["types"] for entry in site.client.history(user)["events"]}


def give_history(live, user):
    """The user views one item, and another user buys a few, which so become the trending list."""
    bought = [{"user": "buyer", "item": f"cup {n}", "type": "purchase"} for n in range(5)]
    live.client.publish([*bought, {"user": user, "item": "saucer", "type": "view"}], wait=True)


def test_an_empty_page_fills_when_the_first_events_arrive(live, visit):
    """It comes first among the tests of `live`, which is empty only once."""
    page = visit(live, "#user")
    expect(page.get_by_text("There are no users yet")).to_be_visible()
    give_history(live, "first")
    expect(page.locator("#history li").first).to_be_visible()
    expect(page.get_by_text("There are no users yet")).to_have_count(0)


def test_in_an_outage_nothing_acts_for_the_user_before_and_the_errors_end_with_it(live, visit):
    give_history(live, "10")
    page = visit(live, place(user="10"))
    page.select_option("#event-type", "like")
    expect(page.locator("#history li")).to_have_count(1)
    with without_redis(live):
        show_user(page, "20")
        expect(page.locator("#list .notice")).to_contain_text("Redis")
        expect(page.locator("#alerts")).to_contain_text("out of date")
        expect(page.locator("#list button, #history li")).to_have_count(0)
    expect(page.locator(".notice")).to_have_count(0)
    top, *_ = listed(page)
    page.click("#place-0")
    store_tried_events(page)
    expect(page.locator("#message")).to_contain_text("Stored and applied 1 event for user 20")
    assert history_of(live, "20") == {top: ["like"]}
    assert history_of(live, "10") == {"saucer": ["view"]}


def test_a_removal_needs_a_yes_and_is_reported_as_stored_when_the_refresh_fails(live, visit):
    give_history(live, "tidy")
    page = visit(live, place(user="tidy"))
    page.click("#remove-0")
    page.click("#store")
    expect(page.locator("dialog")).to_contain_text("Store 1 real event for user tidy?")
    page.keyboard.press("Escape")
    assert history_of(live, "tidy") == {"saucer": ["view"]}

    listed(page)
    page.route("**/v1/recommendations*", lambda route: route.abort())
    store_tried_events(page)
    expect(page.locator("#list .notice")).to_contain_text("the API does not answer")
    expect(page.locator("#message .good")).to_contain_text("Stored and applied")
    assert history_of(live, "tidy") == {}


def test_a_paused_worker_shows_its_lag_and_a_store_is_answered_without_it(live, visit):
    give_history(live, "patient")
    page = visit(live, place(user="patient"))
    overview = visit(live)
    listed(page)
    with live.driver.paused():
        page.click("#place-0")
        page.click("#remove-0")
        store_tried_events(page)
        expect(page.locator("#message")).to_contain_text("Stored 2 events for user patient. Waiting", timeout=20_000)
        expect(overview.locator("#lag strong")).to_have_text("2")
        expect(overview.locator("#workers td").last).to_have_text("not reported")
        over_http = httpx.get(live.url + "v1/status", auth=("", KEYS.read), trust_env=False).json()
        of_the_command = msgspec.to_builtins(in_a_thread(read_status, live.system, live.store))
        for status in (over_http, of_the_command):
            assert (status["lag"], status["workers"][0]["lag"]) == (2, None)
    expect(page.locator("#message")).to_contain_text("Stored and applied")
    expect(page.locator("#history")).not_to_contain_text("saucer")


def test_all_dead_letters_can_be_paged_and_a_source_shows_its_own(live, visit):
    page = visit(live, "#sources", key=KEYS.read)
    expect(page.locator("#dead-letters")).to_contain_text("None.")
    values = [f"bad {n}" for n in range(25)]
    if live.system.kafka:
        producer = producer_for(live.system.kafka.servers)
        with live.driver.paused():
            for value in ['{"event": "seen", "user": "v", "item": "saucer"}', '{"event": "scrolled"}', *values]:
                producer.produce(f"{live.system.namespace}-tracks", value)
            assert producer.flush(60) == 0
            expect(page.locator("#sources td.number").first).to_have_text("27")
        expect(page.locator("#sources td.number")).to_have_text(["0", "27", re.compile(r"^1\s*3.7%$"), "25"])
        page.locator("#sources td a").click()
        expect(page.locator("#dead-letters h2")).to_have_text("Dead letters of web")
    else:
        expect(page.locator("#sources")).to_contain_text("no sources")
        for value in values:
            live.store.redis.xadd(f"{live.system.namespace}:ratings", {"value": value})
    records = page.locator("#dead-letters td code")
    expect(records).to_have_text(values[:4:-1])
    page.click("#letters-Older")
    expect(records).to_have_text(values[4::-1])
    expect(page.locator("#letters-Older")).to_be_disabled()
