"""Custom hooks in a real proxy, over real sockets."""

import json
from contextlib import contextmanager

import pytest

from tests.support.servers import CHAT_REPLY, ScriptedUpstream, stored
from tests.support.sockets import CHAT, CHAT_REQUEST, STREAM_HEAD, ask, chunk, connect, request, wait_for
from turntap.http.access import HttpRefusal
from turntap.http.headers import without_headers
from turntap.proxy.hooks import ReplyFilter
from turntap.proxy.proxy import ProxySettings, proxy_in_thread
from turntap.stacks.upstream import parse_url

pytestmark = pytest.mark.server


@pytest.fixture
def upstream():
    with ScriptedUpstream() as scripted:
        yield scripted


@pytest.fixture
def proxy_with(upstream, db):
    """Return a context manager that runs a proxy with the given hooks, and yields its port."""

    @contextmanager
    def run(*hooks):
        settings = ProxySettings(
            database=db,
            upstream=parse_url(upstream.url),
            run="r",
            hooks=hooks,
            identify=False,
            print_turns=False,
        )
        with proxy_in_thread(settings, print) as url:
            yield parse_url(url).port

    return run


class SigningFilter(ReplyFilter):
    """Adds its name to a reply's head, to each piece of its body, and to its end."""

    def __init__(self, name):
        self.name = name

    def start(self, status, reason, headers):
        super().start(status, reason, [*without_headers(headers, "content-length"), ("X-Hook", self.name)])

    def write(self, data):
        super().write(data and data + self.name.encode())

    def finish(self, data, *, whole):
        super().finish(data + self.name.upper().encode(), whole=whole)


def signing_hook(name):
    def hook(turn):
        turn.rewrite(turn.body + name.encode())
        return SigningFilter(name)

    return hook


def cancel_watcher(endings):
    def hook(turn):
        class Watcher(ReplyFilter):
            def cancel(self):
                endings.append(turn.exchange.ending)

        return Watcher()

    return hook


def test_hooks_run_in_list_order_on_the_request_and_on_the_reply(proxy_with, upstream):
    upstream.handler = lambda _, peer: peer.send(STREAM_HEAD + chunk(b"piece "))
    with proxy_with(signing_hook("a"), signing_hook("b")) as port, connect(port) as client:
        client.send(request())
        assert [line for line in client.read_head().headers if "Hook" in line] == ["X-Hook: a", "X-Hook: b"]
        assert client.read_chunk() == b"piece ab"  # before the upstream has finished
        upstream.peers[0].send(chunk(b""))
        assert (client.read_chunk(), client.read_chunk()) == (b"AB", b"")
    assert upstream.requests[0].body == CHAT_REQUEST + b"ab"


def test_the_recording_holds_both_requests_and_the_unfiltered_reply(proxy_with, db):
    with proxy_with(signing_hook("a")) as port:
        assert ask(port).body == CHAT_REPLY + b"A"
    [kept] = stored(db)
    assert (kept.request_body, kept.sent_body) == (CHAT_REQUEST, CHAT_REQUEST + b"a")
    assert kept.response_body == CHAT_REPLY


def test_a_refusal_stops_the_later_hooks_and_is_recorded(proxy_with, upstream, db):
    endings, later = [], []

    def refuse(turn):
        return HttpRefusal(429, "too_busy", f"Not {turn.request.model} now.")

    with proxy_with(cancel_watcher(endings), refuse, later.append) as port:
        got = ask(port)
    assert (got.status, got.header("x-turntap-error")) == (429, "too_busy")
    assert json.loads(got.body)["error"]["message"] == "turntap: Not m now."
    assert (endings, later, upstream.requests) == (["refused"], [], [])
    assert [(kept.ending, kept.notes) for kept in stored(db)] == [("refused", {"cause": "too_busy"})]


def test_a_filter_is_cancelled_when_the_client_leaves_and_not_when_the_reply_ends(proxy_with, upstream):
    endings = []
    with proxy_with(cancel_watcher(endings)) as port:
        assert ask(port).body == CHAT_REPLY
        upstream.handler = lambda _, peer: peer.send(STREAM_HEAD)
        with connect(port) as client:
            client.send(request())
            client.read_head()
        assert wait_for(lambda: endings) == ["client_left"]


def test_hooks_see_only_turns_and_one_that_only_looks_changes_no_byte(proxy_with, upstream):
    seen = []
    with proxy_with(seen.append) as port:
        ask(port, request(None, "/v1/models", method="GET"))
        assert ask(port).body == CHAT_REPLY
    assert [turn.exchange.path for turn in seen] == [CHAT]
    sent = upstream.requests[-1]
    assert sent.head + sent.body == request(host=f"127.0.0.1:{upstream.port}")
