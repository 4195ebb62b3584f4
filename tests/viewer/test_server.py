"""The viewer's HTTP server: what it serves, whom it lets in, its errors, and how it stops."""

import asyncio
import json
import re
import signal
import sqlite3
from contextlib import closing
from urllib.parse import urlsplit

import pytest

from tests.support import sockets
from tests.support.recordings import record
from tests.support.replies import answering, exchange
from tests.support.studies import calls, play, store_study
from tests.viewer.client import fetch, get_json, turn_ids
from turntap.http.access import AccessPolicy
from turntap.stacks.config import load_config
from turntap.viewer.endpoints import ENDPOINT_NAMES, Endpoints
from turntap.viewer.server import serve_viewer

pytestmark = pytest.mark.server


def test_the_page_comes_with_a_strict_content_security_policy(long_run):
    policy = fetch(long_run, "/").header("content-security-policy")
    assert "default-src 'none'" in policy
    assert "unsafe" not in policy
    assert fetch(long_run, "/views/run.js").header("content-type").startswith("text/javascript")


def test_it_serves_only_its_files_to_local_hosts_and_only_reads(long_run):
    assert fetch(long_run, "/../server.py").status == 404
    assert fetch(long_run, "/api/runs", "DELETE").status == 405
    assert [fetch(long_run, path, host="example.com").status for path in ("/", "/api/runs")] == [403, 403]


def test_every_endpoint_needs_the_token(db, start_ui):
    record(db, exchange(reply=answering("Hi")))
    ui = start_ui("--token", "sesame")
    assert {fetch(ui, f"/api/{name}").status for name in ENDPOINT_NAMES} == {401}
    assert fetch(ui, "/api/runs", headers=["X-Turntap-Token: sesame"]).status == 200
    assert "sesame" not in ui.output


def test_it_does_not_wait_for_a_database_whose_folder_is_missing(cli):
    result = cli("ui", "--port", 0, "--db", "absent/turntap.db")
    assert (result.status, result.err.count("\n")) == (2, 1)
    assert "There is no database" in result.err


@pytest.mark.parametrize(
    ("name", "params", "words"),
    [
        ("episodes", {}, "has no `run`"),
        ("summary", {"run": "absent"}, "no run named absent"),
        ("episodes", {"run": "agent", "before": "9" * 30}, "whole number"),
        ("raw", {"attempt": -1}, "whole number"),
        ("raw", {"attempt": 2}, "has 1 attempt"),
        ("body", {"part": "sent"}, "request, response"),
        ("turn", {"id": "zz"}, "no turn zz"),
    ],
)
def test_a_bad_parameter_gets_a_400_that_explains_it(long_run, name, params, words):
    assert (
        words in get_json(long_run, name, 400, **{"id": turn_ids(long_run)[0]} | params)["error"]["message"]
    )


def test_it_changes_nothing_and_reads_while_another_program_writes(db, start_ui):
    [turn] = record(db, exchange(reply=answering("Hi")), upstream="ollama")
    store_study(db, play("a", 1, calls()))
    ui = start_ui()
    [played] = get_json(ui, "plays", run="paper")["plays"]

    def ask_everything():
        query = f"run=paper&play={played['id']}&id={turn}&part=request"
        assert [name for name in ENDPOINT_NAMES if fetch(ui, f"/api/{name}?{query}").status != 200] == []

    with closing(sqlite3.connect(db, isolation_level=None)) as other:
        before = list(other.iterdump())
        ask_everything()
        assert list(other.iterdump()) == before
        other.execute("BEGIN IMMEDIATE")
        ask_everything()


@pytest.mark.parametrize(
    ("method", "path", "status", "code"),
    [
        ("GET", "/index.html", 404, "not_found"),
        ("GET", "/views", 404, "not_found"),
        ("GET", "/api/absent", 404, "not_found"),
        ("POST", "/absent", 405, "read_only"),
        ("GET", "/api/turn", 400, "unanswered"),
        ("GET", "http://127.0.0.1/api/runs", 400, "bad_request"),
        ("NOT HTTP", "/", 400, "bad_request"),
        pytest.param("GET", "/" + "a" * 300_000, 431, "bad_request", id="too long"),
    ],
)
def test_every_error_is_json_and_marked_as_ours(long_run, method, path, status, code):
    reply = fetch(long_run, path, method)
    assert (reply.status, reply.header("x-turntap-error")) == (status, code)
    assert reply.header("content-type") == "application/json"
    assert json.loads(reply.body)["error"]["message"].startswith("turntap: ")


def test_head_gives_the_length_and_no_body(long_run):
    with sockets.connect(long_run.port) as peer:
        peer.send(sockets.request(None, "/main.js", method="HEAD", headers=["Connection: close"]))
        assert peer.read_head().header("content-length") == str(len(fetch(long_run, "/main.js").body))
        assert peer.wait_closed() == b""


def test_large_cookies_of_other_local_sites_are_accepted(long_run):
    assert fetch(long_run, "/", headers=["Cookie: " + "a" * 20_000]).status == 200


def test_the_debug_log_holds_no_token_query_or_traceback(db, start_ui):
    record(db, exchange(reply=answering("Hi")))
    ui = start_ui("--token", "sesame", "--verbose")
    token = "X-Turntap-Token: sesame"
    assert fetch(ui, "/api/runs?q=private", headers=[token]).status == 200
    assert fetch(ui, "/api/runs?q=private", headers=[token + "\0"]).status == 400
    broken_body = sockets.request(b"not gzip", "/private", headers=["Content-Encoding: gzip"])
    assert sockets.ask(ui.port, broken_body).status == 401
    assert ui.stop() == 0
    assert "GET /api/runs" in ui.output
    assert not re.search("sesame|private|Traceback", ui.output)


def test_a_port_in_use_is_reported_in_one_line(db, cli, long_run):
    record(db, exchange(reply=answering("Hi")))
    result = cli("ui", "--port", long_run.port)
    assert (result.status, result.err.count("\n")) == (2, 1)
    assert f"Port {long_run.port} is in use" in result.err


def test_ctrl_c_stops_it_while_clients_are_connected(db, start_ui):
    record(db, exchange(reply=answering("Hi")))
    ui = start_ui()
    with sockets.connect(ui.port) as idle, sockets.connect(ui.port) as uploading:
        assert idle.ask(sockets.request(None, "/", method="GET")).status == 200
        assert uploading.ask(sockets.request(b"unfinished", "/")[:-1]).status == 405
        ui.popen.send_signal(signal.SIGINT)
        assert ui.popen.wait(8) == 0  # aiohttp would wait 10 s for the upload's end
    ui.wait()
    assert ui.output.count("\n") == 1


def test_a_query_is_cancelled_when_its_client_leaves(db, monkeypatch):
    record(db, exchange(reply=answering("Hi")))

    async def ask_and_leave():
        started, cancelled = asyncio.Event(), asyncio.Event()

        async def never_answer(*_):
            started.set()
            try:
                await asyncio.Future()
            finally:
                cancelled.set()

        monkeypatch.setattr(Endpoints, "call", never_answer)
        async with serve_viewer(db, load_config(None), AccessPolicy(), 0, print) as url, asyncio.timeout(30):
            with sockets.connect(urlsplit(url).port) as peer:
                peer.send(sockets.request(None, "/api/runs", method="GET"))
                await started.wait()
            await cancelled.wait()

    asyncio.run(ask_and_leave())
