"""Matching calls against the expected ones, by our own rules and by BFCL's."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from turntap.classify.turn.validation import check_calls, schemas_by_name
from turntap.suites.answer_key import AnswerKey
from turntap.suites.bfcl import json_schema
from turntap.suites.case import ExpectedCall, MatchRules, SuiteCase
from turntap.suites.matching import match_round
from turntap.suites.own_format import check_value, example
from turntap.wire.types import Tool, ToolCall

PROPERTIES = {
    "city": {"type": "string"},
    "days": {"type": "integer", "default": 1},
    "unit": {"type": "string"},
}
TOOLS = [
    Tool("weather", "", {"type": "object", "properties": PROPERTIES, "required": ["city"]}),
    Tool("clock"),
]
OSLO, ROME = ("weather", {"city": "Oslo"}), ("weather", {"city": "Rome"})
TYPE, VALUE = "wrong_arg_type", "wrong_arg_value"
FLOATS = {"type": "array", "items": {"type": "float"}}
STRINGS = {"type": "array", "items": {"type": "string"}}
DICTS = {"type": "array", "items": {"type": "dict"}}


def matched(expected, calls, *, tools=TOOLS, rules=MatchRules.OWN, broken=False):
    expected = expected and [ExpectedCall(*each) for each in expected]
    case = SuiteCase(id="c", category="c", messages=[], tools=tools, expected=expected, rules=rules)
    made = [ToolCall(*call) for call in calls]
    check_calls(made, schemas_by_name(tools))
    return match_round(AnswerKey.from_case(case, 1), expected, made, broken=broken)


def tags(*arguments, **options):
    return [miss.tag for miss in matched(*arguments, **options).mismatches]


@pytest.mark.parametrize(
    ("expected", "calls", "wanted"),
    [
        ([OSLO], [OSLO], []),
        ([OSLO, ROME], [ROME, OSLO], []),
        ([OSLO], [("weather", {"city": "Oslo", "days": 1})], []),
        ([OSLO], [("clock", {})], ["wrong_tool"]),
        ([OSLO], [("forecast", {"city": "Oslo"})], ["hallucinated_tool"]),
        ([OSLO], [("weather", {})], ["missing_required_arg"]),
        ([OSLO], [("weather", {"city": "Oslo", "days": 2})], ["extra_arg"]),
        ([OSLO], [("weather", {"city": 5})], [TYPE]),
        ([OSLO], [ROME], [VALUE]),
        ([OSLO], [("weather", {"town": "Oslo"})], ["wrong_arg_name"]),
        ([OSLO], [("weather", {"town": "Rome"})], ["extra_arg", "missing_required_arg"]),
        ([OSLO, ROME], [ROME], ["missing_call"]),
        ([OSLO, ROME], [ROME, ROME], [VALUE]),
        ([OSLO], [("weather", None)], ["missing_call"]),
        ([OSLO], [ROME, OSLO], ["extra_call"]),
        ([OSLO], [OSLO, ("dance", {})], ["hallucinated_tool", "extra_call"]),
        ([], [], []),
        ([], [OSLO], ["unwanted_call"]),
        ([], [("weather", None)], ["unwanted_call"]),
        (None, [("dance", {})], []),
        (None, [], ["missing_call"]),
    ],
)
def test_each_mismatch_has_its_tag(expected, calls, wanted):
    assert tags(expected, calls) == wanted


def test_an_attempt_that_cannot_be_read_never_passes():
    assert tags([], [], broken=True) == ["unwanted_call"]
    assert tags([OSLO], [], broken=True) == ["missing_call"]
    assert tags([OSLO], [OSLO], broken=True) == ["extra_call"]


def test_arguments_are_counted_in_calls_of_the_right_tool():
    found = matched(
        [("weather", {"city": "Oslo", "days": 2, "unit": "C"})], [("weather", {"city": "Oslo", "days": 3})]
    )
    assert (found.names_right, found.arguments_right, found.arguments_checked) == (True, 1, 3)
    assert found.mismatches[0].evidence == "weather: days is 3, not 2"


def test_only_bfcl_lets_an_earlier_call_take_what_a_later_one_needed():
    own = [("weather", {"city": {"$one_of": ["Oslo", "Rome"]}}), OSLO]
    bfcl = [("weather", {"city": ["Oslo", "Rome"]}), ("weather", {"city": ["Oslo"]})]
    assert tags(own, [OSLO, ROME]) == tags(bfcl, [ROME, OSLO], rules=MatchRules.BFCL) == []
    assert tags(bfcl, [OSLO, ROME], rules=MatchRules.BFCL) == [VALUE]


@pytest.mark.parametrize(
    ("pattern", "value", "wanted"),
    [
        ("New York", " new  york", None),
        ("Z\u00fcrich", "Zu\u0308rich", None),
        ("-1.5", "15", VALUE),
        (5, 5.0, None),
        (1, True, TYPE),
        ([1, 2], [2, 1], VALUE),
        ({"$any": "text"}, "other", None),
        ({"$any": "text"}, 1, TYPE),
        ({"$optional": {"$one_of": [1, "one"]}}, "One", None),
        ({"a": [{"b": {"$one_of": [1, 2]}}], "c": {"$optional": 0}}, {"a": [{"b": 2}]}, None),
        ({"a": 1}, {"a": 1, "b": 2}, VALUE),
        ({"a": 1}, {}, VALUE),
    ],
)
def test_a_value_is_checked_against_a_pattern(pattern, value, wanted):
    assert check_value(value, pattern, {}) == wanted


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=2), inner, max_size=3),
    max_leaves=6,
)


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(VALUES, VALUES)
def test_a_value_is_its_own_pattern_and_an_example_always_fits(value, other):
    assert check_value(value, value, {}) is None
    pattern = [{"$one_of": [value, {"$any": other}]}]
    assert check_value(example(pattern, other), pattern, {}) is None


@pytest.mark.parametrize(
    ("declared", "accepted", "value", "wanted"),
    [
        ("float", [5.0], 5, None),
        ("integer", [5], 5.0, TYPE),
        ("integer", [5], "5", TYPE),
        ("integer", [1], True, TYPE),
        ("integer", [1, ""], None, TYPE),
        ("string", ["April 1, 2024"], "april-1 2024", None),
        ("string", ["-1.5"], "15", None),
        ("string", ["a b"], "a\tb", VALUE),
        ("string", ["a", ""], "", None),
        ("any", [3], 3, None),
        ("integer", ["my_count"], "my_count", None),
        ("integer", ["my_count"], "mycount", VALUE),
        (FLOATS, [[1.0, 2.0]], [1, 2], TYPE),
        (FLOATS, [[1.0, 2.0], ""], [1, 2], None),
        (FLOATS, [[1.0], ""], [], None),
        (STRINGS, [["A b", "c"]], ["ab", "C"], None),
        (STRINGS, [["a", "b"]], ["b", "a"], VALUE),
        ("dict", [{"a": [1], "b": ["X", ""]}], {"a": True}, None),
        ("dict", [{"a": [1]}], {"a": 1, "b": 1}, VALUE),
        ("dict", [{"a": [{"b": [1]}]}], {"a": {"b": 1}}, VALUE),
        (DICTS, [[{"a": [1, 2]}, {"a": [3]}]], [{"a": 2}, {"a": 3}], None),
        (DICTS, [[{"a": [1]}], ""], ["a"], VALUE),
    ],
)
def test_a_value_is_checked_by_the_bfcl_rules(declared, accepted, value, wanted):
    declared = {"type": declared} if isinstance(declared, str) else declared
    tools = [Tool("f", "", json_schema({"type": "dict", "properties": {"x": declared}}))]
    found = tags([("f", {"x": accepted})], [("f", {"x": value})], tools=tools, rules=MatchRules.BFCL)
    assert found == ([wanted] if wanted else [])


def test_bfcl_requires_what_the_schema_or_the_answer_requires_and_ignores_defaults():
    def bfcl(accepted, arguments):
        return tags([("weather", accepted)], [("weather", arguments)], rules=MatchRules.BFCL)

    assert bfcl({"city": ["Oslo", ""]}, {}) == ["missing_required_arg"]
    assert bfcl({"city": ["Oslo"], "days": [1]}, {"city": "Oslo"}) == ["missing_required_arg"]
    assert bfcl({"city": ["Oslo"]}, {"city": "Oslo", "days": 1}) == ["extra_arg"]
