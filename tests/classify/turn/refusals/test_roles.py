"""A refused role or order is named only where the history has it."""

import json

import pytest

from tests.support.refusals import CHAT, MESSAGES, OLLAMA, RESPONSES, refused, with_roles

ORDER, TRAILING, DEVELOPER = "role_order_refused", "trailing_assistant_message", "developer_role_refused"
ALTERNATE = "Conversation roles must alternate user/assistant/user/assistant/..."
MISTRAL = (
    "After the optional system message, conversation roles must alternate user and assistant roles except for "
    "tool calls and results."
)
SYSTEM_FIRST = (
    "\n------------\nWhile executing CallExpression at line 85, column 32 in source:\n...content %}↵ "
    "{{- raise_exception('System message must be at the beginnin...\n ^\nError: Jinja Exception: System message "
    "must be at the beginning."
)
LAST_ROLE = "Expected last role User or Tool (or Assistant with prefix True) for serving but got "


def literal_error(role):
    error = {"type": "literal_error", "loc": ("body", "messages", 1, "role"), "input": role}
    return f"1 validation error: {error | {'msg': 'Input should be user or assistant'}}"


@pytest.mark.parametrize("path", [CHAT, MESSAGES, RESPONSES, OLLAMA])
@pytest.mark.parametrize(
    ("message", "letters", "reason", "index", "healthy"),
    [
        (SYSTEM_FIRST, "sus", ORDER, 2, "su"),
        (SYSTEM_FIRST, "ssu", ORDER, 1, "su"),
        (SYSTEM_FIRST, "sdu", DEVELOPER, 1, "du"),
        ("Only one system prompt is allowed, at the top", "suasu", ORDER, 3, "suau"),
        ("Multiple system messages are not supported", "ssu", ORDER, 1, "u"),
        ("Expected role assistant after tool, got user", "ucu", ORDER, 3, "ucau"),
        ("Two user messages without an assistant reply between", "uu", ORDER, 1, "uau"),
        ("Conversation roles must be user or assistant", "uc", ORDER, 2, "uau"),
        ("Cannot continue an assistant message", "ua", TRAILING, 1, "uau"),
        ("System role not supported", "su", ORDER, 0, "u"),
        (ALTERNATE, "suu", ORDER, 2, "suau"),
        (ALTERNATE, "sau", ORDER, 1, "su"),
        (ALTERNATE, "uc", ORDER, 2, "uau"),
        (f"{ALTERNATE} at row 9, column 7:\n{{% if content %}}", "uu", ORDER, 1, "u"),
        (MISTRAL, "sucu", ORDER, 4, "succ"),
        ("m does not support successive user or assistant messages", "uauu", ORDER, 3, "uau"),
        ("Unexpected role 'user' after role 'tool'", "ucu", ORDER, 3, "ucau"),
        ("Unexpected role 'system' after role 'assistant'", "uasu", ORDER, 2, "usau"),
        ("Conversation must start with a user or system message, got assistant.", "au", ORDER, 0, "su"),
        ("Only user and assistant roles are supported, got tool.", "uc", ORDER, 2, "uau"),
        ("No user query found in messages.", "sc", ORDER, 2, "suc"),
        ("Invalid message order", "uu", ORDER, 1, "uc"),
        ("Unexpected message role.", "ur", ORDER, 1, "suc"),
        (literal_error("system"), "us", ORDER, 1, "ua"),
        (LAST_ROLE + "system", "us", ORDER, 1, "su"),
        (LAST_ROLE + "assistant", "uca", TRAILING, 3, "uc"),
        ("Assistant response prefill is incompatible with enable_thinking.", "ua", TRAILING, 1, "uau"),
        ("Cannot have 2 or more assistant messages at the end of the list.", "uaa", TRAILING, 2, "uau"),
        (
            "Cannot set `add_generation_prompt` when the last message is from the assistant",
            "ua",
            TRAILING,
            1,
            "u",
        ),
        ("The conversation must end with a user turn", "ua", TRAILING, 1, "u"),
        ("Unexpected message role.", "du", DEVELOPER, 0, "su"),
        ("Unknown role: developer", "du", DEVELOPER, 0, "su"),
        (
            "messages[0].role: unknown variant `developer`, expected one of `system`, `user`",
            "du",
            DEVELOPER,
            0,
            "su",
        ),
        ("developer is not one of ['system', 'assistant', 'user', 'tool']", "du", DEVELOPER, 0, "su"),
        ("Only user, assistant and system roles are supported!", "sud", DEVELOPER, 2, "su"),
        (literal_error("developer"), "sdu", DEVELOPER, 1, "su"),
    ],
)
def test_the_message_is_found(path, message, letters, reason, index, healthy):
    verdict = refused(path, with_roles(path, letters), message)
    field = "input" if path == RESPONSES else "messages"
    assert (verdict.reason, verdict.where) == (reason, f"{field}[{index}]")
    assert verdict.where in verdict.evidence
    assert refused(path, with_roles(path, healthy), message).reason not in (ORDER, TRAILING, DEVELOPER)


@pytest.mark.parametrize(
    "message",
    [
        "Bad request",
        "unexpected end of input in user message",
        "temperature must be non-negative",
        "Assistant message must have either content or tool_calls, but not none.",
        "Role 'ipython' is not allowed here; see the developer guide",
        "2 validation errors: {'loc': ('body', 'messages', 0, 'role'), 'msg': \"Input should be 'user'\", 'input': "
        "'developer'} {'loc': ('body', 'messages', 0, 'content'), 'msg': 'Input should be a valid string'}",
    ],
)
def test_an_odd_history_is_not_blamed_for_a_message_about_something_else(message):
    assert refused(CHAT, with_roles(CHAT, "duusa"), message).reason is None


def test_words_that_name_no_rule_give_a_guess():
    assert refused(CHAT, with_roles(CHAT, "uu"), "Invalid message order").guess
    assert not refused(CHAT, with_roles(CHAT, "uu"), ALTERNATE).guess


def test_the_harness_s_request_has_no_place_for_what_a_channel_sent():
    sent = b'{"messages": [{"role": "system", "content": "Tools"}, {"role": "user", "content": "Hi"}]}'
    verdict = refused(
        CHAT, with_roles(CHAT, "u"), "System role not supported", channel="text", sent_body=sent
    )
    assert (verdict.reason, verdict.where) == (ORDER, None)
    assert "as turntap rewrote it: messages[0] is a system message" in verdict.evidence


def test_a_fault_that_a_channel_passed_on_has_its_place_in_the_harness_s_request():
    sent = json.dumps(with_roles(CHAT, "suu")).encode()
    verdict = refused(CHAT, with_roles(CHAT, "uu"), ALTERNATE, channel="hint", sent_body=sent)
    assert (verdict.reason, verdict.where) == (ORDER, "messages[1]")
