"""A fault on one side reaches the other as it is, and turntap invents none."""

import json
import select
import threading
from contextlib import ExitStack, suppress

import pytest

from tests.support import replies
from tests.support.servers import CHAT_REPLY, ScriptedUpstream, answer_chat, serving, stored
from tests.support.sockets import (
    CHAT,
    STREAM_HEAD,
    ask,
    chunk,
    connect,
    free_port,
    request,
    response,
    wait_for,
)

pytestmark = pytest.mark.server

EVENT = replies.sse(replies.chunk(content="Hel"), done=False)
ERROR_TEXT = {
    CHAT: lambda body: body["error"]["message"],
    "/v1/messages": lambda body: body["type"] == "error" and body["error"]["message"],
    "/api/chat": lambda body: body["error"],
}
PIECE, FLOOD = bytes(1 << 16), 96 << 20  # far more than the kernel's buffers hold


def flood(peer, piece):
    """Send until the other side has taken nothing for a while. Return the size sent, and the unsent rest."""
    sent, rest = 0, b""
    patience = peer.socket.gettimeout()
    peer.socket.settimeout(0.3)
    with suppress(TimeoutError):
        while sent < FLOOD:
            rest = rest or piece
            taken = peer.socket.send(rest)
            sent, rest = sent + taken, rest[taken:]
    peer.socket.settimeout(patience)
    return sent, rest


@pytest.mark.parametrize("begun", [b"", EVENT])
def test_a_hang_up_cancels_the_upstream(rig, begun):
    with rig.connect() as client:
        server = rig.take_over(client)
        if begun:
            server.send(STREAM_HEAD + chunk(begun))
            client.read_head()
            client.read_chunk()
    assert server.wait_closed() == b""
    [kept] = rig.exchanges()
    assert (kept.ending, kept.response_body) == ("client_left", begun)


def test_a_refusal_s_message_is_kept_when_the_client_leaves_at_its_status(rig):
    message = b'{"error": "m does not support tools"}'
    head, _, _ = response(message, "400 Bad Request").partition(message)
    with rig.connect() as client:
        server = rig.take_over(client)
        server.send(head)
        threading.Timer(0.3, server.send, [message]).start()
        assert client.read_head().status == 400
    [kept] = rig.exchanges()
    assert (kept.ending, kept.response_body) == ("complete", message)


def test_half_a_request_is_never_forwarded(rig):
    with rig.connect() as client:
        client.send(request()[:-5])
    rig.ask()
    assert len(rig.upstream.requests) == len(rig.exchanges()) == 1


@pytest.mark.parametrize("how", ["close", "reset"])
@pytest.mark.parametrize(
    ("head", "body"),
    [(STREAM_HEAD, chunk(EVENT)), (b"HTTP/1.1 200 OK\r\nContent-Length: 999\r\n\r\n", EVENT)],
    ids=["chunked", "counted"],
)
def test_an_upstream_that_dies_mid_reply_breaks_the_client_s_stream(rig, head, body, how):
    received = threading.Event()

    def die(_, peer):
        peer.send(head + body)
        received.wait()
        getattr(peer, how)()

    rig.script(die)
    with rig.connect() as client:
        client.send(request())
        assert client.read(len(head + body)) == head + body
        received.set()
        assert client.wait_closed() == b""
    [kept], [turn] = rig.exchanges(), rig.turns()
    assert (kept.ending, kept.response_body) == ("upstream_cut", EVENT)
    assert (turn.outcome, turn.cause) == ("server_error", "stream_cut")


@pytest.mark.parametrize("earlier", [0, 1], ids=["new connection", "kept connection"])
def test_a_request_that_the_server_died_on_is_not_sent_again(rig, earlier):
    for _ in range(earlier):
        rig.ask()
    rig.script(lambda _, peer: peer.close())
    with rig.connect() as client:
        client.send(request())
        assert client.wait_closed() == b""
    assert len(rig.upstream.requests) == earlier + 1
    assert rig.exchanges(earlier + 1)[-1].ending == "upstream_cut"


def test_a_connection_closed_while_idle_is_no_failure(rig):
    with rig.connect() as client:
        for _ in range(20):
            assert client.ask(request()).body == CHAT_REPLY
            rig.upstream.hang_up()
    assert len(rig.upstream.requests) == 20


@pytest.mark.parametrize("shuts_down", [True, False], ids=["shut down first", "closed at once"])
def test_a_close_that_crosses_the_request_is_no_failure(rig, shuts_down):
    def close_unread(sent, peer):
        answer_chat(sent, peer)
        select.select([peer.socket], [], [])
        if shuts_down:
            peer.shut()
        peer.close()

    rig.script(close_unread)
    assert [rig.ask().body for _ in range(3)] == [CHAT_REPLY] * 3
    assert len(rig.upstream.requests) == 3
    assert {kept.ending for kept in rig.exchanges(3)} == {"complete"}


@pytest.mark.parametrize("path", [CHAT, "/api/blobs/x"], ids=["turn", "upload"])
@pytest.mark.parametrize("missing", [0, 1], ids=["whole", "cut"])
def test_an_early_answer_reaches_a_client_that_writes_before_it_reads(rig, path, missing):
    refusal = response(b"too large", "413 Too Large")

    def refuse(_, peer):
        peer.send(refusal[: len(refusal) - missing])
        peer.close()

    rig.ask()
    rig.upstream.read_bodies = False
    rig.script(refuse)
    with rig.connect() as client:
        client.send(request(bytes(20 << 20), path))
        assert client.read_head().status == 413
    assert rig.exchanges(2)[1].status == 413
    assert len(rig.upstream.requests) == 2


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        (b"\x16\x03\x01 a TLS greeting", 400),
        (request(headers=["Transfer-Encoding: chunked"]), 400),
        (request(None, headers=["X-Long: " + "a" * 600_000]), 431),
    ],
    ids=["not HTTP", "two framings", "long head"],
)
def test_a_broken_request_is_refused(rig, sent, status):
    got = rig.ask(sent)
    assert (got.status, got.header("x-turntap-error")) == (status, "bad_request")
    assert rig.upstream.requests == []


def test_a_slow_client_slows_the_upstream(rig):
    with rig.connect() as client:
        server = rig.take_over(client, request(None, "/api/pull"))
        server.send(STREAM_HEAD)
        sent, rest = flood(server, chunk(PIECE))
        assert sent < FLOOD
        threading.Thread(target=server.send, args=(rest + chunk(b""),)).start()
        assert client.receive().body == PIECE * ((sent + len(rest)) // len(chunk(PIECE)))


def test_a_slow_upstream_slows_the_client(rig):
    rig.upstream.read_bodies = False
    with rig.connect() as client:
        server = rig.take_over(
            client, request(None, "/api/blobs/x", headers=[f"Content-Length: {2 * FLOOD}"])
        )
        sent, _ = flood(client, PIECE)
        assert sent < FLOOD
        assert server.read(sent) == bytes(sent)


def test_hundreds_of_requests_wait_on_the_upstream_at_once(rig):
    everyone = threading.Barrier(300)

    def answer_together(sent, peer):
        everyone.wait(60)
        answer_chat(sent, peer)

    rig.script(answer_together)
    with ExitStack() as stack:
        clients = [stack.enter_context(rig.connect()) for _ in range(300)]
        for client in clients:
            client.send(request())
        assert {client.receive().body for client in clients} == {CHAT_REPLY}
    assert {kept.ending for kept in rig.exchanges(300)} == {"complete"}


def test_a_dead_upstream_gives_a_502_in_each_apis_shape(db):
    url = f"http://127.0.0.1:{free_port()}"
    with serving(url, db, identify=True) as proxy:
        for path, read_message in ERROR_TEXT.items():
            got = ask(proxy.port, request(path=path))
            assert (got.status, got.header("x-turntap-error")) == (502, "unreachable")
            assert read_message(json.loads(got.body)).startswith(
                f"turntap: Nothing is listening at {url}. Start"
            )
    assert proxy.output.count("Nothing is listening") == 1
    assert proxy.output.count("server_error") == 3


def test_a_timeout_gives_a_504_or_a_cut_and_cancels_the_upstream(db, turns):
    cancelled = []

    def hang(sent, peer):
        if sent.path.endswith("begun"):
            peer.send(STREAM_HEAD + chunk(EVENT))
        cancelled.append(peer.wait_closed())

    with (
        ScriptedUpstream(hang) as upstream,
        serving(upstream.url, db, "--timeout", 1) as proxy,
        ExitStack() as stack,
    ):
        clients = {path: stack.enter_context(connect(proxy.port)) for path in [*ERROR_TEXT, f"{CHAT}?begun"]}
        for number, (path, client) in enumerate(clients.items()):
            client.send(request(path=f"/r/{number}{path}"))
        for path, read_message in ERROR_TEXT.items():
            got = clients[path].receive()
            assert (got.status, got.header("x-turntap-error")) == (504, "timeout")
            assert (
                read_message(json.loads(got.body)) == "turntap: The reply was not whole within --timeout 1 s."
            )
        assert clients[f"{CHAT}?begun"].wait_closed() == STREAM_HEAD + chunk(EVENT)
        wait_for(lambda: len(cancelled) == 4)
    assert [turn["outcome"] for turn in turns()] == ["timeout"] * 4
    assert {kept.response_body for kept in stored(db)} == {b"", EVENT}
