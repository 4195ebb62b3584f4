"""A prompt cache that breaks on most turns is diagnosed, on each API, and its look-alikes are left alone."""

import json
from dataclasses import dataclass, replace

import pytest

from tests.support.labelled import diagnose_episode
from tests.support.replies import answering, tool_call

RULES = " ".join(f"Rule {number}: keep shelf {number} of the stockroom in order." for number in range(80))
TASK = "Count the stock."
OLLAMA = {"/api/version": {"version": "0.24.0"}, "/v1/models": {"data": [{"id": "m", "owned_by": "library"}]}}
VLLM = {"/version": {"version": "0.35.0"}, "/v1/models": {"data": [{"id": "m", "owned_by": "vllm"}]}}
LLAMA_CPP = {"/props": {"build_info": "b9222"}, "/v1/models": {"data": [{"id": "m", "owned_by": "llamacpp"}]}}


def tool(name, description="Work on a shelf.", keys=("shelf", "note")):
    properties = {key: {"type": "string"} for key in keys}
    return {
        "name": name,
        "description": description,
        "parameters": {"type": "object", "properties": properties},
    }


TOOLS = [tool("count"), tool("move"), tool("order")]


def result(step):
    return " ".join(f"Shelf {step} has {row} boxes in row {row}." for row in range(40))


@dataclass(frozen=True)
class Prompt:
    """One turn of an agent that has made `step` calls."""

    step: int
    system: str = RULES
    task: str = TASK
    tools: tuple = tuple(TOOLS)
    first: int = 0  # the first call that the history keeps
    cleared: int = 0  # the results before this one are blanked
    note: str = ""
    cached: int | None = None

    @property
    def tokens(self):
        return (len(self.system) + len(self.task) + 600 + 1300 * (self.step - self.first)) // 4

    def history(self):
        for step in range(self.first, self.step):
            yield *call(step), "[cleared]" if step < self.cleared else result(step)


def call(step):
    return f"call_{step:02}abcdef", {"shelf": str(step)}


def user(text):
    return [{"role": "user", "content": text}] if text else []


def chat(prompt, write_arguments=json.dumps):
    messages = [{"role": "system", "content": prompt.system}, *user(prompt.task)]
    for call_id, arguments, text in prompt.history():
        messages.append(
            {"role": "assistant", "tool_calls": [tool_call(write_arguments(arguments), "count", call_id)]}
        )
        messages.append({"role": "tool", "tool_call_id": call_id, "content": text})
    tools = [{"type": "function", "function": each} for each in prompt.tools]
    call_id, arguments = call(prompt.step)
    reply = answering(None, tool_call(json.dumps(arguments), "count", call_id), tokens=(prompt.tokens, 12))
    reply["usage"]["prompt_tokens_details"] = {"cached_tokens": prompt.cached}
    return "/v1/chat/completions", {"messages": messages + user(prompt.note), "tools": tools}, reply


def ollama_chat(prompt):
    _, request, _ = chat(prompt, dict)
    call_id, arguments = call(prompt.step)
    reply = {
        "message": {"role": "assistant", "tool_calls": [tool_call(arguments, "count", call_id)]},
        "done": True,
    }
    reply |= {"prompt_eval_count": prompt.tokens, "prompt_eval_cached_count": prompt.cached}
    reply |= {"prompt_eval_duration": (prompt.tokens - (prompt.cached or 0)) * 10**7}
    return "/api/chat", request | {"stream": False}, reply


def messages(prompt):
    def use(call_id, arguments):
        return {"type": "tool_use", "id": call_id, "name": "count", "input": arguments}

    history = user(prompt.task)
    for call_id, arguments, text in prompt.history():
        history.append({"role": "assistant", "content": [use(call_id, arguments)]})
        history += user([{"type": "tool_result", "tool_use_id": call_id, "content": text}])
    tools = [
        {"input_schema" if key == "parameters" else key: each[key] for key in each} for each in prompt.tools
    ]
    system = [{"type": "text", "text": text} for text in prompt.system.split("\n")]
    marked = [*tools, *system, *(entry["content"][0] for entry in history[1:])]
    marked[prompt.step % len(marked)]["cache_control"] = {"type": "ephemeral"}  # it moves on every turn
    usage = {"input_tokens": prompt.tokens - (prompt.cached or 0), "cache_read_input_tokens": prompt.cached}
    reply = {
        "type": "message",
        "content": [use(*call(prompt.step))],
        "stop_reason": "tool_use",
        "usage": usage,
    }
    return "/v1/messages", {"system": system, "messages": history + user(prompt.note), "tools": tools}, reply


def responses(prompt):
    def item(call_id, arguments):
        return {
            "type": "function_call",
            "call_id": call_id,
            "name": "count",
            "arguments": json.dumps(arguments),
        }

    items = user(prompt.task)
    for call_id, arguments, text in prompt.history():
        items += [
            item(call_id, arguments),
            {"type": "function_call_output", "call_id": call_id, "output": text},
        ]
    tools = [{"type": "function"} | each for each in prompt.tools]
    usage = {"input_tokens": prompt.tokens, "input_tokens_details": {"cached_tokens": prompt.cached or 0}}
    reply = {"status": "completed", "output": [item(*call(prompt.step))], "usage": usage}
    return (
        "/v1/responses",
        {"instructions": prompt.system, "input": items + user(prompt.note), "tools": tools},
        reply,
    )


APIS = pytest.mark.parametrize("api", [chat, ollama_chat, messages, responses])


@pytest.fixture
def diagnose(db):
    def run(change, api=chat, lookups=None, steps=6, then=lambda prompt: []):
        prompts = [replace(Prompt(step), **change(step)) for step in range(steps)]
        sent = [each for prompt in prompts for each in (api(prompt), *then(prompt))]
        answered = {"status": 200, "content_type": "application/json"}
        exchanges = [
            answered | {"path": path, "request": {"model": "m"} | request, "response": json.dumps(reply)}
            for path, request, reply in sent
        ]
        return diagnose_episode(db, {"name": "stock", "lookups": lookups or {}, "exchanges": exchanges})

    return run


def clock(step):
    return {"system": f"It is 09:3{step}. {RULES}"}


def rotated(step):
    return {"tools": TOOLS[step % 3 :] + TOOLS[: step % 3]}


def attributed(step):
    return {"system": f"x-anthropic-billing-header: cc_version=2.1.50; cch=a{step}0f1;\n{RULES}"}


BROKEN = {  # how each turn changes, and what the evidence must quote
    "a clock": (clock, 'was "It is 09:30. Rule 0'),
    "a counter in the middle": (
        lambda step: {"system": f"{RULES[:900]} Budget: {10**step}. {RULES}"},
        "Budget: 10.",
    ),
    "a tool's description": (
        lambda step: {"tools": [TOOLS[0], tool("move", f"Today is day {step}.")]},
        'The definition of move was "Today is day 0.", and then "Today is day 1."',
    ),
    "other tools": (lambda step: {"tools": [TOOLS[0], tool(f"extra{step}")]}, "[extra0], and then [extra1]"),
    "key order": (
        lambda step: {"tools": [tool("count", keys=("shelf", "note")[:: 1 - step % 2 * 2])]},
        "keys in the schema of count change order",
    ),
    "the task": (lambda step: {"task": f"Step {step}. {TASK}"}, 'and then "Step '),
    "old results are blanked": (lambda step: {"cleared": step - 3, "cached": 900}, "[cleared]"),
    "a sliding window": (lambda step: {"first": max(step - 3, 0), "cached": 900}, 'and then "Shelf 1 has'),
}


@APIS
@pytest.mark.parametrize(("change", "quoted"), BROKEN.values(), ids=BROKEN)
def test_a_changing_prefix_is_named_and_quoted(diagnose, api, change, quoted):
    [found] = diagnose(change, api, steps=12)
    assert (found["cause"], found["reason"], found["blame"]) == (
        "cache_broken",
        "prompt_prefix_changes",
        "harness",
    )
    assert quoted in found["evidence"]
    assert found["guess"] == ("change order" in quoted)


@pytest.mark.parametrize(
    ("api", "where"),
    [(chat, "messages[0].content"), (messages, "system[0].text"), (responses, "instructions")],
)
def test_a_changing_system_prompt_keeps_one_episode_and_is_placed(diagnose, turns, api, where):
    [found] = diagnose(clock, api)
    assert (found["where"], found["turns"]) == (where, 5)
    assert len({turn["episode"] for turn in turns()}) == 1
    assert {turn["blame"] for turn in turns()} == {None}


@APIS
def test_reordered_tools_are_named(diagnose, api):
    [found] = diagnose(rotated, api)
    assert (found["reason"], found["where"]) == ("tools_reordered", "tools[0]")
    assert "[count, move, order], and then [move, order, count]" in found["evidence"]


HEALTHY = {
    "nothing changes": lambda step: {},
    "one change of the system prompt": lambda step: clock(step > 2),
    "one change of the tools": lambda step: rotated(step > 2),
    "a change on fewer than half": lambda step: clock(step // 3),
    "compaction": lambda step: {"first": step // 4 * 4, "task": f"Summary {step // 4}"},
    "a note at the end": lambda step: {"note": f"It is 09:3{step}. {RULES}"},
    "the last but one result is blanked": lambda step: {"cleared": step - 1},
    "old results are blanked, at no known cost": lambda step: {"cleared": step - 2},
    "a sliding window, at no known cost": lambda step: {"first": max(step - 2, 0)},
    "a short prompt": lambda step: {"system": f"It is 09:3{step}.", "first": step},
    "the server kept its cache": lambda step: clock(step) | {"cached": Prompt(max(step - 1, 0)).tokens - 20},
    "the server lost its cache by itself": lambda step: {"cached": 1},
}


@APIS
@pytest.mark.parametrize("change", HEALTHY.values(), ids=HEALTHY)
def test_a_look_alike_is_healthy(diagnose, api, change):
    assert [each for each in diagnose(change, api, steps=8) if each["cause"] == "cache_broken"] == []


@pytest.mark.parametrize("tools", [(), TOOLS])
def test_a_side_call_after_every_turn_breaks_nothing(diagnose, turns, tools):
    def review(prompt):
        path, request, _ = chat(
            replace(prompt, system="Review this agent's work.", tools=tools, note="Safe?")
        )
        return [(path, request, answering("Yes.", tokens=(prompt.tokens, 2)))]

    diagnose(lambda step: {}, then=review)
    assert turns("--finding", "cache_broken") == []


def test_the_cost_is_in_tokens_and_seconds(diagnose):
    [found] = diagnose(lambda step: clock(step) | {"cached": 10}, ollama_chat, steps=3)
    again = sum(replace(Prompt(step), **clock(step)).tokens - 10 for step in (0, 1))
    assert found["notes"] == [
        f"In 2 turns the server read {again:,} tokens again, which took about {again / 100:.1f} s."
    ]


def test_without_a_count_the_cost_is_a_bound(diagnose, turns):
    [found] = diagnose(clock, responses, OLLAMA)
    assert "read up to " in found["notes"][0]
    assert {turn["cached_tokens"] for turn in turns()} == {None}


@pytest.mark.parametrize(("lookups", "cached"), [(LLAMA_CPP, 0), (VLLM, 0), (OLLAMA, None), ({}, None)])
def test_a_zero_on_responses_counts_only_from_a_stack_that_counts(diagnose, turns, lookups, cached):
    diagnose(clock, responses, lookups, steps=1)
    assert [turn["cached_tokens"] for turn in turns()] == [cached]


def test_claude_code_s_header_gets_its_variable(diagnose):
    [found] = diagnose(attributed, messages, OLLAMA)
    assert "cch=a00f1" in found["evidence"]
    assert "export CLAUDE_CODE_ATTRIBUTION_HEADER=0" in found["fix"]


def test_a_server_that_drops_that_header_keeps_its_cache(diagnose):
    assert diagnose(attributed, messages, VLLM) == []


def test_a_change_behind_a_dropped_header_is_the_one_quoted(diagnose):
    def both(step):
        return {"system": attributed(step)["system"].replace("\n", f"\nDay {step}. ")}

    [found] = diagnose(both, messages, VLLM)
    assert 'was "Day 0.' in found["evidence"]
    assert "ATTRIBUTION" not in found["fix"]


def test_show_and_csv_give_the_server_s_figures(diagnose, turns, cli):
    diagnose(lambda step: {"cached": 1000}, ollama_chat, steps=1)
    [turn] = turns()
    shown = cli("show", turn["id"]).out
    assert "1,000 of them cached" in shown
    assert " prefill" in shown
    assert "cached_tokens,prefill_seconds,decode_seconds" in cli("turns", "--format", "csv").out
