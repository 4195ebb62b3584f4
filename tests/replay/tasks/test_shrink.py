"""`turntap shrink`, against servers that fail on chosen words."""

import json
import random
import subprocess

import pytest

import turntap
from tests.support.recordings import record
from tests.support.replies import TAGGED_CALL, WEATHER, answering, asking, encoded, exchange, tool_call, user
from tests.support.servers import ScriptedUpstream
from tests.support.sockets import ask, request, response
from turntap.stacks.upstream import parse_url

pytestmark = pytest.mark.server

CRASH = {"error": {"message": "error parsing tool call: unexpected end"}}


def tool(number, **extra):
    properties = {"path": {"type": "string", "description": "A path."}, "depth": {"type": "integer"}, **extra}
    parameters = {"type": "object", "properties": properties, "required": list(properties)}
    return {
        "type": "function",
        "function": {"name": f"t{number}", "description": "Does.", "parameters": parameters},
    }


def big_request(**fields):
    """40 tools, of which the 28th has a pattern, in 30 messages."""
    tools = [
        tool(n, when={"type": "string", "pattern": "it's `$(odd)`"}) if n == 27 else tool(n)
        for n in range(40)
    ]
    messages = [{"role": "system", "content": "\n\n".join(f"Rule {n}." for n in range(12))}]
    for n in range(7):
        messages += [
            user(f"Task {n}"),
            {"role": "assistant", "content": None, "tool_calls": [tool_call(name="t1", call_id=f"c{n}")]},
            {"role": "tool", "tool_call_id": f"c{n}", "content": f"Result {n}"},
            {"role": "assistant", "content": f"Done {n}"},
        ]
    return asking(*messages, user("Next"), tools=tools, top_p=0.9, user="me", **fields)


def is_well_formed(messages):
    roles = [message["role"] for message in messages if message["role"] != "system"]
    called = [call["id"] for message in messages for call in message.get("tool_calls", ())]
    answered = [message["tool_call_id"] for message in messages if message["role"] == "tool"]
    return called == answered and roles[0] == "user" and roles[-1] != "assistant"


def failing_server(*words, chance=1.0, status="500 Oops"):
    draw = random.Random(0)

    def handle(request, peer):
        fails = all(word.encode() in request.body for word in words) and draw.random() < chance
        peer.send(response(encoded(CRASH), status) if fails else response(encoded(answering("Fine."))))

    return ScriptedUpstream(handle)


@pytest.fixture
def shrink(db, cli):
    def run(upstream, *flags, request=None, reply=CRASH, status=500):
        (turn,) = record(db, exchange(request or big_request(), reply, status=status), upstream=upstream.url)
        return cli("shrink", turn, "--no-identify", *flags)

    return run


def test_a_repaired_turn_is_shrunk_to_the_failure_that_the_repair_hid(db, cli):
    with failing_server("pattern") as upstream:
        with turntap.record(upstream.url, db=db, identify=False, repair=True) as recording:
            otherwise = upstream.handler
            call = response(encoded(answering(TAGGED_CALL)))
            upstream.handler = lambda asked, peer: (
                otherwise(asked, peer) if "tools" in json.loads(asked.body) else peer.send(call)
            )
            for city in ("Paris", "Rome", "Oslo"):
                body = asking(user(f"Which weather pattern has {city}?"))
                ask(parse_url(recording.url).port, request(encoded(body)))
        first, _, learned = turntap.turns(db=db)
        assert "error parsing tool call" in cli("shrink", first.id, "--no-identify").out
        assert "repaired before it could fail" in cli("shrink", learned.id, "--no-identify").err


def test_the_one_guilty_tool_is_found_among_40_in_30_messages(shrink):
    with failing_server("pattern") as upstream:
        shrunk = shrink(upstream, "--format", "json").json
    (guilty,) = shrunk["request"]["tools"]
    assert guilty["function"] == {
        "name": "t27",
        "parameters": {
            "type": "object",
            "properties": {"when": {"type": "string", "pattern": "it's `$(odd)`"}},
        },
    }
    assert (len(shrunk["request"]["messages"]), sorted(shrunk["request"])) == (
        1,
        ["messages", "model", "tools"],
    )
    assert shrunk["requests"] == len(upstream.requests) < 100
    assert all(is_well_formed(json.loads(request.body)["messages"]) for request in upstream.requests)


def test_parts_that_fail_only_together_are_all_kept(shrink):
    with failing_server("Rule 7.", "Result 3", "top_p") as upstream:
        request = shrink(upstream, "--format", "json").json["request"]
    assert [message["content"] for message in request["messages"]] == ["Rule 7.", "Task 3", None, "Result 3"]
    assert sorted(request) == ["messages", "model", "top_p"]


def test_a_failure_that_comes_and_goes_is_tried_again(shrink):
    with failing_server("pattern", chance=0.6) as upstream:
        shrunk = shrink(upstream, "--format", "json", "--trials", 5).json
    assert [each["function"]["name"] for each in shrunk["request"]["tools"]] == ["t27"]
    assert shrunk["checked"] == 5


def test_the_budget_is_kept_and_the_report_says_so(shrink):
    with failing_server("pattern") as upstream:
        result = shrink(upstream, "--budget", 12)
    assert len(upstream.requests) == 12
    assert "The budget of 12 requests ran out." in result.out


def test_the_curl_command_repeats_the_failure_and_holds_no_key(shrink, monkeypatch):
    monkeypatch.setenv("KEY", "sk-very-secret-key")
    with failing_server("pattern") as upstream:
        report = shrink(upstream, "--api-key-env", "KEY").out
        command = report.partition("```sh\n")[2].partition("\n```")[0]
        reply = subprocess.run(["sh", "-c", command], capture_output=True, check=True).stdout
    assert json.loads(reply) == CRASH
    assert b"it's `$(odd)`" in upstream.requests[-1].body
    assert "very-secret" not in report


def test_a_different_error_does_not_count_as_the_same_failure(shrink):
    def handle(request, peer):
        body = json.loads(request.body)
        message = (
            "tools: cannot handle a pattern here"
            if b"pattern" in request.body
            else "user is a required field"
        )
        good = "user" in body and b"pattern" not in request.body
        peer.send(
            response(encoded(answering("Hi"))) if good else response(encoded({"error": message}), "400 No")
        )

    with ScriptedUpstream(handle) as upstream:
        refusal = {"error": "tools: cannot handle a pattern here"}
        request = shrink(upstream, "--format", "json", reply=refusal, status=400).json["request"]
    assert "pattern" in json.dumps(request["tools"])


def test_a_turn_with_no_call_keeps_its_question_and_the_named_tool(shrink):
    request = asking(
        user("Old"), {"role": "assistant", "content": "Yes"}, user("Weather?"), tools=[tool(1), WEATHER]
    )
    with failing_server("never") as upstream:
        flags = ("--format", "json", "--keep-tool", "get_weather")
        smallest = shrink(upstream, *flags, request=request, reply=answering("No."), status=200).json[
            "request"
        ]
    assert smallest["messages"] == [user("Weather?")]
    assert [each["function"]["name"] for each in smallest["tools"]] == ["get_weather"]


def test_a_failure_that_cannot_be_reproduced_is_reported(shrink):
    with failing_server("never") as upstream:
        result = shrink(upstream)
    assert (result.status, "now gives no_call" in result.err, len(upstream.requests)) == (3, True, 3)


def test_keep_tool_must_name_one_of_the_turns_tools(shrink):
    with failing_server("pattern") as upstream:
        result = shrink(upstream, "--keep-tool", "t99")
    assert (result.status, "no tool named t99" in result.err, upstream.requests) == (2, True, [])
