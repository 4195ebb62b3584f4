"""The proxy refuses foreign callers, keeps credentials out of files, and holds its size limits."""

import base64
import gzip
import re
import resource
import stat
import zlib

import pytest

from tests.support import replies
from tests.support.servers import CHAT_REPLY, ScriptedUpstream, serving, stored
from tests.support.sockets import CHAT, STREAM_HEAD, ask, chunk, connect, request, response

pytestmark = pytest.mark.server


@pytest.mark.parametrize(
    "host",
    ["localhost:1", "LOCALHOST.", "app.localhost", "[::1]:7878", "127.0.0.2", "host.docker.internal:9"],
)
def test_a_local_or_allowed_host_is_let_in(rig, host):
    assert rig.ask(request(host=host)).body == CHAT_REPLY


@pytest.mark.parametrize(
    "host", ["foreign.example", "localhost.example", "127.0.0.1.example", "notlocalhost"]
)
def test_a_foreign_host_is_refused(rig, host):
    got = rig.ask(request(host=host))
    assert (got.status, got.header("x-turntap-error")) == (403, "foreign_host")
    assert rig.upstream.requests == []


def test_no_request_reaches_another_server(rig):
    with ScriptedUpstream() as other:
        address = f"127.0.0.1:{other.port}"
        assert rig.ask(request(path=other.url + CHAT)).status == 400
        assert rig.ask(request(None, address, method="CONNECT")).status == 400
        rig.reply_with(response(b"", "307 Temporary Redirect", [f"Location: {other.url}"]))
        paths = [f"//{address}{CHAT}", f"/r/x/@{address}", CHAT]
        assert {rig.ask(request(path=path, host=address)).status for path in paths} == {307}
    assert other.peers == []
    assert {sent.header("host") for sent in rig.upstream.requests} == {f"127.0.0.1:{rig.upstream.port}"}


def test_a_token_is_asked_for_and_goes_no_further(db):
    with ScriptedUpstream() as upstream, serving(upstream.url, db, env={"TURNTAP_TOKEN": "sesame"}) as proxy:
        for headers in ([], ["Authorization: Bearer wrong"], ["X-Other: sesame"]):
            got = ask(proxy.port, request(headers=headers))
            assert (got.status, got.header("x-turntap-error")) == (401, "no_token")
        for carrier in ("Authorization: Bearer ", "X-Api-Key: ", "X-Turntap-Token: "):
            assert ask(proxy.port, request(headers=[f"{carrier}sesame", "Api-Key: theirs"])).status == 200
    assert [sent.headers[1:-1] for sent in upstream.requests] == [["Api-Key: theirs"]] * 3


def test_credentials_are_forwarded_and_reach_no_file_or_log(db, cli):
    def echo(sent, peer):
        quoted = replies.encoded({"error": {"message": sent.head.decode()}})
        headers = ["Set-Cookie: id=HUSH-set", f"Location: {sent.path}", f"X-Seen: {sent.header('x-api-key')}"]
        if b"zipped" in sent.body:
            quoted, headers = gzip.compress(quoted), [*headers, "Content-Encoding: gzip"]
        peer.send(response(quoted, "200 OK" if b"fine" in sent.body else "401 Unauthorized", headers))

    login = base64.b64encode(b"me:HUSH-password").decode()
    headers = [
        "X-Api-Key: HUSH-api-key-1",
        "X-Goog-Api-Key: HUSH-api-key-2",
        "Cookie: a=HUSH-cookie-one; b=HUSH-cookie-two==",
        "Referer: http://127.0.0.1/?api_key=HUSH-in-the-query",
    ]
    path = f"{CHAT}?api_key=HUSH-in-the-query&plain=1"
    with ScriptedUpstream(echo) as upstream:
        url = f"http://me:HUSH-password@127.0.0.1:{upstream.port}?key=HUSH-of-the-upstream"
        with serving(url, db, identify=True, umask=0) as proxy:
            for body, more in (
                (b"fine", []),
                (b"zipped", []),
                (b"no", ["Authorization: Bearer HUSH-bearer-key"]),
            ):
                got = ask(proxy.port, request(body, path, headers=headers + more))
                assert got.header("set-cookie") == "id=HUSH-set"
            assert b"HUSH-bearer-key" in got.body
            kept = stored(db)
            files = list(db.parent.rglob("*"))
            assert len(files) >= 4
            assert {stat.S_IMODE(file.stat().st_mode) & 0o077 for file in files} == {0}
            on_disk = b"".join(file.read_bytes() for file in files if file.is_file())

    first = next(sent for sent in upstream.requests if sent.body == b"fine")
    assert first.path == f"{path}&key=HUSH-of-the-upstream"
    assert set(first.headers) >= {*headers, f"Authorization: Basic {login}"}
    assert len(kept) == 3
    assert all(b"api_key=[redacted]&plain=1" in each.response_body for each in kept)
    for place in (on_disk.decode("latin-1"), repr(kept), proxy.output, cli("report").out):
        assert "HUSH" not in place
        assert login.rstrip("=") not in place


def test_control_codes_never_reach_the_terminal(rig, cli):
    codes = "\x1b]0;title\x07\x1b[2J\x9b1m\r\u202e"
    call = replies.tool_call(replies.encoded({codes: codes}).decode(), name=f"tool{codes}")
    asked = replies.encoded(replies.asking(replies.user(codes), model=f"model{codes}"))
    for label, reply in (
        (
            "a",
            response(replies.encoded(replies.answering(codes, call, reasoning=codes)), headers=["X: \x9b"]),
        ),
        ("b", response(codes.encode(), "500 Oops")),
    ):
        rig.reply_with(reply)
        rig.ask(request(asked, f"/r/run%1b%5b2J{label}/e/%07{CHAT}"))
    ids = [kept.id for kept in rig.exchanges(2)]
    rig.proxy.wait_for_output(ids[-1][:10])
    commands = [["prune", "--older-than", 0, "--dry-run"], ["turns", codes]]
    commands += [["show", each, *more] for each in ids for more in ([], ["--full"], ["--format", "json"])]
    commands += [[name, "--format", form] for name in ("runs", "turns", "report") for form in ("json", "csv")]
    results = [cli(*command, "--db", rig.db) for command in [*commands, ["runs"], ["turns"], ["report"]]]
    for text in (rig.proxy.output, *(result.out + result.err for result in results)):
        assert not re.search("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e]", text)
        assert re.search(r"\\x1b|\\u001b", text)


def test_limits_hold_under_a_memory_cap(db, turns):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (300 << 20, 300 << 20))

    packer = zlib.compressobj(wbits=31)
    megabyte = packer.compress(b" " * (1 << 20)) + packer.flush()
    bomb = megabyte * 1000  # a gigabyte
    with ScriptedUpstream() as upstream, serving(upstream.url, db, "--max-body", 2, preexec_fn=cap) as proxy:
        stated = request(
            None, f"/r/stated{CHAT}", headers=[f"Content-Length: {1 << 40}", "Expect: 100-continue"]
        )
        got = ask(proxy.port, stated)
        assert (got.status, got.header("x-turntap-error")) == (413, "body_too_large")
        assert b"limit of 2 MB. Raise it with --max-body" in got.body

        with connect(proxy.port) as client:
            client.send(request(None, f"/r/chunked{CHAT}", headers=["Transfer-Encoding: chunked"]))
            for _ in range(400):
                client.send(chunk(bytes(1 << 20)))
            assert client.receive().status == 413
        assert upstream.requests == []

        assert ask(proxy.port, request(bytes(2 << 20), f"/r/largest{CHAT}")).status == 200
        assert (
            ask(proxy.port, request(bomb, f"/r/bomb{CHAT}", headers=["Content-Encoding: gzip"])).status == 200
        )
        assert upstream.requests[-1].body == bomb

        upstream.handler = lambda _, peer: peer.send(response(bomb, headers=["Content-Encoding: gzip"]))
        assert ask(proxy.port, request(path=f"/r/bomb-back{CHAT}")).body == bomb
        upstream.handler = lambda _, peer: peer.send(STREAM_HEAD + chunk(bytes(3 << 20)) + chunk(b""))
        assert ask(proxy.port, request(path=f"/r/endless{CHAT}")).body == bytes(3 << 20)

    assert "indexing process" not in proxy.output
    found = {turn["run"]: turn for turn in turns()}
    assert found["stated"]["cause"] == found["chunked"]["cause"] == "body_too_large"
    assert "larger than the limit" in found["bomb"]["evidence"]
    assert found["bomb-back"]["cause"] == found["endless"]["cause"] == "too_big"
    assert len(stored(db)[-1].response_body) == 2 << 20
