"""A fix recommends --repair exactly where a proxy with that flag cures the fault."""

import json
from urllib.parse import urlsplit

import pytest

from tests.support.labelled import diagnoses
from tests.support.recordings import record
from tests.support.refusals import CHAT, MESSAGES, OLLAMA, RESPONSES, with_roles, with_schema
from tests.support.replies import TAGGED_CALL, WEATHER, answering, asking, encoded, exchange, tool_call
from tests.support.servers import CHAT_REPLY, ScriptedUpstream, serving
from tests.support.sockets import ask, request, response

pytestmark = pytest.mark.server

REPLIES = {
    "in text": answering(TAGGED_CALL),
    "in reasoning": answering("", reasoning=TAGGED_CALL),
    "wrong case": answering(None, tool_call(name="GET_WEATHER")),
    "debris": answering(None, tool_call(name="get_weather<|channel|>commentary")),
    "quoted number": answering(None, tool_call('{"city": "Paris", "days": "3"}')),
    "cut": answering(TAGGED_CALL[:-20], finish="length"),
    "another tool": answering(None, tool_call(name="get_forecast")),
    "another tool in text": answering(TAGGED_CALL.replace("get_weather", "get_forecast")),
    "a word for a number": answering(None, tool_call('{"city": "Paris", "days": "three"}')),
    "missing argument": answering(None, tool_call("{}")),
    "wrong case and missing argument": answering(None, tool_call("{}", "GET_WEATHER")),
}


def answer(asked, peer):
    """Refuse all but chat completions, and give the reply that the model's name asks for."""
    if CHAT not in asked.first_line:
        peer.send(response(b"Not Found", "404 Not Found"))
    else:
        peer.send(response(encoded(REPLIES.get(json.loads(asked.body)["model"], CHAT_REPLY))))


@pytest.fixture(scope="module")
def through_repair(tmp_path_factory):
    db = tmp_path_factory.mktemp("repair") / "turntap.db"
    with ScriptedUpstream(answer) as upstream, serving(upstream.url, db, "--repair") as proxy:
        yield lambda fields, path=CHAT: ask(urlsplit(proxy.url).port, request(encoded(fields), path))


def is_advised(db, recorded):
    record(db, recorded)
    return any("--repair" in each["fix"] for each in diagnoses(db))


@pytest.mark.parametrize("name", REPLIES)
def test_advice_for_a_broken_reply(db, through_repair, name):
    message = json.loads(through_repair(asking(model=name)).body)["choices"][0]["message"]
    got = [
        (call["function"]["name"], json.loads(call["function"]["arguments"]))
        for call in message["tool_calls"]
    ]
    is_cured = got in ([("get_weather", {"city": "Paris"})], [("get_weather", {"city": "Paris", "days": 3})])
    assert is_advised(db, exchange(asking(), REPLIES[name])) == is_cured


@pytest.mark.parametrize("path", [MESSAGES, RESPONSES, OLLAMA])
@pytest.mark.parametrize("has_tools", [True, False])
def test_advice_for_a_missing_api(db, through_repair, path, has_tools):
    fields = (with_schema(path, {}) if has_tools else with_roles(path, "u")) | {"stream": False}
    is_cured = through_repair(fields, path).status == 200
    assert is_advised(db, exchange(fields, b"Not Found", path=path, status=404)) == is_cured


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("System message must be at the beginning.", True),
        ("System role not supported", True),
        ("This model's maximum context length is 8 tokens.", False),
        ("model 'm' not found", False),
    ],
)
def test_advice_for_a_refusal(db, message, expected):
    fields = with_roles(CHAT, "sus") | {"tools": [WEATHER]}
    assert is_advised(db, exchange(fields, {"error": {"message": message}}, status=400)) == expected
