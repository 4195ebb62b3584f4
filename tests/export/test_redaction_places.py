"""A marker planted at every place of a body is gone from a redacted export, unless the API's structure keeps it."""

import copy
import json
import random
import re
from urllib.parse import quote

import pytest

from tests.support.replies import answering, asking, chunk, encoded, exchange, named_sse, sse, tool_call, user
from turntap.classify.stack_info import StackInfo
from turntap.classify.turn.classifier import classify_exchange
from turntap.export.har import write_har
from turntap.export.jsonl import write_jsonl
from turntap.export.redaction.mask import Mask, compile_patterns
from turntap.export.redaction.redactor import Redactor
from turntap.export.redaction.structure import FIELDS
from turntap.stacks.registry import STACK_RULES
from turntap.store.lookups import LookupRecord
from turntap.store.records import RunRecord
from turntap.wire.parsed_exchange import parse_exchange

MARKER = "qzqz77"  # one word, so that it could pass for an id or a name
PASSWORD = r'"password":\s*"[^"]*"'
API_KEYS = sorted({key for fields in FIELDS.values() for key in fields})
# What stripping leaves by design: ids, and the names and definitions of tools.
KEPT = re.compile(
    r"(^|\.)(model|id|call_id|tool_call_id|tool_use_id|item_id|media_type)$|error\.(type|code)$"
    r"|(function|input|output|content|content_block|item|tool_choice)\.name$"
    r"|(tools|mcp_servers|definition)\.(function\.)?(type|name|description|server_label|parameters|input_schema)"
)
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
TOOL = {"type": "function", "name": "f", "description": "d", "parameters": SCHEMA}
CHAT_TOOL = {"type": "function", "function": {"name": "f", "parameters": SCHEMA}}
MCP = {"type": "mcp", "server_label": "s", "server_url": "u", "authorization": "a", "headers": {"X": "v"}}
CHAT_CALL = {"id": "c", "type": "function", "function": {"name": "f", "arguments": '{"city": "x"}'}}
CALL_ITEM = {"type": "function_call", "call_id": "c", "name": "f", "arguments": '{"city": "x"}'}
TOOL_USE = {"type": "tool_use", "id": "c", "name": "f", "input": {"city": "x"}}
TEXT = {"type": "text", "text": "t"}
REQUESTS = {
    "/v1/chat/completions": {
        "model": "m",
        "stop": ["s"],
        "user": "u",
        "tools": [CHAT_TOOL],
        "tool_choice": {"type": "function", "function": {"name": "f"}},
        "chat_template_kwargs": {"enable_thinking": False},
        "messages": [
            {"role": "system", "content": "s", "tools": [CHAT_TOOL]},
            {
                "role": "user",
                "name": "n",
                "content": [TEXT, {"type": "image_url", "image_url": {"url": "u"}}],
            },
            {"role": "assistant", "reasoning_content": "r", "tool_calls": [CHAT_CALL]},
            {"role": "tool", "tool_call_id": "c", "content": [TEXT]},
        ],
    },
    "/v1/responses": {
        "model": "m",
        "instructions": "i",
        "prompt": {"variables": {"a": "b"}},
        "metadata": {"a": "b"},
        "tools": [TOOL, MCP, {"type": "web_search", "user_location": {"city": "x"}}],
        "input": [
            {"type": "additional_tools", "tools": [TOOL, MCP]},
            CALL_ITEM,
            {"type": "function_call_output", "call_id": "c", "output": [TEXT]},
            {"type": "shell_call", "call_id": "c", "action": {"commands": ["ls"]}},
        ],
    },
    "/v1/messages": {
        "model": "m",
        "system": [TEXT],
        "mcp_servers": [{"type": "url", "name": "s", "url": "u", "authorization_token": "a"}],
        "messages": [
            {"role": "system", "content": [{"type": "tool_addition", "tool": {"definition": MCP}}]},
            {"role": "assistant", "content": [{"type": "thinking", "thinking": "t"}, TOOL_USE]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": [TEXT]}]},
        ],
    },
    "/api/generate": {
        "model": "m",
        "prompt": "p",
        "system": "s",
        "images": ["i"],
        "options": {"stop": ["s"]},
    },
    "/v1/completions": {"model": "m", "prompt": ["p"], "suffix": "s"},
}
REPLIES = [
    ("/v1/chat/completions", {"choices": [{"message": {"content": "t", "tool_calls": [CHAT_CALL]}}]}),
    (
        "/v1/chat/completions",
        {"choices": [{"delta": {"content": "t"}, "stop_reason": "s"}], "usage": {"n": 1}},
    ),
    ("/v1/chat/completions", {"error": {"message": "m", "type": "t", "code": "c", "param": "p"}}),
    ("/v1/chat/completions", {"detail": [{"msg": "m", "loc": ["l"], "input": {"a": "b"}}]}),
    ("/v1/responses", {"type": "response.completed", "response": {"output": [CALL_ITEM], "tools": [MCP]}}),
    ("/v1/responses", {"type": "response.function_call_arguments.delta", "item_id": "i", "delta": "{}"}),
    ("/v1/messages", {"type": "message", "content": [TEXT, TOOL_USE], "stop_sequence": "s"}),
    ("/v1/messages", {"type": "content_block_delta", "delta": {"type": "text_delta", "text": "t"}}),
    ("/api/chat", {"message": {"tool_calls": [{"function": {"name": "f", "arguments": {"a": 1}}}]}}),
]


def redact(*records, patterns=(), strip=False):
    return list(Redactor(Mask(compile_patterns(patterns), strip=strip)).apply(records))


def exported(records):
    return "".join([*write_jsonl(records), *write_har(records, "1")])


def walk(value, path=()):
    yield path, value
    if isinstance(value, dict | list):
        for step, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from walk(inner, (*path, step))


def with_markers(body, rng):
    """Yield the name of each place, and the body with the marker there: as a string, a key, or someone's data."""
    for path, value in walk(body):
        planted = target = json.loads(json.dumps(body))
        for step in path[:-1]:
            target = target[step]
        data = dict.fromkeys(["id", "code", "status", "name", *rng.sample(API_KEYS, 6)], MARKER)
        if isinstance(value, dict):
            (target[path[-1]] if path else target).update({MARKER: MARKER, "extra": copy.copy(data)})
        elif isinstance(value, list) and path[-1] in ("content", "output") and value[0] == TEXT:
            target[path[-1]].append(data)
        elif isinstance(value, str):
            target[path[-1]] = MARKER
        else:
            continue
        yield ".".join(step for step in path if isinstance(step, str)), planted


def planted_exchanges():
    rng = random.Random(1)
    for path, request in REQUESTS.items():
        for place, body in with_markers(request, rng):
            yield place, exchange(body, b"", path=path, sent_body=encoded(body), channel="native")
    for place, body in with_markers({"tools": [CHAT_TOOL, MCP]}, rng):
        yield place, exchange(declared_tools=encoded(body["tools"]))
    for path, reply in REPLIES:
        for place, body in with_markers(reply, rng):
            yield from ((place, exchange(None, each, path=path)) for each in (body, sse(body)))


@pytest.mark.parametrize("strip", [False, True])
def test_a_marker_at_any_place_is_hidden(strip):
    leaks, planted = set(), list(planted_exchanges())
    for place, original in planted:
        hidden = redact(original, strip=True) if strip else redact(original, patterns=[MARKER])
        if MARKER in exported(hidden) and not (strip and KEPT.search(place)):
            leaks.add(place)
    assert len(planted) > 300 and not leaks


def password_exchanges():
    arguments = {"city": "Oslo", "password": MARKER}
    text = json.dumps(arguments)
    pieces = [chunk(tool_calls=[{"index": 0, "function": {"arguments": letter}}]) for letter in text]
    opening = chunk(tool_calls=[{"index": 0, "function": {"name": "get_weather"}}])
    block = {"type": "content_block_start", "content_block": TOOL_USE | {"input": arguments}}
    return [
        exchange(None, answering(None, tool_call(text))),
        exchange(None, sse(opening, *pieces, chunk("tool_calls"))),
        exchange(None, named_sse(block, {"type": "message_stop"}), path="/v1/messages"),
        exchange(None, {"output": [CALL_ITEM | {"arguments": text}]}, path="/v1/responses"),
        exchange(
            asking(user("Hi")) | {"password": MARKER, "metadata": arguments, "extra": [arguments]},
            {"message": {"tool_calls": [{"function": {"name": "f", "arguments": arguments}}]}, "done": True},
            path="/api/chat",
        ),
    ]


@pytest.mark.parametrize("pattern", [PASSWORD, r'(?<="password": ")[^"]+', r"password\W+\w+", r"qz\S+"])
def test_a_pattern_may_span_a_key_and_its_value(pattern):
    for original in password_exchanges():
        (hidden,) = redact(original, patterns=[pattern])
        assert MARKER not in exported([hidden])
        (call,) = parse_exchange(hidden).reply.calls
        assert len(call.arguments) == 2 and call.arguments["city"] == "Oslo"


def test_a_greedy_pattern_leaves_the_arguments_after_its_match():
    original = exchange(None, answering(None, tool_call(f'{{"key":"{MARKER}","city":"Oslo"}}')))
    (hidden,) = redact(original, patterns=[r"qz\S+"])
    assert parse_exchange(hidden).reply.calls[0].arguments == {"key": "[redacted 1]", "city": "Oslo"}


def test_an_mcp_servers_credentials_go_whatever_the_pattern():
    server = MCP | {"server_url": f"https://a.example/?key={MARKER}", "authorization": MARKER}
    request = {"input": "Hi", "tools": [server | {"headers": {"X": MARKER}}]}
    text = exported(redact(exchange(request, path="/v1/responses"), patterns=["zebra"]))
    assert MARKER not in text and "a.example" in text


def test_a_pattern_reaches_names_notes_and_lookups():
    name = f"/home/{MARKER}@corp/model"
    records = [
        RunRecord(name, "replay", 1.0, {"arms": [{"model": name, "channel": "native"}]}),
        LookupRecord("l", name, name, 1.0, StackInfo(takes_tools_evidence=name)),
        exchange(
            run=name,
            upstream=name,
            arm=name,
            fault=name,
            path=f"/v1/chat/completions?who={MARKER}%40corp",
            notes={"model": name, "lost": [name], "case": {"signatures": {name: {}}}, name: name},
        ),
    ]
    assert MARKER not in exported(redact(*records, patterns=[r"\w+@corp"]))


def test_stripping_leaves_a_stop_sequence_that_ends_a_call_and_no_arguments_in_a_name():
    request = asking(user("Hi")) | {"stop": ["</function", MARKER], "temperature": 0.5}
    call = CHAT_CALL | {"function": {"name": f'get_weather(city="{MARKER}")', "arguments": "{}"}}
    (hidden,) = redact(exchange(request, answering(None, call), notes={"imported": MARKER}), strip=True)
    settings = json.loads(hidden.request_body)
    assert MARKER not in exported([hidden]) and (settings["stop"][0], settings["temperature"]) == (
        "</function",
        0.5,
    )


KEY = "qzqz77/aB3+dE6gH9"


@pytest.mark.parametrize("strip", [False, True])
@pytest.mark.parametrize(
    "server",
    [
        {"authorization": KEY},
        {"headers": {"Authorization": f"Bearer {KEY}"}},
        {"env": {"GITHUB_TOKEN": KEY}},
        {"server_url": f"https://a.example/?key={quote(KEY, safe='')}"},
        {"server_url": f"https://me:{quote(KEY, safe='')}@a.example/"},
    ],
)
def test_an_mcp_servers_key_is_hidden_where_its_exchange_quotes_it(server, strip):
    tools, said = [MCP | server], f"Refused {KEY} at /?k={quote(KEY, safe='')}"
    request = asking(user(said), tools=tools)
    originals = [
        exchange(request, {"error": {"message": said, "code": KEY}}, status=424),
        exchange(request, sse(*(chunk(content=letter) for letter in said), chunk("stop"))),
        exchange(request, response_headers=[("X-Reason", said)], fault=said),
        exchange(None, answering(said), declared_tools=encoded(tools)),
    ]
    for hidden in redact(*originals, patterns=["zebra"], strip=strip):
        assert MARKER not in exported([hidden]) + parse_exchange(hidden).reply.text


def test_an_mcp_servers_other_headers_are_not_hidden_in_a_reply():
    tools = [MCP | {"authorization": "none", "headers": {"Accept": "application/json"}}]
    original = exchange(asking(tools=tools), answering("none is application/json"))
    (hidden,) = redact(original, patterns=["zebra"])
    assert parse_exchange(hidden).reply.text == "none is application/json"


def test_a_number_is_hidden_as_a_credential_and_in_a_schema():
    tool = TOOL | {"parameters": {"properties": {"account": {"enum": [48151623, 7]}}}}
    original = exchange({"tools": [tool, MCP | {"headers": {"X-Pin": 90210}}]}, path="/v1/responses")
    (hidden,) = redact(original, patterns=["48151623"])
    tool, server = json.loads(hidden.request_body)["tools"]
    assert tool["parameters"]["properties"]["account"]["enum"] == [1, 7]
    assert server["headers"]["X-Pin"].startswith("[redacted ")


def test_a_hidden_number_leaves_a_call_in_text_well_formed():
    text = '<tool_call>{"name": "get_weather", "arguments": {"city": "No. 48151623", "days": 48151623}}</tool_call>'
    (hidden,) = redact(exchange(None, answering(text)), patterns=["48151623"])
    (call,) = classify_exchange(hidden, STACK_RULES, None).verdict.calls
    assert call.arguments == {"city": "No. [redacted 1]", "days": 1}


@pytest.mark.parametrize(
    "key", ["output_ids", "output_token_logprobs", "input_top_logprobs", "response_token_ids", "logprobs"]
)
def test_tokens_are_dropped_wherever_a_stack_puts_them(key):
    original = exchange(None, answering("Hi", meta_info={key: [[-0.1, 80, "qz"]], "token_id_count": 3}))
    (hidden,) = redact(original, patterns=["zebra"])
    assert json.loads(hidden.response_body)["meta_info"] == {key: None, "token_id_count": 3}


def test_stripping_leaves_no_word_of_a_tools_error():
    item = {"type": "mcp_call", "name": "f", "error": "it does not support tools"}
    (hidden,) = redact(exchange({"input": [item]}, path="/v1/responses"), strip=True)
    assert json.loads(hidden.request_body)["input"][0]["error"] == "[text 1]"


def test_a_headers_name_is_redacted_and_stays_legal():
    (hidden,) = redact(exchange(response_headers=[(f"X-{MARKER}-Team", "a")]), patterns=[MARKER])
    assert hidden.response_headers == [("X-redacted-1-Team", "a")]


def test_credentials_are_not_reported_as_a_patterns_matches():
    redactor = Redactor(Mask(compile_patterns(["zebra"]), strip=False))
    list(redactor.apply([exchange(asking(tools=[MCP]))]))
    assert list(redactor.describe())[:2] == [
        "No pattern matched anything.",
        "Redacted MCP servers' credentials in 2 places.",
    ]
