"""Plain JSON calls over real sockets: what is sent, and what each kind of failure gives."""

import asyncio
import gc
import gzip
import ssl
import threading
import warnings
from types import SimpleNamespace

import pytest
import trustme
import uvloop

from tests.support.servers import ScriptedUpstream
from tests.support.sockets import STREAM_HEAD, chunk, response
from turntap.stacks import metadata_client
from turntap.stacks.metadata_client import MetadataClient
from turntap.stacks.upstream import parse_url

pytestmark = pytest.mark.server

ANSWER = response(b'{"a": 1}')


@pytest.fixture
def upstream():
    with ScriptedUpstream(lambda _, peer: peer.send(ANSWER)) as scripted:
        yield scripted


def client_for(url, credentials=()):
    return MetadataClient(parse_url(url), list(credentials))


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        (response(gzip.compress(b'{"a": 1}', mtime=0), headers=["Content-Encoding: gzip"]), {"a": 1}),
        (response(b'{"error": "no"}', "404 Not Found"), {}),
        (response(b"[1]"), {}),
        (response(b"<html>"), {}),
    ],
)
def test_only_an_object_with_status_200_is_an_answer(upstream, reply, answer):
    upstream.handler = lambda _, peer: peer.send(reply)
    ask = client_for(upstream.url)
    assert (uvloop.run(ask("/props")), ask.unresponsive) == (answer, False)


def test_the_url_s_prefix_query_and_login_are_sent_and_nothing_is_added(upstream):
    ask = client_for(f"http://me:pw@127.0.0.1:{upstream.port}/llm?key=k")
    asyncio.run(ask("/props?model=a%2Fb%3A1"))
    asyncio.run(ask("/tokenize", {"model": "m"}))
    get, post = upstream.requests
    assert get.first_line == "GET /llm/props?model=a%2Fb%3A1&key=k HTTP/1.1"
    common = {f"Host: 127.0.0.1:{upstream.port}", "User-Agent: turntap", "Connection: close"}
    assert set(get.headers) == common | {"Authorization: Basic bWU6cHc="}
    assert (post.first_line, post.body) == ("POST /llm/tokenize?key=k HTTP/1.1", b'{"model":"m"}')
    assert set(post.headers) == {*get.headers, "Content-Type: application/json", "Content-Length: 13"}


def test_a_key_wins_over_the_url_s_login_and_keeps_its_bytes(upstream):
    key = "Bearer clé".encode().decode("latin-1")
    asyncio.run(client_for(f"http://me:pw@127.0.0.1:{upstream.port}", [("Authorization", key)])("/props"))
    assert [line for line in upstream.requests[0].headers if "Auth" in line] == [f"Authorization: {key}"]


def test_redirects_cookies_and_the_environment_s_proxy_are_ignored(upstream, monkeypatch):
    with ScriptedUpstream() as other:
        moved = response(b"", "307 Moved", [f"Location: {other.url}/props", "Set-Cookie: a=1"])
        upstream.handler = lambda _, peer: peer.send(moved)
        monkeypatch.setenv("http_proxy", other.url)
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        ask = client_for(upstream.url)
        assert [uvloop.run(ask("/props")) for _ in range(2)] == [{}, {}]
        assert other.peers == []
    assert [sent.header("cookie") for sent in upstream.requests] == [None, None]


@pytest.mark.parametrize(
    ("fault", "silent"),
    [
        (lambda peer: peer.wait_closed(), True),
        (lambda peer: peer.send(b"\x00\x01 nonsense\r\n\r\n"), True),
        (lambda peer: peer.reset(), False),
        (lambda peer: peer.close(), False),
    ],
    ids=["hangs", "is not HTTP", "resets", "closes"],
)
def test_a_call_is_sent_once_and_none_follows_a_silence(upstream, monkeypatch, fault, silent):
    monkeypatch.setattr(metadata_client, "_DEADLINE", 1.0)
    upstream.handler = lambda _, peer: fault(peer)
    ask = client_for(upstream.url)
    assert [uvloop.run(ask("/props")) for _ in range(2)] == [{}, {}]
    assert (ask.unresponsive, len(upstream.requests)) == (silent, 1 if silent else 2)


def test_a_reply_is_read_only_up_to_the_limit(upstream, monkeypatch):
    def never_finish(_, peer):
        peer.send(STREAM_HEAD + chunk(b'{"a": "' + b"x" * 2000))
        peer.wait_closed()

    monkeypatch.setattr(metadata_client, "MAX_BODY", 1000)
    upstream.handler = never_finish
    ask = client_for(upstream.url)
    assert uvloop.run(ask("/props")) == {}
    assert ask.unresponsive is False  # waiting for the rest would have run into the deadline


@pytest.fixture
def tls(tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    return SimpleNamespace(context=context, authority_file=str(tmp_path / "ca.pem"))


def test_a_certificate_is_trusted_only_through_ssl_cert_file(tls, monkeypatch):
    with ScriptedUpstream(lambda _, peer: peer.send(ANSWER), tls=tls.context) as upstream:
        untrusting = client_for(upstream.url)
        assert (uvloop.run(untrusting("/props")), untrusting.unresponsive) == ({}, True)
        monkeypatch.setenv("SSL_CERT_FILE", tls.authority_file)
        assert uvloop.run(client_for(upstream.url)("/props")) == {"a": 1}


@pytest.mark.parametrize("run", [asyncio.run, uvloop.run], ids=["asyncio", "uvloop"])
def test_no_tls_connection_outlives_its_call_though_the_server_is_slow_to_close(tls, monkeypatch, run):
    checked = threading.Event()

    def answer_and_stall(_, peer):
        peer.send(ANSWER)
        checked.wait(10)

    monkeypatch.setenv("SSL_CERT_FILE", tls.authority_file)
    with ScriptedUpstream(answer_and_stall, tls=tls.context) as upstream:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", ResourceWarning)
            answer = run(client_for(upstream.url)("/props"))
            gc.collect()
        checked.set()
    assert (answer, [str(warning.message) for warning in caught]) == ({"a": 1}, [])
