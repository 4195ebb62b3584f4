"""Streaming prose at once, while holding back what may be a call."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.corpus import DIALECT_EXAMPLES
from tests.support.replies import TAGGED_CALL, WEATHER
from turntap.channels.stream_filter import ToolCallStreamFilter
from turntap.wire.apis.spec import TextKind
from turntap.wire.dialects import markers
from turntap.wire.dialects.reader import read_text_calls

TOOLS = {"get_weather": WEATHER["function"]["parameters"]}
seeded = settings(derandomize=True, database=None, deadline=None)


def joined(pieces, part=TextKind.TEXT):
    return "".join(piece.text for piece in pieces if piece.kind is part)


def run_filter(text, step=1, tools=TOOLS, **flags):
    """Return the pieces that came early, all the pieces, and the calls."""
    stream = ToolCallStreamFilter(
        tools, **{"enveloped": False, "json_answer": False, "thinking": False} | flags
    )
    early = [piece for at in range(0, len(text), step) for piece in stream.feed(text[at : at + step])]
    rest, calls = stream.close("", read_calls=True), stream.calls
    return early, early + rest, calls


@pytest.mark.parametrize("step", [1, 5, 10**6])
def test_every_dialect_is_read_as_the_classifier_reads_it(step):
    for example in DIALECT_EXAMPLES:
        found = read_text_calls(example["text"], TOOLS)
        _, pieces, calls = run_filter(example["text"], step)
        assert (list(calls), joined(pieces).strip()) == (list(found.calls), found.prose), example["text"]


def test_prose_comes_early_and_the_call_does_not():
    early, pieces, calls = run_filter(f"Let me look it up.\n{TAGGED_CALL}\nOne moment.")
    assert joined(early) == "Let me look it up."
    assert joined(pieces) == "Let me look it up.\n\nOne moment."
    assert [call.name for call in calls] == ["get_weather"]


def test_streaming_resumes_after_code():
    text = 'Use this:\n\n```js\nlet a = {"b": 1};\n\nf(a);\n```\n\nThat is all, as I said'
    early, pieces, calls = run_filter(text)
    assert (joined(early).rpartition("\n")[2][:11], joined(pieces), calls) == ("That is all", text, ())


@pytest.mark.parametrize(
    "text",
    [
        'Well. <tool_call>{"name": "get_weather", "arguments": {"ci',
        '<tool_call>{"name": "get_weather", "arguments": [1]}</tool_call>',
    ],
)
def test_a_malformed_call_is_text(text):
    _, pieces, calls = run_filter(text)
    assert (joined(pieces), calls) == (text, ())


def test_a_broken_call_after_a_whole_one_is_text():
    broken = '<tool_call>{"name": "get_weather", "argu'
    _, pieces, calls = run_filter(f"{TAGGED_CALL}\n{broken}")
    assert (joined(pieces), len(calls)) == (broken, 1)


@pytest.mark.parametrize("opening", ["<think>", ""])
def test_thinking_streams_as_reasoning(opening):
    early, pieces, _ = run_filter(f"{opening}Is 1 < 2?</think>\n\nYes, it is.", thinking=not opening)
    assert (joined(early, TextKind.REASONING), joined(pieces)) == ("Is 1 < 2?", "Yes, it is.")


@seeded
@given(st.text(), st.booleans(), st.integers(1, 9))
def test_a_final_answer_is_unwrapped_as_it_comes(answer, ascii_only, step):
    answer += f"😀 {TAGGED_CALL}"
    early, pieces, calls = run_filter(
        json.dumps({"final_answer": answer}, ensure_ascii=ascii_only), step, enveloped=True
    )
    assert (joined(early), joined(pieces), calls) == (answer, answer, ())


@pytest.mark.parametrize("answer", [{"n": 1}, "one"])
def test_a_final_answer_in_the_clients_format_stays_json(answer):
    _, pieces, _ = run_filter(json.dumps({"final_answer": answer}), enveloped=True, json_answer=True)
    assert json.loads(joined(pieces)) == answer


@seeded
@given(st.lists(st.sampled_from([*'a .\n`{}[]()<>":', "word", "\n\n", "```", "Action"])).map("".join))
def test_ordinary_text_comes_through_unchanged(text):
    found = read_text_calls(text, TOOLS)
    if not found.calls:
        assert joined(run_filter(text)[1]) == text


@pytest.mark.parametrize("opening", ["", "<tool_call>", "```\n", '{"a": '])
@pytest.mark.parametrize("token", ["word ", "x", " ", "a.\n\n"])
def test_work_grows_no_faster_than_the_text(monkeypatch, opening, token):
    searched, search = [], markers.find_possible_call
    monkeypatch.setattr(
        markers, "find_possible_call", lambda text: searched.append(len(text)) or search(text)
    )
    text = opening + token * (10_000 // len(token))
    run_filter(text, 5)
    assert 0 < sum(searched) < 10 * len(text)
