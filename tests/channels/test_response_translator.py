"""What real stacks said, handed back in every API and read again."""

import pytest

from tests.support.corpus import CAPTURED, exchange_of
from tests.support.replies import asking, chunk, encoded, sse
from turntap.channels.registry import CHANNELS
from turntap.channels.response_translator import WRITERS, ResponseTranslator
from turntap.classify.turn.classifier import judge
from turntap.classify.verdict import ANSWERED, Outcome
from turntap.wire.apis import read_reply, read_request
from turntap.wire.types import Api


def handed_back(request, body, status=200, step=97, whole=True, channel=CHANNELS["hint"], sent=b"{}"):
    handback = ResponseTranslator(request, channel, Api.CHAT, sent, "serial")
    written = handback.begin(status, [])
    written += b"".join(handback.feed(body[at : at + step]) for at in range(0, len(body), step))
    written += handback.end(whole=whole)
    return read_reply(request.api, written, status=handback.status)


def essence(calls):
    return [(call.name, call.arguments) for call in calls]


@pytest.mark.parametrize("api", WRITERS)
def test_the_client_gets_what_the_verdict_saw(api):
    compared = 0
    for exchange in map(exchange_of, CAPTURED):
        reading = judge(exchange)
        if (
            not reading
            or reading.request.api is not Api.CHAT
            or not (reading.verdict.offered and reading.request.tools)
        ):
            continue
        request, verdict = reading.request, reading.verdict
        request.api, request.parallel_calls, request.chosen_tool = api, True, None
        got = handed_back(request, exchange.response_body, exchange.status)
        if verdict.outcome not in {*ANSWERED, Outcome.EMPTY}:
            assert got.error or not got.complete
        elif all(call.arguments is not None for call in verdict.calls):
            assert (got.complete, got.error, essence(got.calls)) == (True, None, essence(verdict.calls))
            assert (got.output_tokens or 0) == (reading.reply.output_tokens or 0) or request.stream
            if verdict.outcome is Outcome.MALFORMED_CALL and "think>" not in reading.reply.text:
                assert got.text == reading.reply.text
            compared += 1
    assert compared > 200


def test_a_character_may_span_two_events():
    body = sse(chunk(content="a\ud83d"), chunk(content="\ude00b"), chunk("stop"))
    assert handed_back(read_request(Api.CHAT, encoded(asking(stream=True))), body, step=1).text == "a😀b"


def test_a_prompt_may_open_the_thinking():
    body = sse(chunk(content="Hm</think>Yes"), chunk("stop"))
    request, sent = read_request(Api.CHAT, encoded(asking(stream=True))), encoded({"prompt": "Hi<think>\n"})
    got = handed_back(request, body, channel=CHANNELS["raw"], sent=sent)
    assert (got.reasoning, got.text) == ("Hm", "Yes")


@pytest.mark.parametrize(
    ("finish", "calls"), [("stop", [("get_weather", {"city": "Paris"})]), ("length", [])]
)
def test_a_closing_tag_that_was_taken_for_a_stop_token(finish, calls):
    text = "<tool_call>get_weather<arg_key>city</arg_key><arg_value>Paris</arg_value>"
    request = read_request(Api.CHAT, encoded(asking(stream=True)))
    assert essence(handed_back(request, sse(chunk(content=text), chunk(finish))).calls) == calls
