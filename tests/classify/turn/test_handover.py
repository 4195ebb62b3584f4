"""Which calls in a reply's text may be run."""

import pytest

from tests.support import handover_cases as cases
from tests.support.corpus import DIALECT_EXAMPLES
from tests.support.replies import WEATHER
from turntap.classify.turn.handover import WhyText, decide_handover

WEATHER_SCHEMAS = {"get_weather": WEATHER["function"]["parameters"]}
LS = [{"command": "ls"}]


def decide(text, reasoning="", **options):
    options = {"ended": True, "offered": cases.TOOLS} | options
    decision = decide_handover(text, cases.SCHEMAS, reasoning, **options)
    return [call.arguments for call in decision.calls], decision.why_text


@pytest.mark.parametrize("text", cases.REAL)
def test_a_real_call_is_handed_over(text):
    assert decide(text) == decide(text, accept_quoted=True) == (LS, None)


@pytest.mark.parametrize("text", cases.QUOTED)
def test_a_call_placed_as_a_quote_needs_the_opt_in(text):
    assert decide(text) == ([], WhyText.QUOTED)
    assert decide(text, accept_quoted=True)[0][:1] == LS


@pytest.mark.parametrize("text", cases.EXAMPLES)
def test_an_example_stays_text(text):
    calls, why_text = decide(text)
    assert not calls
    assert bool(decide(text, accept_quoted=True)[0]) == (why_text is WhyText.QUOTED)


def test_the_opt_in_does_not_cover_what_the_model_says_not_to_run():
    text = f"Do not run it:\n\n{cases.fenced(cases.BARE)}"
    assert decide(text, accept_quoted=True) == ([], WhyText.EXAMPLE)


@pytest.mark.parametrize("text", cases.UNSAFE)
def test_a_cut_or_guessed_call_stays_text(text):
    assert decide(text) == decide(text, accept_quoted=True) == ([], WhyText.BROKEN)


@pytest.mark.parametrize(
    ("written", "command"),
    [
        (r"grep '\d+' a\nls", "grep '\\d+' a\nls"),
        (r"dir C:\Users", r"dir C:\Users"),
        ('echo "hi" a', 'echo "hi" a'),
    ],
)
def test_a_slip_with_one_reading_is_forgiven(written, command):
    assert decide(cases.TAGGED.replace("ls", written)) == ([{"command": command}], None)


@pytest.mark.parametrize("reasoning", cases.ACTIONS)
def test_a_call_that_ends_the_reasoning_is_the_action(reasoning):
    assert decide("", reasoning) == decide(f"<think>{reasoning}</think>") == (LS, None)
    assert decide("It is done.", reasoning) == ([], None)
    assert decide("", reasoning, ended=False) == ([], WhyText.DRAFT)


@pytest.mark.parametrize("reasoning", cases.DRAFTS)
def test_a_draft_in_reasoning_is_never_run(reasoning):
    assert decide("", reasoning) == decide("", reasoning, accept_quoted=True) == ([], WhyText.DRAFT)


def test_an_unknown_tool_stays_text_only_where_the_tools_are_given():
    text = cases.tagged(name="shell")
    assert (decide(text), decide(text, offered=None)) == (([], WhyText.UNKNOWN_TOOL), (LS, None))


def test_a_name_in_the_wrong_case_still_gives_values_their_types():
    assert decide(cases.XML.replace("bash", "Bash").replace("ls", "true")) == ([{"command": "true"}], None)


@pytest.mark.parametrize(
    ("form", "is_real"),
    [
        ("CALL", True),
        ("I'll look it up.\n\nCALL", True),
        ("A call looks like this:\n\nCALL", False),
        ("Done.\n\n````\nCALL\n````", False),
        ("It wrote CALL and stopped.", False),
    ],
)
def test_the_rule_holds_in_every_dialect(form, is_real):
    for example in DIALECT_EXAMPLES:
        text = form.replace("CALL", example["text"])
        if is_real and form != "CALL" and example["text"].lstrip().startswith("```"):
            continue
        calls = decide_handover(text, WEATHER_SCHEMAS, ended=True).calls
        written = [{"name": call.name, "arguments": call.arguments} for call in calls]
        assert written == (example["calls"] if is_real else []), text


def test_no_cut_gives_a_call_that_the_model_did_not_write():
    longest = {
        each["dialect"]: each["text"] for each in sorted(DIALECT_EXAMPLES, key=lambda each: len(each["text"]))
    }
    others = ["Action: get_weather\nAction Input: Paris\n", '[Calling tool: get_weather]\n{"city": "Paris"}']
    for text in [*longest.values(), *others]:
        whole = [call.arguments for call in decide_handover(text, WEATHER_SCHEMAS, ended=True).calls]
        assert whole, text
        for length in range(len(text) - 1, 0, -1 if text in others else -3):
            cut = [call.arguments for call in decide_handover(text[:length], WEATHER_SCHEMAS).calls]
            assert cut == whole[: len(cut)], text[:length]
