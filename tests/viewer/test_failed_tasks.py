"""A study whose tasks failed, in the viewer."""

import pytest

from tests.support.studies import calls, play, store_study
from turntap.index.open_store import open_store
from turntap.viewer.query import QueryParams
from turntap.viewer.summary import get_summary


def test_a_summary_says_that_tasks_failed_where_no_turn_did(db, warnings):
    store_study(db, play("sum", 1, calls(), status=1), play("sum", 2, calls()))
    with open_store(db, warnings.append) as store:
        summary = get_summary(store, QueryParams("run=paper"))
    assert summary["diagnoses"] == []
    assert summary["failed_tasks"]["headline"] == "The task failed in 1 of 2 plays"


@pytest.mark.browser
@pytest.mark.server
def test_the_page_does_not_say_that_nothing_is_wrong(page, db, start_ui):
    from playwright.sync_api import expect

    store_study(db, play("sum", 1, calls(), status=1, arm="one/<i>m/native"))
    page.goto(start_ui().url)
    expect(page.locator("td.verdict")).to_have_text("The task failed in 1 of 1 play")
    page.keyboard.press("j")
    page.keyboard.press("Enter")
    expect(page.locator("details.diagnosis")).to_contain_text(
        "one/<i>m/native: 1 of 1 (1 with no fault seen)"
    )
    expect(page.locator("p.clear")).to_have_text("No fault was found in 1 turn.")
