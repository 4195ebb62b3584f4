"""Names and types are corrected where there is one reading, and nothing else changes."""

import pytest

from turntap.classify.live_repairs import LiveRepair
from turntap.classify.turn.corrections import correct_calls, correct_name, may_correct_string
from turntap.wire.tools import read_call
from turntap.wire.types import Tool

TOOLS = [
    *map(Tool, ["bash", "Read", "read", "delete-all", "get_weather"]),
    Tool("spawn", namespace="agents"),
    Tool("list", namespace="mail"),
    Tool("list", namespace="files"),
]
INTEGER, STRING = {"type": "integer"}, {"type": "string"}
POINT = {"type": "object", "properties": {"x": INTEGER, "label": STRING}}
SHAPES = {
    "oneOf": [
        {"properties": {"kind": {"const": "dot"}, "size": INTEGER}},
        {"properties": {"kind": {"const": "text"}, "size": STRING}},
    ]
}
DEFINITIONS = {"Point": POINT, "Loop": {"$ref": "#/$defs/Loop"}}


def schema_of(member):
    return {"type": "object", "properties": {"a": member}, "$defs": DEFINITIONS}


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        *[
            (name, "bash")
            for name in ("BASH", " bash\n", "bash<|channel|>commentary", "functions.Bash:0", "bashbash")
        ],
        *[
            (name, "bash")
            for name in ("<function=bash", "bash</tool_call>", "[TOOL_CALLS]bash", "default_api.bash")
        ],
        *[
            (name, None)
            for name in ("bash", "", "bashh", "shell", "getWeather", "delete", "READ", "other.bash")
        ],
        *[
            (name, None)
            for name in ('bash(command="ls")', "bash\n<parameter=command", "bash\nread", "files.list")
        ],
        ("Read<|channel|>", "Read"),
        ("agents__spawn", "spawn"),
        ("Files.List", "files.list"),
        ("LIST", None),
    ],
)
def test_a_name_is_corrected_only_for_case_or_debris(written, meant):
    assert correct_name(written, TOOLS) == meant


@pytest.mark.parametrize(
    ("member", "written", "corrected"),
    [
        (INTEGER, '"3"', "3"),
        (INTEGER, '"-25000000000000000001"', "-25000000000000000001"),
        ({"type": "number"}, '"1.50"', "1.50"),
        ({"type": "boolean"}, '"False"', "false"),
        ({"type": ["integer", "null"]}, '"null"', "null"),
        ({"anyOf": [INTEGER, {"type": "null"}]}, '"0"', "0"),
        ({"enum": [1, 2]}, '"2"', "2"),
        ({"allOf": [{"$ref": "#/$defs/Point"}]}, '{"x":"1", "label":"2"}', '{"x":1, "label":"2"}'),
        ({"type": "array", "items": POINT}, r'"[{\"x\": \"1\"}, \"{}\"]"', '[{"x": 1}, {}]'),
        ({"prefixItems": [STRING], "items": INTEGER}, '["1", "2"]', '["1", 2]'),
        ({"additionalProperties": INTEGER}, r'{"\u00e9,": "1"}', r'{"\u00e9,": 1}'),
        (SHAPES, '{"size": "3", "kind": "dot"}', '{"size": 3, "kind": "dot"}'),
    ],
)
def test_a_string_gets_its_type_and_every_other_character_stays(member, written, corrected):
    raw = r'{ "n":1.10, "s": "\u00e9 \"a\":", "a" :%s}'
    original = read_call("f", raw % written, "id1")
    (call,), repairs = correct_calls([original], [Tool("f", "", schema_of(member))])
    assert (call, repairs) == (read_call("f", raw % corrected, "id1"), [LiveRepair.ARGUMENT_CORRECTED])
    assert original.raw == raw % written


@pytest.mark.parametrize(
    ("member", "written"),
    [
        *[
            (INTEGER, f'"{text}"')
            for text in ("007", "3.5", "3.0", "1e3", "+3", " 3", "3\\n", "1_000", "٣", "", "null")
        ],
        *[({"type": "number"}, f'"{text}"') for text in ("1e999", "1e-999", "NaN", "1,5", ".5")],
        *[({"type": "boolean"}, f'"{text}"') for text in ("yes", "1")],
        *[({"type": "array"}, f'"{text}"') for text in ("a", "['a']", "[1", "[NaN]", "{}")],
        *[
            (member, '"3"')
            for member in (STRING, {}, {"type": ["integer", "string"]}, {"anyOf": [INTEGER, {}]})
        ],
        *[({"$ref": f"#/$defs/{name}"}, '"3"') for name in ("Loop", "Missing")],
        ({"type": "integer", "enum": ["3"]}, '"3"'),
        (STRING, "3"),
        (SHAPES, '{"size": "3"}'),
        (SHAPES, '{"size": "3", "kind": "text"}'),
    ],
)
def test_a_value_with_no_single_reading_stays(member, written):
    call = read_call("f", f'{{"a": {written}}}')
    assert correct_calls([call], [Tool("f", "", schema_of(member))]) == ([call], [])


@pytest.mark.parametrize("arguments", [{"a": "3"}, r'"{\"a\": \"3\"}"'])
def test_a_name_and_arguments_in_any_form_are_corrected_together(arguments):
    (call,), repairs = correct_calls([read_call("F", arguments)], [Tool("f", "", schema_of(INTEGER))])
    assert (call.name, call.raw, call.arguments) == ("f", '{"a": 3}', {"a": 3})
    assert repairs == [LiveRepair.NAME_CORRECTED, LiveRepair.ARGUMENT_CORRECTED]


@pytest.mark.parametrize(
    ("member", "path", "may"),
    [
        (INTEGER, ("a",), True),
        (INTEGER, ("b",), False),
        ({"anyOf": [STRING, {"type": "null"}]}, ("a",), False),
        ({"items": POINT}, ("a", 2, "x"), True),
        ({"items": POINT}, ("a", 2, "label"), False),
        (SHAPES, ("a", "size"), True),
    ],
)
def test_a_stream_holds_only_strings_that_may_change(member, path, may):
    assert may_correct_string(schema_of(member), path) is may
