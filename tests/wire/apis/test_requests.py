"""Telling the API from a path, and reading requests in each."""

import gzip
import json

import pytest

from tests.support.replies import asking, encoded, tool_call, user
from turntap.wire.apis import PATHS, detect_api, error_body, read_reply, read_request
from turntap.wire.exchange import Exchange
from turntap.wire.json_values import MAX_DEPTH
from turntap.wire.parsed_exchange import parse_exchange
from turntap.wire.types import Api


def read(api, body):
    return read_request(api, encoded(body))


@pytest.mark.parametrize("api", Api)
def test_an_api_is_detected_by_the_end_of_its_path(api):
    path = PATHS[api]
    for variant in (path, f"/openai{path}/", f"{path}?next=/v1/messages", path.removeprefix("/v1")):
        assert detect_api("POST", variant) is api
    assert detect_api("GET", path) is None


@pytest.mark.parametrize(
    "path",
    ["/v1/messages/count_tokens", "/v1/threads/x/messages", "/v1/responses/r/cancel", "/xmessages", "/", ""],
)
def test_other_paths_belong_to_no_api(path):
    assert detect_api("POST", path) is None


@pytest.mark.parametrize("api", [*Api, None])
def test_our_errors_read_back(api):
    body = error_body(api, "no \ud800 server")
    assert read_reply(api or Api.CHAT, body, status=502).error == "no \ufffd server"
    assert (b"turntap_error" in body) == (api not in (Api.OLLAMA_CHAT, Api.OLLAMA_GENERATE))


PICTURE = "data:image/png;base64,AA"
CONVERSATIONS = {
    Api.CHAT: asking(
        {"role": "developer", "content": "Be brief."},
        user([{"type": "text", "text": "Where?"}, {"type": "image_url", "image_url": {"url": PICTURE}}]),
        {"role": "assistant", "content": "Looking.", "reasoning_content": "Hm.", "tool_calls": [tool_call()]},
        {"role": "tool", "tool_call_id": "call_1", "content": "Sunny"},
    ),
    Api.RESPONSES: {
        "instructions": "Be brief.",
        "input": [
            user([{"type": "input_text", "text": "Where?"}, {"type": "input_image", "image_url": PICTURE}]),
            {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm."}]},
            {
                "type": "message",
                "role": "assistant",
                "content": [{"type": "output_text", "text": "Looking."}],
            },
            {"type": "function_call", "call_id": "call_1", **tool_call()["function"]},
            {"type": "function_call_output", "call_id": "call_1", "output": "Sunny"},
        ],
    },
    Api.MESSAGES: {
        "system": [{"type": "text", "text": "Be brief."}],
        "messages": [
            user(["Where?", {"type": "image", "source": {"media_type": "image/png", "data": "AA"}}]),
            {
                "role": "assistant",
                "content": [
                    {"type": "thinking", "thinking": "Hm."},
                    {"type": "text", "text": "Looking."},
                    {"type": "tool_use", "id": "call_1", "name": "get_weather", "input": {"city": "Paris"}},
                ],
            },
            user([{"type": "tool_result", "tool_use_id": "call_1", "content": [{"text": "Sunny"}]}]),
        ],
    },
}


@pytest.mark.parametrize("api", CONVERSATIONS)
def test_one_conversation_reads_the_same_in_each_api(api):
    system, question, reply, result = read(api, CONVERSATIONS[api]).messages
    assert (system.role, system.text) == ("system", "Be brief.")
    assert (question.role, question.text, question.images) == ("user", "Where?", [PICTURE])
    assert (reply.role, reply.text, reply.reasoning) == ("assistant", "Looking.", "Hm.")
    assert [(c.name, c.arguments, c.id) for c in reply.calls] == [
        ("get_weather", {"city": "Paris"}, "call_1")
    ]
    assert (result.role, result.text, result.call_id) == ("tool", "Sunny", "call_1")


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"tool_choice": "none"}, {"tool_choice": "none"}),
        ({"tool_choice": "auto"}, {"tool_choice": "auto", "chosen_tool": None}),
        ({"tool_choice": {"type": "any"}}, {"tool_choice": "required", "chosen_tool": None}),
        ({"tool_choice": {"type": "tool", "name": "f"}}, {"tool_choice": "required", "chosen_tool": "f"}),
        ({"tool_choice": {"type": "function", "function": {"name": "f"}}}, {"chosen_tool": "f"}),
        ({"function_call": {"name": "f"}}, {"chosen_tool": "f"}),
        ({"tool_choice": "whatever"}, {"tool_choice": "auto"}),
        ({"tool_choice": {"type": "allowed_tools", "mode": "required"}}, {"tool_choice": "required"}),
        ({"tool_choice": {"type": "auto", "disable_parallel_tool_use": True}}, {"parallel_calls": False}),
        ({"response_format": {"type": "text"}, "format": ""}, {"constrained": False}),
        ({"text": {"format": {"type": "json_schema"}}}, {"constrained": True}),
        ({"grammar": "root ::= x"}, {"constrained": True}),
        ({"options": {"num_predict": -1}}, {"max_tokens": None}),
        ({"max_output_tokens": 9}, {"max_tokens": 9}),
    ],
)
def test_settings_are_read_under_each_apis_names(fields, expected):
    request = read(Api.CHAT, asking(**fields))
    assert {name: getattr(request, name) for name in expected} == expected


@pytest.mark.parametrize(("prompt", "text"), [("a", "a"), (["a", "b"], "a"), ([1, 2], "1 2"), ([[1]], "1")])
def test_a_bare_prompt_is_one_user_message(prompt, text):
    assert [message.text for message in read(Api.COMPLETIONS, {"prompt": prompt}).messages] == [text]


def is_turn(api, body):
    raw = body if isinstance(body, bytes) else encoded(body)
    return parse_exchange(Exchange(path=PATHS[api], request_body=raw)).is_turn


def test_loading_a_model_is_not_a_turn():
    assert not is_turn(Api.OLLAMA_CHAT, {"model": "m", "messages": [], "keep_alive": 0})
    assert not is_turn(Api.OLLAMA_GENERATE, {"model": "m", "system": "s", "prompt": ""})
    assert is_turn(Api.OLLAMA_GENERATE, {"prompt": "Hi"})
    assert is_turn(Api.OLLAMA_CHAT, b"{")
    assert is_turn(Api.CHAT, {})


def test_a_compressed_request_is_read():
    assert (
        read_request(Api.CHAT, gzip.compress(encoded(asking())), [("content-encoding", "gzip")]).model == "m"
    )


@pytest.mark.parametrize("depth", [MAX_DEPTH, MAX_DEPTH + 1, 600, 100_000])
def test_a_request_nested_past_the_limit_is_too_big(depth):
    nested = '{"a":' * depth + "1" + "}" * depth
    in_history = json.dumps(asking({"role": "assistant", "tool_calls": [tool_call(nested)]}))
    for body in (nested, in_history):
        assert read_request(Api.CHAT, body.encode()).too_big == (depth > MAX_DEPTH)


@pytest.mark.parametrize(
    ("api", "fields", "stop"),
    [
        (Api.CHAT, {"stop": ["</function", "", 7]}, ("</function",)),
        (Api.COMPLETIONS, {"stop": "\n"}, ("\n",)),
        (Api.RESPONSES, {"stop": ["a"]}, ("a",)),
        (Api.MESSAGES, {"stop_sequences": ["a", "b"]}, ("a", "b")),
        (Api.OLLAMA_CHAT, {"options": {"stop": ["a"]}}, ("a",)),
        (Api.OLLAMA_GENERATE, {"options": {"stop": ["a"]}}, ("a",)),
        (Api.CHAT, {"stop": None}, ()),
    ],
)
def test_stop_sequences_are_read_in_every_api(api, fields, stop):
    assert read_request(api, json.dumps(fields).encode()).stop == stop
