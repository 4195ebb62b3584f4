"""Checking a call's arguments against its tool's schema."""

import json

import pytest

from turntap.classify.turn.validation import check_calls, schemas_by_name
from turntap.wire.types import Tool, ToolCall

SCHEMA = {
    "type": "object",
    "properties": {
        "n": {"type": "integer", "minimum": 0},
        "unit": {"anyOf": [{"type": "string", "enum": ["c"]}, {"type": "null"}]},
        "span": {"$ref": "#/$defs/span"},
        "day": {"type": "string", "format": "date"},
    },
    "required": ["n"],
    "$defs": {"span": {"type": "object", "required": ["to"], "additionalProperties": False}},
}


def checked(schema, arguments, name="f"):
    call = ToolCall(name, arguments)
    return check_calls([call], {"f": schema}), " ".join(call.errors)


@pytest.mark.parametrize(
    ("arguments", "valid", "errors"),
    [
        ({"n": 1.0, "unit": None, "day": "soon"}, True, ""),
        (None, False, "unparseable_arguments"),
        ({}, False, "missing_required_arg"),
        ({"n": 1, "more": 1}, True, "extra_arg"),
        ({"n": "1"}, False, "wrong_arg_type"),
        ({"n": True}, False, "wrong_arg_type"),
        ({"n": -1}, False, "wrong_arg_value"),
        ({"n": 1, "unit": "k"}, False, "wrong_arg_value"),
        ({"n": 1, "unit": 3}, False, "wrong_arg_type"),
        ({"n": 1, "span": {"from": 1}}, False, "missing_required_arg extra_arg"),
    ],
)
def test_each_violation_gets_its_error(arguments, valid, errors):
    assert checked(SCHEMA, arguments) == (valid, errors)


def test_an_extra_argument_is_invalid_only_where_the_schema_forbids_it():
    assert checked({**SCHEMA, "additionalProperties": False}, {"n": 1, "more": 1}) == (False, "extra_arg")
    assert checked({**SCHEMA, "additionalProperties": True}, {"n": 1, "more": 1}) == (True, "")
    assert checked({}, {"more": 1}) == (True, "")


def test_a_call_s_name_picks_its_schema():
    assert checked(SCHEMA, None, name="g") == (False, "hallucinated_tool unparseable_arguments")
    assert check_calls([ToolCall("g", {})], None) is None
    assert schemas_by_name([Tool("f", "", SCHEMA), Tool("f", "", {"required": ["x"]})]) == {"f": {}}


def test_python_type_names_are_understood():
    schema = {"type": "dict", "properties": {"x": {"type": "tuple", "items": {"type": "float"}}}}
    assert checked(schema, {"x": [1.5]}) == (True, "")
    assert checked(schema, {"x": ["a"]}) == (False, "wrong_arg_type")


DOUBLING = {f"d{n}": {"anyOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(40)} | {"d40": False}


@pytest.mark.parametrize(
    "schema",
    [{"type": "nonsense"}, {"$ref": "#/missing"}, {"$ref": "#"}, {"$defs": DOUBLING, "$ref": "#/$defs/d0"}],
)
def test_an_unusable_schema_leaves_the_call_valid(schema):
    assert checked(schema, {"a": 1}) == (True, "")


def test_references_are_not_followed_outside(tmp_path):
    outside = tmp_path / "schema.json"
    outside.write_text(json.dumps({"required": ["never"]}))
    assert checked({"$ref": outside.as_uri()}, {}) == (True, "")


def test_huge_arguments_get_one_error():
    schema = {"properties": {"a": {"items": {"type": "string"}}}}
    assert checked(schema, {"a": [1] * 10_000}) == (False, "wrong_arg_value")


@pytest.mark.parametrize(
    "inner",
    [
        {"type": "String"},
        {"type": ["str", "null"]},
        {"anyOf": [{"type": "dict"}, {"type": "null"}]},
        {"type": "string", "required": True, "description": None},
    ],
)
def test_one_odd_keyword_leaves_the_rest_in_force(inner):
    schema = {"properties": {"a": inner, "b": {"type": "ArrayList"}}, "required": ["a"]}
    assert checked(schema, {"a": 1, "b": []}) == (False, "wrong_arg_type")
    assert checked(schema, {}) == (False, "missing_required_arg")
