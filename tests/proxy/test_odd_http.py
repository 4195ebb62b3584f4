"""Messages that bend HTTP's rules pass through the proxy, and those that break them get their true cause."""

import json

import pytest

from tests.support.servers import CHAT_REPLY, ScriptedUpstream, serving, stored
from tests.support.sockets import CHAT, STREAM_HEAD, ask, chunk, request, response

pytestmark = pytest.mark.server

LENGTH = f"Content-Length: {len(CHAT_REPLY)}"
CHUNKED = "Transfer-Encoding: chunked"


@pytest.mark.parametrize(
    ("reply", "framing"),
    [
        (response(None, headers=["Content-Length: 3", CHUNKED]) + chunk(CHAT_REPLY) + chunk(b""), CHUNKED),
        (response(CHAT_REPLY, headers=[LENGTH]), LENGTH),
        (response(CHAT_REPLY, headers=[]).replace(b"\r", b""), LENGTH),
    ],
    ids=["two framings", "length twice", "LF"],
)
def test_an_odd_reply_passes_with_one_framing_and_ends_its_connection(rig, reply, framing):
    rig.reply_with(reply)
    with rig.connect() as client:
        got = [client.ask(request()) for _ in range(2)]
    assert [(each.headers, each.body) for each in got] == [([framing], CHAT_REPLY)] * 2
    assert len(rig.upstream.peers) == 2
    assert {turn.outcome for turn in rig.turns()} == {"no_call"}


@pytest.mark.parametrize(
    ("reply", "reason"),
    [
        (b"-ERR unknown command\r\n", "it begins with '-ERR unknown command"),
        (response(b"{}", headers=["Content-Length: 3"]), "its Content-Length is both 3 and 2"),
        (STREAM_HEAD + CHAT_REPLY, "its chunked body is broken"),
    ],
    ids=["not HTTP", "two lengths", "not chunked"],
)
def test_the_client_and_the_record_learn_what_was_invalid(rig, reply, reason):
    rig.reply_with(reply)
    got = rig.ask()
    assert (got.status, got.header("x-turntap-error")) == (502, "invalid_http")
    assert reason in got.body.decode()
    [turn] = rig.turns()
    assert (turn.outcome, turn.cause, turn.blame) == ("server_error", "invalid_http", "stack")
    assert reason in turn.evidence


def test_a_stream_that_turns_invalid_is_cut_and_named(rig):
    with rig.connect() as client:
        server = rig.take_over(client)
        server.send(STREAM_HEAD + chunk(b": ping\n\n"))
        client.read_head()
        client.read_chunk()
        server.send(b"oops\r\n")
        assert client.wait_closed() == b""
    assert [turn.cause for turn in rig.turns()] == ["invalid_http"]


@pytest.mark.parametrize("step", [1 << 20, 1], ids=["whole", "split"])
@pytest.mark.parametrize("headers", [[], ["Connection: Upgrade", "Upgrade: h2c"]], ids=["plain", "upgrade"])
def test_raw_utf_8_in_a_target_passes_as_it_came(rig, step, headers):
    paths = [f"/caf\xc3\xa9{CHAT}?q=\xe6\x97\xa5&r=%C3%A9", CHAT, f"{CHAT}?\xff"]
    with rig.connect() as client:
        for path in paths:
            data = request(path=path, headers=headers)
            for start in range(0, len(data), step):
                client.send(data[start : start + step])
            assert client.receive().body == CHAT_REPLY
    assert [sent.path for sent in rig.upstream.requests] == paths
    assert [kept.path for kept in rig.exchanges(3)] == paths


def test_raw_utf_8_in_a_target_is_shown_exported_and_replayed(db, cli, turns, tmp_path):
    path = f"{CHAT}?q=à日".encode().decode("latin-1")
    with ScriptedUpstream() as upstream:
        with serving(upstream.url, db, "--run", "r") as proxy:
            ask(proxy.port, request(path=path))
        assert "?q=à日" in cli("show", turns()[0]["id"]).out
        for suffix in ("jsonl", "har"):
            cli("export", "--format", suffix, "--output", tmp_path / f"out.{suffix}")
            cli("import", tmp_path / f"out.{suffix}", "--db", tmp_path / f"{suffix}.db")
            assert [kept.path for kept in stored(tmp_path / f"{suffix}.db")] == [path]
        cli("replay", "r", "--to", upstream.url, "--no-identify")
    assert [sent.first_line for sent in upstream.requests] == [f"POST {path} HTTP/1.1"] * 2
    [entry] = json.loads((tmp_path / "out.har").read_text())["log"]["entries"]
    assert entry["request"]["url"].endswith("?q=%C3%A0%E6%97%A5")


@pytest.mark.parametrize("path", ["/a\x00", "/\xc3\xa9\x00", "/\xc3\xa9\x7f"])
def test_a_control_character_in_a_target_is_refused(rig, path):
    assert rig.ask(request(path=path)).status == 400
    assert rig.upstream.requests == []


def test_every_connection_header_counts_in_both_directions(rig):
    hop = ["Connection: keep-alive", "Connection: X-A,\tX-B, close", "X-A: 1", "X-B: 2", "X-Kept: 3"]
    rig.reply_with(response(b"{}", headers=hop))
    with rig.connect() as client:
        got = client.ask(request(headers=hop))
        assert client.wait_closed() == b""
    assert got.headers == ["X-Kept: 3", "Content-Length: 2", "Connection: close"]
    assert rig.upstream.requests[0].headers[1:-1] == ["X-Kept: 3"]
