"""Errors from parsers and about histories, whose cause may depend on the request and the status."""

import pytest

from tests.support.replies import asking, chunk, encoded, exchange, named_sse, sse, tool_call, user
from turntap.classify.turn.classifier import classify_exchange
from turntap.stacks.registry import STACK_RULES

BROKEN_HISTORY = asking(user("Hi"), {"role": "assistant", "tool_calls": [tool_call("{")]})
ENCODED_TWICE = asking(user("Hi"), {"role": "assistant", "tool_calls": [tool_call('"{}"')]})
GOOD_HISTORY = asking(user("Hi"), {"role": "assistant", "tool_calls": [tool_call()]})
WITH_DEVELOPER = asking({"role": "developer", "content": "Be brief."}, user("Hi"))


def verdict(message, request=None, status=500, **fields):
    reply = {"error": {"message": message, "type": "api_error"}}
    return classify_exchange(exchange(request, reply, status=status, **fields), STACK_RULES).verdict


NAMED_PARSER_ERRORS = [
    'llama-server returned invalid tool call arguments for "f": unexpected end of JSON input',
    "expected element type <function> but have <parameter>",
    "failed to parse XML: EOF",
    'incomplete GLM tool call: required argument "context length" is missing for tool "f"',
    "mismatched arg_key and arg_value counts: 2 keys, 1 values",
    "failed to parse Laguna JSON tool call arguments: invalid character 'x' looking for beginning of value",
    "empty Laguna tool call name",
    'undeclared Glimmer function "f"',
    "parse Glimmer call to f: malformed ATEM parameter",
    "Incomplete Qwen4 tool call: the output ended inside a <tool_call> block",
    "Malformed Qwen4 tool call: the arguments do not match the function's strict schema",
]
DECODER_ERRORS = [
    "EOF",
    "failed to parse JSON: unexpected end of JSON input",
    "unexpected end of JSON input",
    "invalid character '<' looking for beginning of value",
    "json: cannot unmarshal array into Go value of type api.ToolCallFunction",
    "empty function name",
]


@pytest.mark.parametrize("message", NAMED_PARSER_ERRORS + DECODER_ERRORS)
def test_a_parser_s_error_is_a_crash_whole_or_streamed(message):
    error = {"message": message, "type": "api_error"}
    attempts = [
        exchange(reply={"error": error}, status=500),
        exchange(reply=sse(chunk(content="So"), {"error": error})),
        exchange(
            reply=b'{"message":{"content":"So"},"done":false}\n' + encoded({"error": message}),
            path="/api/chat",
        ),
        exchange(reply=named_sse({"type": "error", "error": error}), path="/v1/messages"),
    ]
    for attempt in attempts:
        found = classify_exchange(attempt, STACK_RULES).verdict
        assert (found.outcome, found.cause, found.blame) == ("server_error", "parser_crash", "stack")
        assert found.guess == (message in DECODER_ERRORS)


@pytest.mark.parametrize("message", NAMED_PARSER_ERRORS)
def test_a_broken_history_does_not_explain_an_error_that_names_the_output(message):
    assert verdict(message, BROKEN_HISTORY).cause == "parser_crash"


@pytest.mark.parametrize("message", DECODER_ERRORS)
def test_a_decoder_s_error_is_no_parser_s_if_refused_or_with_no_tools(message):
    assert verdict(message, status=400).cause == "bad_request"
    assert verdict(message, asking(tools=())).cause == "internal_error"
    assert verdict(message, asking(user("Answer in <tool_call> tags."), tools=())).cause == "parser_crash"


@pytest.mark.parametrize(
    ("message", "suspect", "cause", "otherwise"),
    [
        ("unexpected end of data: line 1 column 30 (char 29)", BROKEN_HISTORY, "bad_history", "bad_request"),
        ("unexpected character: line 1 column 1 (char 0)", BROKEN_HISTORY, "bad_history", "bad_request"),
        ("Can only get item pairs from a mapping.", ENCODED_TWICE, "bad_history", "template_error"),
        ("'str object' has no attribute 'items'", ENCODED_TWICE, "bad_history", "template_error"),
        ("Unexpected message role.", WITH_DEVELOPER, "template_error", "bad_history"),
        ("Jinja Exception: Unexpected message role.", WITH_DEVELOPER, "template_error", "bad_history"),
        ("System message must be at the beginning.", WITH_DEVELOPER, "bad_history", "bad_history"),
        ("Unexpected role 'user' after role 'tool'", WITH_DEVELOPER, "bad_history", "bad_history"),
        ("invalid tool call arguments", BROKEN_HISTORY, "bad_history", "bad_history"),
    ],
)
def test_the_request_decides_between_two_meanings(message, suspect, cause, otherwise):
    assert verdict(message, suspect, 400).cause == cause
    assert verdict(message, GOOD_HISTORY, 400).cause == otherwise


def test_a_late_developer_message_is_legal_and_a_late_system_message_is_the_harness_s():
    def cause(role):
        request = asking(user("Hi"), {"role": role, "content": "Be brief."})
        return verdict("System message must be at the beginning.", request, 400).cause

    assert (cause("developer"), cause("system")) == ("template_error", "bad_history")


def test_arguments_as_text_are_wrong_only_on_ollama_s_own_api():
    message = "Value looks like object, but can't find closing '}' symbol"
    assert verdict(message, GOOD_HISTORY, 400, path="/api/chat").cause == "bad_history"
    assert verdict(message, GOOD_HISTORY, 400).cause == "bad_request"


def test_a_missing_query_that_the_request_has_was_cut_by_the_server():
    message = "no user query found in messages"
    assert verdict(message, GOOD_HISTORY).cause == "context_overflow"
    for only in ({"role": "system", "content": "Go."}, user("<tool_response>1</tool_response>")):
        assert verdict(message, asking(only)).cause == "bad_history"


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        ('Failed to parse tools: Unsupported tool type: {"type":"custom"}', "unsupported_feature"),
        ('input[0]: unknown input item type: "additional_tools"', "unsupported_feature"),
        ("Cannot determine type of 'item'", "unsupported_feature"),
        ('Failed to parse tools: Missing tool function: {"type":"function"}', "bad_schema"),
    ],
)
def test_a_type_that_the_server_lacks_is_no_fault_of_a_schema(message, cause):
    found = verdict(message)
    assert (found.outcome, found.cause) == ("rejection", cause)


@pytest.mark.parametrize(
    ("message", "cause"),
    [("Response with id 'resp_1' not found.", "unsupported_feature"), ("Not Found", "unknown_route")],
)
def test_a_response_that_the_server_did_not_keep_is_no_wrong_route(message, cause):
    request = {"model": "m", "input": "Go on.", "previous_response_id": "resp_1"}
    assert verdict(message, request, status=404, path="/v1/responses").cause == cause
