"""The proxy forwards and stores requests and replies byte for byte."""

import gzip
import random
import ssl

import pytest
import trustme

from tests.support import replies
from tests.support.servers import CHAT_REPLY, ScriptedUpstream, serving
from tests.support.sockets import CHAT, CHAT_REQUEST, STREAM_HEAD, ask, chunk, request, response

pytestmark = pytest.mark.server

ODD_BODY = (
    b'\r\n{ "messages" :[ {"role":"user","content":"caf\\u00e9 \xc3\xa9"}],\t"x_new":1.0E0,"model":"m"}  '
)
ODD_HEADERS = ["x-Odd-CASE: a", "Accept: */*", "X-Odd-Case: b", "X-Empty: ", "X-Latin: caf\xe9"]


def test_a_turn_passes_and_is_stored_unchanged(rig):
    path = f"{CHAT}?a=%2f&a=b+c&flag&"
    reply = response(b" " + CHAT_REPLY + b"\n", "200 Fine By Me", [*ODD_HEADERS, "Vary: a", "Vary: b"])
    rig.reply_with(reply)
    got = rig.ask(request(ODD_BODY, path, headers=ODD_HEADERS))

    [sent] = rig.upstream.requests
    host = f"127.0.0.1:{rig.upstream.port}"
    assert sent.head + sent.body == request(ODD_BODY, path, headers=ODD_HEADERS, host=host)
    assert got.head + got.body == reply
    [kept] = rig.exchanges()
    assert (kept.path, kept.request_body, kept.response_body) == (path, ODD_BODY, got.body)
    assert [": ".join(line) for line in kept.request_headers] == sent.headers[1:]
    assert [": ".join(line) for line in kept.response_headers] == got.headers


def test_hop_by_hop_headers_are_not_forwarded(rig):
    hop = ["Connection: keep-alive, X-Hop", "X-Hop: 1", "Keep-Alive: timeout=5", "TE: trailers"]
    rig.reply_with(response(b"{}", headers=hop))
    assert rig.ask(request(headers=hop)).headers == ["Content-Length: 2"]
    assert rig.upstream.requests[0].headers[1:] == [f"Content-Length: {len(CHAT_REQUEST)}"]


def test_gzip_passes_both_ways_and_is_still_read(rig):
    asked, answered = gzip.compress(CHAT_REQUEST), gzip.compress(CHAT_REPLY)
    rig.reply_with(response(answered, headers=["Content-Encoding: gzip"]))
    assert rig.ask(request(asked, headers=["Content-Encoding: gzip"])).body == answered
    assert rig.upstream.requests[0].body == asked
    [kept], [turn] = rig.exchanges(), rig.turns()
    assert (kept.request_body, kept.response_body) == (asked, answered)
    assert (turn.outcome, turn.model) == ("no_call", "m")


def test_a_request_that_is_not_json_is_forwarded_and_recorded(rig):
    assert rig.ask(request(b"\xff\x00 not json")).body == CHAT_REPLY
    assert rig.upstream.requests[0].body == rig.exchanges()[0].request_body == b"\xff\x00 not json"


@pytest.mark.parametrize(
    ("path", "framing"), [(CHAT, "content-length"), ("/api/create", "transfer-encoding")]
)
def test_a_chunked_upload_passes(rig, path, framing):
    body = chunk(CHAT_REQUEST[:9]) + chunk(CHAT_REQUEST[9:]) + chunk(b"")
    assert rig.ask(request(None, path, headers=["Transfer-Encoding: chunked"]) + body).body == CHAT_REPLY
    [sent] = rig.upstream.requests
    assert sent.body == CHAT_REQUEST
    assert [line.partition(":")[0].lower() for line in sent.headers] == ["host", framing]


def test_a_request_may_come_a_byte_at_a_time(rig):
    with rig.connect() as client:
        for byte in request():
            client.send(bytes([byte]))
        assert client.receive().body == CHAT_REPLY
    assert rig.upstream.requests[0].body == CHAT_REQUEST


def test_a_client_that_expects_100_continue_gets_one(rig):
    rig.reply_with(b"HTTP/1.1 100 Continue\r\n\r\n" + response(CHAT_REPLY))
    with rig.connect() as client:
        client.send(request(headers=["Expect: 100-continue"]).removesuffix(CHAT_REQUEST))
        assert client.read_head().status == 100
        assert client.ask(CHAT_REQUEST).body == CHAT_REPLY
    assert rig.upstream.requests[0].body == CHAT_REQUEST


@pytest.mark.parametrize(
    ("method", "path", "reply"),
    [
        ("HEAD", "/", b"HTTP/1.1 200 OK\r\nContent-Length: 17\r\n\r\n"),
        ("HEAD", "/api/blobs/sha256:00", b"HTTP/1.1 404 Not Found\r\n\r\n"),
        ("OPTIONS", CHAT, b"HTTP/1.1 204 No Content\r\nAccess-Control-Allow-Origin: *\r\n\r\n"),
        ("OPTIONS", "*", b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"),
        ("GET", "/v1/models", b"HTTP/1.1 304 Not Modified\r\nContent-Length: 9\r\n\r\n"),
        ("DELETE", "/api/delete", b"HTTP/1.1 307 Elsewhere\r\nLocation: /b\r\nContent-Length: 0\r\n\r\n"),
    ],
)
def test_replies_without_a_body_leave_the_connection_usable(rig, method, path, reply):
    rig.reply_with(reply)
    with rig.connect() as client:
        for _ in range(2):
            client.send(request(None, path, method=method))
            assert client.read_head().head == reply
    assert [sent.first_line for sent in rig.upstream.requests] == [f"{method} {path} HTTP/1.1"] * 2
    assert len(rig.exchanges(2)) == 2
    assert rig.turns() == []


def test_no_cookie_is_kept_between_requests(rig):
    rig.reply_with(response(b"{}", headers=["Set-Cookie: a=1", "Set-Cookie: b=2"]))
    assert [rig.ask().headers[:2] for _ in range(2)] == [["Set-Cookie: a=1", "Set-Cookie: b=2"]] * 2
    assert rig.upstream.requests[0] == rig.upstream.requests[1]


def test_each_piece_of_a_stream_passes_before_the_next_is_sent(rig):
    pieces = [b": ping\n\n", b"data: {", b'"choices":[]}\r\n\r\n', b"data: [DONE]\n\n"]
    with rig.connect() as client:
        server = rig.take_over(client)
        server.send(STREAM_HEAD)
        assert client.read_head().head == STREAM_HEAD
        for piece in [*pieces, b""]:
            server.send(chunk(piece))
            assert client.read_chunk() == piece
    [kept] = rig.exchanges()
    assert (kept.response_body, kept.reads) == (b"".join(pieces), len(pieces))


def test_a_20_mb_request_and_a_300_kb_event_pass(rig):
    noise = random.Random(0).randbytes(10 << 20).hex()
    body = replies.encoded(replies.asking(replies.user(noise)))
    stream = replies.sse(replies.chunk(content=noise[:300_000]), replies.chunk("stop"))
    rig.reply_with(STREAM_HEAD + chunk(stream) + chunk(b""))
    assert rig.ask(request(body)).body == stream
    [kept] = rig.exchanges()
    assert rig.upstream.requests[0].body == kept.request_body == body
    assert kept.response_body == stream
    assert rig.turns()[0].outcome == "no_call"


def test_a_blob_streams_through_and_is_not_stored(rig):
    half, seen = bytes(range(256)) * 1024, []

    def take_in_halves(_, peer):
        seen.append(peer.read(len(half)))
        peer.send(STREAM_HEAD + chunk(b"half way"))
        seen.append(peer.read(len(half)))
        peer.send(chunk(b""))

    rig.upstream.read_bodies = False
    rig.script(take_in_halves)
    with rig.connect() as client:
        client.send(request(half * 2, "/api/blobs/sha256:00")[: -len(half)])
        client.read_head()
        assert client.read_chunk() == b"half way"
        client.send(half)
        assert client.read_chunk() == b""
    assert seen == [half, half]
    [kept] = rig.exchanges()
    assert (kept.status, kept.request_body, kept.response_body) == (200, b"", b"")


def test_pipelined_requests_are_answered_in_order(rig):
    rig.script(lambda sent, peer: peer.send(response(sent.body)))
    bodies = [b"%d" % number for number in range(20)]
    with rig.connect() as client:
        client.send(request(host="foreign.example") + b"".join(map(request, bodies)))
        assert client.receive().status == 403
        assert [client.receive().body for _ in bodies] == bodies
    assert [kept.response_body for kept in rig.exchanges(20)] == bodies


def test_an_http_1_0_client_gets_no_chunks(rig):
    rig.reply_with(STREAM_HEAD + chunk(b"one") + chunk(b"two") + chunk(b""))
    got = rig.ask(request(version="1.0", headers=["Connection: keep-alive"]))
    assert (got.headers, got.body) == (["Content-Type: text/event-stream", "Connection: close"], b"onetwo")


def test_a_reply_that_ends_by_closing_is_whole(rig):
    def answer(_, peer):
        peer.send(b"HTTP/1.0 200 OK\r\n\r\n" + CHAT_REPLY)
        peer.close()

    rig.script(answer)
    assert rig.ask().body == CHAT_REPLY
    assert rig.exchanges()[0].ending == "complete"


def test_an_offer_of_http_2_is_declined(rig):
    offer = ["Connection: Upgrade, HTTP2-Settings", "Upgrade: h2c", "HTTP2-Settings: AAMAAABk"]
    with rig.connect() as client:
        client.send(request(headers=offer) * 2)
        assert [client.receive().body for _ in range(2)] == [CHAT_REPLY] * 2
    assert [(len(sent.headers), sent.body) for sent in rig.upstream.requests] == [(2, CHAT_REQUEST)] * 2


def test_an_https_upstream_gets_its_prefix_and_query(db, tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with (
        ScriptedUpstream(tls=context) as upstream,
        serving(f"{upstream.url}/team/llm/v1/?version=2", db, env={"SSL_CERT_FILE": "ca.pem"}) as proxy,
    ):
        for _ in range(2):
            assert [ask(proxy.port, request(ODD_BODY, f"{CHAT}?a=1")).body for _ in "ab"] == [CHAT_REPLY] * 2
            upstream.hang_up()
    expected = (f"/team/llm{CHAT}?a=1&version=2", ODD_BODY)
    assert [(sent.path, sent.body) for sent in upstream.requests] == [expected] * 4
    assert len(upstream.peers) == 2


@pytest.mark.parametrize(
    ("prefix", "headers", "labels"),
    [
        ("/r/one", [], ("one", None)),
        ("/r/caf%C3%A9%2F1/e/task%207", [], ("café/1", "task 7")),
        ("", ["X-Turntap-Run: caf\xc3\xa9", "x-turntap-episode: 7"], ("café", "7")),
        ("/r/one/e/1", ["X-Turntap-Episode: 2", "X-Turntap-Run: "], ("one", "2")),
    ],
)
def test_labels_are_recorded_and_not_forwarded(rig, prefix, headers, labels):
    rig.ask(request(path=f"{prefix}{CHAT}?q=1", headers=headers))
    [sent], [kept] = rig.upstream.requests, rig.exchanges()
    assert (sent.path, len(sent.headers)) == (f"{CHAT}?q=1", 2)
    assert (kept.run, kept.episode_label, kept.path) == (*labels, sent.path)
