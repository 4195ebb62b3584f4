"""A channel's turn whose instructions the template left out, and healthy turns that look like one."""

import pytest

from tests.support.channels import function, rewritten
from tests.support.replies import answering, asking, exchange, user
from turntap.classify.prompt.lost import find_lost
from turntap.classify.prompt.rendered import RenderedPrompt
from turntap.classify.prompt_answer import PromptAnswer
from turntap.classify.stack_info import StackInfo
from turntap.classify.token_estimate import estimate_messages
from turntap.classify.turn.classifier import classify_exchange
from turntap.stacks.registry import STACK_RULES
from turntap.wire.apis import read_request
from turntap.wire.types import Api

OLLAMA, DROPPING = StackInfo(name="ollama"), StackInfo(name="ollama", drops_system=True)
PARAMETERS = {
    "type": "object",
    "properties": {"path": {"type": "string", "description": "Which file to use"}},
}
TOOLS = [function(name, PARAMETERS) for name in ("read_file", "write_file", "list_files", "delete_file")]
QUESTION = user("What is in my notes?")
BODY = asking(QUESTION, tools=TOOLS)
CALL = '<tool_call>{"name": "read_file", "arguments": {"path": "notes"}}</tool_call>'


def dropped(count, stack=OLLAMA, *, body=BODY, text="I cannot tell.", channel="text", render=None, **options):
    """Return the turn's `tools_dropped`. A `count` of None is that of the whole request."""
    sent_body = rewritten(body, channel, **options).body
    turn = exchange(body, sent_body=sent_body, channel=channel)
    sent, prompt = read_request(Api.CHAT, sent_body or turn.request_body), None
    reply = answering(text, tokens=(count or estimate_messages(sent.messages), 23))
    if render:
        rendered = RenderedPrompt(text="\n".join(each.text for each in sent.messages if each.role in render))
        prompt = PromptAnswer(
            rendered=rendered, lost=find_lost(sent, rendered), upstream="", model="m", asked=0
        )
    turn = exchange(body, reply, sent_body=sent_body, channel=channel)
    findings = classify_exchange(turn, STACK_RULES, stack, prompt).verdict.findings
    return next((finding for finding in findings if finding.code == "tools_dropped"), None)


@pytest.mark.parametrize("stack", [OLLAMA, StackInfo()])
@pytest.mark.parametrize("channel", ["text", "constrained"])
def test_a_count_that_fits_only_the_conversation_is_a_guess(channel, stack):
    finding = dropped(6, stack, channel=channel)
    assert (finding.guess, finding.where) == (True, "messages[0]")
    assert dropped(None, stack, channel=channel) is None


def test_the_look_up_is_proof_unless_the_instructions_were_moved():
    assert dropped(None, DROPPING).guess is False
    assert dropped(None, DROPPING, system_in_user=True) is None


def test_a_call_of_a_tool_that_only_the_instructions_name_shows_that_they_arrived():
    assert dropped(6, text=CALL) is None
    assert dropped(9, text=CALL, body=asking(user("Use read_file on my notes."), tools=TOOLS))


def test_a_count_of_only_the_uncached_tokens_is_left_alone():
    earlier = [
        user("Tell me about the history of Oslo. " * 10),
        {"role": "assistant", "content": "It is old."},
    ]
    assert dropped(12, body=asking(*earlier, QUESTION, tools=TOOLS)) is None


@pytest.mark.parametrize("fields", [{"tools": ()}, {"tools": TOOLS, "tool_choice": "none"}])
def test_no_tools_are_dropped_where_none_may_be_called(fields):
    body = asking({"role": "system", "content": "Be brief. " * 80}, QUESTION, **fields)
    assert dropped(6, DROPPING, body=body) is None


def test_a_stored_prompt_decides():
    assert dropped(None, render=["user"]).guess is False
    assert dropped(6, render=["system", "user"]) is None
