"""Real mitmproxy, between a client and a TLS upstream on loopback."""

import gzip
import json
import socket
import ssl
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest
import trustme

from tests.support.replies import answering, asking, chunk, encoded, sse, tool_call, user
from tests.support.servers import ScriptedUpstream, listening, stored
from tests.support.sockets import PATIENCE, STREAM_HEAD, Peer, free_port, request, response, wait_for
from tests.support.sockets import chunk as framed

pytestmark = [pytest.mark.mitm, pytest.mark.server]

KEY = "sk-0123456789abcdef"
TOOL_CALL_REPLY = encoded(answering(None, tool_call()))
FIRST = sse(chunk(content="Zoë"), done=False)
LAST = sse(chunk("stop", content="!"))


@pytest.fixture(scope="module")
def confdir(tmp_path_factory):
    """mitmproxy's folder, which holds the upstream's authority too."""
    folder, authority = tmp_path_factory.mktemp("mitmproxy"), trustme.CA()
    authority.cert_pem.write_to_path(folder / "upstream.pem")
    authority.issue_cert("localhost").private_key_and_cert_chain_pem.write_to_path(folder / "server.pem")
    return folder


@pytest.fixture
def upstream(confdir):
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(confdir / "server.pem")
    with ScriptedUpstream(lambda _, peer: peer.send(response(TOOL_CALL_REPLY)), tls=tls) as server:
        yield server


def mitm(confdir, *options):
    trust = f"ssl_verify_upstream_trusted_ca={confdir / 'upstream.pem'}"
    return listening(
        "mitm", "--port", 0, "--run", "r", "--", "--set", f"confdir={confdir}", "--set", trust, *options
    )


def tunnel(proxy, port, protocol="http/1.1"):
    """As a client does with the two variables that the command prints."""
    tls = ssl.create_default_context(cafile=proxy.wait_for_output(r"SSL_CERT_FILE=(\S+)")[1])
    tls.set_alpn_protocols([protocol])
    plain = socket.create_connection(("127.0.0.1", proxy.port), PATIENCE)
    plain.sendall(request(None, f"localhost:{port}", method="CONNECT", host=f"localhost:{port}"))
    assert b" 200 " in plain.recv(4096)
    return Peer(tls.wrap_socket(plain, server_hostname="localhost"))


def chat_request(text="Hi", **fields):
    return request(encoded(asking(user(text))), host="localhost", **fields)


def begin_stream(_, peer):
    peer.send(STREAM_HEAD + framed(FIRST))


@contextmanager
def streaming(proxy, upstream, text):
    upstream.handler = begin_stream
    with tunnel(proxy, upstream.port) as client:
        client.send(chat_request(text))
        client.read_head()
        assert client.read_chunk() == FIRST  # while the rest is not yet sent
        yield client


def test_only_model_traffic_is_recorded_and_all_of_it_streams(confdir, upstream, db, turns):
    with mitm(confdir) as proxy:
        with tunnel(proxy, upstream.port) as client:
            labelled = chat_request(headers=[f"Authorization: Bearer {KEY}", "X-Turntap-Episode: one"])
            assert client.ask(labelled).body == TOOL_CALL_REPLY
            upstream.handler = begin_stream
            client.send(request(b"private", "/login", host="localhost"))
            client.read_head()
            assert client.read_chunk() == FIRST
        with streaming(proxy, upstream, "Stream") as client:
            upstream.peers[-1].send(framed(LAST) + framed(b""))
            assert b"".join(iter(client.read_chunk, b"")) == LAST
        assert [turn["outcome"] for turn in turns("r")] == ["native_call", "no_call"]
    first = upstream.requests[0]
    assert (first.header("authorization"), first.header("x-turntap-episode")) == (f"Bearer {KEY}", None)
    assert [(each.episode_label, each.response_body) for each in stored(db)] == [
        ("one", TOOL_CALL_REPLY),
        (None, FIRST + LAST),
    ]
    assert KEY not in repr(stored(db))


def test_each_way_that_a_turn_breaks_off_is_recorded_as_its_ending(confdir, upstream, db):
    with mitm(confdir) as proxy:
        with streaming(proxy, upstream, "The client leaves"):
            pass
        wait_for(lambda: stored(db))
        with streaming(proxy, upstream, "The server cuts") as client:
            upstream.peers[-1].shut()
            with pytest.raises((EOFError, OSError)):
                client.read_chunk()
        with tunnel(proxy, free_port()) as client:
            assert client.ask(chat_request("Nobody is there")).status == 502
        with streaming(proxy, upstream, "We are stopped"):
            assert proxy.stop() == 0
    assert [(each.ending, each.response_body) for each in stored(db)] == [
        ("client_left", FIRST),
        ("upstream_cut", FIRST),
        ("unreachable", b""),
        ("stopped", FIRST),
    ]


@pytest.mark.parametrize("resets", [True, False], ids=["a reset", "a close"])
def test_an_http2_client_that_leaves_is_recorded_as_client_left(confdir, upstream, db, resets):
    from h2.connection import H2Connection

    asked = threading.Event()
    upstream.handler = lambda *_: asked.set()
    with mitm(confdir) as proxy:
        with tunnel(proxy, upstream.port, "h2") as client:
            frames = H2Connection()
            frames.initiate_connection()
            target = {
                ":method": "POST",
                ":scheme": "https",
                ":authority": "localhost",
                ":path": "/v1/messages",
            }
            body = encoded(asking())
            frames.send_headers(1, [*target.items(), ("content-length", str(len(body)))])
            frames.send_data(1, body, end_stream=True)
            client.send(frames.data_to_send())
            assert asked.wait(PATIENCE)
            if resets:
                frames.reset_stream(1, 8)
                client.send(frames.data_to_send())
                wait_for(lambda: stored(db))
        assert [each.ending for each in wait_for(lambda: stored(db))] == ["client_left"]


def test_mitmproxys_own_files_give_the_same_verdicts_and_it_reads_our_har(confdir, upstream, cli, turns):
    replies = {
        "Whole": response(gzip.compress(TOOL_CALL_REPLY), headers=["Content-Encoding: gzip"]),
        "Stream": STREAM_HEAD + framed(FIRST + LAST.replace(b"!", "€".encode())) + framed(b""),
        "Refused": response(b'{"error": "m does not support tools"}', "400 Bad Request"),
    }
    upstream.handler = lambda asked, peer: peer.send(
        replies[json.loads(asked.body)["messages"][0]["content"]]
    )
    dump = [Path(sys.executable).with_name("mitmdump"), "--set", f"confdir={confdir}", "--no-server"]
    with mitm(confdir) as proxy:
        for text in replies:
            with tunnel(proxy, upstream.port) as client:
                client.ask(chat_request(text))
    cli("export", "--output", "ours.har")
    saving = ["-w", "theirs.flows", "--set", "hardump=theirs.har"]
    subprocess.run([*dump, "-r", "ours.har", *saving], check=True, capture_output=True)
    for name in ("theirs.flows", "theirs.har"):
        assert cli("import", name, "--db", f"{name}.db").status == 0
        assert [(turn["outcome"], turn["cause"]) for turn in turns("--db", f"{name}.db")] == [
            (turn["outcome"], turn["cause"]) for turn in turns()
        ]
        assert "€".encode() in stored(Path(f"{name}.db"))[1].response_body


def test_a_port_in_use_is_a_usage_error_that_leaves_no_database(confdir, upstream, db):
    command = [
        sys.executable,
        "-m",
        "turntap",
        "mitm",
        "--port",
        str(upstream.port),
        "--",
        "--set",
        f"confdir={confdir}",
    ]
    result = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
    assert (result.returncode, result.stdout) == (2, "")
    assert "--port" in result.stderr and "Traceback" not in result.stderr and not db.exists()
