"""How long the viewer takes to show an episode of 2,000 turns, in a real Chromium.

Usage: python -m benchmarks.episode_page

It needs Playwright, and `chromium` on the PATH. The history is never compacted, which is the worst case.
"""

import shutil
import time
from itertools import islice
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from playwright.sync_api import Page, sync_playwright

from benchmarks.contenders import print_table
from benchmarks.long_episode import BATCH, episode
from tests.support.servers import listening
from turntap.index.open_store import open_store
from turntap.store.recorder import Recorder

TURNS, REPEATS = 2000, 3


def record(db: Path) -> tuple[str, int]:
    """Return the episode's id, and the size of its last request."""
    exchanges, last = episode(TURNS), 0
    with open_store(db, print, create=True) as store, Recorder(db, print) as recorder:
        while batch := list(islice(exchanges, BATCH)):
            assert all(map(recorder.write_exchange, batch))
            store.catch_up()
            last = len(batch[-1].request_body)
        return next(store.turns()).id, last


def visit(page: Page, url: str) -> list[float]:
    """Return the seconds to open the page, and to go to its middle and to its last turn."""
    page.goto("about:blank")
    start = time.perf_counter()
    page.goto(url)
    page.wait_for_function("document.querySelector('.step')")
    seconds = [time.perf_counter() - start]
    for number in (TURNS // 2, TURNS):
        page.wait_for_timeout(1500)  # the reader reads, and the neighbouring turns load
        page.get_by_label("Go to turn").fill(str(number))
        start = time.perf_counter()
        page.keyboard.press("Enter")
        page.wait_for_function("at => document.querySelector(`.step[data-position='${at}']`)", arg=number - 1)
        seconds.append(time.perf_counter() - start)
    return seconds


def main() -> None:
    with TemporaryDirectory() as folder, sync_playwright() as playwright:
        db = Path(folder) / "turntap.db"
        first, size = record(db)
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(bypass_csp=True)
        with listening("ui", "--port", 0, "--db", db) as ui:
            visits = [visit(page, f"{ui.url}/#/episode?id={first}") for _ in range(REPEATS)]
    names = ("open the page", "go to the middle", "go to the last turn")
    rows = [[name, f"{median(each):.2f}"] for name, *each in zip(names, *visits, strict=True)]
    print_table(
        f"An episode of {TURNS:,} turns, whose last request has {size / 1e6:.1f} MB", ["to", "s"], rows
    )


if __name__ == "__main__":
    main()
