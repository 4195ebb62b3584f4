"""Replies of real stacks, translated into every API and read again."""

import pytest

from tests.support.corpus import CAPTURED, exchange_of
from tests.support.replies import asking, chunk, encoded, sse, tool_call
from turntap.channels.registry import CHANNELS
from turntap.channels.response_translator import ResponseTranslator
from turntap.classify.turn.classifier import classify_exchange
from turntap.classify.verdict import ANSWERED, Outcome
from turntap.stacks.registry import STACK_RULES
from turntap.wire.apis import APIS, read_reply, read_request
from turntap.wire.events import read_events
from turntap.wire.types import Api, Finish


def translate(request, body, status=200, step=97, whole=True, channel=CHANNELS["hint"], sent=b"{}"):
    translator = ResponseTranslator(request, channel, Api.CHAT, sent, "serial")
    written = translator.begin(status, [])
    written += b"".join(translator.feed(body[at : at + step]) for at in range(0, len(body), step))
    written += translator.end(whole=whole)
    return read_reply(request.api, written, status=translator.status)


def names_and_arguments(calls):
    return [(call.name, call.arguments) for call in calls]


@pytest.mark.parametrize("api", [api for api, spec in APIS.items() if spec.writer])
def test_the_client_gets_the_calls_that_the_classifier_found(api):
    compared = 0
    for exchange in map(exchange_of, CAPTURED):
        classified = classify_exchange(exchange, STACK_RULES)
        if (
            not classified
            or classified.request.api is not Api.CHAT
            or not (classified.verdict.offered and classified.request.tools)
        ):
            continue
        request, verdict = classified.request, classified.verdict
        request.api, request.parallel_calls, request.chosen_tool = api, True, None
        got = translate(request, exchange.response_body, exchange.status)
        if verdict.outcome not in {*ANSWERED, Outcome.EMPTY}:
            assert got.error or not got.complete
        elif all(call.arguments is not None for call in verdict.calls):
            assert (got.complete, got.error, names_and_arguments(got.calls)) == (
                True,
                None,
                names_and_arguments(verdict.calls),
            )
            assert (got.output_tokens or 0) == (classified.reply.output_tokens or 0) or request.stream
            if verdict.outcome is Outcome.MALFORMED_CALL and "think>" not in classified.reply.text:
                assert got.text == classified.reply.text
            compared += 1
    assert compared > 200


def test_a_character_may_span_two_events():
    body = sse(chunk(content="a\ud83d"), chunk(content="\ude00b"), chunk("stop"))
    assert translate(read_request(Api.CHAT, encoded(asking(stream=True))), body, step=1).text == "a😀b"


def test_a_raw_prompt_that_ends_in_a_think_tag_makes_the_reply_start_as_reasoning():
    body = sse(chunk(content="Hm</think>Yes"), chunk("stop"))
    request, sent = read_request(Api.CHAT, encoded(asking(stream=True))), encoded({"prompt": "Hi<think>\n"})
    got = translate(request, body, channel=CHANNELS["raw"], sent=sent)
    assert (got.reasoning, got.text) == ("Hm", "Yes")


@pytest.mark.parametrize(
    ("finish", "calls"), [("stop", [("get_weather", {"city": "Paris"})]), ("length", [])]
)
def test_a_call_without_its_closing_tag_counts_only_if_the_model_stopped_by_itself(finish, calls):
    text = "<tool_call>get_weather<arg_key>city</arg_key><arg_value>Paris</arg_value>"
    request = read_request(Api.CHAT, encoded(asking(stream=True)))
    assert names_and_arguments(translate(request, sse(chunk(content=text), chunk(finish))).calls) == calls


WRITTEN_APIS = [api for api, spec in APIS.items() if spec.writer]
CALL = '<tool_call>{"name": "get_weather", "arguments": {"city": "Paris"}}</tool_call>'


def started(api=Api.CHAT, channel="text", body=None, **keywords):
    request = read_request(Api.CHAT, encoded(body or asking(stream=True)))
    request.api = api
    translator = ResponseTranslator(request, CHANNELS[channel], Api.CHAT, b"{}", "serial", **keywords)
    return translator, translator.begin(200, [])


@pytest.mark.parametrize("api", WRITTEN_APIS)
@pytest.mark.parametrize("prose", ["", "One moment.\n"])
def test_keep_alives_are_events_and_add_nothing_to_the_reply(api, prose):
    translator, written = started(api)
    for piece in (prose, CALL[:20], CALL[20:40], CALL[40:]):
        written += translator.feed(sse(chunk(content=piece), done=False))
        (event,) = read_events(alive := translator.keep_alive())
        assert event.get("type") != "ping"
        written += alive
    got = read_reply(api, written + translator.feed(sse(chunk("stop"))) + translator.end(whole=True))
    assert (got.text, names_and_arguments(got.calls)) == (prose.strip(), [("get_weather", {"city": "Paris"})])
    assert (got.complete, got.finish, translator.keep_alive()) == (True, Finish.CALLS, b"")


def test_a_reply_that_is_not_streamed_has_no_keep_alive():
    assert started(body=asking())[0].keep_alive() == b""


@pytest.mark.parametrize(
    ("delta", "has_output", "is_written"),
    [
        ({"role": "assistant", "content": ""}, False, False),
        ({"content": "Hello there."}, True, True),
        ({"content": "<tool_call>{"}, True, False),
        ({"tool_calls": [tool_call("{")]}, True, False),
    ],
)
def test_it_says_whether_output_has_come_and_is_held(delta, has_output, is_written):
    translator, _ = started()
    written = translator.feed(sse(chunk(**delta), done=False))
    assert (translator.has_output, bool(written)) == (has_output, is_written)


@pytest.mark.parametrize(
    ("channel", "correct", "delta", "name", "repairs"),
    [
        ("text", True, {"content": CALL}, "get_weather", []),
        ("native", True, {"content": CALL}, "get_weather", ["call_from_text"]),
        ("text", True, {"reasoning": CALL}, "get_weather", ["call_from_reasoning"]),
        ("native", True, {"tool_calls": [tool_call(name="Get_Weather")]}, "get_weather", ["name_corrected"]),
        ("native", False, {"tool_calls": [tool_call(name="Get_Weather")]}, "Get_Weather", []),
    ],
)
def test_it_lists_what_it_did_to_the_calls(channel, correct, delta, name, repairs):
    translator, _ = started(channel=channel, correct=correct)
    translator.feed(sse(chunk(**delta), chunk("stop")))
    translator.end(whole=True)
    assert ([call.name for call in translator.reply.calls], translator.live_repairs) == ([name], repairs)
