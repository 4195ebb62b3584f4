"""An episode's page, in a real Chromium."""

import json
import sqlite3
from contextlib import closing

import pytest

from tests.support.recordings import record
from tests.support.replies import answering, asking, exchange, tool_call, user
from tests.support.studies import calls, play, store_study
from tests.viewer import coding_session as session
from tests.viewer.client import get_json, turn_ids

pytestmark = [pytest.mark.browser, pytest.mark.server]


def step(page, number):
    return page.locator(f"main > .transcript > .piece > .step[data-position='{number - 1}']")


def test_a_session_is_read_from_its_faults_to_a_turn_and_back(page, expect, db, start_ui):
    session.record_session(db)
    page.goto(f"{start_ui().url}/#/run?run=invoices")
    page.get_by_role("link", name=session.TASK, exact=True).click()
    expect(page.locator(".fault-row")).to_have_count(2)
    expect(page.locator(".episode-chart")).to_contain_text("context 32,768")
    expect(step(page, 1).locator(".call-and-result").first).to_contain_text("1 failed")

    page.keyboard.press("n")
    expect(step(page, session.INVALID).locator(".fault.first")).to_be_in_viewport()
    page.locator(".plot[data-lane=Time] > span").nth(session.SUBAGENT - 1).click()
    expect(step(page, session.SUBAGENT).locator("header").first).to_be_in_viewport()
    expect(page.get_by_text("refund = round_cents")).to_have_count(0)
    step(page, session.SUBAGENT).locator(".side > summary").click()
    expect(page.locator(".side .result")).to_contain_text("refund = round_cents")

    page.keyboard.press("g")
    page.get_by_label("Go to turn").fill(str(session.RETRIED))
    page.keyboard.press("Enter")
    step(page, session.RETRIED).locator(".earlier-attempt").click()
    expect(page.locator(".context b")).to_have_text(f"Turn {session.RETRIED} of 40")
    page.go_back()
    expect(step(page, session.RETRIED).locator(".earlier-attempt")).to_be_in_viewport()
    expect(step(page, session.REPAIRED).locator(".repair")).to_contain_text("left in text")


def test_a_long_episode_loads_only_what_is_near_and_survives_a_failed_load(page, expect, long_run):
    page.goto(f"{long_run.url}/#/episode?id={turn_ids(long_run)[150]}")
    expect(step(page, 150)).to_be_attached()  # the turns above it have loaded, and have not pushed it away
    expect(step(page, 151).locator("header").first).to_be_in_viewport()
    assert page.locator(".step").count() <= 30
    page.route("**/transcript?*", lambda route: route.abort())
    page.get_by_role("button", name="Chart").click()
    expect(page.get_by_role("alert").first).to_be_visible()
    page.unroute("**/transcript?*")
    page.get_by_role("button", name="Try again").first.click()
    expect(step(page, 1)).to_contain_text("a cent off")


def test_a_live_episode_grows_and_its_text_stays_text(page, expect, db, start_ui):
    markup = "<img class=injected src=x onerror=alert(1)>"
    opening = [{"role": "system", "content": markup * 10}, user(markup)]
    reply = answering(markup, tool_call(json.dumps({"city": markup}), call_id="call_abcdefgh"))
    (first,) = record(db, exchange(asking(*opening, model=markup), reply))
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(f"{start_ui().url}/#/episode?id={first}")
    expect(page.locator(".no-result")).to_have_text("No later request was recorded.")
    expect(page.locator(".episode-faults")).to_contain_text("No fault was found")
    expect(page.locator(".episode-chart")).to_contain_text("The server gave no token counts.")

    result = {"role": "tool", "tool_call_id": "call_abcdefgh", "content": markup}
    later = asking(*opening, reply["choices"][0]["message"], result, model=markup)
    with closing(sqlite3.connect(db)) as connection, connection:
        connection.execute("UPDATE runs SET lost = 1")
    record(db, exchange(later, answering("Sunny.")))
    expect(step(page, 2)).to_contain_text("Sunny.")
    expect(step(page, 1).locator(".result")).to_have_text(markup)
    expect(page.locator(".episode-faults")).to_contain_text("1 exchange of this run could not be checked")
    assert page.locator(".injected").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_real_agents_sessions_have_each_result_under_its_call(page, expect, import_recording, start_ui):
    headlines = {
        "claude-healthy": None,
        "codex-loop": "loop",
        "claude-truncated-real-ollama": "silently cuts",
    }
    runs = {import_recording(name): headline for name, headline in headlines.items()}
    ui = start_ui()
    for run, headline in runs.items():
        episode = max(get_json(ui, "episodes", run=run)["episodes"], key=lambda each: each["total"])
        page.goto(f"{ui.url}/#/episode?id={episode['id']}")
        expect(step(page, 1)).to_have_attribute("data-id", episode["id"])
        expect(page.locator(".episode-faults")).to_contain_text(headline or "No fault was found")
        expect(page.locator(".step .fault", has_text="tools_skipped")).to_have_count(int(headline == "loop"))
        turns = get_json(ui, "transcript", id=episode["id"])["turns"]
        assert all(len(turn["results"]) == len(turn["reply"]["calls"]) for turn in turns[:-1])
        assert not {"tool", "assistant"} & {each["role"] for turn in turns for each in turn["messages"]}


def test_a_failed_task_is_named_though_no_turn_failed(page, expect, db, start_ui):
    turns = calls()
    store_study(db, play("sum", 1, turns, status=1))
    page.goto(f"{start_ui().url}/#/episode?id={turns[0].id}")
    expect(page.locator(".episode-heading .tag.bad")).to_have_text("the task failed (answered)")
