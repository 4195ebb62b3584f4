"""The Prompt, Changes, Cache and Repair tabs and Copy as curl, in a real Chromium."""

import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.recordings import record
from tests.support.rendering import RenderingOllama, record_sent
from tests.support.replies import TAGGED_CALL, answering, asking, encoded, exchange, user
from tests.support.servers import TURNTAP, ScriptedUpstream
from tests.viewer.explained_turns import BOOKING_CHAT, clock_turns

pytestmark = [pytest.mark.browser, pytest.mark.server]


def test_each_tab_marks_what_went_wrong_and_keeps_text_as_text(page, expect, db, start_ui, turns):
    # Playwright holds this thread's event loop.
    with ScriptedUpstream(RenderingOllama(context=200)) as upstream, ThreadPoolExecutor(1) as thread:
        thread.submit(record_sent, db, upstream, BOOKING_CHAT).result()
        cut = turns()[0]["id"]
        subprocess.run([*TURNTAP, "prompt", cut], check=True, capture_output=True)
    healthy, broken = record(db, *clock_turns("09:30", "09:41"), run="clock")
    reply, notes = answering(f"<i class=injected>Wait.\n{TAGGED_CALL}"), {"live_repairs": ["call_from_text"]}
    [repaired] = record(db, exchange(reply=reply, channel="repair", notes=notes), run="repaired")
    ui = start_ui()

    def open_tab(turn, tab):
        page.goto(f"{ui.url}/#/turn?id={turn}")
        page.locator(f".tabs a[href*='id={turn}']", has_text=tab).click()

    def shows_markup_as_text(selector):
        expect(page.locator(selector).first).to_contain_text("<i class=injected>")
        expect(page.locator(".injected")).to_have_count(0)

    open_tab(cut, "prompt")
    shows_markup_as_text(".prompt-row.lost")
    expect(page.locator(".prompt-row", has_text="tools[0]").locator(".lacks")).to_contain_text("city.pattern")
    expect(page.locator(".context-fill h2")).to_contain_text("of 200 tokens")
    open_tab(healthy, "prompt")
    expect(page.locator(".ask pre")).to_contain_text(f"turntap prompt {healthy}")
    expect(page.locator(".tabs a", has_text="cache")).to_have_count(0)
    expect(page.locator(".tabs a", has_text="repair")).to_have_count(0)
    open_tab(broken, "cache")
    expect(page.locator(".change .changed")).to_have_text(["30", "41"])
    expect(page.locator(".token-legend span:not(.swatch)")).to_have_text(
        ["5 cached", "1,495 read again", "20 new"]
    )
    shows_markup_as_text(".change .after")
    open_tab(broken, "changes")
    expect(page.locator(".detail .lead")).to_contain_text("3 differences since")
    open_tab(repaired, "repair")
    before, after = (page.locator(".before-after > .card").nth(side) for side in (0, 1))
    expect(before).to_contain_text("<tool_call>")
    expect(after.locator(".call")).to_contain_text("get_weather")
    expect(after).not_to_contain_text("<tool_call>")
    shows_markup_as_text(".before-after")


def test_a_copied_command_of_over_128_kb_sends_the_recorded_bytes(page, expect, db, start_ui):
    body = encoded(asking(user("It's a long log.\n" * 10_000), seed=2**70, top_p=float("nan"), user="\ud83d"))
    headers = [("anthropic-version", "2023-06-01"), ("x-api-key", "sk-recorded-secret")]
    with ScriptedUpstream() as upstream:
        sent = exchange(body, path="/v1/messages?key=sk-recorded-secret", request_headers=headers)
        [turn] = record(db, sent, upstream=upstream.url)
        page.goto(f"{start_ui().url}/#/turn?id={turn}")
        page.get_by_role("button", name="Copy as curl").click()
        expect(page.get_by_role("button", name="Copied")).to_be_visible()
        command = page.evaluate("navigator.clipboard.readText()").encode()
        variables = {"PATH": os.environ["PATH"], "API_KEY": "new"}
        subprocess.run(["sh"], input=command, env=variables, check=True, capture_output=True, timeout=20)
    [got] = upstream.requests
    assert len(body) > 128 << 10 and got.body == body
    assert (got.path, got.header("anthropic-version")) == ("/v1/messages?key=new", "2023-06-01")


def test_real_agents_show_a_broken_cache_and_what_fills_the_context(
    page, expect, import_recording, start_ui, turns
):
    clock, cut = map(import_recording, ("cache-timestamp", "claude-truncated-real-ollama"))
    ui = start_ui()
    page.goto(f"{ui.url}/#/turn?id={turns(clock)[-1]['id']}")
    page.locator(".tabs a", has_text="cache").click()
    expect(page.locator(".change header b")).to_have_text("messages[0].content")
    expect(page.locator(".change .after .changed").first).to_contain_text(re.compile(r"\d"))
    page.goto(f"{ui.url}/#/turn?id={turns(cut)[-1]['id']}&tab=prompt")
    expect(page.locator(".context-fill .note")).to_contain_text("The server counted 4,096 tokens")
    page.locator("summary.fill-row").click()
    expect(page.locator(".tool-share", has_text="Bash").first).to_be_visible()
