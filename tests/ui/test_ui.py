"""What someone on call sees in Dagster's own UI.

`SCREENSHOTS=docs/images make test-ui` also takes the README's pictures again.
"""

import os
import re
from functools import partial
from pathlib import Path

import pytest
from playwright.sync_api import expect

pytestmark = [pytest.mark.slow, pytest.mark.browser]

LEAK = "processing_calendar.as_of_date -> position_date"


def open_check(page, asset, check):
    page.goto(f"/assets/{asset}?view=checks&checkDetail={check}")


def expect_result(page, result):
    expect(page.get_by_text("Evaluation result").locator("..")).to_contain_text(result)


def expect_at_a_glance(page, text):
    """The whole of its paragraph is on the screen, with no click and no scrolling."""
    expect(page.get_by_role("paragraph").filter(has_text=text)).to_be_in_viewport(ratio=1)


def row(page, text):
    return page.get_by_role("row").filter(has_text=text).last


def expect_uncut(page, entry):
    """Each line of the entry's value ends within the part of its table that is shown."""
    overhang = row(page, entry).evaluate(
        """row => {
            const shown = row.closest("table").parentElement.getBoundingClientRect();
            const text = document.createRange();
            const ends = [...row.querySelectorAll("p")].flatMap(paragraph => {
                text.selectNodeContents(paragraph);
                return [...text.getClientRects()].map(line => line.right);
            });
            return ends.length ? Math.max(...ends) - shown.right : null;
        }"""
    )
    assert overhang <= 0


def screenshot(page, name, down_to):
    """Right of the navigation, and no lower than `down_to`: further down come local paths."""
    if folder := os.environ.get("SCREENSHOTS"):
        page.wait_for_load_state("networkidle")  # icons load last
        navigation, last = page.get_by_role("navigation").bounding_box(), down_to.bounding_box()
        left, bottom = navigation["width"], last["y"] + last["height"] + 12
        clip = {"x": left, "y": 0, "width": page.viewport_size["width"] - left, "height": bottom}
        page.screenshot(path=Path(folder, f"{name}.png"), clip=clip)


def test_the_lineage_graph_leads_to_the_blocked_asset(page, request):
    # In a smaller window Dagster zooms out, and leaves out what its nodes say.
    request.addfinalizer(partial(page.set_viewport_size, page.viewport_size))
    page.set_viewport_size({"width": 1440, "height": 900})
    page.goto("/assets/customer_position?view=lineage&lineageScope=upstream&lineageDepth=2")
    nodes = page.locator("foreignObject")
    for upstream in ("processing_calendar", "vendor_feed", "customer_master"):
        expect(nodes.filter(has_text=upstream)).to_contain_text("Materialized")
    expect(nodes.filter(has_text="customer_master")).to_contain_text("4 / 4 Passed")
    expect(nodes.filter(has_text="customer_position")).to_contain_text("3 / 4 Passed")
    expect(nodes.filter(has_text="customer_position")).to_contain_text("Failed")


def test_an_asset_shows_its_columns_and_contract(page):
    page.goto("/assets/customer_position")
    expect(page.get_by_text("Each customer's balance on the day being processed.")).to_be_visible()
    expect(row(page, "decimal(12,2)")).to_contain_text(re.compile("balance.*financial"))
    expect(row(page, "Not an array<date> or _a_ *b*")).to_contain_text("position_date")
    expect(row(page, "invaract/contract_version")).to_contain_text("1.0.0")
    expect(row(page, "invaract/derived_from")).to_contain_text("processing_calendar")
    link = page.get_by_role("link", name="Open contract")
    expect(link).to_have_attribute("href", re.compile("contracts/customer_position.yaml"))


def test_a_materialization_opens_with_its_verdict_and_shows_no_hash(page):
    page.goto("/assets/customer_position")
    first = row(page, "invaract/verdict").locator("../tr[1]")
    expect(first.get_by_role("paragraph").first).to_have_text(
        "Materialized with no violation of customer_position@1.0.0 in 1 write."
    )
    expect(first.get_by_role("paragraph").last).to_contain_text("Logic: No recent")
    expect_uncut(page, "invaract/verdict")
    expect(row(page, "invaract/fingerprints")).to_contain_text("[Show JSON]")
    row(page, "invaract/columns").get_by_text("[Show Markdown]").click()
    expect(row(page, "vendor_feed.balance_date")).to_be_in_viewport(ratio=1)


def test_a_green_check_says_what_it_verified(page):
    open_check(page, "orders_summary", "contract_roles")
    expect_result(page, "Passed")
    expect_at_a_glance(page, "No violation of order_reporting@1.0.0 in 1 write.")
    expect(row(page, "orders.amount -> revenue")).to_contain_text("Conforms")


def test_a_blocked_write_shows_its_reason_and_fix_without_a_click(page):
    open_check(page, "customer_position", "contract_roles")
    expect_result(page, "Failed")
    expect_at_a_glance(page, re.compile(f"nothing was written.*CONTROL.*{LEAK}"))
    expect_at_a_glance(page, re.compile("^Fix: .*vendor_feed.balance_date"))
    expect(row(page, "Contradicts")).to_be_in_viewport()
    screenshot(page, "blocked-write", down_to=page.get_by_text("Evaluation result").locator(".."))


def test_the_other_ways_in_show_that_reason_too(page):
    page.goto("/assets/customer_position?view=checks")
    expect_at_a_glance(page, LEAK)
    page.get_by_role("tab", name="Events").click()
    expect_at_a_glance(page, re.compile(f"^Blocked. Nothing was written.*{LEAK}"))
    expect_at_a_glance(page, "Contract: customer_position@1.0.0")
    expect_at_a_glance(page, re.compile("^Fix: .*vendor_feed.balance_date"))
    expect(row(page, "invaract/reason")).to_contain_text(LEAK)


def test_the_sensor_puts_its_finding_on_the_asset(page):
    open_check(page, "mailing_list", "contract_lint")
    expect_result(page, "Failed")
    expect_at_a_glance(page, re.compile("lacks the tag 'pii'.*bronze/customers.email"))
    expect_at_a_glance(page, re.compile(r"^Fix: .*sensitivityTags: \[pii\]"))
    expect(row(page, "lacks the tag")).to_contain_text("of mailing_list@1.0.0 lacks")
    screenshot(page, "lost-tag", down_to=page.get_by_text("Evaluation result").locator(".."))


def test_the_schedule_and_the_sensor_are_on(page):
    page.goto("/automation")
    schedule = page.get_by_role("link", name="contract_governance_schedule")
    expect(schedule).to_contain_text("06:00 AM UTC")
    expect(page.get_by_role("link", name="contract_lint_sensor")).to_be_visible()
    expect(page.get_by_role("checkbox", checked=True)).to_have_count(2)
