"""TURNTAP_LOG=debug on a real `turntap serve`: the events appear, and no secret does."""

import base64
import re
import select

import pytest

from tests.support.servers import CHAT_REPLY, ScriptedUpstream, answer_chat, serving
from tests.support.sockets import CHAT, STREAM_HEAD, ask, chunk, connect, request

pytestmark = pytest.mark.server

DEBUG = {"TURNTAP_LOG": "debug"}
SECRET_PATH = f"{CHAT}?api_key=HUSH-query"
SECRET_REQUEST = request(
    b'{"model":"m","messages":[{"role":"user","content":"HUSH-body"}]}',
    SECRET_PATH,
    headers=["X-Api-Key: HUSH-header"],
)
EVENTS = (
    r"http\.server: connection \w+\.1: accepted",
    r"http\.server: connection \w+\.1: closed",
    r"http\.client: connection to http://127\.0\.0\.1:\d+ opened",
    r"http\.client: connection reused",
    r"http\.client: the reused connection was stale: resending",
    r"http\.client: connection to http://127\.0\.0\.1:\d+ failed: ConnectionRefusedError",
    rf"(\w{{20}}): forwarding POST {CHAT} from connection \w+\.1\n(?s:.*)\1: ended complete with status 200",
    r"\w{20}: ended unreachable with status None",
    r"look-up (\w+): asking http://127\.0\.0\.1:\d+ about 'm'\n(?s:.*)look-up \1: answered unknown",
    r"/v1/models answered 200",
    r"/v1/models failed: ClientConnectorError",
    r"refused with 403 foreign_host",
    r"refused with 400 bad_request",
)


def close_on_the_next_request(sent, peer):
    answer_chat(sent, peer)
    select.select([peer.socket], [], [])
    peer.close()


def test_each_event_is_logged_and_no_secret_is(db):
    upstream = ScriptedUpstream(close_on_the_next_request)
    url = f"http://me:HUSH-password@127.0.0.1:{upstream.port}?key=HUSH-upstream-query"
    with serving(url, db, identify=True, env=DEBUG) as proxy:
        with upstream:
            assert [ask(proxy.port, SECRET_REQUEST).body for _ in range(3)] == [CHAT_REPLY] * 3
            proxy.wait_for_output(r"look-up \w+: answered")
        assert ask(proxy.port, SECRET_REQUEST).status == 502
        assert ask(proxy.port, request(path=SECRET_PATH, host="HUSH-host.example")).status == 403
        assert ask(proxy.port, request(path=url)).status == 400
    assert [event for event in EVENTS if not re.search(event, proxy.output)] == [], proxy.output
    assert "hush" not in proxy.output.lower()
    assert base64.b64encode(b"me:HUSH-password").decode().rstrip("=") not in proxy.output


def test_a_stream_s_events_are_not_logged(db):
    with ScriptedUpstream(lambda _, peer: peer.send(STREAM_HEAD)) as upstream:
        with serving(upstream.url, db, env=DEBUG) as proxy, connect(proxy.port) as client:
            client.send(request())
            client.read_head()
            for piece in [b"data: {}\n\n"] * 100 + [b""]:
                upstream.peers[0].send(chunk(piece))
                assert client.read_chunk() == piece
        assert 0 < len(re.findall(r"turntap\.(?:http|proxy)\.", proxy.output)) < 10
