"""The page itself, in a real Chromium."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from tests.support import sockets
from tests.support.recordings import record
from tests.support.replies import answering, asking, exchange, tool_call, user
from tests.support.servers import ScriptedUpstream, serving, stored
from tests.support.studies import calls, play, store_study
from tests.viewer.client import turn_ids

pytestmark = [pytest.mark.browser, pytest.mark.server]
TABS = ("conversation", "tools", "changes", "raw", "replays")


def test_the_keyboard_alone_leads_from_the_runs_to_a_call(page, expect, long_run):
    page.goto(long_run.url)
    expect(page.locator("td.verdict")).to_contain_text("parser")
    page.keyboard.press("j")
    page.keyboard.press("Enter")
    expect(page.locator(".episode .mark")).to_have_count(200)
    for key in ("j", *["ArrowRight"] * 18, "Enter"):
        page.keyboard.press(key)
    expect(page.locator(".context b")).to_have_text("Turn 19 of 200")
    page.keyboard.press("ArrowRight")
    expect(page.locator(".turn-verdict .call.bad")).to_contain_text("wrong_arg_type")
    expect(page.locator(".turn-verdict .call.bad .problem")).to_contain_text(" is not a")
    page.keyboard.press("2")
    expect(page.locator(".tool[open] b")).to_have_text("run_tests")
    page.reload()
    expect(page.locator(".tool[open] b")).to_have_text("run_tests")
    page.keyboard.press("c")
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    assert "http://127.0.0.1:11434/v1/chat/completions" in page.evaluate("navigator.clipboard.readText()")
    page.keyboard.type("uu")  # up to the episode, and on to its run
    expect(page.locator("h1 .name")).to_have_text("agent")


def test_healthy_leads_the_rates_and_a_title_names_its_episode(page, expect, db, start_ui):
    task = user("Plan a day in Paris.")
    title = {"model": "m", "messages": [{"role": "system", "content": "Reply with a title."}, task]}
    refusal = exchange(asking(task), {"error": {"message": "m does not support tools"}}, status=400)
    _, main = record(db, exchange(title, answering("Paris")), refusal)
    page.goto(start_ui().url)
    page.locator("td.name a").click()
    expect(page.locator(".rates abbr").first).to_have_text("Healthy")
    expect(page.locator(".rates td.number b").first).to_have_text("50%")
    expect(page.locator(".episode .facts").last).to_contain_text(f"title of {main[:10]}")


def test_a_run_that_lost_exchanges_is_not_called_healthy(page, expect, db, start_ui):
    record(db, exchange(asking(), answering(None, tool_call())))
    assert len(stored(db)) == 1  # this also moves it from the spool into the database
    with closing(sqlite3.connect(db)) as connection, connection:
        connection.execute("UPDATE runs SET lost = 2")
    page.goto(start_ui().url)
    expect(page.locator("td.verdict")).to_have_text("Not all checked")
    page.locator("td.name a").click()
    expect(page.locator("p.clear")).to_contain_text("2 exchanges could not be checked")


def test_no_cell_of_a_run_is_blank_while_its_summary_is_awaited(page, expect, long_run):
    held = []
    page.route("**/summary?*", lambda route: held.append(route))
    with page.expect_request("**/summary?*"):
        page.goto(long_run.url)
    cells = page.locator(".runs td.verdict, .runs td.bar-cell, .runs td.number:not(.wide-only)")
    expect(cells).to_have_text(["…"] * 3)
    held[0].continue_()
    expect(cells.last).to_have_text("200")


def test_filters_and_search_are_in_the_address(page, expect, long_run):
    page.goto(f"{long_run.url}/#/run?run=agent")
    page.locator(".chip", has_text="native_call").click()
    expect(page.locator(".match")).to_have_count(50)
    page.get_by_role("button", name="Look further").click()
    expect(page.locator(".match")).to_have_count(100)
    page.get_by_label("Filter by tool").select_option("run_tests")
    expect(page.locator(".match")).to_have_count(2)
    page.keyboard.press("Escape")
    page.keyboard.press("/")
    page.keyboard.type("part_100.py\n")
    page.wait_for_url("**q=part_100.py*")
    page.reload()
    expect(page.locator(".match mark")).to_have_text(["part_100.py"])


def test_an_attempt_opens_with_its_exact_bytes(page, expect, long_run):
    page.goto(f"{long_run.url}/#/turn?id={turn_ids(long_run)[27][:10]}&tab=raw")
    expect(page.locator(".attempt")).to_have_count(3)
    page.locator(".attempt").first.click()
    expect(page.locator(".part").last).to_contain_text("unexpectedly stopped")
    with page.expect_download() as download:
        page.get_by_role("button", name="Download").last.click()
    assert (
        Path(download.value.path()).read_text()
        == '{"error": {"message": "model runner has unexpectedly stopped"}}'
    )


def test_turns_appear_while_they_are_recorded(page, expect, db, start_ui):
    with ScriptedUpstream() as upstream, serving(upstream.url, db, "--run", "live") as proxy:
        ui = start_ui()
        page.goto(f"{ui.url}/#/run?run=live")
        page.get_by_role("searchbox").fill("half typed")
        for count in (1, 2):
            sockets.ask(proxy.port, sockets.request(json.dumps(asking(user(f"Task {count}"))).encode()))
            expect(page.locator(".episode .mark")).to_have_count(count)
        expect(page.locator("h1")).to_contain_text("2 turnsrecording")
    expect(page.locator(".tag.live")).to_have_count(0)
    expect(page.get_by_role("searchbox")).to_have_value("half typed")
    ui.stop()
    expect(page.get_by_role("status")).to_have_text("Not connected")


def test_the_token_is_asked_for_once(page, expect, db, start_ui):
    record(db, exchange(reply=answering("Hi")))
    page.goto(f"{start_ui('--token', 'sésame').url}/#/run?run=source")
    page.get_by_label("Token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("not accepted")
    page.get_by_label("Token").fill("sésame")
    page.keyboard.press("Enter")
    expect(page.locator(".episode")).to_have_count(1)
    page.reload()
    expect(page.locator(".episode")).to_have_count(1)


def test_the_theme_follows_the_system_until_it_is_chosen(page, expect, long_run):
    page.emulate_media(color_scheme="dark")
    page.goto(long_run.url)
    expect(page.locator("body")).to_have_css("background-color", "rgb(19, 21, 23)")
    page.keyboard.press("t")
    page.reload()
    expect(page.locator("body")).to_have_css("background-color", "rgb(247, 247, 245)")


def markup(field):
    return f"\"'><img class=injected src=x onerror=alert(1)>&amp;#?{field}"


def test_markup_stays_text_in_every_field_and_fits_a_phone(page, expect, db, start_ui):
    schema = {"type": "object", "properties": {markup("parameter"): {"type": "string"}}}
    function = {"name": markup("tool"), "description": markup("description"), "parameters": schema}
    call = tool_call(json.dumps({markup("parameter"): markup("argument")}), markup("tool"))
    fields = {"tools": [{"type": "function", "function": function}], "model": markup("model")}
    opening, answer = user(markup("prompt")), answering(markup("text"), call, reasoning=markup("reasoning"))
    result = {"role": "tool", "tool_call_id": "call_1", "content": markup("result")}
    later = asking(opening, answer["choices"][0]["message"], result, **fields)
    wire = {
        "path": "/<i class=injected>path/v1/chat/completions",
        "episode_label": markup("episode"),
        "request_headers": [("X-Note", markup("request header"))],
        "response_headers": [("X-Note", markup("response header"))],
    }
    first, second = record(
        db,
        exchange(asking(opening, **fields), answer, **wire),
        exchange(later, {"error": {"message": markup("error")}}, status=400, **wire),
        run=markup("run"),
        upstream=markup("upstream"),
    )
    record(db, exchange(later, answer, source_turn=second, arm=markup("arm")), run=markup("replay"))
    ui = start_ui()
    page.set_viewport_size({"width": 390, "height": 800})

    def shows(*names):
        for name in names:
            expect(page.locator("main")).to_contain_text(markup(name).removeprefix('"'))
        assert page.locator(".injected").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")

    page.goto(ui.url)
    shows("run", "replay")
    page.get_by_role("link", name=markup("run")).click()
    shows("episode", "model", "prompt", "error", "tool", "upstream")
    page.get_by_role("searchbox").fill(markup("result"))
    page.keyboard.press("Enter")
    expect(page.locator(".match mark")).to_have_text(markup("result"))
    shows("result")
    page.goto(f"{ui.url}/#/turn?id={first}")
    shows("text", "reasoning", "argument", "upstream", "episode")
    expect(page.locator("aside")).to_contain_text("<i class=injected>path")
    in_tabs = (
        ["result", "error"],
        ["description", "parameter"],
        ["result"],
        ["request header", "response header"],
    )
    for tab, names in zip(TABS, [*in_tabs, ["replay", "argument"]], strict=True):
        page.goto(f"{ui.url}/#/turn?id={second}&tab={tab}")
        expect(page.locator(".tabs [aria-current]")).to_contain_text(tab)
        shows(*names)
    page.goto(f"{ui.url}/#/run?run=%3Cb+class=injected%3E")
    expect(page.get_by_role("alert").first).to_contain_text("no run named <b class=injected>")


def test_the_list_of_keys_opens_in_the_middle_of_the_window(page, expect, long_run):
    page.goto(long_run.url)
    page.keyboard.press("?")
    keys = page.locator("#keys")
    expect(keys).to_be_visible()
    box, window = keys.bounding_box(), page.viewport_size
    assert box["x"] + box["width"] / 2 == pytest.approx(window["width"] / 2, abs=10)
    assert box["y"] + box["height"] / 2 == pytest.approx(window["height"] / 2, abs=10)
    page.keyboard.press("Escape")
    expect(keys).to_be_hidden()


def test_a_study_shows_task_success_and_a_label_leads_to_its_turns(page, expect, db, start_ui):
    silent = play("sum", 1, (), 1, "no_request", arm="one/m/text")
    store_study(db, play("sum", 1, calls(2)), play("sum", 2, calls(3), 1), silent)
    page.goto(f"{start_ui().url}#/run?run=paper")
    expect(page.locator("table.rates")).to_contain_text("Task success")
    expect(page.locator("table.rates tbody tr").first).to_contain_text("50%")
    expect(page.locator("table.rates tbody tr").last).to_contain_text("1 no_request")
    expect(page.locator(".episode .facts").first).to_contain_text("sum#2 · failed (answered)")
    page.get_by_role("link", name="sum#2").click()
    expect(page.locator("a.match")).to_have_count(3)
