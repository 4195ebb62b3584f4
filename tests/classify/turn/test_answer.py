"""What the request and the finish reason say about a call in a reply's text."""

import pytest

from tests.support.replies import answering, asking, encoded, exchange, user
from turntap.channels.registry import CHANNELS
from turntap.channels.response_translator import ResponseTranslator
from turntap.classify.catalogue import Blame
from turntap.classify.turn.classifier import classify_exchange
from turntap.classify.verdict import Outcome
from turntap.stacks.registry import STACK_RULES
from turntap.wire.apis import read_reply, read_request
from turntap.wire.types import Api

OPEN_CALL = "<function=get_weather>\n<parameter=city>Paris</parameter>\n"
OPEN_LIST = '[{"name": "get_weather", "arguments": {"city": "Paris"}}'
STOPPING = asking(tools=(), stop="</function")


def judge(*arguments, **fields):
    return classify_exchange(exchange(*arguments, **fields), STACK_RULES).verdict


@pytest.mark.parametrize(
    ("path", "fields", "reply"),
    [
        ("/v1/chat/completions", {"stop": "</function"}, answering(OPEN_CALL)),
        (
            "/v1/completions",
            {"prompt": "Hi", "stop": ["User:", "</function>"]},
            {"choices": [{"index": 0, "text": OPEN_CALL, "finish_reason": "stop"}]},
        ),
        (
            "/v1/messages",
            {"stop_sequences": ["</function"]},
            {
                "type": "message",
                "content": [{"type": "text", "text": OPEN_CALL}],
                "stop_reason": "stop_sequence",
            },
        ),
        (
            "/api/chat",
            {"options": {"stop": ["</function"]}, "stream": False},
            {"message": {"role": "assistant", "content": OPEN_CALL}, "done": True, "done_reason": "stop"},
        ),
    ],
)
def test_a_call_closed_by_a_stop_sequence_is_nobody_s_fault(path, fields, reply):
    verdict = judge({"model": "m", "messages": [user("Hi")], **fields}, reply, path=path)
    [call] = verdict.calls
    assert (verdict.outcome, verdict.blame, verdict.faithful) == (Outcome.TEXT_CALL, None, True)
    assert (call.arguments, call.repairs) == ({"city": "Paris"}, ())


@pytest.mark.parametrize(
    ("request_body", "reply", "blame"),
    [
        ({**STOPPING, "max_tokens": 9}, answering(OPEN_CALL, finish="length"), Blame.HARNESS),
        ({**STOPPING, "max_tokens": 9}, answering(OPEN_CALL, tokens=(20, 9)), Blame.HARNESS),
        (STOPPING, answering("<function=get_weather>\n<parameter=city>Par"), Blame.UNKNOWN),
        (asking(tools=(), stop="<|im_end|>"), answering(OPEN_CALL), Blame.MODEL),
        (STOPPING, answering('<tool_call>{"name": }</tool_call>'), Blame.MODEL),
    ],
)
def test_a_cut_call_stays_malformed(request_body, reply, blame):
    verdict = judge(request_body, reply)
    assert (verdict.outcome, verdict.blame) == (Outcome.MALFORMED_CALL, blame)
    assert ("stop sequences" in verdict.evidence) == (blame is Blame.UNKNOWN)


@pytest.mark.parametrize(
    ("reply", "valid", "ending"),
    [
        (answering(OPEN_LIST), True, "as JSON array."),
        (
            answering(OPEN_LIST, finish="length"),
            False,
            "The rest is incomplete: the list of calls is not closed.",
        ),
        (answering(f"{OPEN_LIST}]<tool_call>"), False, "The rest is incomplete: no call follows the marker."),
        (answering(f'{OPEN_LIST}, {{"na'), False, "Another cannot be read: cut off: a string is not closed."),
    ],
)
def test_the_evidence_speaks_of_another_call_only_if_one_began(reply, valid, ending):
    verdict = judge(asking(), reply)
    assert (len(verdict.calls), verdict.valid) == (1, valid)
    assert verdict.evidence.endswith(ending)


@pytest.mark.parametrize("form", ["<think>Hm.</think>{}}}", "```json\n{}}}\n```", "{}"])
def test_json_that_a_response_format_asked_for_is_an_answer(form):
    reply = answering(form.format('{"name": "sort_list", "arguments": {"items": "a list"}'))
    assert judge(asking(tools=(), response_format={"type": "json_object"}), reply).outcome is Outcome.NO_CALL
    assert judge(asking(tools=()), reply).outcome is not Outcome.NO_CALL


@pytest.mark.parametrize(
    "text",
    [
        OPEN_CALL,
        f"<think>I need it.\n{OPEN_CALL}",
        f"<think>I need it.\n{OPEN_CALL}</think>",
        f"` marks, and a `<think>` tag.\n\n{OPEN_CALL}",
        OPEN_LIST,
        OPEN_CALL[:-15],
    ],
)
@pytest.mark.parametrize("tokens", [8, 9])
def test_a_channel_hands_over_the_calls_of_the_verdict(text, tokens):
    body, reply = asking(stop="</function", max_tokens=9), answering(text, tokens=(200, tokens))
    request = read_request(Api.CHAT, encoded(body))
    translator = ResponseTranslator(request, CHANNELS["hint"], Api.CHAT, b"{}", "serial")
    written = translator.begin(200, []) + translator.feed(encoded(reply)) + translator.end(whole=True)
    got = read_reply(Api.CHAT, written)
    assert [call.arguments for call in got.calls] == [call.arguments for call in judge(body, reply).calls]
    assert bool(got.reasoning) == text.startswith("<think>")


@pytest.mark.parametrize(
    ("fired", "outcome", "blame"),
    [("</function", Outcome.TEXT_CALL, None), ("\n\n", Outcome.MALFORMED_CALL, Blame.HARNESS)],
)
def test_the_stop_sequence_that_the_server_names_decides(fired, outcome, blame):
    reply = answering(OPEN_CALL)
    reply["choices"][0]["stop_reason"] = fired
    verdict = judge(asking(tools=(), stop=["</function", "\n\n"]), reply)
    assert (verdict.outcome, verdict.blame) == (outcome, blame)
