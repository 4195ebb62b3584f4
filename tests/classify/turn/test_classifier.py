"""The verdict on a whole reply: its outcome, validity, blame and flags."""

import json
from pathlib import Path

import pytest

from tests.support.replies import TAGGED_CALL, WEATHER, answering, asking, encoded, exchange, tool_call, user
from turntap.classify.catalogue import Blame, CallError, Cause, FindingCode
from turntap.classify.stack_info import StackInfo
from turntap.classify.turn.classifier import classify_exchange
from turntap.classify.verdict import Outcome
from turntap.stacks.registry import STACK_RULES
from turntap.wire.apis import PATHS

CUT_CALL = '<tool_call>\n{"name": "get_weather", "arguments": {"ci'
NO_TOOLS = asking(tools=())


def summary(*arguments, **fields):
    verdict = classify_exchange(exchange(*arguments, **fields), STACK_RULES).verdict
    flags = [name for name in ("tools_sent", "offered", "faithful", "unrunnable") if getattr(verdict, name)]
    return " ".join(map(str, (verdict.outcome, verdict.valid, verdict.blame, *flags)))


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (answering(None, tool_call()), "native_call True None tools_sent offered faithful"),
        (answering(None, tool_call("{}")), "native_call False model tools_sent offered faithful"),
        (answering(None, tool_call("{")), "native_call False model tools_sent offered unrunnable"),
        (answering(None, tool_call(name="x")), "native_call False model tools_sent offered"),
        (answering(None, tool_call(), finish="length"), "native_call True stack tools_sent offered"),
        (answering(TAGGED_CALL), "text_call True stack tools_sent offered faithful unrunnable"),
        (
            answering(TAGGED_CALL.replace('"', "'")),
            "text_call True model tools_sent offered faithful unrunnable",
        ),
        (answering(TAGGED_CALL + CUT_CALL), "text_call False model tools_sent offered unrunnable"),
        (answering(CUT_CALL), "malformed_call None model tools_sent offered unrunnable"),
        (answering("Sunny."), "no_call None None tools_sent offered"),
        (answering("<think>Hm.</think>\n"), "empty None unknown tools_sent offered"),
        (answering("", tokens=(150, 1)), "empty None model tools_sent offered"),
    ],
)
def test_verdicts_when_tools_were_sent(reply, expected):
    assert summary(asking(), reply) == expected


def test_verdicts_when_no_tools_were_sent_or_allowed():
    assert summary(NO_TOOLS, answering("Sunny.")) == "no_call None None"
    assert summary(NO_TOOLS, answering(TAGGED_CALL)) == "text_call None None offered faithful"
    declared = {"declared_tools": encoded([WEATHER])}
    assert summary(NO_TOOLS, answering(TAGGED_CALL), **declared) == "text_call True None offered faithful"
    assert summary(NO_TOOLS, answering(None, tool_call()), **declared) == "native_call False stack offered"
    assert (
        summary(asking(tool_choice="none"), answering(TAGGED_CALL))
        == "text_call True None tools_sent faithful"
    )


OTHER = json.dumps({"name": "get_time", "description": "Now", "parameters": {"properties": {}}})
FORM = 'Reply with {"name": <name>, "arguments": {...}} or {"name": "x", "parameters": {"a": 1}}.'


@pytest.mark.parametrize(
    ("prompt", "valid"),
    [
        (f"<tools>\n{json.dumps(WEATHER)}\n{OTHER}\n</tools> {FORM}", True),
        (f"{FORM} {json.dumps({'tools': [WEATHER['function']]}, indent=2)}", True),
        (OTHER, False),
        (OTHER + json.dumps(WEATHER)[:-9], None),
        (FORM, None),
        ('{"name": "x", "parameters": ' * 5000, None),
    ],
    ids=["lines", "indented", "another tool", "one is unreadable", "none", "unclosed"],
)
def test_calls_are_checked_against_tools_defined_in_the_prompt(prompt, valid):
    request = asking({"role": "system", "content": prompt}, user("Weather?"), tools=())
    assert classify_exchange(exchange(request, answering(TAGGED_CALL)), STACK_RULES).verdict.valid is valid


def test_a_prompt_offers_tools_only_if_it_invites_calls():
    def offered(text):
        return classify_exchange(
            exchange(asking(user(text), tools=()), answering("Sunny.")), STACK_RULES
        ).verdict.offered

    assert offered("You have access to the following tools:\nsearch: looks things up")
    assert not offered(f"Is this well formatted? {OTHER}")
    assert not offered("Which tools do gardeners use?")


def test_a_text_call_is_no_fault_where_a_channel_asked_for_one():
    raw = {"channel": "raw", "sent_path": "/v1/completions", "sent_body": encoded({"prompt": "Weather?"})}
    reply = {"choices": [{"text": TAGGED_CALL, "finish_reason": "stop"}]}
    assert summary(asking(), reply, **raw) == "text_call True None offered faithful"
    text = {"channel": "text", "sent_body": encoded(NO_TOOLS)}
    assert summary(asking(tool_choice="required"), answering("No."), **text) == "no_call None None offered"
    assert summary(asking(), answering(CUT_CALL), **text) == "malformed_call None model offered unrunnable"


def test_an_echoed_prompt_is_not_the_models_text():
    reply = {"choices": [{"text": f"{TAGGED_CALL} Sunny.", "finish_reason": "stop"}]}
    assert summary({"prompt": TAGGED_CALL, "echo": True}, reply, path="/v1/completions").startswith("no_call")


def test_a_request_past_a_limit_stays_out_of_the_rates():
    assert summary(b"[" * 5000, answering(None, tool_call())) == "native_call None None faithful"


def test_embeddings_and_model_loads_are_not_turns():
    assert classify_exchange(exchange(path="/v1/embeddings"), STACK_RULES) is None
    assert (
        classify_exchange(
            exchange({"model": "m"}, {"done": True, "done_reason": "load"}, path="/api/generate"), STACK_RULES
        )
        is None
    )


def test_the_look_up_wins_over_the_reply():
    recorded = exchange(reply=answering("Hi", system_fingerprint="vllm-0.35.0-b30dff33"))
    assert classify_exchange(recorded, STACK_RULES).verdict.stack == StackInfo(name="vllm", version="0.35.0")
    assert classify_exchange(recorded, STACK_RULES, StackInfo(name="sglang")).verdict.stack == StackInfo(
        name="sglang"
    )
    assert classify_exchange(recorded, STACK_RULES, StackInfo(context_size=8)).verdict.stack == StackInfo(
        name="vllm", version="0.35.0", context_size=8
    )


def test_the_manual_lists_every_value():
    manual = (Path(__file__).parents[3] / "docs/verdicts.md").read_text()
    values = (*Outcome, *Blame, *Cause, *CallError, *FindingCode, *PATHS.values())
    assert [value for value in values if f"`{value}`" not in manual] == []


def read(request, text, **fields):
    verdict = classify_exchange(exchange(request, answering(text, **fields)), STACK_RULES).verdict
    return verdict.outcome, [(call.name, call.arguments) for call in verdict.calls], verdict.valid


PARIS = [("get_weather", {"city": "Paris"})]
SIGNATURE = 'get_weather(city="Paris")'


@pytest.mark.parametrize(
    ("listing", "text", "valid"),
    [
        (repr([WEATHER["function"]]), f"[{SIGNATURE}]", True),
        ("## get_weather\nUsage:\n<get_weather>", "<get_weather><city>Paris</city></get_weather>", None),
        ("get_weather(city: str) - The forecast", SIGNATURE, None),
        ("- get_weather: The forecast\n    Takes inputs: {}", SIGNATURE, None),
    ],
)
def test_calls_of_tools_that_a_prompt_lists_without_json_are_read(listing, text, valid):
    request = asking(user(f"You have access to the following tools:\n{listing}"), tools=())
    assert read(request, text) == ("text_call", PARIS, valid)


def test_a_product_catalogue_in_the_prompt_is_not_taken_for_tools():
    system = {"role": "system", "content": '{"name": "Lamp", "description": "Red", "parameters": "none"}'}
    assert read(asking(system, tools=()), TAGGED_CALL) == ("text_call", PARIS, None)


def test_json_that_a_format_asked_for_is_an_answer():
    text, shape = '{"name": "resnet", "arguments": {"layers": 50}}', {"type": "json_object"}
    assert read(NO_TOOLS, text)[0] == "text_call"
    assert read(asking(tools=(), response_format=shape), text)[0] == "no_call"
    assert read(asking(response_format=shape), text)[0] == "no_call"
    assert read(asking(response_format=shape), text.replace("resnet", "get_weather"))[0] == "text_call"


@pytest.mark.parametrize(
    "text",
    [
        "<tool_call>get_weather<arg_key>city</arg_key><arg_value>Paris</arg_value>",
        'to=get_weather xml<|message|><rfl:parameter name="city">Paris</rfl:parameter>',
    ],
)
def test_a_call_may_lack_its_last_marker_unless_the_output_was_cut(text):
    assert read(asking(), text) == ("text_call", PARIS, True)
    assert read(asking(), text, finish="length")[0] == "malformed_call"
    assert read(asking(max_tokens=9), text, tokens=(150, 9))[0] == "malformed_call"


@pytest.mark.parametrize(
    ("member", "reason"),
    [({"$ref": "#/$defs/gone"}, "cannot be followed"), ({"pattern": "(?=.*[A-Z]).+"}, "limit of steps")],
)
def test_an_unchecked_call_blames_nobody_and_gives_the_reason(member, reason):
    function = {"name": "get_weather", "parameters": {"properties": {"city": member}}}
    request = asking(tools=[{"type": "function", "function": function}])
    reply = answering(None, tool_call(json.dumps({"city": "a" * 20_000})))
    verdict = classify_exchange(exchange(request, reply), STACK_RULES).verdict
    assert (verdict.valid, verdict.blame, reason in verdict.evidence) == (None, None, True)
