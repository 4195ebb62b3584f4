"""A refusal gets a reason where its message names a fault that the history really has."""

import pytest

from tests.support.histories import SCHEMA, Call, Refusal, Result, Said, calling

A, B = Call("id-a"), Call("id-b", "b.txt")
ONE = calling(A)
SOUND = [calling(A, reasoning="Open it.", field="reasoning_content"), Result(A.id)]
NO_REASONING = [
    "Missing `reasoning_content` field in the assistant message at message index 1.",
    "The reasoning_content in the thinking mode must be passed back to the API.",
    "messages.1.content.0.type: Expected `thinking` or `redacted_thinking`, but found `tool_use`.",
    "Item 'fc_1' of type 'function_call' was provided without its required 'reasoning' item: 'rs_1'.",
]
NO_RESULT = [
    "An assistant message with 'tool_calls' must be followed by tool messages responding to each 'tool_call_id'.",
    "`tool_use` ids were found without `tool_result` blocks immediately after: id-a",
    "No tool output found for function call id-a.",
    "Not the same number of function calls and responses",
]
NO_CALL = [
    "messages with role 'tool' must be a response to a preceeding message with 'tool_calls'.",
    "Message has tool role, but there was no previous assistant message with a tool call!",
    "unexpected `tool_use_id` found in `tool_result` blocks: id-a",
    "No tool call found for function call output with call_id id-a.",
    "Unexpected role 'tool' after role 'user'",
]
ID_FORM = [
    "Tool call id was id-a but must be a-z, A-Z, 0-9, with a length of 9.",
    "messages.1.content.0.tool_use.id: String should match pattern '^[a-zA-Z0-9_]+$'",
    "Invalid 'messages[1].tool_calls[0].id': string too long.",
    "While executing For at line 3\n" * 40 + "Jinja Exception: Tool call IDs should be alphanumeric strings!",
]
REPEATED_ID = [
    "messages.3.content.0: `tool_use` ids must be unique",
    "Duplicate tool call id in assistant message",
]


@pytest.mark.parametrize(
    ("message", "history", "reason"),
    [
        *((each, [ONE, Result(A.id)], "reasoning_dropped") for each in NO_REASONING),
        *(
            (each, [ONE, "Never mind.", calling(B), Result(B.id)], "tool_result_missing")
            for each in NO_RESULT
        ),
        *((each, [Result(A.id)], "calls_missing_from_history") for each in NO_CALL),
        ("Expected last role User or Tool but got assistant", [ONE], "tool_result_missing"),
        ("Unexpected tool call id a in tool results", [ONE, Result("a")], "call_ids_rewritten"),
    ],
)
def test_the_harness_s_history_is_refused(reasons, api, message, history, reason):
    assert reasons(api, [*history, Refusal(message)]) == [(reason, "harness")]


@pytest.mark.parametrize("message", [*NO_REASONING, *NO_RESULT, *NO_CALL, *REPEATED_ID])
def test_a_message_alone_gives_no_reason(diagnose, message):
    [found] = diagnose("chat", [*SOUND, Refusal(message)])
    assert found["reason"] == found["cause"]


@pytest.mark.parametrize(
    "message", ["tool_choice 'required' is incompatible with thinking enabled", "Out of memory"]
)
def test_a_fault_that_the_message_does_not_name_is_no_reason(diagnose, message):
    [found] = diagnose("chat", [ONE, "Never mind.", Refusal(message)])
    assert found["reason"] == found["cause"]


@pytest.mark.parametrize(
    ("field", "message"),
    [
        ("reasoning", NO_REASONING[0]),
        ("reasoning_content", "'messages.1': property 'reasoning_content' is unsupported"),
    ],
)
def test_the_reasoning_s_field_is_refused(diagnose, field, message):
    [found] = diagnose(
        "chat", [calling(A, reasoning="Open it.", field=field), Result(A.id), Refusal(message)]
    )
    assert (found["reason"], found["where"]) == ("reasoning_wrong_field", f"messages[1].{field}")


@pytest.mark.parametrize("message", ID_FORM)
@pytest.mark.parametrize(
    ("given", "expected"),
    [(A.id, ("own_call_id_refused", "stack")), ("a1B2c3D4e", ("call_ids_rewritten", "harness"))],
)
def test_a_refused_id_is_the_fault_of_whoever_made_it(reasons, api, message, given, expected):
    assert reasons(api, [calling(Call(given))], [ONE, Result(A.id), Refusal(message)]) == [expected]


@pytest.mark.parametrize("message", REPEATED_ID)
@pytest.mark.parametrize(("given", "blame"), [(A.id, "stack"), (B.id, "harness")])
def test_a_repeated_id_is_the_fault_of_whoever_made_it(reasons, api, message, given, blame):
    start = [ONE, Result(A.id)]
    refused = [*start, calling(B._replace(id=A.id)), Result(A.id), Refusal(message)]
    assert reasons(api, [*start, calling(B._replace(id=given))], refused) == [("call_id_reused", blame)]


def test_a_mangled_name_is_refused_when_it_comes_back(reasons, api):
    history = [calling(A._replace(name="read<|channel|>commentary")), Result(A.id)]
    refusal = Refusal("Invalid 'messages[1].tool_calls[0].function.name': string does not match pattern.")
    assert reasons(api, [*history, refusal]) == [("tool_name_mangled", "stack")]


@pytest.mark.parametrize(
    ("message", "is_namespace"),
    [
        ("tools[1].type: unknown variant `namespace`, expected one of `function`, `web_search`", True),
        ("Unsupported tool type: namespace", True),
        ("'type' of tool must be 'function'", True),
        ("Unsupported tool type: web_search", False),
        ("tools[0].type: unknown variant `web_search`, expected one of `function`, `namespace`", False),
    ],
)
def test_a_namespace_is_refused(diagnose, message, is_namespace):
    disk = {
        "type": "namespace",
        "name": "disk",
        "tools": [{"type": "function", "name": "read", "parameters": SCHEMA}],
    }
    [found] = diagnose("responses", [Refusal(message)], tools=[{"type": "web_search"}, disk])
    assert ((found["reason"], found["where"]) == ("namespace_tools_unsupported", "tools[1]")) is is_namespace


def test_a_reply_in_prose_at_the_end_lacks_no_result(diagnose):
    [found] = diagnose(
        "chat", [Said(text="Well,"), Refusal("Expected last role User or Tool but got assistant")]
    )
    assert found["reason"] != "tool_result_missing"
