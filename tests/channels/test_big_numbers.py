"""A number that a float would round crosses every channel whole, in both directions."""

import json

import pytest

from tests.support.replies import chunk, sse
from turntap.channels.draft import RewriteOptions
from turntap.channels.registry import CHANNELS
from turntap.channels.response_translator import ResponseTranslator
from turntap.channels.rewriting import rewrite_request
from turntap.wire.apis import read_request
from turntap.wire.types import Api

WEI, ACCOUNT = 25000000000000000001, 77000000000000000007
SCHEMA = {"type": "object", "properties": {"wei": {"type": "integer"}, "account": {"enum": [ACCOUNT]}}}
TOOL = {"name": "pay", "parameters": SCHEMA}
USER = {"role": "user", "content": "Pay."}


def chat_body(arguments):
    call = {"id": "c", "type": "function", "function": {"name": "pay", "arguments": arguments}}
    history = [
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c", "content": "ok"},
    ]
    return {"tools": [{"type": "function", "function": TOOL}], "messages": [USER, *history]}


BODIES = {
    Api.CHAT: chat_body(json.dumps({"wei": WEI})),
    Api.OLLAMA_CHAT: chat_body({"wei": WEI}),
    Api.MESSAGES: {
        "tools": [{"name": "pay", "input_schema": SCHEMA}],
        "messages": [
            USER,
            {
                "role": "assistant",
                "content": [{"type": "tool_use", "id": "c", "name": "pay", "input": {"wei": WEI}}],
            },
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": "ok"}]},
        ],
    },
    Api.RESPONSES: {
        "tools": [{"type": "function", **TOOL}],
        "input": [
            USER,
            {"type": "function_call", "call_id": "c", "name": "pay", "arguments": json.dumps({"wei": WEI})},
            {"type": "function_call_output", "call_id": "c", "output": "ok"},
        ],
    },
}


def request_in(api, stream=False):
    return read_request(api, json.dumps({"model": "m", "stream": stream, **BODIES[api]}).encode())


@pytest.mark.parametrize("api", BODIES)
@pytest.mark.parametrize("name", [name for name, channel in CHANNELS.items() if not channel.needs_template])
def test_history_and_schemas_reach_the_model_whole(api, name):
    sent = rewrite_request(
        request_in(api), CHANNELS[name], RewriteOptions(model="other", to_chat=True)
    ).body.decode()
    assert str(WEI) in sent
    assert str(ACCOUNT) in sent
    assert "e+19" not in sent
    assert "e19" not in sent


@pytest.mark.parametrize("api", BODIES)
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("is_structured", [False, True])
def test_arguments_reach_the_client_whole(api, stream, is_structured):
    function = {"name": "pay", "arguments": json.dumps({"wei": WEI})}
    text = json.dumps({"name": "pay", "arguments": {"wei": WEI}})
    delta = {"tool_calls": [{"index": 0, "function": function}]} if is_structured else {"content": text}
    translator = ResponseTranslator(request_in(api, stream), CHANNELS["text"], Api.CHAT, b"{}", "serial")
    written = translator.begin(200, []) + translator.feed(sse(chunk(**delta), chunk("stop")))
    written += translator.end(whole=True)
    assert translator.reply.calls
    assert str(WEI).encode() in written
