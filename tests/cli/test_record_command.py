"""`turntap run` with a program that stands in for an agent's interface, on a real terminal."""

import os
import pty
import subprocess
import sys
from contextlib import suppress

import pytest

from tests.support.servers import TURNTAP, ScriptedUpstream
from turntap.proxy import command

pytestmark = pytest.mark.server

INTERFACE = """
import os, sys, time, urllib.request
print("OPENED", file=sys.stderr, flush=True)
assert os.isatty(2) and os.path.exists(sys.argv[2])
body = b'{"model": "m", "messages": [{"role": "user", "content": "Hello"}]}'
urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body).read()
print("CLOSED", file=sys.stderr, flush=True)
"""


def test_nothing_is_printed_into_an_interface_and_its_files_are_removed(tmp_path):
    agent, temporary = tmp_path / "claude", tmp_path / "tmp"
    agent.write_text(f"#!{sys.executable}\n{INTERFACE}")
    agent.chmod(0o755)
    temporary.mkdir()
    screen, terminal = pty.openpty()
    with ScriptedUpstream() as upstream:
        flags = ["--verbose", "--no-identify", "--upstream", upstream.url, "--model", "m"]
        environment = os.environ | {"HOME": str(tmp_path), "TMPDIR": str(temporary)}
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
        with subprocess.Popen([*TURNTAP, "run", *flags, "--", agent], env=environment, **streams) as process:
            os.close(terminal)
            shown = b""
            with suppress(OSError), os.fdopen(screen, "rb", buffering=0) as reader:
                while piece := reader.read(4096):
                    shown += piece
    before, _, after = shown.decode().partition("OPENED\r\nCLOSED\r\n")
    assert (process.returncode, list(temporary.iterdir())) == (0, [])
    assert "Claude Code uses m" in before
    assert "forwarding POST" in after
    assert "1 turn" in after


def test_a_command_that_sends_nothing_gets_a_warning_while_it_runs(cli, monkeypatch):
    monkeypatch.setattr(command, "_SILENCE", 0)
    with ScriptedUpstream() as upstream:
        result = cli("run", "--no-identify", "--upstream", upstream.url, "--", "sleep", "0.3")
    assert "No request for a model has come" in result.err
