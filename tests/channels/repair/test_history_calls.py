"""Only the arguments that the server refuses are replaced, and a broken call is never completed."""

import json

import pytest

from tests.support.plans import repair
from tests.support.refusals import CHAT, MESSAGES, OLLAMA, RESPONSES, after_call, call_and_result

OBJECT, CUT = {"city": "Oslo"}, '{"city": "Os'
TEXT = json.dumps(OBJECT)


@pytest.mark.parametrize(
    ("path", "bad", "good", "message"),
    [
        (CHAT, CUT, "{}", "Failed to parse tool call arguments as JSON"),
        (CHAT, json.dumps(json.dumps(TEXT)), TEXT, "invalid tool call arguments"),
        (CHAT, OBJECT, TEXT, "function.arguments must be a string"),
        (CHAT, "", "{}", "invalid tool call arguments"),
        (CHAT, "[1]", "{}", "Can only get item pairs from a mapping."),
        (RESPONSES, CUT, "{}", "failed to parse function call arguments: unexpected end of JSON input"),
        (MESSAGES, TEXT, OBJECT, "messages.1.content.0.tool_use.input: Input should be a valid dictionary"),
        (OLLAMA, TEXT, OBJECT, "Value looks like object, but can't find closing '}' symbol"),
        (OLLAMA, CUT, {}, "Value looks like object, but can't find closing '}' symbol"),
    ],
)
def test_the_call_is_replaced_and_so_is_a_later_one(path, bad, good, message):
    def server(path, body):
        return (
            message
            if any(f'"{key}": {json.dumps(bad)}' in json.dumps(body) for key in ("arguments", "input"))
            else None
        )

    result = repair(path, after_call(path, bad), server)
    assert (result.body, result.extra_requests) == (after_call(path, good), 1)
    assert (result.planned.live_repairs, result.planned.needs_translator) == (
        ["history_call_replaced"],
        False,
    )

    later, fixed = after_call(path, good), after_call(path, good)
    assert repair(path, later, server, result.plan).planned.sent.body is None
    for body, arguments in ((later, bad), (fixed, good)):
        (body.get("messages") or body["input"]).extend(call_and_result(path, arguments, call_id="call_2"))
    again = repair(path, later, server, result.plan)
    assert (again.body, again.extra_requests) == (fixed, 0)
