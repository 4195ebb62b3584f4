"""Separate commands that record into one run keep their attempts apart, also once they are exported or merged."""

import sys

import pytest

import turntap
from tests.support.servers import Process, ScriptedUpstream, answer_chat
from tests.support.sockets import ask, request, response

pytestmark = pytest.mark.server

HARNESS = """
import contextlib, json, os, urllib.request
tools = [{"type": "function", "function": {"name": "f", "parameters": {"type": "object"}}}]
body = json.dumps({"model": "m", "messages": [{"role": "user", "content": "Hi"}], "tools": tools})
with contextlib.suppress(urllib.error.HTTPError):
    urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body.encode())
"""
REFUSAL = response(b'{"error": {"message": "m does not support tools"}}', "400 Bad Request")


def refuse_tools(sent, peer):
    return peer.send(REFUSAL) if b'"tools":' in sent.body else answer_chat(sent, peer)


def test_a_refused_harness_run_again_on_the_text_channel_gives_two_arms(db, cli, turns):
    with ScriptedUpstream(refuse_tools) as upstream:
        for channel in ([], [], ["--channel", "text"]):
            flags = ["--upstream", upstream.url, "--run", "r", "--no-identify", *channel]
            assert Process("run", *flags, "--", sys.executable, "-c", HARNESS).wait() == 0
    cli("merge", db, "--db", "merged.db")
    cli("export", "--strip-text", "-o", "r.jsonl")
    cli("import", "r.jsonl", "--db", "imported.db")
    for each in (db, "merged.db", "imported.db"):
        found = turns("--db", each)
        assert [(turn["channel"], turn["attempts"]) for turn in found] == [
            ("native", 1),
            ("native", 1),
            ("text", 1),
        ]
        assert len({turn["episode"] for turn in found}) == 3


def test_a_retry_joins_within_a_record_block_and_not_across_two(turns):
    with ScriptedUpstream(lambda _, peer: peer.send(REFUSAL)) as upstream:
        for attempts in (2, 1):
            with turntap.record(upstream.url, run="r", identify=False) as recording:
                for _ in range(attempts):
                    ask(int(recording.url.rpartition(":")[2]), request())
    assert [turn["attempts"] for turn in turns()] == [2, 1]
