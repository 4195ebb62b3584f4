"""The outcome, cause and blame of attempts that brought no whole reply."""

import pytest

from tests.support.replies import answering, asking, chunk, encoded, exchange, sse, tool_call
from turntap.classify.turn.classifier import classify_exchange
from turntap.stacks.registry import STACK_RULES
from turntap.wire.exchange import Ending

UNFINISHED_STREAM = sse(chunk(content="Well"), done=False)


def summary(attempt):
    verdict = classify_exchange(attempt, STACK_RULES).verdict
    return f"{verdict.outcome} {verdict.cause} {verdict.blame}"


ERRORS = """
500 rejection tools_unsupported stack | This model doesn't support function calling
502 rejection tools_unsupported stack | Tool calling is not currently supported for this model
500 rejection parser_flag_missing stack | tool_choice param requires --jinja flag
500 rejection context_overflow harness | Prompt is too long: 9000 tokens > 8192 maximum
500 rejection context_overflow harness | the input length exceeds the context length
500 rejection unknown_model harness | model "qwen3" not found, try pulling it first
500 rejection bad_history harness | Conversation roles must alternate user/assistant/user/assistant
500 rejection template_error stack | template: :42:7: executing "" at <index $prop.Type 0>: nil
500 rejection template_error stack | Value is not callable: null at row 56, column 70
500 rejection bad_schema harness | JSON schema conversion failed: Unrecognized schema
500 rejection unsupported_feature stack | image input is not supported - hint: provide the mmproj
500 rejection unsupported_feature stack | Cannot use tools with stream
500 rejection bad_tool_choice harness | Invalid tool_choice: any
500 rejection bad_request harness | 'messages' is required
500 server_error parser_crash stack | error parsing tool call: raw='the model does not support tools'
500 server_error parser_crash stack | Failed to parse tool call arguments as JSON: parse error at line 1
500 server_error engine_crash stack | CUDA error: operation is not supported
500 server_error engine_crash stack | llama runner process has terminated: exit status 2
500 server_error out_of_memory stack | model requires more system memory (9 GiB) than is available
500 server_error context_overflow harness | Context size has been exceeded.
500 server_error internal_error stack | unexpected EOF
503 server_error overloaded stack | server busy, please try again. maximum pending requests exceeded
429 server_error overloaded stack | Prompt is too long for your plan
408 timeout server_timeout stack | slow
504 timeout server_timeout stack | slow
500 rejection bad_history harness | Missing tool call type: {"id":"a"}
400 rejection bad_history harness | Empty tool_calls is not supported in message.
400 rejection bad_history harness | cannot unmarshal string into field ChatRequest.messages.tool_calls.id
500 rejection bad_request harness | [json.exception.type_error.302] type must be string, but is null
500 rejection bad_schema harness | JSON schema conversion failed: {"description":"timed out"}
500 rejection template_error stack | Value is not callable: null at row 6, column 1: raise_exception('x')
400 rejection template_error stack | Can only get item pairs from a mapping.
400 rejection context_overflow harness | max_tokens must be at least 1, got -53.
500 server_error internal_error stack | RuntimeError: FlashAttention does not support head size 80
500 server_error engine_crash stack | POST predict: EOF
401 rejection unauthorized harness | The key for model x was not found
307 rejection redirected harness | moved
401 rejection unauthorized harness | invalid_request_error: wrong key
413 rejection body_too_large harness | no
418 rejection refused unknown | no
400 rejection bad_request harness | 1 validation error: {'input': 'does not support tools'}
"""


@pytest.mark.parametrize("line", ERRORS.strip().split("\n"))
def test_an_error_message_and_its_status_give_the_cause(line):
    expected, message = line[4:].split(" | ")
    for body in ({"error": {"message": message}}, message.encode()):
        assert summary(exchange(reply=body, status=int(line[:3]))) == expected


def test_broken_json_in_the_history_explains_a_complaint_unless_it_quotes_the_output():
    request = asking({"role": "assistant", "tool_calls": [tool_call("{")]})
    assert (
        summary(exchange(request, b"Expecting value: line 1", status=500)) == "rejection bad_history harness"
    )
    crash = b"error parsing tool call: raw='{', err=unexpected end of JSON input"
    assert summary(exchange(request, crash, status=500)) == "server_error parser_crash stack"


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"ending": Ending.DEADLINE, "status": None}, "timeout deadline stack"),
        ({"ending": Ending.STOPPED, "reply": UNFINISHED_STREAM}, "cancelled recorder_stopped unknown"),
        ({"ending": Ending.UNREACHABLE, "status": None}, "server_error unreachable stack"),
        ({"ending": Ending.UPSTREAM_CUT, "status": None}, "server_error no_reply stack"),
        ({"ending": Ending.UPSTREAM_CUT, "reply": b'{"choices": ['}, "server_error stream_cut stack"),
        ({"reply": UNFINISHED_STREAM}, "server_error stream_cut stack"),
        ({"reply": b"<html>"}, "server_error unreadable_reply stack"),
        ({"reply": answering("a", finish="abort")}, "server_error aborted stack"),
        ({"reply": UNFINISHED_STREAM, "notes": {"reply_truncated": True}}, "server_error too_big unknown"),
        (
            {"reply": answering(None, tool_call('{"a":' * 300 + "1" + "}" * 300))},
            "server_error too_big unknown",
        ),
        ({"ending": Ending.REFUSED, "notes": {"cause": "turn_cap"}}, "rejection turn_cap model"),
        (
            {"ending": Ending.REFUSED, "notes": {"cause": "channel_failed"}},
            "rejection channel_failed harness",
        ),
        ({"ending": Ending.REFUSED, "notes": {"cause": []}}, "rejection refused unknown"),
    ],
)
def test_the_way_an_exchange_ended_gives_the_cause(fields, expected):
    assert summary(exchange(**fields)) == expected


@pytest.mark.parametrize("ending", [e for e in Ending if e != Ending.REFUSED])
def test_a_reply_that_reached_its_end_is_whole(ending):
    for body in (sse(chunk(content="Hi")), encoded(answering("Hi"))):
        assert summary(exchange(reply=body, ending=ending)) == "no_call None None"


@pytest.mark.parametrize(
    ("body", "reads", "ended", "stated", "outcome"),
    [
        (b"", 0, 3.1, "600", "timeout"),
        (sse(chunk(role="assistant"), done=False), 100, 3.1, "600", "timeout"),
        (UNFINISHED_STREAM, 100, 3.3, "NOT_GIVEN", "cancelled"),
        (UNFINISHED_STREAM, 100, 3.5, "600", "timeout"),
        (UNFINISHED_STREAM, 3, 7.0, "600", "cancelled"),
        (UNFINISHED_STREAM, 3, 8.5, "600", "timeout"),
        (UNFINISHED_STREAM, 100, 3.1, "3", "timeout"),
    ],
)
def test_a_disconnect_is_a_timeout_or_a_cancellation(body, reads, ended, stated, outcome):
    times = {"first_byte": 1.0, "last_byte": 3.0, "ended": ended, "reads": reads}
    headers = [("X-Stainless-Timeout", stated)]
    attempt = exchange(reply=body, ending=Ending.CLIENT_LEFT, request_headers=headers, **times)
    assert classify_exchange(attempt, STACK_RULES).verdict.outcome == outcome


def test_the_model_s_name_is_not_matched_against_error_patterns():
    attempt = exchange(asking(model="busy-bee:7b"), b"busy-bee:7b does not support tools", status=400)
    assert summary(attempt) == "rejection tools_unsupported stack"


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("The server's reply is not valid HTTP (Duplicate Content-Length).", "invalid_http"),
        ("Nothing is listening at http://127.0.0.1:1.", "unreachable"),
    ],
)
def test_invalid_http_that_was_stored_as_unreachable_gets_its_own_cause(fault, cause):
    attempt = exchange(status=None, ending=Ending.UNREACHABLE, fault=fault)
    assert classify_exchange(attempt, STACK_RULES).verdict.cause == cause
