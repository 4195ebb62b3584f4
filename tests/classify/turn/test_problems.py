"""An invalid call says which argument is wrong, what the schema wants, and what came."""

import pytest

from turntap.classify.turn.close_names import find_close_name
from turntap.classify.turn.problems import MAX_PROBLEMS
from turntap.classify.turn.validation import check_calls
from turntap.wire.types import ToolCall

EDIT = {"type": "object", "properties": {"line": {"type": "integer"}}, "required": ["line"]}
EDITS = {
    "properties": {"edits": {"type": "array", "items": {"$ref": "#/$defs/Edit"}}},
    "$defs": {"Edit": EDIT},
}


def problems(schema, arguments, name="f"):
    call = ToolCall(name, arguments)
    check_calls([call], {"f": schema, "read_file": {}})
    return call.problems


def messages(schema, value):
    return [problem.message for problem in problems({"properties": {"x": schema}}, {"x": value})]


def variant(tag, **properties):
    return {"properties": {"op": {"const": tag}, **properties}, "required": ["op", *properties]}


def test_a_problem_has_its_place_in_the_arguments_and_in_the_schema():
    [problem] = problems(EDITS, {"edits": [{"line": 1}, {"line": "7"}]})
    assert problem.record() == {
        "path": "edits[1].line",
        "expected": "an integer",
        "got": '"7"',
        "message": 'edits[1].line: "7" is not an integer',
    }
    assert problem.schema_path == ("$defs", "Edit", "properties", "line", "type")
    assert problem.references == (("properties", "edits", "items", "$ref"),)


@pytest.mark.parametrize(
    ("schema", "value", "message"),
    [
        (EDIT, {}, "x.line: is required, and missing"),
        ({"enum": ["c", "f"]}, "k", 'x: "k" is not one of "c", "f"'),
        ({"type": "string", "enum": ["c"]}, 1, "x: 1 is not a string"),
        ({"const": False}, True, "x: true is not false"),
        ({"minimum": 1}, 0, "x: 0 is not at least 1"),
        ({"pattern": "^[A-Z]+$"}, "a  b", 'x: "a  b" is not a match for the pattern ^[A-Z]+$'),
        ({"maxItems": 1}, [1, 2], "x: [1, 2] is not an array of length 1 or less"),
        ({"prefixItems": [{}], "items": False}, [1, 2], "x[1]: is not allowed"),
        (False, 1, "x: is not allowed"),
        ({"anyOf": [{"type": "integer"}, {"type": "null"}]}, "7", 'x: "7" is not an integer or null'),
        ({"anyOf": [{"type": "null"}, EDIT]}, {"line": 1.5}, "x.line: 1.5 is not an integer"),
        ({"anyOf": [{"const": "a"}, {"const": "b"}, {"type": "null"}]}, "c", 'x: "c" is not one of "a", "b"'),
        ({"anyOf": [{"required": ["url"]}, EDIT]}, {"line": "7"}, 'x.line: "7" is not an integer'),
        (
            {"oneOf": [variant("add", n={"type": "string"}), variant("cut", n={"type": "integer"})]},
            {"op": "cut", "n": None},
            "x.n: null is not an integer",
        ),
        ({"oneOf": [variant("add"), variant("cut")]}, {"op": "mv"}, 'x.op: "mv" is not one of "add", "cut"'),
        (
            {"properties": {"timeout": {}}, "additionalProperties": False},
            {"timout": 1},
            'x.timout: is not allowed; did you mean "timeout"?',
        ),
        (
            {"properties": {"file_path": {}}, "required": ["file_path"]},
            {"path": "a"},
            'x.file_path: is required, and missing. The call has "path": did you mean "file_path"?',
        ),
    ],
)
def test_the_message(schema, value, message):
    assert messages(schema, value) == [message]


def test_a_valid_call_has_none_even_with_an_undeclared_argument():
    assert problems(EDIT, {"line": 1, "lines": 2}) == ()


def test_a_wrong_name_and_unreadable_arguments():
    assert problems({}, {}, "readFile")[0].message.endswith(
        'is not an offered tool; did you mean "read_file"?'
    )
    [far] = problems({}, {}, "browse")
    assert (far.message, far.expected) == ('"browse" is not an offered tool', 'one of "f", "read_file"')
    assert problems({}, None)[0].expected == "a JSON object"


def test_problems_are_few_short_and_printable_and_cover_each_error():
    names = [f"\x1b[2J\n{index}" * 500 for index in range(20)]
    schema = {
        "properties": {
            name: {"enum": names} if index % 2 else {"type": "null"} for index, name in enumerate(names)
        },
        "additionalProperties": False,
    }
    found = problems(schema, dict.fromkeys([*names, "last"], "\x9b" * 10_000))
    assert len(found) == MAX_PROBLEMS
    assert {problem.error for problem in found} == {"wrong_arg_type", "wrong_arg_value", "extra_arg"}
    assert all(len(problem.message) < 320 and problem.message.isprintable() for problem in found)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("Read-File", "read_file"),
        ("raed_file", "read_file"),
        ("read_files", "read_file"),
        ("file_read", "read_file"),
        ("functions.read_file", "read_file"),
        ("search", "mcp__docs__search"),
        ("write_file", None),
        ("read_line", None),
        ("set_user", None),
        ("step2", None),
        ("list", None),  # two servers have it
        ("", None),
    ],
)
def test_only_a_close_name_is_suggested(written, meant):
    names = ["read_file", "get_user", "step1", "mcp__docs__search", "mcp__a__list", "mcp__b__list"]
    assert find_close_name(written, names) == meant
