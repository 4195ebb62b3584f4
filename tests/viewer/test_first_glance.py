"""What the viewer shows before any scrolling: what the agent did, and where it went wrong."""

import json

import pytest

from tests.support.recordings import record
from tests.support.replies import TAGGED_CALL, answering, asking, exchange, tool_call, user
from turntap.classify.catalogue import Blame, FindingCode
from turntap.classify.classified_turn import ClassifiedTurn
from turntap.classify.stack_info import StackInfo
from turntap.classify.verdict import Finding, Outcome
from turntap.index.open_store import open_store
from turntap.viewer.episode_layout import read_layout
from turntap.viewer.runs import turn_mark_json


@pytest.mark.browser
@pytest.mark.server
def test_an_episode_opens_with_its_calls_by_tool(db, start_ui, page, expect):
    names = ["<i>ls</i>", "read", "read", *(f"tool_{number}" for number in range(7))]
    calls = [tool_call(json.dumps({"at": at}), name, f"call_{at}") for at, name in enumerate(names)]
    (turn,) = record(db, exchange(asking(user("Fix it.")), answering(None, *calls)))
    page.goto(f"{start_ui().url}/#/episode?id={turn}")
    expect(page.locator(".call-counts")).to_contain_text("Called read ×2 · <i>ls</i> ×1")
    expect(page.locator(".call-counts")).to_contain_text("tool_5 ×1 · 1 more tool")


@pytest.mark.browser
@pytest.mark.server
def test_the_notes_of_a_harness_are_folded_before_the_task(db, start_ui, page, expect):
    notes = "<system-reminder>\nbranch: main\n</system-reminder>\n<system-reminder>today</system-reminder>"
    look_alikes = ["What is <system-reminder>x</system-reminder> for?", "<system-reminder> is never closed"]
    messages = map(user, [*look_alikes, f"{notes}\n\nFix it."])
    (turn,) = record(db, exchange(asking(*messages), answering("Done.")))
    page.goto(f"{start_ui().url}/#/episode?id={turn}")
    shown = page.locator(".message:not(.reply) .text")
    expect(shown).to_have_text([*look_alikes, "Show <system-reminder>", "Fix it."])
    page.get_by_role("button", name="Show <system-reminder>").click()
    assert shown.nth(2).text_content() == notes


def make_turn(name, **fields):
    setting = {"run": "r", "arm": "a", "stack": StackInfo(), "outcome": Outcome.NATIVE_CALL}
    return ClassifiedTurn(id=name, episode=name, **setting, **fields)


@pytest.mark.parametrize(
    ("codes", "marks"),
    [([], []), (["tools_skipped"], ["minor"]), (["tools_skipped", "loop"], ["flagged"])],
)
def test_a_minor_finding_on_every_turn_does_not_hide_the_faults(codes, marks):
    findings = [Finding(code=FindingCode(code), blame=Blame.STACK, evidence="") for code in codes]
    mark = turn_mark_json(make_turn("t", findings=findings))
    assert [name for name in ("flagged", "minor") if mark[name]] == marks


def test_a_background_subagent_stands_under_the_turn_that_started_it(db):
    task = "Look up the weather of three cities in France."
    launch = answering(None, tool_call(json.dumps({"city": task}), call_id="call_abcdefgh"))
    result = {"role": "tool", "tool_call_id": "call_abcdefgh", "content": "Launched."}
    going_on = asking(user("Weather?"), launch["choices"][0]["message"], result)
    parent, *_ = record(
        db,
        exchange(asking(user("Weather?")), launch, started=100.0, ended=101.0),
        exchange(going_on, answering("Waiting."), started=101.1, ended=103.0),
        exchange(asking(user(task)), answering("Sunny."), started=101.5, ended=104.0),
    )
    with open_store(db, print) as store:
        layout = read_layout(store.episodes, parent)
    assert (len(layout.turns), list(layout.sides)) == (2, [0])


@pytest.mark.browser
@pytest.mark.server
def test_the_list_of_runs_says_that_a_fault_was_repaired(db, start_ui, page, expect):
    repair = {"channel": "repair", "notes": {"live_repairs": ["call_from_text"]}}
    record(db, exchange(reply=answering(TAGGED_CALL)), run="before")
    record(db, exchange(reply=answering(TAGGED_CALL), **repair), run="after")
    page.goto(start_ui().url)
    before, after = (
        page.locator("tr", has=page.get_by_role("link", name=run)) for run in ("before", "after")
    )
    expect(after.locator(".verdict")).to_contain_text("(repaired)")
    expect(before.locator(".verdict")).to_have_text(after.locator(".verdict").inner_text().split(" (rep")[0])
