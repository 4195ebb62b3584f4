"""Arguments in the history that are broken, encoded twice, or of the wrong type for their API."""

import json

import pytest

from tests.support.refusals import CHAT, MESSAGES, OLLAMA, RESPONSES, after_call, call_and_result, refused
from tests.support.replies import answering, exchange
from turntap.classify.turn.classifier import classify_exchange
from turntap.stacks.registry import STACK_RULES

OBJECT = {"city": "Oslo"}
TEXT = json.dumps(OBJECT)
TWICE = json.dumps(TEXT)
BROKEN, DOUBLE, TYPE = (
    "broken_call_in_history",
    "history_arguments_double_encoded",
    "history_arguments_wrong_type",
)
WHERE = {
    CHAT: "messages[1].tool_calls[0].function.arguments",
    OLLAMA: "messages[1].tool_calls[0].function.arguments",
    MESSAGES: "messages[1].content[0].input",
    RESPONSES: "input[1].arguments",
}
GO_OBJECT = "json: cannot unmarshal object into Go struct field .messages.tool_calls.function.arguments of type string"
NOT_AN_OBJECT = "Value looks like object, but can't find closing '}' symbol"
NOT_PARSED = "Failed to parse tool call arguments as JSON: [json.exception.parse_error.101] parse error: "


def field_error(*place):
    return f"1 validation error: { ({'type': 'x', 'loc': ('body', 'messages', 1, *place), 'input': 'a'}) }"


@pytest.mark.parametrize(
    ("path", "arguments", "status", "message", "reason"),
    [
        (CHAT, OBJECT, 400, GO_OBJECT, TYPE),
        (CHAT, OBJECT, 400, field_error("tool_calls", 0, "function", "arguments"), TYPE),
        (CHAT, OBJECT, 500, "the JSON object must be str, bytes or bytearray, not dict", TYPE),
        (RESPONSES, OBJECT, 400, "Cannot determine type of 'item'", TYPE),
        (OLLAMA, TEXT, 400, NOT_AN_OBJECT, TYPE),
        (MESSAGES, TEXT, 400, NOT_AN_OBJECT, TYPE),
        (MESSAGES, TEXT, 400, field_error("content", 0, "input"), TYPE),
        (
            MESSAGES,
            TEXT,
            400,
            "messages.1.content.0.tool_use.input: Input should be a valid dictionary",
            TYPE,
        ),
        (CHAT, TWICE, 400, "invalid tool call arguments", DOUBLE),
        (CHAT, json.dumps(TWICE), 500, "'str' object has no attribute 'items'", DOUBLE),
        (RESPONSES, TWICE, 400, "Can only get item pairs from a mapping.", DOUBLE),
        (OLLAMA, TWICE, 400, NOT_AN_OBJECT, DOUBLE),
        (CHAT, '{"city": "Os', 500, NOT_PARSED + "missing closing quote", BROKEN),
        (CHAT, "", 500, NOT_PARSED + "attempting to parse an empty input", BROKEN),
        (CHAT, None, 400, "invalid tool call arguments", BROKEN),
        (
            CHAT,
            str(OBJECT),
            400,
            "Expecting property name enclosed in double quotes: line 1 column 2",
            BROKEN,
        ),
        (RESPONSES, "[1]", 400, "failed to parse function call arguments: " + NOT_AN_OBJECT, BROKEN),
        (MESSAGES, '{"city":', 400, NOT_AN_OBJECT, BROKEN),
    ],
)
def test_the_call_is_found(path, arguments, status, message, reason):
    verdict = refused(path, after_call(path, arguments), message, status)
    assert (verdict.reason, verdict.where, verdict.blame, verdict.guess) == (
        reason,
        WHERE[path],
        "harness",
        False,
    )
    good = OBJECT if path in (MESSAGES, OLLAMA) else TEXT
    assert refused(path, after_call(path, good), message, status).reason is None


def test_words_that_name_nothing_give_a_guess():
    verdict = refused(CHAT, after_call(CHAT, "{"), "Could not handle the request")
    assert (verdict.reason, verdict.guess) == (BROKEN, True)


@pytest.mark.parametrize(
    ("path", "arguments", "status", "message"),
    [
        (CHAT, "{", 400, "temperature must be non-negative"),
        (CHAT, "{", 400, "presence_penalty is out of range"),
        (CHAT, "{", 500, "The server had an error while processing your request."),
        (CHAT, "{", 500, "error parsing tool call: raw='{', err=unexpected end of JSON input"),
        (CHAT, "{", 400, field_error("name")),
        # It took the object, and the model's call broke.
        (
            CHAT,
            OBJECT,
            500,
            NOT_PARSED + "missing closing quote",
        ),
        (CHAT, "", 400, "Could not handle the request"),
        (OLLAMA, TEXT, 400, "json: cannot unmarshal array into Go struct field ChatRequest.messages.content"),
    ],
)
def test_bad_arguments_are_not_blamed_for_something_else(path, arguments, status, message):
    assert (
        refused(path, after_call(path, arguments) | {"presence_penalty": 9}, message, status).reason is None
    )


def test_of_two_faults_the_words_choose():
    request = after_call(CHAT, OBJECT)
    request["messages"] += call_and_result(CHAT, "{", call_id="call_2")
    assert refused(CHAT, request, GO_OBJECT).reason == TYPE
    assert refused(CHAT, request, NOT_PARSED, 500).reason == BROKEN


def findings_when_answered(request):
    verdict = classify_exchange(exchange(request, answering("It is sunny.")), STACK_RULES).verdict
    return [(finding.reason, finding.where) for finding in verdict.findings]


def test_double_encoding_is_found_where_the_server_takes_it():
    assert findings_when_answered(after_call(CHAT, TWICE)) == [(DOUBLE, WHERE[CHAT])]


def test_double_encoding_by_the_model_is_not_put_on_the_harness():
    assert findings_when_answered(after_call(CHAT, TWICE, "Error: arguments must be an object")) == []
    request = after_call(CHAT, TEXT)
    request["messages"] += call_and_result(CHAT, TWICE, call_id="call_2")
    assert findings_when_answered(request) == []
    assert findings_when_answered(after_call(CHAT, json.dumps({"body": TEXT}))) == []


@pytest.mark.parametrize(
    ("arguments", "reason"), [("{", BROKEN), (json.dumps("{}"), DOUBLE), ("{}", None), ("", None), ({}, None)]
)
def test_a_crash_with_no_message_gives_a_guess(arguments, reason):
    verdict = refused(CHAT, after_call(CHAT, arguments), "Internal Server Error", 500)
    assert (verdict.reason, verdict.guess) == (reason, reason is not None)
