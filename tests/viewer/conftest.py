"""Fixtures that start `turntap ui`, and a browser to look at it."""

import lzma
import os
import shutil
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.support.recordings import record
from tests.support.servers import listening
from tests.viewer.long_episode import long_episode

_FOLDER = os.environ.get("TURNTAP_AGENT_TRACES")
AGENT_TRACES = _FOLDER and Path(_FOLDER).absolute()  # each test runs in a folder of its own


@pytest.fixture(scope="session")
def long_run(tmp_path_factory):
    """Start a real `turntap ui` on the long episode, for tests that record nothing."""
    db = tmp_path_factory.mktemp("viewer") / "long.db"
    record(db, *long_episode(), run="agent", upstream="ollama")
    with listening("ui", "--port", 0, "--db", db, env={"TURNTAP_TOKEN": ""}, cwd=db.parent) as process:
        yield process


@pytest.fixture
def start_ui(db):
    """`start_ui(*flags)` serves the test's database, and `start_ui(db=path)` any other."""
    with ExitStack() as stack:
        yield lambda *flags, db=db: stack.enter_context(listening("ui", "--port", 0, "--db", db, *flags))


@pytest.fixture
def import_recording(cli, db, tmp_path):
    """`import_recording("claude-healthy")` adds a real agent's recording to the database, and returns its run."""
    if not AGENT_TRACES:
        pytest.skip("needs a folder of real agents' recordings in TURNTAP_AGENT_TRACES")

    def runs():
        return {each["run"] for each in cli("runs", "--db", db, "--format", "json").json["runs"]}

    def import_one(name):
        export, earlier = tmp_path / f"{name}.jsonl", runs() if db.exists() else set()
        export.write_bytes(lzma.decompress(Path(AGENT_TRACES, f"{name}.jsonl.xz").read_bytes()))
        cli("import", export, "--db", db)
        return min(runs() - earlier)

    return import_one


@pytest.fixture
def expect():
    from playwright.sync_api import expect

    return expect


@pytest.fixture(scope="module")
def chromium():
    """Launch a browser for one module only: Playwright holds this thread's event loop, which other tests need."""
    from playwright.sync_api import expect, sync_playwright

    path = shutil.which("chromium") or pytest.fail("chromium is not on the PATH. Install it, and try again.")
    expect.set_options(timeout=20_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def page(chromium):
    """Open a page. A script error, a breach of its policy or a request beyond loopback fails the test."""
    problems = []
    with chromium.new_context(permissions=["clipboard-read", "clipboard-write"]) as context:
        page = context.new_page()
        page.on("pageerror", problems.append)
        page.on("console", lambda message: "Failed to load" in message.text or problems.append(message.text))
        page.on("request", lambda sent: "http://127.0.0.1:" in sent.url or problems.append(sent.url))
        yield page
    assert not problems
