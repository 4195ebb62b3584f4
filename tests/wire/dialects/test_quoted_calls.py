"""A call that an answer only quotes, and a call that is left in the text."""

import pytest

from turntap.wire.dialects.quoting import is_only_quoted
from turntap.wire.dialects.reader import read_text_calls
from turntap.wire.types import Message, ToolCall

JSON = '{"name": "shell", "arguments": {"cmd": "rm a"}}'
TAGGED, FENCED = f"<tool_call>{JSON}</tool_call>", f"```json\n{JSON}\n```"
NATIVE = [Message("assistant", calls=[ToolCall("shell", {})]), Message("tool", "ok")]


@pytest.mark.parametrize(
    ("text", "is_quoted"),
    [
        (f"Here is the fixture:\n\n{FENCED}", True),
        (f"{FENCED}\nThat is what the parser must read.", True),
        (f"The fixture:\n```xml\n{TAGGED}\n```", True),
        (f"The log shows {TAGGED} on its third line.", True),
        (f"The request was {JSON}.", True),
        (f"{JSON} is what the parser must read.", True),
        (f"For example:\n\n> {TAGGED}\n\nThat is all.", True),
        (f"I will remove it like this:\n{TAGGED}", False),
        (f"I will read example.py:\n{TAGGED}", False),
        (FENCED, False),
        (f"<think>Remove it.</think>{FENCED}", False),
        (f"I will remove it.\n{TAGGED}", False),
        (f"Let me run {TAGGED}", False),
        (f"Now. {TAGGED} I will wait.", False),
        (f"I will remove it.\n```tool_call\n{JSON}\n```", False),
        (f"The fixture:\n{FENCED}\nNow I run it.\n{TAGGED}", False),
    ],
)
def test_a_call_is_quoted_by_its_place_and_the_model_s_habit(text, is_quoted):
    found = read_text_calls(text, {"shell": {}}, ended=True)
    assert found.calls
    assert is_only_quoted(found, NATIVE) is is_quoted
    assert is_only_quoted(found, [Message("user", "What does a tool call look like?")]) is is_quoted
    for order in ("Remove a.", "Fix the format of the call in a.py.", "[ERROR] A tool call looks like <x>."):
        assert not is_only_quoted(found, [Message("user", order)])


def test_a_call_that_the_reply_names_an_example_is_quoted_whatever_came_before():
    found = read_text_calls(f"It looks like this:\n{TAGGED}", {"shell": {}}, ended=True)
    assert is_only_quoted(found, NATIVE)
    assert is_only_quoted(found, [Message("user", "Remove a.")])
