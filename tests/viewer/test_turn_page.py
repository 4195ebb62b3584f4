"""The page of one turn, in a real Chromium."""

import pytest

from tests.support.recordings import record
from tests.support.servers import listening
from tests.viewer import coding_turns
from tests.viewer.client import get_json, turn_ids
from tests.viewer.coding_turns import MARKUP

pytestmark = [pytest.mark.browser, pytest.mark.server]


@pytest.fixture(scope="module")
def addresses(tmp_path_factory):
    db = tmp_path_factory.mktemp("turns") / "turns.db"
    turns = coding_turns.parallel_results(), coding_turns.invalid_text_call()
    ids = record(db, *turns, *coding_turns.resent_after_invalid_call())
    with listening("ui", "--port", 0, "--db", db, env={"TURNTAP_TOKEN": ""}, cwd=db.parent) as ui:
        yield dict(
            zip(("parallel", "invalid", "resent"), (f"{ui.url}/#/turn?id={i}" for i in ids), strict=False)
        )


def test_a_turn_opens_on_its_new_results_and_code_reads_as_code(page, expect, addresses):
    page.goto(addresses["parallel"])
    results = page.locator(".result")
    expect(results.locator("header code")).to_have_text([*(f"cat part_{n}.py" for n in range(4)), "pytest"])
    expect(page.locator(".turn-verdict .call")).to_be_in_viewport()
    expect(page.locator("main")).not_to_contain_text("careful coding agent")
    code = results.first.locator("pre")
    assert code.text_content().startswith("    total += line_0\n")
    assert "monospace" in code.evaluate("node => getComputedStyle(node).fontFamily")
    code.get_by_role("button").click()
    assert code.text_content().splitlines() == [f"    total += line_{number}" for number in range(40)]

    expect(page.locator(".result.bad .tag")).to_have_text("is_error")
    expect(results.last.locator(".ansi-red.ansi-bold")).to_have_text(f"1 failed {MARKUP}")
    expect(results.last).not_to_contain_text("[0m")
    expect(page.locator(".reply .removed")).to_have_text("-    return round(net)")
    expect(page.locator(".reply .added")).to_have_text("+    return net")
    page.get_by_role("button", name="Show 3 earlier messages").click()
    expect(page.locator(".message").first).to_contain_text("careful coding agent")


def test_an_invalid_call_stands_beside_its_schema_from_the_tools_file(page, expect, addresses):
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(addresses["invalid"])
    call = page.locator(".turn-verdict .call.bad")
    expect(call.locator(".problem")).to_have_text('edits[1].line: "7" is not an integer')
    expect(call.locator(".schema mark")).to_have_text('type: "integer"')
    expect(call.locator(".schema")).to_be_in_viewport()
    expect(call.locator(".schema")).to_contain_text(MARKUP)
    expect(call.locator(".faulty :is(dt, dd)")).to_have_text(["edits[1].line", '"7"'])
    expect(page.locator(".attachments")).to_have_text(f"file: {MARKUP}")
    page.get_by_role("button", name="Show 1 earlier message").click()
    expect(page.locator(".message h3").first).to_have_text("developer")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    page.keyboard.press("2")
    expect(page.locator(".lead")).to_have_text("1 tool declared by --tools")
    expect(page.locator(".tool[open] b")).to_have_text("edit")


def test_an_earlier_attempt_has_its_own_validity_and_tool(page, expect, addresses):
    page.goto(f"{addresses['resent']}&tab=tools")
    expect(page.locator(".tool[open] b")).to_have_text("get_weather")
    expect(page.locator(".call.bad")).to_have_count(0)
    page.locator(".attempt").first.click()
    expect(page.locator(".tool[open] b")).to_have_text("edit")
    expect(page.locator(".other-attempt")).to_contain_text("Attempt 1 of 2")
    page.keyboard.press("1")
    expect(page.locator(".call.bad b")).to_have_text(["edit", "edit"])  # in the verdict and in the reply


def test_a_failed_download_says_so(page, expect, addresses):
    page.route("**/body?*", lambda route: route.abort())
    page.goto(f"{addresses['invalid']}&tab=raw")
    page.get_by_role("button", name="Download").first.click()
    expect(page.get_by_role("alert")).to_contain_text("The download failed")


def test_keys_pressed_while_a_turn_loads_are_kept(page, expect, long_run):
    page.goto(f"{long_run.url}/#/turn?id={turn_ids(long_run)[0]}")
    expect(page.locator(".context b")).to_have_text("Turn 1 of 200")
    held = []
    page.route("**/api/turn?*", lambda route: route.continue_() if held else held.append(route))
    with page.expect_request("**/api/turn?*"):
        page.keyboard.press("ArrowRight")
    for key in ("ArrowRight", "ArrowRight", "2", "ArrowLeft"):
        page.keyboard.press(key)
    expect(page.locator(".context b")).to_have_text("Turn 1 of 200")
    held[0].continue_()
    expect(page.locator(".tabs [aria-current]")).to_have_text("tools")
    expect(page.locator(".context b")).to_have_text("Turn 3 of 200")


def test_a_real_failed_edit_is_on_the_first_screen(page, expect, import_recording, start_ui):
    run = import_recording("claude-failing-edits")
    ui = start_ui()
    episode = max(get_json(ui, "episodes", run=run)["episodes"], key=lambda each: each["total"])
    page.goto(f"{ui.url}/#/turn?id={episode['turns'][-2]['id']}")
    expect(page.locator(".result.bad header b")).to_have_text("Edit")
    expect(page.locator(".result.bad .tag")).to_be_in_viewport()
    expect(page.locator(".reply")).to_be_in_viewport()
