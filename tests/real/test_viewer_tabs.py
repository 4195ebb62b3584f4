"""The viewer's Prompt and Repair tabs, in a real Chromium, on turns from real Ollama."""

import shlex
import subprocess

import pytest

from tests.real.weather import GRANITE, GRANITE_WITH_TOOLS
from tests.support import sdks
from tests.support.replies import asking
from tests.support.servers import TURNTAP, serving
from tests.viewer.conftest import chromium, expect, page, start_ui
from tests.viewer.explained_turns import BOOKING_CHAT

__all__ = ["chromium", "expect", "page", "start_ui"]  # fixtures
pytestmark = pytest.mark.stacks


def test_a_lost_keyword_and_a_repair_are_shown(granite_ollama, db, turns, start_ui, page, expect):
    with serving(granite_ollama, db, "--repair", identify=True) as proxy:
        booking = {"model": GRANITE_WITH_TOOLS, "max_tokens": 4, "messages": BOOKING_CHAT["messages"][-1:]}
        sdks.chat(proxy.url, BOOKING_CHAT | booking)
        said = sdks.chat(proxy.url, asking(model=GRANITE, temperature=0, max_tokens=64))
    lossy, repaired = (turn["id"] for turn in turns())
    ui = start_ui()
    page.goto(f"{ui.url}/#/turn?id={lossy}&tab=prompt")
    _, *arguments = shlex.split(page.locator(".ask pre").inner_text())
    subprocess.run([*TURNTAP, *arguments], check=True, capture_output=True)
    page.reload()
    expect(page.locator(".prompt-row .lacks")).to_contain_text("city.pattern")
    expect(page.locator(".prompt-row .template").last).to_contain_text("<|start_of_role|>assistant")

    page.goto(f"{ui.url}/#/turn?id={repaired}&tab=repair")
    expect(page.locator(".repairs")).to_contain_text("tools_in_prompt")
    expect(page.locator(".before-after > .card").last.locator(".call")).to_contain_text(said.calls[0][0])
    expect(page.locator(".change", has_text="removed").locator("header b")).to_have_text("tools")
