"""A server that answers before it has read the request is heard, and is not asked again."""

import asyncio
import socket
import ssl
import threading

import pytest
import trustme
import uvloop

from tests.support.servers import ScriptedUpstream, answer_chat
from tests.support.sockets import CHAT, PATIENCE, response
from turntap.http.client import Client
from turntap.stacks.send import send_exchange
from turntap.stacks.upstream import parse_url
from turntap.wire.exchange import Exchange

pytestmark = pytest.mark.server

LARGE = bytes(20 << 20)
loops = pytest.mark.parametrize("run", [uvloop.run, asyncio.run], ids=["uvloop", "asyncio"])


@pytest.fixture(params=["http", "https"])
def upstream(request, tmp_path, monkeypatch):
    context = None
    if request.param == "https":
        authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        authority.issue_cert("127.0.0.1").configure_cert(context)
        authority.cert_pem.write_to_path(tmp_path / "ca.pem")
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    with ScriptedUpstream(tls=context) as scripted:
        scripted.read_bodies = False
        yield scripted


async def send_all(url, *bodies):
    client = Client(parse_url(url))
    exchanges = [Exchange(path=CHAT, request_body=body) for body in bodies]
    for exchange in exchanges:
        await send_exchange(client, exchange, PATIENCE)
    client.close()
    await asyncio.sleep(0)
    return exchanges


@loops
@pytest.mark.parametrize(
    "refusal",
    [response(b"no", "413 Too Large"), b"HTTP/1.0 413 Too Large\r\n\r\nno"],
    ids=["counted", "closed"],
)
def test_an_answer_is_read_although_the_next_write_fails(upstream, run, refusal):
    may_answer, heard = threading.Event(), []

    def refuse(_, peer):
        may_answer.wait(PATIENCE)
        peer.send(refusal)
        peer.reset()

    class Receiver(asyncio.Event):
        def on_head(self, status, *_):
            heard.append(status)

        def on_body(self, data):
            heard.append(data)

        def on_end(self, data, ending, _):
            heard.extend([data, ending])
            self.set()

        def on_upload_blocked(self, blocked):
            pass

    async def upload():
        receiver = Receiver()
        transfer = Client(parse_url(upstream.url)).send(
            "POST", "/", [("Content-Length", "99")], None, receiver
        )
        while not upstream.requests:
            await asyncio.sleep(0.01)
        may_answer.set()
        upstream._threads[0].join()  # blocks the loop, so the write comes before any read
        transfer.upload(b"more", last=False)
        await asyncio.wait_for(receiver.wait(), PATIENCE)
        await asyncio.sleep(0)

    upstream.handler = refuse
    run(upload())
    assert [each for each in heard if each] == [413, b"no", "complete"]


def test_a_refused_upload_on_a_reused_connection_is_sent_once(upstream):
    def refuse_large(sent, peer):
        if sent.header("content-length"):
            peer.send(response(b"no", "401 Unauthorized"))
            peer.close()
        answer_chat(sent, peer)

    upstream.handler = refuse_large
    exchanges = uvloop.run(send_all(upstream.url, *[b"", LARGE] * 4))
    assert [(each.status, each.notes) for each in exchanges] == [(200, {}), (401, {})] * 4
    assert len(upstream.requests) == 8


def test_a_connection_with_an_unfinished_upload_is_not_reused(upstream):
    def answer_unread(_, peer):
        peer.send(response(b"no", "413 Too Large"))
        peer.released.wait()
        peer.close()

    upstream.handler = answer_unread
    assert [each.status for each in uvloop.run(send_all(upstream.url, LARGE, b""))] == [413, 413]


@loops
@pytest.mark.parametrize(
    ("scheme", "greeting", "status", "ending"),
    [
        ("http", response(b"busy", "503 Busy"), 503, "complete"),
        ("http", b"SSH-2.0-OpenSSH\r\n", None, "invalid_http"),
        ("http", b"", None, "upstream_cut"),
        ("https", response(b"", "400 Bad Request"), None, "invalid_http"),
    ],
    ids=["busy", "not HTTP", "silent", "not TLS"],
)
def test_a_server_that_speaks_first_is_heard(run, scheme, greeting, status, ending):
    def greet():
        with listener.accept()[0] as connection:
            if scheme == "https":
                connection.recv(4096)
            connection.sendall(greeting)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=greet, daemon=True).start()
        [exchange] = run(send_all(f"{scheme}://127.0.0.1:{listener.getsockname()[1]}", b"{}"))
    assert (exchange.status, exchange.ending) == (status, ending)
