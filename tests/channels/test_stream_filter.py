import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.corpus import DIALECT_EXAMPLES
from tests.support.replies import TAGGED_CALL, WEATHER
from turntap.channels import stream_filter as sieve_module
from turntap.channels.stream_filter import ToolCallStreamFilter
from turntap.wire.dialects import read_text_calls
from turntap.wire.writers.reply import Part

TOOLS = {"get_weather": WEATHER["function"]["parameters"]}
seeded = settings(derandomize=True, database=None, deadline=None)


def joined(pieces, part=Part.TEXT):
    return "".join(piece.text for piece in pieces if piece.part is part)


def sift(text, step=1, tools=TOOLS, **flags):
    """The pieces that came early, all the pieces, and the calls."""
    sieve = ToolCallStreamFilter(
        tools, **{"enveloped": False, "json_answer": False, "thinking": False} | flags
    )
    early = [piece for at in range(0, len(text), step) for piece in sieve.feed(text[at : at + step])]
    rest, calls = sieve.close("", read_calls=True)
    return early, early + rest, calls


@pytest.mark.parametrize("step", [1, 5, 10**6])
def test_every_dialect_is_read_as_the_verdict_reads_it(step):
    for example in DIALECT_EXAMPLES:
        found = read_text_calls(example["text"], TOOLS)
        _, pieces, calls = sift(example["text"], step)
        assert (list(calls), joined(pieces).strip()) == (list(found.calls), found.prose), example["text"]


def test_prose_comes_early_and_the_call_does_not():
    early, pieces, calls = sift(f"Let me look it up.\n{TAGGED_CALL}\nOne moment.")
    assert joined(early) == "Let me look it up."
    assert joined(pieces) == "Let me look it up.\n\nOne moment."
    assert [call.name for call in calls] == ["get_weather"]


def test_streaming_resumes_after_code():
    text = 'Use this:\n\n```js\nlet a = {"b": 1};\n\nf(a);\n```\n\nThat is all, as I said'
    early, pieces, calls = sift(text)
    assert (joined(early).rpartition("\n")[2][:11], joined(pieces), calls) == ("That is all", text, ())


@pytest.mark.parametrize(
    "text",
    [
        'Well. <tool_call>{"name": "get_weather", "arguments": {"ci',
        '<tool_call>{"name": "get_weather", "arguments": [1]}</tool_call>',
    ],
)
def test_a_malformed_call_is_text(text):
    _, pieces, calls = sift(text)
    assert (joined(pieces), calls) == (text, ())


def test_a_broken_call_after_a_whole_one_is_text():
    broken = '<tool_call>{"name": "get_weather", "argu'
    _, pieces, calls = sift(f"{TAGGED_CALL}\n{broken}")
    assert (joined(pieces), len(calls)) == (broken, 1)


@pytest.mark.parametrize("opening", ["<think>", ""])
def test_thinking_streams_as_reasoning(opening):
    early, pieces, _ = sift(f"{opening}Is 1 < 2?</think>\n\nYes, it is.", thinking=not opening)
    assert (joined(early, Part.REASONING), joined(pieces)) == ("Is 1 < 2?", "Yes, it is.")


@seeded
@given(st.text(), st.booleans(), st.integers(1, 9))
def test_a_final_answer_is_unwrapped_as_it_comes(answer, ascii_only, step):
    answer += f"😀 {TAGGED_CALL}"
    early, pieces, calls = sift(
        json.dumps({"final_answer": answer}, ensure_ascii=ascii_only), step, enveloped=True
    )
    assert (joined(early), joined(pieces), calls) == (answer, answer, ())


@pytest.mark.parametrize("answer", [{"n": 1}, "one"])
def test_a_final_answer_in_the_clients_format_stays_json(answer):
    _, pieces, _ = sift(json.dumps({"final_answer": answer}), enveloped=True, json_answer=True)
    assert json.loads(joined(pieces)) == answer


@seeded
@given(st.lists(st.sampled_from([*'a .\n`{}[]()<>":', "word", "\n\n", "```", "Action"])).map("".join))
def test_ordinary_text_comes_through_unchanged(text):
    found = read_text_calls(text, TOOLS)
    if not found.calls:
        assert joined(sift(text)[1]) == text


@pytest.mark.parametrize("opening", ["", "<tool_call>", "```\n", '{"a": '])
@pytest.mark.parametrize("token", ["word ", "x", " ", "a.\n\n"])
def test_work_grows_no_faster_than_the_text(monkeypatch, opening, token):
    searched, search = [], sieve_module.first_opener
    monkeypatch.setattr(sieve_module, "first_opener", lambda text: searched.append(len(text)) or search(text))
    text = opening + token * (10_000 // len(token))
    sift(text, 5)
    assert sum(searched) < 10 * len(text)
