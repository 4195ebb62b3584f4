"""Each curl command is really run, and the bytes that arrive are compared with those recorded."""

import gzip
import os
import subprocess
from base64 import b64encode
from dataclasses import replace

import pytest

from tests.support.replies import asking, encoded, exchange, user
from tests.support.servers import ScriptedUpstream
from turntap.export.curl import curl_command
from turntap.stacks.upstream import parse_url
from turntap.text import printable

pytestmark = pytest.mark.server

ODD_JSON = rb"""{"a":NaN, "b":123456789012345678901234567890, "c":"\ud83d it's $(echo) `x` %s \\c \n!"}"""
BODIES = {
    "odd numbers and quotes": ODD_JSON,
    "over 128 KB": encoded(asking(user("It's 100% \\n é 😀 " * 20_000))) + ODD_JSON + "é😀\n\n".encode(),
    "every byte": bytes(range(256)) * 9 + b"\\0101\\c\x007",
    "tabs, CRLF and controls": '{\r\n\t"a": "\u202e\x1b[2J"}'.encode(),
    "a file's name": b"@body.json",
    "an option": b"-v" * 600,
    "nothing": b"",
}


@pytest.fixture
def send(tmp_path):
    """Runs an exchange's command, and returns it with the request that the server got."""
    with ScriptedUpstream() as server:

        def run(recorded, shell="sh", **settings):
            command = curl_command(recorded, replace(parse_url(server.url), **settings))
            (script := tmp_path / "command.sh").write_text(command, encoding="utf-8")
            variables = {"PATH": os.environ["PATH"], "API_KEY": "new-key", "API_LOGIN": "me:new"}
            subprocess.run([shell, script], env=variables, check=True, capture_output=True, timeout=20)
            return command, server.requests[-1]

        yield run


@pytest.mark.parametrize("shell", ["sh", "bash"])
@pytest.mark.parametrize("name", BODIES)
def test_the_body_arrives_byte_for_byte(send, name, shell):
    command, got = send(exchange(BODIES[name]), shell)
    assert (got.first_line, got.body) == ("POST /v1/chat/completions HTTP/1.1", BODIES[name])
    assert printable(command) == command and "\t" not in command


def test_a_compressed_body_keeps_its_encoding_unless_it_was_rewritten(send):
    recorded = exchange(gzip.compress(ODD_JSON), request_headers=[("Content-Encoding", "gzip")])
    _, got = send(recorded)
    assert (got.body, got.header("content-encoding")) == (recorded.request_body, "gzip")
    _, got = send(replace(recorded, sent_body=b"{}", sent_path="/api/chat"))
    assert (got.path, got.body, got.header("content-encoding")) == ("/api/chat", b"{}", None)


@pytest.mark.parametrize("key", ["[redacted]", "sk-old-secret-key"])
def test_the_api_s_headers_stay_and_each_key_comes_from_the_shell(send, key):
    headers = [
        ("anthropic-version", "2023-06-01"),
        ("anthropic-beta", "a,b"),
        ("X-Api-Key", key),
        ("Cookie", key),
    ]
    path = f"/v1/messages?beta=true&key={key}&session={key}"
    command, got = send(exchange(path=path, request_headers=headers))
    assert key not in command
    assert got.path == "/v1/messages?beta=true&key=new-key"
    names = ("anthropic-version", "anthropic-beta", "x-api-key", "cookie", "authorization")
    assert [got.header(name) for name in names] == ["2023-06-01", "a,b", "new-key", None, None]


def test_a_bearer_key_and_a_login_come_from_the_shell(send):
    recorded = exchange(request_headers=[("Authorization", "[redacted]")])
    assert send(recorded)[1].header("authorization") == "Bearer new-key"
    assert send(recorded, basic_auth="Basic b2xk")[1].header("authorization") == "Bearer new-key"
    login = send(exchange(), basic_auth="Basic b2xk")[1].header("authorization")
    assert login == f"Basic {b64encode(b'me:new').decode()}"


def test_the_upstream_s_query_keeps_its_version_and_no_credential(send):
    query = "api-version=2024-10-21&key=old-secret&k=other-secret&bare-secret"
    command, got = send(exchange(path="/api/chat?a=1"), prefix="/gpu", query=query)
    assert got.path == "/gpu/api/chat?a=1&api-version=2024-10-21&key=new-key"
    assert "secret" not in command


def test_an_imported_path_cannot_change_the_host():
    command = curl_command(exchange(path="@other.invalid/api/chat"), parse_url("http://127.0.0.1:1"))
    assert "--url http://127.0.0.1:1/@other.invalid/api/chat " in command


def test_recorded_names_and_values_stay_text(send, tmp_path):
    headers = [("$(touch ran)-key", "[redacted]"), ("anthropic-beta", "'$(touch ran)")]
    _, got = send(exchange(path="/api/chat?a='$(id)&$(id)key=x", request_headers=headers))
    assert got.header("anthropic-beta") == "'$(touch ran)"
    assert got.path.startswith("/api/chat?a='$(id)") and "uid" not in got.path
    assert not (tmp_path / "ran").exists()
