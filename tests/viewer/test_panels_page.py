"""A study's page, a replay's page and the HTML report, in a real Chromium."""

import json
import subprocess

import pytest

from tests.support.recordings import record
from tests.support.replies import answering
from tests.support.servers import TURNTAP, ScriptedUpstream
from tests.support.sockets import response
from tests.viewer.long_episode import long_episode
from tests.viewer.replayed_runs import BAD, GOOD, store_paper, store_replay, store_source

pytestmark = [pytest.mark.browser, pytest.mark.server]
PHONE = {"width": 390, "height": 700}


def test_a_count_in_a_studys_table_leads_to_a_plays_output_and_its_episode(page, expect, db, start_ui):
    store_paper(db)
    page.goto(f"{start_ui().url}/#/run?run=paper")
    expect(page.locator(".study .main-row b")).to_have_text(["50%", "100%"])
    page.locator(".study tr", has_text="failed: server fault").get_by_role("link").click()
    expect(page.locator(".play summary b")).to_have_text(["b#1"])
    page.keyboard.press("j")
    page.keyboard.press("Enter")
    expect(page.locator(".play-output")).to_have_text("<img src=x> AssertionError")
    page.get_by_role("link", name="1 turn").click()
    expect(page.locator("main")).to_contain_text("does not support tools")


def test_a_replay_marks_and_filters_its_fixed_and_broken_turns(page, expect, db, start_ui):
    store_replay(db, store_source(db, BAD, BAD, GOOD, GOOD), GOOD, GOOD, BAD, GOOD)
    [first, second] = record(db, *long_episode(2), run="long")
    replayed = store_replay(db, [first, second], GOOD, GOOD, run="third", episode=first)
    url = start_ui().url
    page.goto(f"{url}/#/run?run=again")
    expect(page.locator(".arm-change summary")).to_contain_text("50% → 75%")
    expect(page.locator(".strip .mark[data-change=fixed]")).to_have_count(2)
    page.get_by_role("link", name="1 broken").click()
    expect(page.locator(".match .turn-change")).to_have_text(["broken"])
    page.go_back()
    page.get_by_role("link", name="2 fixed").click()
    expect(page.locator(".match .turn-change")).to_have_text(["fixed"] * 2)
    page.goto(f"{url}/#/turn?id={replayed[1]}&tab=changes")
    expect(page.locator(".detail .lead")).to_contain_text(replayed[0][:10])


def test_a_replay_of_a_real_agent_shows_what_compare_counts(page, expect, cli, import_recording, start_ui):
    run, reply = import_recording("opencode-healthy"), json.dumps(answering("")).encode()
    with ScriptedUpstream(lambda _, peer: peer.send(response(reply))) as upstream:
        flags = ["--to", upstream.url, "--no-identify", "--stream", "off", "--as", "empty"]
        # In a process of its own, since Playwright holds this thread's event loop.
        subprocess.run([*TURNTAP, "replay", run, *flags], check=True, capture_output=True)
    [expected] = cli("compare", run, "empty", "--format", "json").json["comparisons"]
    broken = expected["healthy"]["broken"]
    page.goto(f"{start_ui().url}/#/run?run=empty")
    page.get_by_role("link", name=f"{broken} broken", exact=True).click()
    expect(page.locator(".match .turn-change")).to_have_text(["broken"] * broken)


def test_the_html_report_fits_a_phone_and_its_charts_follow_the_theme(page, expect, db, cli):
    store_paper(db)
    page.set_viewport_size(PHONE)
    page.set_content(cli("report", "--format", "html").out)
    expect(page.locator("#main-rates b")).to_have_text(["50%", "100%"])
    expect(page.locator("#main-rates b").first).to_be_in_viewport(ratio=1)
    expect(page.locator("code", has_text="--episode 'b#1'")).to_have_count(1)
    edges = "all => Math.max(...all.map((each) => each.getBoundingClientRect().right))"
    assert page.locator("td, svg, p").evaluate_all(edges) <= PHONE["width"]
    for scheme, paper, ink in (
        ("light", "rgb(255, 255, 255)", "rgb(28, 33, 40)"),
        ("dark", "rgb(19, 21, 23)", "rgb(227, 230, 232)"),
    ):
        page.emulate_media(color_scheme=scheme)
        expect(page.locator("body")).to_have_css("background-color", paper)
        expect(page.locator("svg path").first).to_have_css("fill", paper)
        expect(page.locator("svg text", has_text="Task success")).to_have_css("fill", ink)
