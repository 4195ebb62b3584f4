"""Merging replies in each API, with the quirks that servers' streams have."""

import pytest

from tests.support.replies import answering, chunk, encoded, named_sse, sse, tool_call
from turntap.wire.apis import read_reply
from turntap.wire.types import Api, Finish

ONE, TWO = ("f", {"a": 1}), ("f", {"a": 2})


def calls_of(reply):
    return [(call.name, call.arguments) for call in reply.calls]


def piece(index=None, call_id=None, name=None, arguments=None):
    return {"index": index, "id": call_id, "function": {"name": name, "arguments": arguments}}


QUIRKS = {
    "interleaved": (
        [(0, "x", "f", '{"a"'), (1, "y", "f", '{"a"'), (0, "", "", ":1}"), (1, "", "", ":2}")],
        2,
    ),
    "no index": ([(None, "x", "f", '{"a"'), (None, None, None, ":1}"), (None, "y", "f", '{"a":2}')], 2),
    "ids alone": (
        [(None, "x", "f"), (None, "y", "f"), (None, "x", "", '{"a":1}'), (None, "y", "", '{"a":2}')],
        2,
    ),
    "no index or id": ([(None, None, "f", '{"a":1}'), (None, None, "f", '{"a":2}')], 2),
    "one index and id": ([(0, "x", "f", '{"a":1}'), (0, "x", "f", '{"a":2}')], 2),
    "headers at index 0": ([(0, "", "f"), (0, "", "", '{"a":1}'), (0, "", "f"), (0, "", "", '{"a":2}')], 2),
    "objects": ([(0, None, "f", {"a": 1}), (0, None, "f", {"a": 2})], 2),
    "index from one": ([(1, "x", "f", '{"a"'), (1, None, None, ":1}")], 1),
    "index counts pieces": ([(0, "x", "f", ""), (1, None, None, '{"a"'), (2, None, None, ":1}")], 1),
    "a new id each time": ([(0, "x", "f", ""), (0, "y", "f", '{"a"'), (0, "z", "f", ":1}")], 1),
    "name last": ([(0, "x", None, '{"a":1}'), (0, None, "f")], 1),
    "name once more": ([(0, "x", "f", '{"a":1}'), (0, None, "f", "")], 1),
    "all once more": ([(0, "x", "f", '{"a"'), (0, None, None, ":1}"), (0, "x", "f", '{"a":1}')], 1),
    "an empty piece": ([(0, "x", "f", '{"a":1}'), (1, None, None, "")], 1),
}


@pytest.mark.parametrize("quirk", QUIRKS)
def test_streamed_calls_are_assembled_despite_each_quirk(quirk):
    pieces, count = QUIRKS[quirk]
    body = sse(*(chunk(tool_calls=[piece(*fields)]) for fields in pieces))
    assert calls_of(read_reply(Api.CHAT, body)) == [ONE, TWO][:count]


def test_a_name_in_pieces_and_a_legacy_function_call_are_read():
    parts = ({"name": "get_"}, {"name": "weather"}, {"arguments": "{}"})
    reply = read_reply(Api.CHAT, sse(*(chunk(function_call=part) for part in parts)))
    assert calls_of(reply) == [("get_weather", {})]


def test_choice_zero_is_the_reply_and_the_others_are_kept():
    reply = read_reply(
        Api.CHAT, sse(chunk(index=1, content="b"), chunk(content="a"), chunk("length", index=1))
    )
    assert (reply.text, reply.finish) == ("a", None)
    assert [(other.text, other.finish) for other in reply.other_choices] == [("b", Finish.LENGTH)]


def test_surrogates_are_joined_or_replaced():
    assert (
        read_reply(Api.CHAT, sse(*(chunk(content=half) for half in "\ud83c\udf31\ud83c"))).text == "🌱\ufffd"
    )


def test_a_closing_message_is_not_added_to_the_deltas():
    body = sse(chunk(content="Hi", tool_calls=[tool_call()]), answering("Hi", tool_call()))
    reply = read_reply(Api.CHAT, body)
    assert (reply.text, len(reply.calls)) == ("Hi", 1)


@pytest.mark.parametrize(
    ("api", "body", "complete"),
    [
        (Api.CHAT, sse(chunk(content="a")), True),
        (Api.CHAT, sse(chunk("stop", content="a"), done=False), True),
        (Api.CHAT, sse(chunk("", content="a"), done=False) + b'data: {"choi', False),
        (Api.COMPLETIONS, encoded({"content": "a", "stop": True}), True),
        (Api.OLLAMA_CHAT, encoded({"message": {"content": "a"}, "done": False}), False),
        (Api.OLLAMA_GENERATE, b'{"response":"a","done":false}\n{"done":true}', True),
        (Api.RESPONSES, sse({"type": "response.output_text.delta", "delta": "a"}), False),
        (Api.MESSAGES, sse({"type": "content_block_delta", "delta": {"text": "a"}}), False),
    ],
)
def test_a_reply_is_complete_only_if_it_reached_its_end(api, body, complete):
    reply = read_reply(api, body)
    assert (reply.text, reply.complete, reply.read_error) == ("a", complete, None)


@pytest.mark.parametrize(
    "body", [b"", b"<html>", b"{}", b"[]", b'{"choices": [', sse(b"{oops", chunk("stop"))]
)
def test_a_body_that_is_no_reply_gives_a_read_error(body):
    assert read_reply(Api.CHAT, body).read_error


@pytest.mark.parametrize("api", Api)
@pytest.mark.parametrize(
    "error",
    [
        {"error": "boom"},
        {"error": {"message": "boom"}},
        {"object": "error", "message": "boom"},
        {"type": "error", "error": {"type": "api_error", "message": "boom"}},
        {"detail": "boom"},
    ],
)
def test_the_message_is_found_in_any_shape_of_error(api, error):
    for status in (200, 500):
        for body in (encoded(error), sse(error)):
            assert read_reply(api, body, status=status).error == "boom"


def item(stage, **fields):
    return {"type": f"response.output_item.{stage}", "item": {"type": "function_call", "name": "f", **fields}}


def arguments(delta, **fields):
    return {"type": "response.function_call_arguments.delta", "delta": delta, **fields}


@pytest.mark.parametrize(
    "events",
    [
        [item("added"), arguments('{"a":1}'), item("added"), arguments('{"a":2}')],
        [item("done", arguments='{"a":1}'), item("done", arguments='{"a":2}')],
        [
            *(item("added", id=name) for name in "xy"),
            arguments('{"a":2}', item_id="y"),
            arguments('{"a":1}', item_id="x"),
            item("done", id="x", arguments='{"a":1}'),
            item("done", id="y"),
        ],
    ],
)
def test_responses_keeps_streamed_calls_if_the_last_event_lists_none(events):
    last = {"type": "response.completed", "response": {"status": "completed", "output": []}}
    reply = read_reply(Api.RESPONSES, named_sse(*events, last))
    assert (calls_of(reply), reply.finish) == ([ONE, TWO], Finish.CALLS)


def test_responses_reads_a_custom_call_that_was_cut_short():
    output = [{"type": "custom_tool_call", "name": "patch", "input": "x"}, {"type": "web_search_call"}]
    reply = read_reply(Api.RESPONSES, encoded({"status": "incomplete", "output": output}))
    assert (calls_of(reply), reply.finish) == ([("patch", {"input": "x"})], Finish.LENGTH)


def test_messages_count_cached_tokens_and_skip_the_servers_own_tools():
    usage = {"input_tokens": 1, "cache_read_input_tokens": 158}
    body = named_sse(
        {"type": "message_start", "message": {"usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "tool_use", "name": "f"}},
        {"type": "content_block_start", "index": 1, "content_block": {"type": "server_tool_use"}},
        {"type": "content_block_delta", "index": 0, "delta": {"partial_json": '{"a":1}'}},
        {"type": "content_block_delta", "index": 1, "delta": {"partial_json": "{}"}},
        {"type": "message_delta", "usage": {"input_tokens": 0, "output_tokens": 5}},
    )
    reply = read_reply(Api.MESSAGES, body)
    assert (calls_of(reply), reply.prompt_tokens, reply.output_tokens) == ([ONE], 159, 5)


def test_a_repeated_start_event_continues_the_same_call():
    block = {"type": "content_block_start", "content_block": {"type": "tool_use", "id": "x", "name": "f"}}
    item = {"type": "function_call", "id": "i", "call_id": "x", "name": "f", "arguments": ""}
    messages, responses = [], []
    for part in ('{"a"', ":1}"):
        messages += block, {"type": "content_block_delta", "delta": {"partial_json": part}}
        responses.append({"type": "response.output_item.added", "item": item})
        responses.append({"type": "response.function_call_arguments.delta", "item_id": "i", "delta": part})
    blank_ending = {"type": "response.completed", "response": {"output": [item]}}
    assert calls_of(read_reply(Api.MESSAGES, named_sse(*messages))) == [ONE]
    assert calls_of(read_reply(Api.RESPONSES, named_sse(*responses, blank_ending))) == [ONE]


def test_null_spelled_as_text_finishes_nothing():
    assert not read_reply(Api.CHAT, sse(chunk("null", content="Hi"), done=False)).complete


@pytest.mark.parametrize(
    ("api", "body", "matched"),
    [
        (Api.CHAT, b'{"choices":[{"message":{"content":"a"},"stop_reason":"</f"}]}', "</f"),
        (
            Api.CHAT,
            b'data: {"choices":[{"delta":{},"finish_reason":"stop","matched_stop":"</f"}]}\n\n',
            "</f",
        ),
        (Api.COMPLETIONS, b'{"choices":[{"text":"a","matched_stop":151645}]}', None),
        (Api.MESSAGES, b'{"type":"message","content":[],"stop_sequence":"</f"}', "</f"),
        (Api.MESSAGES, b'data: {"type":"message_delta","delta":{"stop_sequence":"</f"}}\n\n', "</f"),
    ],
)
def test_the_stop_sequence_that_ended_the_output_is_read(api, body, matched):
    assert read_reply(api, body).stop_sequence == matched
