"""What each page of the console shows of the demo's synthetic shop, on a desktop and on a phone.

The tests store nothing, and share one trained system.
"""

import asyncio

import msgspec
import pytest
from playwright.sync_api import expect

from recsys_stream.cli.demo_shop import show_the_slots
from recsys_stream.client import Client
from recsys_stream.datasets.demo_shop import SLOTS, VARIANTS, SyntheticShop
from recsys_stream.jobs.imports.bulk_load import load_events
from recsys_stream.params.variants import Split
from recsys_stream.ranking.signals.registry import PARTS
from recsys_stream.schema.event import now
from recsys_stream.schema.slots import RULE_PARTS
from recsys_stream.schema.table import EventTable
from recsys_stream.serving.slots import change_slots
from recsys_stream.storage.redis.offsets import stored_offsets
from tests.api.console.browsing import (
    CLIPPED,
    KEYS,
    LINE_HEIGHT,
    PHONE,
    in_a_thread,
    listed,
    place,
    serving,
    show_user,
)
from tests.harness import Rig, eventually, ids
from tests.shop import describe, new_system

SPLIT = Split.of(VARIANTS)
SHOPPER, OTHER_SHOPPER, *_ = [f"shopper-{n}" for n in range(1, 9) if SPLIT.variant_of(f"shopper-{n}") == "personal"]
ODD_USER = " a b/{c}:*?&#%2F+🙂 "
ODD_ITEM = "<i> x/../{y} & 🙂"
ODD_TITLE = '<script>document.title="run"</script><img src=x>' + "long" * 40
ODD_ENTRY = {
    "item": ODD_ITEM,
    "title": ODD_TITLE,
    "description": "<b>described</b>",
    "categories": ["<b>bold</b>"],
    "attributes": {"<b>name</b>": "<b>value</b>"},
}
# A line at zero reaches this high: the padding under the plot, and half of a dot.
HEIGHT_OF_ZERO = 11


@pytest.fixture(scope="module")
def shop(redis_url, tmp_path_factory):
    synthetic = SyntheticShop(n_shoppers=120)
    rig = Rig(new_system(redis_url, tmp_path_factory.mktemp("shop")), variants=VARIANTS)
    describe(rig, [*(msgspec.to_builtins(item.message()) for item in synthetic.items), ODD_ENTRY])
    load_events(rig.store, EventTable.of(synthetic.past_events(now())))
    rig.feed(
        [
            {"user": ODD_USER, "item": ODD_ITEM, "type": "purchase"},
            {"user": ODD_USER, "type": "profile", "attributes": {"<b>name</b>": "<b>value</b>"}},
            {"user": SHOPPER, "item": "sku-001", "rating": 5},
            *({"user": "regular", "item": f"sku-{n:03}", "type": "view", "timestamp": n} for n in range(1, 121)),
            b"<script>not JSON</script>",
        ]
    )
    rig.retrain()
    change_slots(rig.store, SLOTS)
    with serving(rig), Client(rig.url, api_key=KEYS.read) as rig.client:
        in_a_thread(asyncio.run, show_the_slots(rig.system, synthetic))
        yield rig


def test_the_overview_shows_the_system_and_explains_its_models(shop, visit):
    page = visit(shop)
    expect(page.locator("#health")).to_have_text("Healthy")
    expect(page.locator("#totals")).to_contain_text("122Users")
    expect(page.locator("#models .badge")).to_have_text(["live", "live"])
    expect(page.locator("#workers")).to_contain_text(shop.worker.name)
    expect(page.locator("#models")).to_contain_text("higher is better")


def test_any_product_can_be_tried_with_the_shops_own_event_types_despite_a_stray_rating(shop, visit):
    page = visit(shop, place(user=SHOPPER), key=KEYS.read)
    assert listed(page) == ids(shop.client.recommend(SHOPPER))
    in_use = page.locator("#event-type optgroup[label='In use'] option")
    expect(in_use).to_have_count(4)
    assert set(in_use.all_inner_texts()) == {"view", "click", "cart", "purchase"}
    expect(page.locator(".star")).to_have_count(0)

    page.select_option("#event-type", "purchase")
    page.fill("#search", "puppy BED")
    expect(page.locator(".matches li")).to_have_count(1)
    (bed,) = listed(page, "#what-if")
    page.get_by_role("button", name="Try purchase: Puppy Dog Bed").first.dblclick(delay=100)
    expect(page.locator("#list header")).to_contain_text("what-if")
    expect(page.locator("#tried li")).to_have_count(1)
    assert listed(page) == ids(shop.client.what_if(SHOPPER, {"item": bed, "type": "purchase"}))
    assert listed(page) != ids(shop.client.recommend(SHOPPER))
    page.click("#clear")
    expect(page.locator("#message")).to_contain_text("This is the real list")
    assert listed(page) == ids(shop.client.recommend(SHOPPER))


def test_trying_and_removing_the_top_item_stores_nothing_and_cannot_count_in_an_experiment(shop, visit):
    def stored():
        return stored_offsets(shop.store), shop.client.history(OTHER_SHOPPER), shop.client.experiments()

    before = stored()
    assert any(variant["events"] for variant in shop.client.experiments()["variants"])
    page = visit(shop, place(user=OTHER_SHOPPER))
    page.select_option("#event-type", "like")
    top, *_ = listed(page)
    for _ in range(2):
        page.click("#place-0")
        expect(page.locator("#list header")).to_contain_text("what-if")
        assert top not in listed(page)
        page.click("#untry-0")
        expect(page.locator("#list header")).not_to_contain_text("what-if")
    page.click("#remove-0")
    expect(page.locator("#tried")).to_contain_text("An experiment is running")
    expect(page.locator("#store")).to_be_disabled()
    assert stored() == before


def test_the_focus_stays_in_place_and_back_returns_to_the_last_page(shop, visit):
    page = visit(shop, "#user")
    expect(page.locator("#list li")).to_have_count(10)
    suggested = page.input_value("#user")
    page.select_option("#event-type", "rating")
    page.focus("#place-2-4")
    page.keyboard.press("Enter")
    expect(page.locator("#list header")).to_contain_text("what-if")
    expect(page.locator("#place-2-4")).to_be_focused()

    show_user(page, "regular")
    expect(page.locator("#list h2")).to_have_text("List for regular")
    expect(page.locator("#user")).to_be_focused()
    page.locator("#list a.item").first.click()
    expect(page.locator("#similar li")).to_have_count(8)
    page.go_back()
    expect(page.locator("#list h2")).to_have_text("List for regular")
    page.go_back()
    expect(page.locator("#user")).to_have_value(suggested)
    expect(page.locator("#tried li")).to_contain_text(["★ 5"])


def test_each_part_of_a_score_is_explained_and_they_add_up(shop, visit):
    page = visit(shop, place(user=SHOPPER))
    explained = page.locator("#list details", has_text="Because of").first
    explained.locator("summary").click()
    *terms, score = map(float, explained.locator(".terms > :nth-child(3n)").all_inner_texts())
    assert sum(terms) == pytest.approx(score, abs=0.08)
    expect(explained).to_contain_text("How many users choose it")
    worded = page.evaluate("async () => Object.keys((await import('/dashboard/parts/score-parts.js')).SCORE_PARTS)")
    in_replies = {part for entry in shop.client.explain(SHOPPER, 200)["items"] for part in entry["parts"]}
    assert {*PARTS, *RULE_PARTS, *in_replies, "combination"} <= set(worded)


def test_a_history_can_be_paged_past_a_hundred_items(shop, visit):
    page = visit(shop, place(user="regular"))
    seen = listed(page, "#history")
    while len(seen) < 120:
        page.locator("#history-Older").dispatch_event("click")
        expect(page.locator("#history .pager")).to_contain_text(f"{len(seen) + 1} to ")
        seen += listed(page, "#history")
    assert seen == [f"sku-{n:03}" for n in range(120, 0, -1)]
    expect(page.locator("#history-Older")).to_be_disabled()


def test_an_item_is_found_and_shown_with_its_attributes_popularity_and_neighbours(shop, visit):
    page = visit(shop, "#item")
    page.fill("#search", "morning beans")
    expect(page.locator(".matches li")).to_have_count(1)
    page.get_by_role("link", name="Morning Coffee Beans").click()
    (entry,) = shop.client.items("sku-001")["items"]
    expect(page.locator("#item .attributes")).to_contain_text(f"brand{entry['attributes']['brand']}")
    expect(page.locator("#item .tile").first).to_have_text(f"{shop.client.popularity('sku-001')['users']}Users")
    assert listed(page, "#similar") == ids(shop.client.similar_items("sku-001", 8))
    assert listed(page, "#together") == ids(shop.client.together("sku-001", 8))
    page.go_back()
    expect(page.locator("#search")).to_have_value("morning beans")


def test_a_slot_is_previewed_with_what_each_rule_did(shop, visit):
    page = visit(shop, place(slot="", user=SHOPPER))
    page.select_option("#slot", "home")
    expect(page.locator("#list li").nth(2)).to_contain_text("Gift Cardpinned")
    assert listed(page) == ids(shop.client.recommend(SHOPPER, slot="home"))
    expect(page.locator(".steps h3")).to_contain_text(["The model's order", "slot's filter", "Boosts", "Caps", "Pins"])
    expect(page.locator(".steps li").last.locator(".changed.in")).to_have_text("InGift Card")

    page.fill("#filter", "prise < 10")
    page.keyboard.press("Enter")
    expect(page.locator("#page .notice")).to_contain_text("did you mean 'price'?")
    page.fill("#filter", "price < 10")
    page.keyboard.press("Enter")
    expect(page.locator(".steps")).to_contain_text("The extra filter")
    assert listed(page) == ids(shop.client.recommend(SHOPPER, slot="home", filter="price < 10"))


def test_outcomes_are_shown_over_time_by_slot_and_variant(shop, visit):
    rows = shop.client.outcomes()["rows"]
    page = visit(shop, place(outcomes="", days=90))
    expect(page.locator("#revenue .legend span")).to_have_text(["home", "cart", "buy-again"])
    expect(page.locator("#period")).to_contain_text(f"{sum(row['revenue'] for row in rows):,.2f}Revenue")
    expect(page.locator("#totals-by-slot tbody tr")).to_have_count(len(rows))
    expect(page.locator("#experiment tbody tr")).to_contain_text(["personal", "hold-out"])
    for chart in ("#click-rate", "#conversion", "#revenue"):
        eventually(lambda: page.locator(chart).evaluate(LINE_HEIGHT) > 3 * HEIGHT_OF_ZERO)  # noqa: B023

    page.select_option("#slot", "home")
    expect(page.locator("#revenue .legend span")).to_have_text(["home"])
    page.select_option("#by", "variant")
    home = {row["variant"]: row["clicks"] / row["shown"] for row in rows if row["slot"] == "home"}
    wanted = [f"{variant}{home[variant]:.1%}" for variant in ("personal", "hold-out")]
    expect(page.locator("#click-rate .legend li")).to_have_text(wanted)
    page.select_option("#measure", "revenue_per_user")
    expect(page.locator("#experiment thead")).to_contain_text("Revenue per user")


def test_a_chart_follows_the_pointer_the_colour_scheme_and_the_width(shop, visit):
    def sample(at, lag):
        return {"at": at, "events_per_second": 0, "lag": lag, "delay": {"median": None, "p99": None}}

    # The first sample has no neighbour, so it is a dot.
    samples = [sample(1000, lag=700), *(sample(at, lag=3) for at in range(1040, 1061, 2))]
    page = visit(shop, "#sources")
    page.route("**/v1/activity*", lambda route: route.fulfill(json={"every": 2, "span": 300, "samples": samples}))
    page.get_by_role("link", name="Overview").click()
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


def test_on_every_page_users_text_stays_text_and_nothing_is_clipped_on_a_phone(shop, visit):
    odd_filter = 'item != "<b>filter</b>"'
    texts_by_address = {
        place(user=ODD_USER): [ODD_TITLE, "<b>name</b> <b>value</b>"],
        place(item="", q="<script>"): [ODD_TITLE, "<b>bold</b>"],
        place(item=ODD_ITEM): [ODD_TITLE, ODD_ITEM, "<b>described</b>", "<b>value</b>"],
        place(slot="default", user=ODD_USER, filter=odd_filter): [odd_filter],
        place(slot="<b>slot</b>", user=ODD_USER): ["there is no slot '<b>slot</b>'"],
        place(outcomes="", variant="<b>variant</b>"): ["<b>variant</b>", "Nothing was shown"],
        "#outcomes": ["Revenue", "Take-up is"],
        place(sources="<b>source</b>"): ["Dead letters of <b>source</b>"],
        "#sources": ["<script>not JSON</script>"],
        "#overview": [shop.worker.name],
    }
    page = visit(shop, viewport=PHONE, color_scheme="dark")
    for address, texts in texts_by_address.items():
        page.goto(shop.url + address)
        for text in texts:
            expect(page.locator("#page")).to_contain_text(text)
        expect(page.locator("[aria-busy=true]")).to_have_count(0)
        assert page.locator("main :is(script, img, b, i)").count() == 0
        assert page.evaluate(CLIPPED) == [], address
        assert page.title().endswith(" · recsys-stream")


def test_on_a_phone_buttons_fit_a_finger_and_the_message_is_on_screen(shop, visit):
    page = visit(shop, place(user=ODD_USER), viewport=PHONE)
    expect(page.locator("#user")).to_have_value(ODD_USER)
    page.select_option("#event-type", "rating")
    page.click("#remove-0")
    expect(page.locator("#message")).to_contain_text(ODD_TITLE)
    expect(page.locator("#message p")).to_be_in_viewport(ratio=1)
    boxes = page.locator("main button").evaluate_all("all => all.map((button) => button.getBoundingClientRect())")
    assert min(min(box["width"], box["height"]) for box in boxes) >= 44
    assert page.evaluate(CLIPPED) == []
