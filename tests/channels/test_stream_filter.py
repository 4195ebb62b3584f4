"""Streaming prose at once, while holding back what may be a call."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import handover_cases as cases
from tests.support.corpus import DIALECT_EXAMPLES
from tests.support.replies import TAGGED_CALL, WEATHER
from turntap.channels.prose_scanner import ProseScanner
from turntap.channels.stream_filter import ToolCallStreamFilter
from turntap.wire.apis.spec import TextKind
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
@pytest.mark.parametrize("token", ["word ", "x", " ", "a.\n\n", "{\n", "<tool_call> a "])
def test_work_grows_no_faster_than_the_text(monkeypatch, opening, token):
    scanned, scan = [], ProseScanner.scan
    monkeypatch.setattr(
        ProseScanner, "scan", lambda self, held: scanned.append(len(held)) or scan(self, held)
    )
    text = "Well.\n" + opening + token * (4000 // len(token))
    run_filter(text, 50)
    assert 0 < sum(scanned) < 10 * len(text)


def run_repair_filter(text, step, **flags):
    """Return the text that went out, the most that was ever held, and the filter."""
    stream = ToolCallStreamFilter(cases.SCHEMAS, False, False, False, offered=cases.TOOLS, **flags)
    sent, most_held = "", 0
    for at in range(0, len(text), step):
        sent += joined(stream.feed(text[at : at + step]))
        assert text[: min(at + step, len(text)) - stream.held_length].rstrip().endswith(sent)
        most_held = max(most_held, stream.held_length)
    return sent + joined(stream.close("", read_calls=True, ended=True)), most_held, stream


@pytest.mark.parametrize("step", [3, 10**6])
def test_a_quoted_call_comes_through_unchanged_however_it_is_cut(step):
    for text in cases.QUOTED + cases.EXAMPLES + cases.UNSAFE:
        sent, _, stream = run_repair_filter(text, step)
        assert (sent, stream.calls) == (text.rpartition("</think>")[2], ())


@pytest.mark.parametrize("step", [3, 10**6])
def test_a_call_that_is_handed_over_is_not_shown_as_text_too(step):
    opted_in = [(text, True) for text in cases.QUOTED]
    for text, accept_quoted in [(text, False) for text in cases.REAL] + opted_in:
        sent, _, stream = run_repair_filter(text, step, accept_quoted=accept_quoted)
        assert stream.calls[0].arguments == {"command": "ls"}, text
        assert not re.search(r"(?<!`)\bls\b", sent), text


def test_a_call_that_ends_the_thinking_is_handed_over():
    stream = ToolCallStreamFilter(cases.SCHEMAS, False, False, False)
    pieces = stream.feed(f"<think>I need the list.\n{cases.TAGGED}</think>\n")
    pieces += stream.close("", read_calls=True, ended=True)
    assert (joined(pieces), len(stream.calls), stream.calls_in_reasoning) == ("", 1, True)


CODE = 'def f(a):\n    bash(command={"name": a})\n\n' * 20
DATA = json.dumps({"name": "app", "scripts": {f"k{n}": ["a", {"b": n}] for n in range(30)}}, indent=1)


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        (
            "Hello. Then add(a, b) returns a[0] < 3, or {1: 2}.\nprint(x)\n- [x] See [docs](a.md), `<div>`.",
            12,
        ),
        ("Yes. Use `f({'a': 1})` or List<String> here, and so on.", 12),
        (f"Like so:\n```python\n{CODE}```\nThat is all.", 12),
        (f"It has:\n```json\n{DATA}\n```\nAnd:\n```\n{cases.TAGGED}\n```", 12),
        ("<html>\n<body>\n<p>Hello</p>\n</body>\n</html>\n" * 9, 12),
        (f"```python\n{CODE}```", 165),
        (DATA, 165),
        (f"The log has {cases.LINE} in it, " + "and more " * 50, 165),
    ],
    ids=range(8),
)
def test_ordinary_text_is_held_only_briefly(text, limit):
    sent, most_held, _ = run_repair_filter(text, 4)
    assert sent == text
    assert most_held <= limit
