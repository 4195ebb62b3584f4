"""The scripted stack is a fair judge: its model gets on only with what the request really holds."""

import json

import pytest

from tests.agents.faults import Fault, Scenario
from tests.agents.model import TASK
from tests.agents.prompt import CHAT, read_prompt
from tests.agents.stack import ScriptedStack, StackError

SCHEMA = {"type": "object", "properties": {"command": {"type": "string"}}}
BASH = {"type": "function", "function": {"name": "bash", "parameters": SCHEMA}}
LISTED = f"bash: Runs a command. {json.dumps(SCHEMA)}\n"
EXAMPLE = '{"name": "tool", "arguments": {"key": "value"}}'
ASKED = ("user", TASK)


def reply(*messages, tools=(BASH,), fault=None):
    body = {"messages": [{"role": role, "content": text} for role, text in messages], "tools": tools}
    return ScriptedStack(Scenario((fault,) if fault else ())).generate(read_prompt(CHAT, body))[0]


def test_the_model_edits_only_what_a_result_shows_to_fail():
    assert "sed" not in reply(ASKED, ("tool", "")).calls[0].arguments
    edit = reply(ASKED, ("tool", "1 of 7 failed (power:20)")).calls[0].arguments
    assert ("def power" in edit, "def add" in edit) == (True, False)


def test_the_model_needs_the_task_and_a_tool():
    assert reply(ASKED).calls
    for output in (
        reply(("user", "Hello.")),
        reply(ASKED, fault=Fault.TOOLS_DROPPED),
        reply(("system", f"Use bash to run a command.\n{EXAMPLE}"), ASKED, tools=()),
        reply(("system", LISTED), ASKED, tools=()),
    ):
        assert (output.calls, "bash" in output.text) == ([], False)


def test_the_model_writes_a_call_as_the_prompt_shows_and_a_built_in_parser_takes_its_tag():
    def written(tag, fault=None):
        return reply(("system", f"{LISTED}<{tag}>{EXAMPLE}</{tag}>"), ASKED, tools=(), fault=fault).text

    assert written("tool_call").startswith('<tool_call>{"name": "bash"')
    assert written("tool_call", Fault.CALL_SWALLOWED) == ""
    assert written("call", Fault.CALL_SWALLOWED).startswith('<call>{"name": "bash"')


def test_an_example_may_have_placeholders_and_its_tags_on_lines_of_their_own():
    example = '<call>\n{"name": <name>, "arguments": <object>}\n</call>\nBe brief.'
    text = reply(("system", LISTED + example), ASKED, tools=()).text
    assert (text[:22], text[-9:]) == ('<call>\n{"name": "bash"', "}\n</call>")


@pytest.mark.parametrize(
    ("fault", "role"),
    [(Fault.LATE_SYSTEM, "system"), (Fault.DEVELOPER_ROLE, "developer"), (Fault.ROLE_ORDER, "user")],
)
def test_a_template_refuses_only_what_breaks_its_rule(fault, role):
    assert reply(("system", "Be brief."), ASKED, fault=fault).calls
    with pytest.raises(StackError, match="Jinja Exception"):
        reply(ASKED, (role, "Be brief."), fault=fault)
