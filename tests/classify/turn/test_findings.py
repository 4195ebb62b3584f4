"""The findings that one exchange shows. A question mark after a code means that it is a guess."""

import pytest

from tests.support.replies import (
    TAGGED_CALL,
    WEATHER,
    answering,
    asking,
    chunk,
    exchange,
    named_sse,
    sse,
    tool_call,
    user,
)
from turntap.classify.stack_info import StackInfo
from turntap.classify.turn.classifier import classify_exchange
from turntap.stacks.registry import STACK_RULES

VLLM, OLLAMA = StackInfo(name="vllm"), StackInfo(name="ollama")
NO_TEMPLATE = StackInfo(name="vllm", takes_tools=False)
SORRY = answering("I cannot.", tokens=(37, 4))
LONG = user("word " * 5000)


def found(request, reply, stack=None, **fields):
    findings = classify_exchange(exchange(request, reply, **fields), STACK_RULES, stack).verdict.findings
    return " ".join(finding.code + "?" * finding.guess for finding in findings)


def test_the_look_up_shows_dropped_tools():
    assert found(asking(), answering("I cannot."), NO_TEMPLATE) == "tools_dropped"
    assert found(asking(user("Use get_weather.")), answering(TAGGED_CALL), NO_TEMPLATE) == "tools_dropped"
    assert found(asking(), answering(TAGGED_CALL), NO_TEMPLATE) == ""
    assert found(asking(), answering(None, tool_call()), NO_TEMPLATE) == ""
    assert found(asking(), SORRY, NO_TEMPLATE, channel="hint") == ""
    assert found(asking(tool_choice="none"), SORRY, NO_TEMPLATE) == ""
    assert found(asking(tools=()), SORRY, NO_TEMPLATE) == ""


def test_a_low_token_count_suggests_dropped_tools():
    assert found(asking(), SORRY, VLLM) == "tools_dropped?"
    assert found(asking(), SORRY, StackInfo(name="vllm", takes_tools=True)) == ""
    assert found(asking(), SORRY) == ""
    assert found(asking(tools=[WEATHER] * 10), SORRY) == "tools_dropped?"
    assert found(asking(tools=[{**WEATHER, "defer_loading": True}] * 10), SORRY, VLLM) == ""
    for tokens in ((0, 0), (10, 5), (37, 0), (70, 4)):
        assert found(asking(), answering("I cannot.", tokens=tokens), VLLM) == ""


def test_a_low_token_count_suggests_a_cut_prompt():
    def cut_to(tokens, stack=None, request=None):
        return found(request or asking(LONG), answering("Yes.", tokens=(tokens, 2)), stack)

    assert cut_to(2048) == cut_to(512, OLLAMA) == "prompt_truncated?"
    assert cut_to(4500) == cut_to(512) == cut_to(12, OLLAMA) == cut_to(0, OLLAMA) == ""
    assert cut_to(100, OLLAMA, asking(LONG, user("So?"))) == "prompt_truncated?"
    thought = {"role": "assistant", "content": f"<think>{LONG['content']}</think>Yes."}
    assert cut_to(150, OLLAMA, asking(user("Hm?"), thought, user("So?"))) == ""
    usage = {"prompt_tokens": 1200, "completion_tokens": 2, "prompt_tokens_details": {"cached_tokens": 5000}}
    assert found(asking(LONG), answering("Yes.", usage=usage), VLLM) == ""


FORCED = {"type": "function", "function": {"name": "get_time"}}


@pytest.mark.parametrize(
    ("fields", "reply", "codes"),
    [
        ({}, answering("", tokens=(150, 30)), "output_swallowed"),
        ({}, answering("", tokens=(150, 1)), ""),
        ({}, answering("", tokens=(150, 30), reasoning="Let me think about that one."), ""),
        ({}, answering(' "arguments": {"city": "Paris"}}'), "output_swallowed"),
        ({"max_tokens": 9}, answering("It is", finish="length"), "cut_by_max_tokens"),
        ({"max_tokens": 9}, answering(None, tool_call(), tokens=(150, 9)), ""),
        (
            {"max_tokens": 9},
            answering(None, tool_call("{"), tokens=(150, 9)),
            "cut_by_max_tokens finish_reason_wrong",
        ),
        ({}, answering(None, reasoning=TAGGED_CALL), "call_in_reasoning"),
        ({}, answering("Sunny.", reasoning=TAGGED_CALL), ""),
        ({"tool_choice": "none"}, answering(None, tool_call()), "tool_choice_ignored"),
        ({"tool_choice": "none"}, answering(TAGGED_CALL), ""),
        ({"tool_choice": "required"}, answering("Sunny."), "tool_choice_ignored"),
        ({"tool_choice": FORCED}, answering(None, tool_call()), "tool_choice_ignored"),
        ({"tool_choice": "required"}, answering(None, tool_call(), finish="stop"), ""),
        ({}, answering(None, tool_call(), finish="stop"), "finish_reason_wrong"),
        ({}, answering("Sunny.", finish="tool_calls"), "finish_reason_wrong"),
        ({}, answering("</tool_call>", tool_call()), "marker_leaked"),
        ({}, answering("They write `</tool_call>` last."), ""),
    ],
)
def test_findings_in_the_output(fields, reply, codes):
    assert found(asking(**fields), reply) == codes


def test_a_third_call_after_two_equal_results_is_a_loop():
    def after(*results, arguments='{"city":"Paris"}'):
        call = {"role": "assistant", "tool_calls": [tool_call()]}
        history = [message for result in results for message in (call, {"role": "tool", "content": result})]
        return found(asking(user("Weather?"), *history), answering(None, tool_call(arguments)))

    assert after("x", "x") == after("y", "x", "x") == "loop"
    assert after("x") == after("x", "y") == after("x", "x", arguments='{"city":"Rome"}') == ""
    in_text = [{"role": "assistant", "content": TAGGED_CALL}, user("Sunny")] * 2
    assert found(asking(user("Weather?"), *in_text, tools=()), answering(TAGGED_CALL)) == "loop"


def test_round_counts_from_an_unknown_server_are_made_up():
    request, reply = asking(tools=[WEATHER] * 10), answering("I cannot.", tokens=(40, 5))
    assert (found(request, reply), found(request, reply, VLLM)) == ("", "tools_dropped?")


def test_a_marker_named_in_a_sentence_has_not_leaked():
    assert found(asking(), answering("Qwen uses the <tool_call> tag for that.")) == ""


THOUGHT = "The user wants the weather in Oslo, and I have a tool that needs only the name of the city. " * 3


@pytest.mark.parametrize(
    ("thought", "tokens", "finish", "codes"),
    [
        (THOUGHT, 200, "stop", "output_swallowed?"),
        (THOUGHT, 75, "stop", ""),
        (THOUGHT, 200, "length", "cut_by_max_tokens"),
        ("3.14159 26535 89793 " * 10, 205, "stop", ""),
        ("用户想知道奥斯陆的天气。" * 10, 300, "stop", ""),
        ("aGVsbG8gd29ybGQhIQ" * 10, 140, "stop", ""),
    ],
    ids=["swallowed", "prose", "cut", "digits", "chinese", "base64"],
)
def test_thinking_explains_only_as_many_tokens_as_it_can_hold(thought, tokens, finish, codes):
    in_field = answering("", reasoning=thought, tokens=(150, tokens), finish=finish)
    in_text = answering(f"<think>{thought}</think>", tokens=(150, tokens), finish=finish)
    assert found(asking(), in_field) == found(asking(), in_text) == codes


def test_thinking_tokens_that_messages_counts_are_not_swallowed():
    def reply(**usage):
        content = [{"type": "thinking", "thinking": "A summary."}]
        return {
            "type": "message",
            "content": content,
            "stop_reason": "end_turn",
            "usage": {"output_tokens": 500, **usage},
        }

    assert found(asking(), reply(), path="/v1/messages") == "output_swallowed"
    assert found(asking(), reply(output_tokens_details={"thinking_tokens": 498}), path="/v1/messages") == ""


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("text", "tokens", "codes"),
    [
        ("", 12, "cut_by_max_tokens finish_reason_wrong"),
        ("", 11, "output_swallowed"),
        ("Let me look.", 12, "cut_by_max_tokens? finish_reason_wrong?"),
        ("Let me look.", 11, ""),
    ],
)
def test_a_completed_response_that_used_its_whole_limit_was_cut(text, tokens, codes, stream):
    request = {"input": "Weather?", "tools": [WEATHER], "max_output_tokens": 12}
    reply = {"status": "completed", "output": [{"content": text}], "usage": {"output_tokens": tokens}}
    body = named_sse({"type": "response.completed", "response": reply}) if stream else reply
    assert found(request, body, path="/v1/responses") == codes


@pytest.mark.parametrize(
    ("stack", "limits", "finish", "output", "expected"),
    [
        (OLLAMA, {"max_completion_tokens": 3}, "stop", 21, {"max_tokens_ignored": "stack"}),
        (OLLAMA, {"max_completion_tokens": 50}, "stop", 21, {}),
        (OLLAMA, {"max_completion_tokens": 50}, "length", None, {"cut_by_max_tokens": "stack"}),
        (OLLAMA, {"max_completion_tokens": 50}, "length", 50, {"cut_by_max_tokens": "harness"}),
        (
            OLLAMA,
            {"max_completion_tokens": 90, "max_tokens": 50},
            "length",
            50,
            {"cut_by_max_tokens": "harness"},
        ),
        (VLLM, {"max_completion_tokens": 50}, "length", None, {"cut_by_max_tokens": "harness"}),
        (VLLM, {"max_tokens": 50}, "length", 53, {"cut_by_max_tokens": "harness"}),
        (None, {"max_tokens": 50}, "length", 900, {"cut_by_max_tokens": "stack"}),
        (None, {"max_tokens": 1}, "stop", 21, {}),
    ],
)
def test_a_limit_that_the_server_ignores_is_not_the_harness_s_fault(stack, limits, finish, output, expected):
    reply = answering("It is", finish=finish, tokens=output and (150, output))
    verdict = classify_exchange(exchange(asking(**limits), reply), STACK_RULES, stack).verdict
    assert {finding.code: finding.blame for finding in verdict.findings} == expected


@pytest.mark.parametrize(
    ("finish", "expected"),
    [
        ("repetition", ("no_call", "model", ["output_repeats"])),
        ("server_interrupted", ("server_error", "stack", [])),
        ("stop", ("no_call", None, [])),
    ],
)
def test_the_finish_reason_says_who_ended_a_half_reply(finish, expected):
    for reply in (answering("It is is is", finish=finish), sse(chunk(content="It is is is"), chunk(finish))):
        verdict = classify_exchange(exchange(reply=reply), STACK_RULES).verdict
        assert (verdict.outcome, verdict.blame, [finding.code for finding in verdict.findings]) == expected


@pytest.mark.parametrize(("limit", "expected"), [(1, "cut_by_max_tokens? finish_reason_wrong?"), (50, "")])
def test_one_token_on_responses_is_the_model_s_end_token_only_if_it_had_room(limit, expected):
    request = {"model": "m", "input": "Hello.", "max_output_tokens": limit}
    reply = {"status": "completed", "output": [], "usage": {"input_tokens": 9, "output_tokens": 1}}
    assert found(request, reply, OLLAMA, path="/v1/responses") == expected


@pytest.mark.parametrize(
    ("fields", "fired", "tokens", "expected"),
    [
        ({}, None, 1, ("no_output", "model")),
        ({"stop": ["<|im_end|>"], "max_tokens": 2}, None, 1, ("no_output", "model")),
        ({"max_tokens": 1}, None, 1, ("no_output", "unknown")),
        ({"stop": ["\n"]}, None, 1, ("no_output", "unknown")),
        ({"stop": ["\n"]}, "\n", 1, ("no_output", "harness")),
        ({"stop": ["<function_calls>\n<invoke"]}, None, 7, ("no_output", "unknown")),
        ({}, None, 7, ("output_swallowed", "stack")),
        ({"stop": ["</function"]}, None, 25, ("output_swallowed", "stack")),
    ],
)
def test_an_empty_reply_is_nobody_s_fault_if_the_request_may_have_ended_it(fields, fired, tokens, expected):
    reply = answering("", tokens=(200, tokens))
    reply["choices"][0]["stop_reason"] = fired
    verdict = classify_exchange(exchange(asking(**fields), reply), STACK_RULES).verdict
    assert (verdict.cause, verdict.blame) == expected
    assert ("stop sequence" in verdict.evidence) == (
        "stop" in fields and expected[1] not in ("model", "stack")
    )


@pytest.mark.parametrize(("body", "expected"), [({}, (None, None)), (asking(tools=()), (False, "stack"))])
def test_a_call_is_not_checked_against_a_stand_in_for_the_request(body, expected):
    verdict = classify_exchange(exchange(body, answering(None, tool_call())), STACK_RULES).verdict
    assert (verdict.valid, verdict.blame) == expected
