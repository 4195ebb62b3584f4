"""What one exchange shows of a cut prompt. A question mark after a reason means that it is a guess."""

import json
from dataclasses import replace

import pytest

from tests.support.replies import WEATHER, answering, asking, exchange, user
from turntap.classify.stack_info import StackInfo
from turntap.classify.turn.classifier import classify_exchange
from turntap.stacks.registry import STACK_RULES

CUT, GUESS = "context_cut_silently", "context_cut_silently?"
OLLAMA = StackInfo(name="ollama")
SMALL = replace(OLLAMA, context_size=2048)
ROWS = json.dumps([{"id": n, "sku": f"S-{n}"} for n in range(400)], separators=(",", ":"))  # one word
TOOLS = [
    {"type": "function", "function": WEATHER["function"] | {"name": f"t{n}", "description": "word " * 100}}
    for n in range(30)
]


def words(count, role="user"):
    return {"role": role, "content": "word " * count}


def verdict(request, reply, stack, **fields):
    return classify_exchange(exchange(request, reply, **fields), STACK_RULES, stack).verdict


def found(request, count, stack=SMALL, **fields):
    findings = verdict(request, answering("Yes.", tokens=(count, 2)), stack, **fields).findings
    return " ".join((each.reason or each.code) + "?" * each.guess for each in findings)


@pytest.mark.parametrize("stack", [SMALL, StackInfo(context_size=2048), replace(SMALL, name="sglang")])
def test_tools_and_json_are_counted(stack):
    assert found(asking(tools=TOOLS), 2048, stack) == found(asking(user(ROWS)), 2047, stack) == CUT


def test_a_window_shows_without_a_look_up():
    assert found(asking(tools=TOOLS), 2048, OLLAMA) == found(asking(tools=TOOLS), 2048, None) == GUESS
    assert found(asking(tools=TOOLS), 4100, OLLAMA) == ""


def test_a_count_that_equals_the_context_is_a_guess_until_the_floor_passes_it():
    assert found(asking(words(1800)), 2048) == GUESS
    assert found(asking(words(1800)), 2040) == ""
    assert found(asking(words(2500)), 2048) == CUT


def test_a_server_may_keep_half_of_its_context():
    assert found(asking(words(4000)), 1502, replace(OLLAMA, context_size=3000)) == CUT


def test_a_count_above_the_context_shows_that_the_look_up_is_stale():
    assert found(asking(words(5000)), 5200) == ""


def test_a_request_s_num_ctx_counts_only_where_it_is_read():
    request = asking(words(3000), options={"num_ctx": 1024}, stream=False)
    reply = {"message": {"content": "Yes."}, "done": True, "prompt_eval_count": 1024, "eval_count": 2}
    large = replace(OLLAMA, context_size=32768)
    native = verdict(request, reply, large, path="/api/chat")
    assert (native.stack.context_size, [each.guess for each in native.findings]) == (1024, [False])
    chat = verdict(request, answering("Yes.", tokens=(2048, 2)), SMALL)
    assert chat.stack.context_size == 2048
    assert "num_ctx of 1,024 has no effect" in chat.findings[0].evidence


def test_what_a_channel_sent_is_checked():
    sent = json.dumps(asking(words(3000, "system"), user("So?"), tools=())).encode()
    assert found(asking(user("So?")), 2048, sent_body=sent, channel="text") == CUT


def test_a_cut_that_the_request_asks_for_is_not_silent():
    reply = answering("Yes.", tokens=(1024, 2))
    [finding] = verdict(asking(words(3000), truncate_prompt_tokens=1024), reply, None).findings
    assert (finding.code, finding.reason, finding.blame) == ("prompt_truncated", None, "harness")


@pytest.mark.parametrize("stack", [None, OLLAMA, replace(OLLAMA, context_size=32768)])
def test_a_count_without_the_cached_tokens_is_no_cut(stack):
    history = [words(4000, "system"), user("Hello"), words(5, "assistant")]
    assert found(asking(*history, words(1200)), 1230, stack) == ""
    assert found(asking(history[0], words(1200)), 1230, stack) == ""


@pytest.mark.parametrize(
    "text",
    ["a" + " " * 30_000 + "b", "=" * 30_000, "<|start_of_role|>" * 250],
    ids=["spaces", "rule", "special"],
)
def test_long_text_of_few_tokens_is_no_cut(text):
    assert found(asking(user(text), tools=()), 300) == ""


def test_a_gateway_s_count_by_characters_is_no_cut():
    assert found(asking(user(ROWS), tools=()), len(ROWS) // 4, None) == ""


def test_tools_that_a_stack_leaves_out_are_no_cut():
    assert found(asking(tools=TOOLS), 30, replace(SMALL, takes_tools=False)) == "tools_dropped"
    assert found(asking(tools=TOOLS, tool_choice="none"), 30) == ""
    assert found(asking(tools=[each | {"defer_loading": True} for each in TOOLS]), 1900) == ""


@pytest.mark.parametrize(
    "message", ["no user query found in messages", "Messages must contain at least one user message"]
)
def test_a_server_misses_the_user_s_message_that_it_cut(message):
    error, result = {"error": {"message": message}}, words(3000, "tool")
    cut = verdict(asking(words(5, "system"), user("Read it."), result), error, SMALL, status=500)
    assert (cut.cause, cut.reason, cut.blame) == ("context_overflow", "context_cut_user_message", "stack")
    assert (cut.where, cut.guess) == ("messages[1]", False)
    assert verdict(asking(words(5, "system"), result), error, SMALL, status=500).cause != "context_overflow"
