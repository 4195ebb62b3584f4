"""`turntap replay`, on the local engine."""

import gzip
import json
import signal
import sys
import threading
from collections import Counter
from pathlib import Path

import openai
import pytest

from tests.support.recordings import record
from tests.support.replies import TAGGED_CALL, WEATHER, answering, asking, encoded, exchange, tool_call, user
from tests.support.servers import Process, ScriptedUpstream, serving
from tests.support.sockets import free_port, response, wait_for

pytestmark = pytest.mark.server

REFUSAL = {"error": {"message": "m does not support tools"}}
CONFIGS = Path(__file__).parents[3] / "configs"


def refuses_tools(request, peer):
    """As Ollama does for a model with no tool template."""
    if "tools" in json.loads(request.body):
        peer.send(response(encoded(REFUSAL), "400 Bad Request"))
    else:
        peer.send(response(encoded(answering(TAGGED_CALL))))


@pytest.fixture
def upstream():
    with ScriptedUpstream(refuses_tools) as scripted:
        yield scripted


@pytest.fixture
def replay(cli, upstream):
    return lambda *flags: cli("replay", "source", "--to", upstream.url, "--no-identify", *flags)


def record_questions(db, count):
    asked = (exchange(asking(user(f"Weather in town {n}?")), REFUSAL, status=400) for n in range(count))
    return record(db, *asked)


def bodies(upstream):
    return [json.loads(request.body) for request in upstream.requests]


def test_a_matrix_is_one_run_whose_turns_point_to_their_source(db, replay, turns, cli):
    ids = record_questions(db, 3)
    assert replay("--channel", "native", "--channel", "text", "--repeat", 2, "--as", "again").status == 0
    replayed = turns("again")
    assert Counter((turn["channel"], turn["outcome"], turn["attempts"]) for turn in replayed) == {
        ("native", "rejection", 1): 6,
        ("text", "text_call", 1): 6,
    }
    assert [(turn["source_turn"], turn["repeat"]) for turn in turns("again:text")] == [
        (i, n) for i in ids for n in (1, 2)
    ]
    native, text = cli("report", "again", "--format", "json").json["groups"]
    assert (native["fidelity"], text["fidelity"]["pooled"], text["episodes"]) == (None, 1.0, 3)
    assert {turn["blame"] for turn in turns("again:text")} == {None}


def test_native_sends_the_recorded_bytes_once_for_a_turn_of_many_attempts(db, replay, upstream):
    body = b'{ "messages":[{"role":"user","content":"Hi"}],\n"model" : "m", "odd":1.50}'
    record(db, *(exchange(body, REFUSAL, status=500) for _ in range(3)))
    assert replay().status == 0
    assert [request.body for request in upstream.requests] == [body]


def test_the_store_keeps_what_the_client_sent_and_what_the_stack_got(db, replay, upstream, turns, cli):
    record(db, exchange(gzip.compress(encoded(asking())), request_headers=[("Content-Encoding", "gzip")]))
    replay("--channel", "text", "--model", "other", "--as", "again")
    (turn,) = turns("again")
    assert cli("show", turn["id"], "--request").raw == encoded(asking())
    assert cli("show", turn["id"], "--sent").raw == upstream.requests[0].body
    assert (turn["model"], bodies(upstream)[0]["model"], turn["valid"]) == ("other", "other", True)


def test_each_upstream_may_have_its_own_model_name(db, replay, upstream):
    record_questions(db, 1)
    with ScriptedUpstream() as second:
        replay("--to", second.url, "--model", "qwen3:8b", "--model", f"{second.url}=qwen3-8b")
    assert (bodies(upstream)[0]["model"], bodies(second)[0]["model"]) == ("qwen3:8b", "qwen3-8b")


@pytest.mark.parametrize("name", ["run/lr=0.1/step=20", "=m", "qwen3:8=b"])
@pytest.mark.parametrize("owned", [False, True])
def test_a_model_name_may_hold_an_equals_sign(db, cli, upstream, name, owned):
    record_questions(db, 1)
    to = f"{upstream.url}?tier=1"
    assert (
        cli(
            "replay", "source", "--to", to, "--no-identify", "--model", f"{to}={name}" if owned else name
        ).status
        == 0
    )
    assert bodies(upstream)[0]["model"] == name


def test_ray_without_the_extra_names_the_install_command(db, replay, monkeypatch):
    record_questions(db, 1)
    monkeypatch.setitem(sys.modules, "ray", None)
    result = replay("--ray", "auto")
    assert (result.status, result.err) == (
        2,
        'This needs ray. In a clone of turntap, run: pip install ".[ray]"\n',
    )


def test_streaming_forced_either_way_makes_two_arms(db, replay, upstream, turns):
    record(db, exchange(asking(stream=True, stream_options={"include_usage": True})))
    replay("--stream", "on", "--stream", "off", "--as", "again")
    assert [(body["stream"], "stream_options" in body) for body in bodies(upstream)] == [
        (True, True),
        (False, False),
    ]
    assert [turn["arm"].rpartition("/")[2] for turn in turns("again")] == ["stream", "whole"]


def test_filters_and_a_seeded_sample_choose_the_turns(db, replay, turns):
    ids = record_questions(db, 20)
    (answered,) = record(db, exchange(asking(user("Hello")), answering("Hello.")))

    def chosen(name, *flags):
        assert replay("--as", name, *flags).status == 0
        return [turn["source_turn"] for turn in turns(name)]

    assert chosen("a", "--outcome", "no_call") == [answered]
    assert chosen("b", "--episode", ids[3][:10]) == [ids[3]]
    first = chosen("c", "--sample", 5)
    assert len(first) == 5
    assert first == chosen("d", "--sample", 5) != chosen("e", "--sample", 5, "--seed", 1)
    nothing = replay("--finding", "loop")
    assert (nothing.status, "No turn of source is chosen" in nothing.err) == (2, True)


def test_another_api_becomes_chat_completions_and_what_is_lost_is_reported(db, replay, upstream):
    tool = {"name": "get_weather", "input_schema": {"type": "object"}}
    body = {"model": "m", "system": "Be brief.", "messages": [user("Hi")], "max_tokens": 9, "tools": [tool]}
    record(db, exchange(body | {"thinking": {"type": "enabled", "budget_tokens": 5}}, path="/v1/messages"))
    assert "Lost in translation, with the number of requests: thinking.budget_tokens (1)" in replay().err
    replay("--api", "keep")
    assert [request.path for request in upstream.requests] == ["/v1/chat/completions", "/v1/messages"]
    assert bodies(upstream)[0]["messages"] == [{"role": "system", "content": "Be brief."}, user("Hi")]


def test_previous_response_id_is_resolved_from_the_recording(db, replay, upstream):
    def step(name, output, **fields):
        reply = {"id": name, "object": "response", "status": "completed", "output": [output]}
        return exchange({"model": "m", **fields}, reply, path="/v1/responses")

    call = {"type": "function_call", "call_id": "c1", "name": "get_weather", "arguments": "{}"}
    prose = {"type": "message", "content": [{"type": "output_text", "text": "Rain."}]}
    output = [{"type": "function_call_output", "call_id": "c1", "output": "rain"}]
    record(
        db,
        step("r1", call, input="Weather?", instructions="Old."),
        step("r2", prose, input=output, previous_response_id="r1"),
        step("r3", prose, input="Sure?", previous_response_id="r2", instructions="New."),
        step("r4", prose, input="Lost?", previous_response_id="elsewhere"),
    )
    assert "Skipped 1 request: Its previous_response_id" in replay().err
    messages = bodies(upstream)[-1]["messages"]
    assert [message["role"] for message in messages] == [
        "system",
        "user",
        "assistant",
        "tool",
        "assistant",
        "user",
    ]
    assert (messages[0]["content"], messages[2]["tool_calls"]) == ("New.", [tool_call("{}", call_id="c1")])


@pytest.mark.parametrize("kind", ["additional_tools", "tool_search_output"])
def test_tools_in_the_history_are_inherited_and_those_in_tools_are_not(db, replay, upstream, kind):
    def step(name, **fields):
        prose = {"type": "message", "content": [{"type": "output_text", "text": "Yes."}]}
        reply = {"id": name, "object": "response", "status": "completed", "output": [prose]}
        return exchange({"model": "m", **fields}, reply, path="/v1/responses")

    tool = {"type": "function", **WEATHER["function"]}
    declaring = {"type": kind, "execution": "server", "tools": [tool]}
    record(
        db,
        step("r1", input=[user("Ready?"), declaring], tools=[tool | {"name": "once"}]),
        step("r2", input="Sure?", previous_response_id="r1"),
        step("r3", input="Weather?", previous_response_id="r2"),
    )
    replay()
    assert [each["function"]["name"] for each in bodies(upstream)[-1]["tools"]] == ["get_weather"]


def test_previous_response_id_is_resolved_behind_a_live_channel(db, replay, upstream, turns):
    tool = {"type": "function", **WEATHER["function"]}
    with (
        serving(upstream.url, db, "--run", "source", "--channel", "text") as proxy,
        openai.OpenAI(base_url=f"{proxy.url}/v1", api_key="x") as client,
    ):
        first = client.responses.create(model="m", input="Weather?", tools=[tool])
        call_id = first.output[0].call_id
        output = [{"type": "function_call_output", "call_id": call_id, "output": "rain"}]
        client.responses.create(model="m", input=output, tools=[tool], previous_response_id=first.id)
    assert [turn["link"] for turn in turns("source")] == [None, "response_id"]
    replay()
    _, call, result = bodies(upstream)[-1]["messages"]
    assert call["tool_calls"][0]["id"] == result["tool_call_id"] == call_id


def test_the_key_comes_from_a_named_variable_and_is_not_stored(db, replay, upstream, monkeypatch):
    record_questions(db, 1)
    assert "$MY_KEY does not hold a key" in replay("--api-key-env", "MY_KEY").err
    monkeypatch.setenv("MY_KEY", "sk-very-secret-key")
    replay("--api-key-env", "MY_KEY")
    assert upstream.requests[0].header("authorization") == "Bearer sk-very-secret-key"
    assert b"very-secret" not in db.read_bytes()


def test_a_key_in_the_address_is_not_stored_when_the_server_echoes_it(db, cli, upstream, turns):
    record_questions(db, 1)
    upstream.handler = lambda request, peer: peer.send(response(request.path.encode(), "401 Unauthorized"))
    cli("replay", "source", "--to", f"{upstream.url}?key=very-secret-key", "--no-identify")
    assert cli("show", turns()[-1]["id"], "--response").raw == b"/v1/chat/completions?key=[redacted]"


def test_a_dry_run_counts_and_sends_nothing(db, cli):
    record_questions(db, 3)
    result = cli("replay", "source", "--matrix", CONFIGS / "matrix.toml", "--repeat", 5, "--dry-run")
    assert "Would send 120 requests for 3 turns" in result.err
    assert "llama.cpp/qwen3-8b/constrained" in result.out
    assert [run["run"] for run in cli("runs", "--format", "json").json["runs"]] == ["source"]


def test_concurrency_is_reached_and_not_exceeded(db, replay, upstream):
    record_questions(db, 8)
    together = threading.Barrier(4, timeout=30)
    upstream.handler = lambda request, peer: (together.wait(), refuses_tools(request, peer))
    assert replay("--concurrency", 4).status == 0
    assert len(upstream.peers) == 4 + 1  # and the one that checks for life


def test_a_deadline_is_a_timeout_and_nothing_is_retried(db, replay, upstream, turns):
    record_questions(db, 2)
    upstream.handler = lambda request, peer: peer.wait_closed()
    assert replay("--timeout", 0.2, "--as", "again").status == 0
    assert [(turn["outcome"], turn["attempts"]) for turn in turns("again")] == [("timeout", 1)] * 2
    assert len(upstream.requests) == 2


def test_a_dead_target_is_named_and_the_others_go_on(db, replay, turns):
    record_questions(db, 2)
    dead = f"http://127.0.0.1:{free_port()}"
    result = replay("--to", dead, "--as", "again")
    assert (result.status, f"Nothing is listening at {dead}" in result.err) == (3, True)
    assert len(turns("again")) == 2


def test_ten_unanswered_requests_in_a_row_end_the_replay(db, replay, upstream):
    record_questions(db, 30)
    upstream.handler = lambda request, peer: peer.send(response(b"down", "502 Bad Gateway"))
    result = replay()
    assert (result.status, len(upstream.requests)) == (3, 10)
    assert "answered none of the last 10 requests" in result.err


def test_a_port_that_speaks_no_http_is_given_up_and_its_turns_stay_to_be_sent(db, replay, upstream, turns):
    record(db, exchange())
    upstream.handler = lambda _, peer: peer.send(b"SSH-2.0-OpenSSH_9.2\r\n\r\n")
    result = replay("--as", "again")
    assert (result.status, "not valid HTTP" in result.err, turns("again")) == (3, True, [])


def test_resends_and_dead_targets_are_logged_without_the_key(db, replay, monkeypatch, caplog):
    (turn_id,) = record_questions(db, 1)
    dead = f"http://127.0.0.1:{free_port()}"
    monkeypatch.setenv("MY_KEY", "sk-very-secret-key")
    caplog.set_level("DEBUG", "turntap.replay")
    replay("--to", dead, "--api-key-env", "MY_KEY")
    assert f"Resending turn {turn_id}" in caplog.text and f"Giving up on {dead}" in caplog.text
    assert "very-secret" not in caplog.text


@pytest.mark.parametrize(
    ("how", "name"), [(signal.SIGINT, ()), (signal.SIGKILL, ()), (signal.SIGKILL, ("--as", "x"))]
)
def test_an_interrupted_replay_resumes_without_repeating_or_losing_a_turn(
    db, replay, upstream, turns, cli, how, name
):
    ids = record_questions(db, 10)
    upstream.handler = lambda request, peer: (
        peer.wait_closed() if len(upstream.requests) == 5 else refuses_tools(request, peer)
    )
    first = Process("replay", "source", "--to", upstream.url, "--no-identify", *name)
    wait_for(lambda: len(upstream.requests) == 5)
    first.popen.send_signal(how)
    assert first.wait() == (3 if how == signal.SIGINT else -9)

    assert "Sending 6 requests" in replay(*name).err
    replayed = [turn for turn in turns() if turn["source_turn"]]
    assert [turn["source_turn"] for turn in replayed] == ids
    assert len({turn["run"] for turn in replayed}) == 1
    assert ("Sending 0 requests" if name else "Sending 10 requests") in replay(*name).err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--repeat", 0), "--repeat is wrong"),
        (("--stream", "maybe"), "--stream is wrong"),
        (("--as", "source"), "Give --as another name"),
        (("--model", "ollama=m"), "names the upstream ollama"),
        (("--model", "http://me:secret@127.0.0.1:1=m"), "names the upstream http://127.0.0.1:1,"),
        (("--ray", "local"), "--ray is wrong"),
        (("--ray", "ray://127.0.0.1:10001"), "--ray is wrong"),
        (("--ray", "auto", "--concurrency", 101), "at most 100"),
        (("--channel", "raw"), "--template"),
    ],
)
def test_wrong_input_is_refused_before_a_turn_is_sent(db, replay, upstream, flags, message):
    record_questions(db, 1)
    upstream.handler = lambda request, peer: peer.send(response(b"{}", "404 Not Found"))
    result = replay(*flags)
    assert (result.status, message in result.err.splitlines()[-1]) == (2, True)
    assert not [request for request in upstream.requests if "completions" in request.path]
