"""What holds for every dialect, on generated calls and on every prefix of them."""

import random

import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.wire.dialects.writer import EXAMPLES, schema_of, write
from turntap.wire.dialects.markers import find_leaked_marker, find_possible_call
from turntap.wire.dialects.reader import read_text_calls, split_thinking

NAMES = ["get_weather", "fs.read-file", "mcp__git__log", "math.sum", "天気", "x"]
KEYS = ["city", "name", "arguments", "max_results", "path", "type", "año"]
PIECES = [
    *("Paris", " ", "3", "007", "true", "null", "1e3", "東京 🌧", "it's", '"', "\\", "\\n", "a\n    b", "\t"),
    *("{", "}", "[", "]", ")", ",", "<b>", "a < b", "&amp;", "`", "```", "# ", "//", "<think>", "</think>"),
    *("<tool_call>", "</tool_call>", "[TOOL_CALLS]", "<|call|>", '{"name": "x", "arguments": {}}'),
    *("</parameter>.", "</arg_value>.", "</function>.", "</invoke>."),
]
BEFORE = ["", "Let me check.\n\n", "<think>Maybe <tool_call>{}?</think>\n", "Use `{` here.\n</think>\n\n"]
each_dialect = pytest.mark.parametrize("dialect", EXAMPLES)


def random_value(rng, depth):
    kind = rng.randrange(8 if depth else 6)
    if kind < 4:
        return "".join(rng.choices(PIECES, k=rng.randrange(4)))
    if kind < 6:
        return rng.choice([0, -12, 2**40, 2.5, -1e-07, True, False, None])
    return [random_value(rng, depth - 1)] * rng.randrange(3) if kind == 6 else random_object(rng, depth - 1)


def random_object(rng, depth):
    return {key: random_value(rng, depth) for key in rng.sample(KEYS, rng.randrange(4))}


def random_texts(dialect, count):
    rng = random.Random(dialect)
    for _ in range(count):
        text, calls = write(dialect, [(name, random_object(rng, 2)) for name in rng.sample(NAMES, 2)])
        yield text, calls, {name: schema_of(arguments) for name, arguments in calls}


def as_bytes(calls):
    """Write each call as JSON, since Python holds 1 and True equal."""
    return [orjson.dumps(call if isinstance(call, tuple) else (call.name, call.arguments)) for call in calls]


@each_dialect
def test_written_calls_read_back(dialect):
    for index, (text, calls, tools) in enumerate(random_texts(dialect, 100)):
        before, after = BEFORE[index % 4], "\nDone." * (index % 3 == 0)
        found = read_text_calls(before + text + after, tools)
        assert (as_bytes(found.calls), found.broken) == (as_bytes(calls), None), text
        assert found.prose.split() == (before * (index % 4 == 1) + after).split(), text
        assert not any(call.repairs for call in found.calls), text


@each_dialect
def test_a_prefix_invents_no_call(dialect):
    for text, calls, tools in random_texts(dialect, 4):
        for length in range(len(text)):
            found = read_text_calls(text[:length], tools)
            assert as_bytes(found.calls) == as_bytes(calls)[: len(found.calls)], text[:length]


@each_dialect
def test_a_call_cut_after_its_name_is_broken_and_cut(dialect):
    text, tools = EXAMPLES[dialect]["text"], {"get_weather": schema_of({"city": "", "days": 0})}
    for length in range(text.index("city"), text.index("days") + len("days")):
        found = read_text_calls(text[:length], tools)
        assert (found.calls, bool(found.broken), found.cut) == ((), True, True), text[:length]


@each_dialect
def test_every_prefix_of_a_call_is_seen_as_a_possible_call(dialect):
    prose = "Let me check.\n"
    text = prose + EXAMPLES[dialect]["text"].lstrip()
    for length in range(len(prose) + 1, len(text) + 1):
        assert find_possible_call(text[:length]) == len(prose), text[:length]


def slices(text):
    return st.builds(lambda start, length: text[start : start + length], *[st.integers(0, len(text))] * 2)


FRAGMENTS = st.one_of(
    st.sampled_from([example["text"] for example in EXAMPLES.values()]).flatmap(slices),
    st.sampled_from([*PIECES, "\ud83d", "\\ud83d", "NaN", "1e999", "9" * 30, "Action: x\nAction Input: "]),
    st.text(max_size=3),
)
SCHEMAS = st.recursive(
    st.sampled_from([None, True, "string", "array", "#", 3]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["type", "properties", "city", "$ref", "anyOf", "enum"]), inner)
    ),
    max_leaves=6,
)


@settings(derandomize=True, database=None, deadline=None, max_examples=500)
@given(st.lists(FRAGMENTS, max_size=6).map("".join), SCHEMAS)
def test_no_text_or_schema_makes_it_raise(text, schema):
    found = read_text_calls(text, {"get_weather": {"properties": {"city": schema}, "anyOf": schema}}, text)
    assert orjson.dumps([found, split_thinking(text), find_leaked_marker(text), find_possible_call(text)])
