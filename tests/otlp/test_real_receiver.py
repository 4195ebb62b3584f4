"""Spans go to otel-tui, which runs the OpenTelemetry Collector's receiver, and are read from its screen."""

import os
import pty
import re
import select
import socket
import subprocess
import termios
from types import SimpleNamespace

import pytest

from scripts.monitoring import otel_tui
from tests.support.episodes import episode
from tests.support.recordings import record
from tests.support.replies import asking, encoded, user
from tests.support.servers import ScriptedUpstream, serving
from tests.support.sockets import ask, free_port, request, wait_for

pytestmark = [pytest.mark.monitoring, pytest.mark.server]

_ESCAPE = re.compile(rb"\x1b[\[(][0-9;?]*[a-zA-Z]")


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def viewer(tmp_path):
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (30, 170))
    port, drawn = free_port(), bytearray()

    def shows(text):
        while select.select([screen], [], [], 0)[0]:
            drawn.extend(os.read(screen, 65536))
        return text in b" ".join(_ESCAPE.sub(b" ", drawn).split()).decode(errors="replace")

    flags = f"--host 127.0.0.1 --http {port} --grpc {free_port()} --disable-internal-metrics".split()
    command = ["setsid", "--ctty", otel_tui() / "otel-tui", *flags]
    environment = {"TERM": "xterm", "HOME": str(tmp_path), "PATH": os.defpath}
    with subprocess.Popen(
        command, stdin=terminal, stdout=terminal, stderr=terminal, env=environment
    ) as process:
        try:
            wait_for(lambda: shows("Traces") and is_listening(port))
            yield SimpleNamespace(port=port, shows=shows)
        finally:
            process.kill()
            os.close(screen)
            os.close(terminal)


@pytest.mark.parametrize("encoding", ["protobuf", "json"])
def test_an_episode_shows_as_one_trace(encoding, viewer, db, cli):
    first, *_ = record(db, *episode("r", 3))
    if encoding == "protobuf":
        assert cli("export", "--otlp-content", "--otlp", f"127.0.0.1:{viewer.port}").status == 0
    else:
        line = cli("export", "--otlp-content", "--format", "otlp").raw
        posted = request(line, "/v1/traces", headers=["Content-Type: application/json"])
        assert ask(viewer.port, posted).status == 200
    wait_for(lambda: viewer.shows("span count: 3"))
    assert viewer.shows(f"turntap ({first[:10]}") and viewer.shows("chat m")


def test_live_spans_show_as_one_trace(viewer, db):
    with (
        ScriptedUpstream() as upstream,
        serving(upstream.url, db, "--otlp", f"127.0.0.1:{viewer.port}") as proxy,
    ):
        history = [user("Hello")]
        for _ in range(3):
            assert ask(proxy.port, request(encoded(asking(*history)))).status == 200
            history += [{"role": "assistant", "content": "Hi"}, user("Go on")]
        wait_for(lambda: viewer.shows("span count: 3"))
        assert viewer.shows("chat m")
    assert "collector" not in proxy.output
