"""While it records, turntap says once that prompts are being cut."""

import sqlite3
import sys
from contextlib import closing

import pytest

import turntap
from tests.support.captures import by_route
from tests.support.replies import answering, asking, encoded, user
from tests.support.servers import Process, ScriptedUpstream, serving
from tests.support.sockets import CHAT, ask, request, response, wait_for

pytestmark = pytest.mark.server

LONG = encoded(asking(user("word " * 1900)))  # only the context size shows that this was cut
HARNESS = """
import os, sys, urllib.request
urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", sys.argv[1].encode()).read()
"""


@pytest.fixture
def ollama():
    """Like Ollama, it tells its context size only once a request has loaded the model."""
    loaded = []

    def answer(_):
        loaded.append({"name": "m", "context_length": 2048})
        return response(encoded(answering("Yes.", tokens=(2048, 2))))

    routes = {
        "/api/version": response(b'{"version": "0.24.0"}'),
        "/api/show": response(b'{"capabilities": ["tools"]}'),
        "/api/ps": lambda _: response(encoded({"models": loaded})),
        CHAT: answer,
    }
    with ScriptedUpstream(by_route(routes)) as upstream:
        yield upstream


def test_serve_warns_once_and_at_once(ollama, db, turns):
    with serving(ollama.url, db, "--quiet", identify=True) as proxy:
        ask(proxy.port, request(LONG))
        proxy.wait_for_output("PROMPT CUT: .* exactly its context size")
        ask(proxy.port, request(LONG))
    assert proxy.output.count("PROMPT CUT") == 1
    assert [turn["findings"] for turn in turns()] == [["prompt_truncated"]] * 2


def test_run_warns(ollama, db):
    run = Process(
        "run", "--upstream", ollama.url, "--db", db, "--", sys.executable, "-c", HARNESS, LONG.decode()
    )
    assert run.wait() == 0, run.output
    assert run.output.count("PROMPT CUT") == 1


def test_record_warns(ollama, db, caplog):
    with turntap.record(upstream=ollama.url, db=db) as recording:
        ask(int(recording.url.rpartition(":")[2]), request(LONG))
    assert caplog.text.count("PROMPT CUT") == 1


def test_an_earlier_recording_s_cut_is_not_mentioned(ollama, db):
    with serving(ollama.url, db, identify=True) as first:
        ask(first.port, request(LONG))
    with serving(ollama.url, db) as second:
        ask(second.port, request(LONG))  # with no look-up, nothing shows a cut
    assert ("PROMPT CUT" in first.output, "PROMPT CUT" in second.output) == (True, False)


def test_the_context_size_is_asked_for_again_after_the_reply_that_loaded_the_model(ollama, db, turns):
    answer = ollama.handler

    def load_slowly(sent, peer):
        if sent.path == CHAT:  # the first look-up is stored, without a size, before this reply
            wait_for(lambda: has_lookup(db))
        answer(sent, peer)

    ollama.handler = load_slowly
    with serving(ollama.url, db, identify=True) as proxy:
        ask(proxy.port, request(LONG))
    assert [(turn["context_size"], turn["findings"]) for turn in turns()] == [(2048, ["prompt_truncated"])]
    paths = [each.path for each in ollama.requests]
    assert (paths.count("/api/ps"), paths.count(CHAT)) == (2, 1)


def has_lookup(db):
    with closing(sqlite3.connect(db)) as connection:
        return connection.execute("SELECT count(*) FROM lookups").fetchone()[0]
