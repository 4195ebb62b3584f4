"""A change of server with which `healthy` fell, in the viewer."""

from dataclasses import replace

import pytest

from tests.support.server_periods import OLD, record_periods


@pytest.mark.browser
@pytest.mark.server
def test_the_page_names_the_change_before_the_faults(page, db, start_ui):
    from playwright.sync_api import expect

    record_periods(db, (OLD, "native_call", "curl"), (replace(OLD, version="<i>9"), "rejection", "curl"))
    page.goto(start_ui().url)
    expect(page.locator("td.verdict")).to_have_text(
        "The server's version changed, and healthy fell and 1 more"
    )
    page.keyboard.press("j")
    page.keyboard.press("Enter")
    change = page.locator("details.diagnosis").first
    expect(change).to_contain_text("Ollama 0.23.0 → Ollama <i>9")
    expect(change).to_contain_text("turntap diagnose r --since")
