"""The HTTP client against a scripted server: connection reuse, deadlines, pausing and TLS."""

import asyncio
import ssl
import threading

import pytest
import trustme
import uvloop

from tests.support.servers import CHAT_REPLY, ScriptedUpstream, answer_chat
from tests.support.sockets import CHAT, STREAM_HEAD, chunk, response
from turntap.http.client import Client
from turntap.stacks.send import send_exchange
from turntap.stacks.upstream import parse_url
from turntap.wire.exchange import Exchange

pytestmark = pytest.mark.server


@pytest.fixture
def upstream():
    with ScriptedUpstream() as scripted:
        yield scripted


def with_client(upstream, job):
    async def run():
        client = Client(parse_url(upstream.url))
        try:
            return await job(client)
        finally:
            client.close()
            await asyncio.sleep(0)

    return uvloop.run(run())


def send_in_turn(upstream, count=1, deadline=30, **fields):
    exchanges = [Exchange(path=CHAT, request_body=b"{}", **fields) for _ in range(count)]

    async def in_turn(client):
        for exchange in exchanges:
            await send_exchange(client, exchange, deadline)

    with_client(upstream, in_turn)
    return exchanges


def test_requests_share_a_connection_and_gain_no_headers(upstream):
    assert {each.response_body for each in send_in_turn(upstream, 3)} == {CHAT_REPLY}
    assert len(upstream.peers) == 1
    assert upstream.requests[2].headers == [f"Host: 127.0.0.1:{upstream.port}", "Content-Length: 2"]


def test_a_rewritten_request_is_the_one_sent(upstream):
    send_in_turn(upstream, sent_path="/other", sent_body=b"[]")
    assert [(sent.path, sent.body) for sent in upstream.requests] == [("/other", b"[]")]


@pytest.mark.parametrize(
    "reply",
    [response(b"{}", headers=["Connection: close"]), response(b"{}") + b"more than was counted"],
    ids=["announced", "surplus"],
)
def test_a_connection_that_cannot_be_trusted_is_not_used_again(upstream, reply):
    upstream.handler = lambda _, peer: peer.send(reply)
    assert [(each.ending, each.response_body) for each in send_in_turn(upstream, 2)] == [
        ("complete", b"{}")
    ] * 2
    assert len(upstream.peers) == 2


def test_interim_replies_and_trailers_add_no_headers(upstream):
    early = b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n"
    upstream.handler = lambda _, peer: peer.send(
        early + STREAM_HEAD + chunk(b"a") + b"0\r\nX-Late: 1\r\n\r\n"
    )
    [exchange] = send_in_turn(upstream)
    assert (exchange.status, exchange.response_body) == (200, b"a")
    assert [name for name, _ in exchange.response_headers] == ["Content-Type", "Transfer-Encoding"]


def test_a_deadline_cancels_the_request(upstream):
    cancelled = threading.Event()

    def hang(_, peer):
        peer.wait_closed()
        cancelled.set()

    async def job(client):
        await send_exchange(client, Exchange(path=CHAT), 30)
        upstream.handler = hang
        late = Exchange(path=CHAT)
        await send_exchange(client, late, 0.1)
        return late.ending, await asyncio.to_thread(cancelled.wait, 30)

    assert with_client(upstream, job) == ("deadline", True)


def test_a_download_paused_while_connecting_stays_paused(upstream):
    answered = threading.Event()

    class Receiver(asyncio.Event):
        def on_head(self, *_):
            self.set()

        on_end = on_body = on_head

        def on_upload_blocked(self, blocked):
            pass

    def answer(sent, peer):
        answer_chat(sent, peer)
        answered.set()

    async def job(client):
        heard = Receiver()
        transfer = client.send("GET", "/", [], b"", heard)
        transfer.pause_download(True)
        await asyncio.to_thread(answered.wait, 30)
        await send_exchange(client, Exchange(path=CHAT), 30)  # the loop has had its chance to read
        assert not heard.is_set()
        transfer.pause_download(False)
        await heard.wait()

    upstream.handler = answer
    with_client(upstream, job)


def test_a_certificate_that_is_not_trusted_is_explained():
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    trustme.CA().issue_cert("127.0.0.1").configure_cert(context)
    with ScriptedUpstream(tls=context) as upstream:
        [exchange] = send_in_turn(upstream)
    assert (exchange.ending, upstream.requests) == ("unreachable", [])
    assert "SSL_CERT_FILE" in exchange.fault
