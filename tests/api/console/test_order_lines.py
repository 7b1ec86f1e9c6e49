"""The console on a real shop that has only a file of order lines, and no catalogue."""

import pytest
from playwright.sync_api import expect

from tests.api.console.browsing import (
    listed,
    place,
)
from tests.harness import Up


@pytest.mark.long
def test_a_customer_of_online_retail_has_titles_and_can_try_buying_any_product(real_data, tmp_path, visit):
    with Up(tmp_path / "data", "--retrain-every", "never") as up:
        up.run("import", real_data / "online-retail" / "online-retail.csv.gz")
        stray_rating = {"user": "12347", "item": "22423", "rating": 5}
        up.http.post("/v1/events?wait=true", json=stray_rating).raise_for_status()
        page = visit(up, "/" + place(user="12347"), key=None)
        before = listed(page)
        assert not set(before) & set(page.locator("#list li .label a.item").all_inner_texts())
        expect(page.locator("#event-type")).to_have_value("purchase")
        page.fill("#search", "jumbo bag red retrospot")
        page.get_by_role("button", name="Try purchase: JUMBO BAG RED RETROSPOT").first.click()
        expect(page.locator("#list header")).to_contain_text("what-if")
        assert listed(page) != before
