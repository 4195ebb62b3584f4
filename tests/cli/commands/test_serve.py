"""`turntap serve`."""

import json
import re
import signal
import socket
from pathlib import Path

import pytest

from tests.support import replies
from tests.support.servers import ScriptedUpstream, serving
from tests.support.sockets import ask, free_port, request, response

pytestmark = pytest.mark.server


def test_a_line_is_printed_for_each_turn_and_ctrl_c_ends_cleanly(db, turns):
    Path("tools.json").write_text(json.dumps([replies.WEATHER]))
    reply = response(replies.encoded(replies.answering(replies.TAGGED_CALL)))
    with ScriptedUpstream(lambda _, peer: peer.send(reply)) as upstream:
        Path("turntap.toml").write_text(f'[upstreams.mine]\nurl = "{upstream.url}/v1"\n')
        with serving("mine", db, "--run", "first", "--tools", "tools.json") as proxy:
            ask(proxy.port, request(replies.encoded(replies.asking(tools=()))))
            proxy.wait_for_output(r"(?m)^[0-9a-f]{10}  text_call +[\d.]+ m?s  m  get_weather$")
            proxy.popen.send_signal(signal.SIGINT)
            assert proxy.wait() == 0
    assert [(turn["run"], turn["arm"], turn["valid"]) for turn in turns()] == [
        ("first", "mine/m/native", True)
    ]


@pytest.fixture
def refused(cli, tmp_path):
    """Return the one line with which `serve` refuses to start, and check that it changed no file."""

    def files():
        return {path: path.read_bytes() for path in tmp_path.iterdir()}

    def run(*arguments):
        before = files()
        result = cli("serve", "--port", 0, "--upstream", f"127.0.0.1:{free_port()}", *arguments)
        assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)
        assert files() == before
        return result.err

    return run


def test_a_port_in_use_is_refused(refused):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert re.match(rf"Port {port} is in use\..*--port", refused("--port", port))


def test_an_upstream_that_is_the_proxy_itself_is_refused(refused):
    port = free_port()
    assert "own address" in refused("--port", port, "--upstream", f"localhost:{port}")


def test_listening_beyond_loopback_without_a_token_is_refused(refused):
    assert "--token" in refused("--host", "0.0.0.0")


@pytest.mark.parametrize(
    ("option", "content", "complaint"),
    [
        ("--db", "My notes.\n", "is not a turntap database, and was left as it is"),
        ("--config", '[upstreams.a]\nulr = "x"', "unknown key upstreams.a.ulr. Did you mean url?"),
        ("--tools", "[]", "holds no tools"),
        ("--tools", '[{"name": "a"}, 7]', "entry 2 is not a tool"),
        ("--tools", '[\n{"name": "a"},\n]', "line 3, is not valid JSON"),
    ],
)
def test_a_malformed_file_is_refused_with_the_reason(refused, option, content, complaint):
    Path("given").write_text(content)
    assert complaint in refused(option, "given")
