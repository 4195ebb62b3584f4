"""Take the manual's pictures of the viewer, on the tests' scripted coding session.

Usage: python -m scripts.viewer_pictures

It needs Playwright, and `chromium` on the PATH.
"""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from playwright.sync_api import sync_playwright

from tests.support.servers import listening
from tests.viewer.client import get_json
from tests.viewer.coding_session import INVALID, record_session

IMAGES = Path(__file__).parents[1] / "docs" / "images"


def main() -> None:
    with TemporaryDirectory() as folder, sync_playwright() as playwright:
        db = Path(folder) / "turntap.db"
        episode = record_session(db)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        with listening("ui", "--port", 0, "--db", db) as ui:
            turn = get_json(ui, "outline", id=episode)["turns"][INVALID - 1]["id"]
            for view, shown, height in (("episode", episode, 1072), ("turn", turn, 760)):
                page = browser.new_page(viewport={"width": 1200, "height": height})
                page.goto(f"{ui.url}/#/{view}?id={shown}")
                page.locator(".reply").first.wait_for()
                page.screenshot(path=IMAGES / f"{view}.png")


if __name__ == "__main__":
    main()
