"""The list of runs and a run's page, in a real Chromium, while the database changes."""

import re

import pytest

from tests.support import sockets
from tests.support.recordings import record
from tests.support.replies import answering, asking, chunk, encoded, exchange, sse, tool_call, user
from tests.support.servers import ScriptedUpstream, serving

pytestmark = [pytest.mark.browser, pytest.mark.server]


def answered(text, **fields):
    return exchange(asking(user(text)), answering("Done."), **fields)


def test_a_stream_held_open_is_in_flight_in_a_database_made_after_the_viewer_began(
    page, expect, db, start_ui
):
    def begin_stream(_, peer):
        peer.send(sockets.STREAM_HEAD + sockets.chunk(sse(chunk(content="Let me"), done=False)))

    page.goto(start_ui().url)
    expect(page.locator(".empty")).to_contain_text("does not exist yet")
    assert not db.exists()
    with (
        ScriptedUpstream(begin_stream) as upstream,
        serving(upstream.url, db) as proxy,
        sockets.connect(proxy.port) as harness,
    ):
        body = encoded(asking(user("Fix <b>the</b> build"), stream=True))
        harness.send(sockets.request(body, f"/r/named/e/build{sockets.CHAT}"))
        row = page.locator("tr", has_text="named")
        expect(row).to_contain_text("1 in flight")
        row.get_by_role("link").click()
        expect(page.locator(".in-flight")).to_contain_text("Fix <b>the</b> build")
        age = page.locator(".in-flight .age")
        expect(age).not_to_have_text(age.inner_text())
        expect(page.locator("h1 .live")).to_be_visible()
        expect(page.locator("p.clear")).to_have_text("No turn has finished yet.")
        upstream.peers[-1].send(sockets.chunk(sse(chunk("stop", content=" see."))) + sockets.chunk(b""))
        expect(page.locator(".episode .mark")).to_have_count(1)
        expect(page.locator(".in-flight")).to_have_count(0)


def test_a_search_follows_a_live_run_and_keeps_its_rows_and_position(page, expect, db, start_ui):
    record(db, *(answered(f"Invoice {n}") for n in range(120)))
    page.goto(f"{start_ui().url}/#/run?run=source&q=invoice")
    page.get_by_role("button", name="Look further").click()
    expect(page.locator(".match")).to_have_count(100)
    row = page.locator(".match", has_text="Invoice 50")
    row.scroll_into_view_if_needed()
    top = row.bounding_box()["y"]
    record(db, answered("Invoice, late"))
    expect(page.locator(".match")).to_have_count(101)
    assert row.bounding_box()["y"] == pytest.approx(top, abs=2)
    row.click()
    expect(page.locator(".turn-verdict")).to_be_visible()
    for come_back in (page.go_back, page.reload):
        come_back()
        expect(page.locator(".match")).to_have_count(101)
        assert row.bounding_box()["y"] == pytest.approx(top, abs=2)


def test_the_search_box_and_the_chips_work_together(page, expect, long_run):
    page.goto(f"{long_run.url}/#/run?run=agent&tool=run_tests")
    expect(page.locator(".chip .muted").first).to_be_visible()
    assert sum(map(int, page.locator(".chip .muted").all_inner_texts())) == page.locator(".match").count()
    page.get_by_role("link", name="Clear").click()
    expect(page.locator(".episode")).to_have_count(1)
    held = []
    page.route("**/search?*", lambda route: held.append(route), times=1)
    page.get_by_role("searchbox").fill("part_197.py")
    page.locator(".chip", has_text="native_call").click()
    expect(page.locator(".list-status")).to_have_text("Searching…")
    held[0].continue_()
    expect(page.locator(".list-status")).to_have_text(re.compile(r"^\d turns? found$"))
    expect(page.locator(".chip[aria-current] .muted")).to_have_text(str(page.locator(".match mark").count()))
    page.get_by_role("searchbox").fill("")
    page.keyboard.type("next")
    expect(page.locator(".list-status")).to_have_text("50 turns found so far")
    assert "q=" not in page.url
    expect(page.get_by_role("searchbox")).to_have_value("next")


def test_arms_are_told_apart_rows_go_by_their_start_and_a_pruned_run_is_gone(page, expect, db, start_ui, cli):
    call = answering(None, tool_call())
    slow = exchange(asking(user("Slow")), call, upstream="http://one", started=1.7e9, ended=1.7e9 + 60)
    quick = exchange(asking(user("Quick")), call, upstream="http://two", started=1.7e9 + 5, ended=1.7e9 + 6)
    record(db, slow, quick)
    page.goto(f"{start_ui().url}/#/run?run=source")
    expect(page.locator(".episode .task")).to_have_text(["Quick", "Slow"])
    expect(page.locator(".episode .facts")).to_have_text(["m · two", "m · one"])
    expect(page.locator(".arm a")).to_have_text(["m · native · one", "m · native · two"])
    page.locator(".arm a").last.click()
    expect(page.locator(".match")).to_have_count(1)
    expect(page.locator(".arm a")).to_have_text(["m · native · two"])
    expect(page.locator(".rates td.number b").first).to_have_text("100%")
    assert cli("prune", "source").status == 0
    expect(page.locator("main")).to_have_text(
        re.compile(r"^source\s+There is no run named source\.[^\d]*$"), use_inner_text=True
    )


def test_each_chip_of_a_real_recording_finds_what_it_says(page, expect, import_recording, start_ui):
    run = import_recording("claude-failing-edits")
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(f"{start_ui().url}/#/run?run={run}")
    expect(page.locator(".episode .task")).to_have_text("Fix the failing test in test_calc.py.")
    expect(page.locator(".rates td.number:visible")).to_have_count(4)
    boxes = [cell.bounding_box() for cell in page.locator(".rates td.number:visible").all()]
    assert all(box["width"] > 50 and box["x"] + box["width"] < 390 for box in boxes)
    page.goto(f"{page.url}&q=edit")
    expect(page.locator(".list-status")).to_have_text(re.compile(r"turns found$"))
    chips = page.locator(".chip:has(.muted)")
    expect(chips.first).to_be_visible()
    for outcome, count in [text.split()[-2:] for text in chips.all_inner_texts()]:
        page.locator(".chip", has_text=outcome).click()
        expect(page.locator(".chip[aria-current]")).to_contain_text(outcome)
        expect(page.locator(".match")).to_have_count(int(count))
