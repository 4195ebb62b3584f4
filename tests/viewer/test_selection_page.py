"""Narrowing the viewer by time and by episode, with its controls and with the flags of `turntap ui`."""

import pytest

from tests.support.days import DAY, NOON, at, store_days
from tests.support.recordings import record
from tests.support.turns import recorded
from turntap.times import format_time

pytestmark = [pytest.mark.browser, pytest.mark.server]


def test_the_controls_narrow_the_whole_page_and_stay_in_its_address(page, expect, db, start_ui):
    store_days(db)
    record(db, *at(NOON - DAY, recorded("rejection")), run="new")
    page.goto(f"{start_ui().url}/#/run?run=new")
    expect(page.locator(".episode")).to_have_count(5)
    expect(page.locator(".diagnosis")).to_have_count(1)
    page.get_by_label("Since").fill("2026-03-02")
    page.get_by_label("Until").fill("2026-03-02")
    page.keyboard.press("Enter")
    expect(page.locator(".scope-note")).to_contain_text("Selected 3 turns in 1 episode")
    page.reload()
    expect(page.get_by_label("Since")).to_have_value("2026-03-02")
    expect(page.locator(".episode")).to_have_count(1)
    expect(page.locator(".clear")).to_have_text("Found nothing wrong in 3 selected turns.")
    page.locator(".chip", has_text="native_call").click()
    expect(page.locator(".match")).to_have_count(3)
    page.get_by_role("link", name="Clear").click()
    expect(page.locator(".episode")).to_have_count(1)
    page.get_by_role("link", name="Whole run").click()
    expect(page.locator(".episode")).to_have_count(5)
    page.get_by_label("Newest only").check()
    expect(page.locator(".strip .mark")).to_have_count(5)

    page.get_by_label("Since").fill(format_time(NOON + 2 * DAY + 6))
    page.get_by_role("button", name="Apply").click()
    expect(page.locator(".strip .mark")).to_have_count(2)
    expect(page.locator(".strip .rest")).to_have_text("1 earlier")

    page.get_by_label("Since").fill("2030-01-01")
    page.keyboard.press("Enter")
    expect(page.locator(".clear")).to_have_text("No turn is selected, so nothing was checked.")
    page.get_by_label("Since").fill("<b>soon")
    page.keyboard.press("Enter")
    expect(page.locator(".problem:visible")).to_contain_text("since is '<b>soon'")
    expect(page.locator(".clear")).to_be_hidden()


def test_the_flags_choose_the_first_page(page, expect, db, start_ui):
    store_days(db)
    page.goto(start_ui("--last").url)
    expect(page.locator(".strip .mark")).to_have_count(5)
    assert page.url.endswith("#/run?run=new&last=1")
    page.get_by_role("link", name="Runs").click()
    expect(page.locator(".runs td.name")).to_have_count(2)

    page.goto(start_ui("--episode", "refused", "--episode", "healthy").url)
    expect(page.locator(".runs td.verdict").first).to_have_text("Nothing wrong in the selection")
    page.get_by_role("link", name="new", exact=True).click()
    expect(page.locator(".episode")).to_have_count(1)
