"""A translated request asks for thinking in its stack's own way, and only of a model that can think."""

import json

import pytest

from tests.support.plans import parsed
from tests.support.refusals import CHAT, MESSAGES, OLLAMA, RESPONSES, with_schema
from tests.support.replies import user
from turntap.channels.draft import RewriteOptions
from turntap.channels.registry import TextChannel
from turntap.channels.rewriting import rewrite_request
from turntap.classify.stack_info import StackInfo

THINKS, CANNOT, UNTOLD = (
    StackInfo(name="ollama", version="0.24.0", can_think=each) for each in (True, False, None)
)
HIGH = {"output_config": {"effort": "high"}, "thinking": {"type": "adaptive"}}
OFF = HIGH | {"thinking": {"type": "disabled"}}


def rewritten(path, fields, stack):
    request = parsed(path, with_schema(path, {}) | fields)
    sent = rewrite_request(request, TextChannel(), RewriteOptions(stack=stack))
    return json.loads(sent.body), sent.lost


@pytest.mark.parametrize(
    ("path", "fields", "stack", "effort", "lost"),
    [
        (MESSAGES, HIGH, THINKS, "high", ()),
        (MESSAGES, HIGH, CANNOT, None, ("reasoning_effort",)),
        (MESSAGES, HIGH, UNTOLD, None, ("reasoning_effort",)),
        (MESSAGES, OFF, THINKS, "none", ()),
        (MESSAGES, OFF, CANNOT, None, ()),
        (MESSAGES, {"top_k": 5}, THINKS, None, ("top_k",)),
        (RESPONSES, {"reasoning": {"effort": "xhigh"}}, THINKS, "high", ()),
        (RESPONSES, {"reasoning": {"effort": "minimal"}}, THINKS, "low", ()),
        (RESPONSES, {"reasoning": {"effort": "medium"}}, CANNOT, None, ("reasoning_effort",)),
        (CHAT, {"reasoning_effort": "low"}, THINKS, "low", ()),
        (CHAT, {"reasoning_effort": "low"}, CANNOT, None, ("reasoning_effort",)),
        (OLLAMA, {"think": True}, CANNOT, None, ("think",)),
    ],
)
def test_ollama_is_asked_for_thinking_by_effort_alone(path, fields, stack, effort, lost):
    body, listed = rewritten(path, fields, stack)
    assert (body.get("reasoning_effort"), listed) == (effort, lost)
    assert body.keys().isdisjoint({"chat_template_kwargs", "top_k", "think"})


@pytest.mark.parametrize(
    ("stack", "effort"), [(StackInfo(name="vllm"), "high"), (StackInfo(), None), (None, None)]
)
def test_the_default_effort_goes_only_to_a_known_stack(stack, effort):
    body, lost = rewritten(MESSAGES, HIGH, stack)
    assert (body.get("reasoning_effort"), body["chat_template_kwargs"], lost) == (
        effort,
        {"enable_thinking": True},
        (),
    )


@pytest.mark.parametrize(
    ("stack", "field"),
    [
        (THINKS, "reasoning"),
        (StackInfo(name="ollama", version="0.0.0"), "reasoning"),
        (StackInfo(name="vllm", version="0.17.0"), "reasoning"),
        (StackInfo(name="vllm", version="0.9.0"), "reasoning_content"),
        (StackInfo(name="llama.cpp", version="b9222"), "reasoning_content"),
    ],
)
def test_earlier_thinking_goes_in_the_field_that_the_stack_reads(stack, field):
    reply = {
        "role": "assistant",
        "content": [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": "A"}],
    }
    body, _ = rewritten(MESSAGES, {"messages": [user("Q"), reply, user("Q")]}, stack)
    assert body["messages"][2] == {"role": "assistant", "content": "A", field: "Hm."}
