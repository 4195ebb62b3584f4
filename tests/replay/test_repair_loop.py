"""The `repair` channel in `replay` and `bench`."""

import json

import pytest

from tests.replay.tasks.test_turn import REFUSAL, record_questions, refuses_tools
from tests.support.pupil import write_lines
from tests.support.recordings import record
from tests.support.replies import (
    TAGGED_CALL,
    WEATHER,
    answering,
    asking,
    chunk,
    encoded,
    exchange,
    sse,
    tool_call,
    user,
)
from tests.support.servers import ScriptedUpstream
from tests.support.sockets import response

pytestmark = pytest.mark.server

CRASH = {"error": {"message": "error parsing tool call: raw='{', err=unexpected end of JSON input"}}


@pytest.fixture
def upstream():
    with ScriptedUpstream(refuses_tools) as scripted:
        yield scripted


@pytest.fixture
def replay(cli, upstream, turns):
    def run(source="source", name="again", channel="repair", status=0):
        result = cli(
            "replay", source, "--to", upstream.url, "--no-identify", "--channel", channel, "--as", name
        )
        assert result.status == status, result.err
        return [(turn["attempt_outcomes"], turn["live_repairs"]) for turn in turns(name)]

    return run


def test_a_refusal_costs_one_request_and_the_turns_are_sent_once_again(db, upstream, replay):
    record_questions(db, 3)
    repaired = [
        (["rejection", "text_call"], ["tools_in_prompt"]),
        *[(["text_call"], ["tools_in_prompt"])] * 2,
    ]
    assert replay() == repaired
    assert (replay(), len(upstream.requests)) == (repaired, 4)  # resumed, with nothing left to do

    assert replay("again", "plain", "native") == [(["rejection"], [])] * 3
    sent = [request.body for request in upstream.requests[4:]]
    assert sent == [encoded(asking(user(f"Weather in town {n}?"))) for n in range(3)]


def test_each_reply_gets_the_repairs_that_the_proxy_would_make(db, upstream, replay):
    replies = {
        "healthy": encoded(answering(None, tool_call())),
        "text": encoded(answering(TAGGED_CALL)),
        "streamed": sse(chunk(content=TAGGED_CALL[:9]), chunk(content=TAGGED_CALL[9:]), chunk("stop")),
        "typed": encoded(answering(None, tool_call('{"city": "Paris", "days": "3"}'))),
        "late": sse(chunk(content="Let me look that up for you. "), CRASH, done=False),
    }
    asked = [asking(user(name), stream=name in ("streamed", "late")) for name in replies]
    record(db, *map(exchange, asked))
    upstream.handler = lambda sent, peer: peer.send(
        response(replies[json.loads(sent.body)["messages"][-1]["content"]])
    )
    assert replay() == [
        (["native_call"], []),
        *[(["text_call"], ["call_from_text"])] * 2,
        (["native_call"], ["argument_corrected"]),
        (["server_error"], []),  # a client would have had the text, so no other attempt follows
    ]
    assert [request.body for request in upstream.requests] == list(map(encoded, asked))


def test_the_first_reply_stands_where_no_plan_works(db, upstream, replay, turns):
    record_questions(db, 1)
    upstream.handler = lambda sent, peer: (
        refuses_tools(sent, peer) if b'"tools":' in sent.body else peer.send(response(b"{}", "500 Oops"))
    )
    [(attempts, _)] = replay()
    assert (attempts, turns("again")[0]["outcome"]) == (["rejection", "server_error"], "rejection")


def test_a_turn_whose_server_dies_between_attempts_is_sent_again_whole(db, upstream, replay):
    record_questions(db, 1)
    upstream.handler = lambda sent, peer: (
        refuses_tools(sent, peer) if b'"tools":' in sent.body else peer.send(b"SSH-2.0-OpenSSH\r\n\r\n")
    )
    assert replay(status=3) == []
    upstream.handler = refuses_tools
    assert replay() == [(["rejection", "text_call"], ["tools_in_prompt"])]


def test_a_bench_goes_on_from_the_corrected_call_and_scores_it(upstream, cli, tmp_path):
    expected = {"name": "get_weather", "arguments": {"city": "Paris", "days": 3}, "result": "rain"}
    rounds = [{"prompt": "Weather?", "expect": [expected]}, {"prompt": "Bye.", "expect": []}]
    suite = write_lines(tmp_path / "suite.jsonl", {"id": "chat", "tools": [WEATHER], "turns": rounds})

    def answer(sent, peer):
        if "tools" in json.loads(sent.body):
            return peer.send(response(encoded(REFUSAL), "400 Bad Request"))
        text = "Rain." if b"rain" in sent.body else TAGGED_CALL.replace('"Paris"', '"Paris", "days": "3"')
        return peer.send(response(encoded(answering(text))))

    upstream.handler = answer
    command = (
        "bench",
        suite,
        "--to",
        upstream.url,
        "--model",
        "m",
        "--no-identify",
        "--channel",
        "repair",
        "--as",
        "b",
    )
    assert [cli(*command).status for _ in range(2)] == [0, 0]
    [score] = cli("score", "b", "--format", "jsonl").lines
    assert (score["passed"], score["passed_native"], len(upstream.requests)) == (True, False, 4)
