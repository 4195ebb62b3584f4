"""Checking a call's arguments against its tool's schema."""

import json
import random

import jsonschema
import pytest

from tests.support.random_schemas import random_schema, random_value
from turntap.classify.turn.schema import budget
from turntap.classify.turn.validation import ArgumentChecker, check_calls, schemas_by_name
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


@pytest.mark.parametrize(
    "schema",
    [{"$ref": "#/missing"}, {"$ref": "#"}, {"not": {"$ref": "#/missing"}}],
)
def test_a_broken_reference_leaves_the_call_unchecked(schema):
    assert checked(schema, {"a": 1}) == (None, "")


def test_a_broken_reference_matters_only_where_it_would_decide():
    broken = {"$ref": "#/missing"}
    schema = {"properties": {"a": broken, "b": {"anyOf": [broken, {"type": "null"}]}, "c": {"type": "null"}}}
    assert checked(schema, {"b": None}) == (True, "")
    assert checked(schema, {"b": 1}) == (None, "")
    assert checked(schema, {"a": 1, "c": 1}) == (False, "wrong_arg_type")


def test_an_unknown_type_accepts_anything():
    assert checked({"type": "nonsense"}, {"a": 1}) == (True, "")


def test_references_are_not_followed_outside(tmp_path):
    outside = tmp_path / "schema.json"
    outside.write_text(json.dumps({"required": ["never"]}))
    assert checked({"$ref": outside.as_uri()}, {}) == (None, "")


def test_huge_arguments_get_their_error():
    schema = {"properties": {"a": {"items": {"type": "string"}}}}
    assert checked(schema, {"a": [1] * 10_000}) == (False, "wrong_arg_type")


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


OPERATORS = ("add", "sub", "mul", "div")


def calculator(combiner):
    operand = {combiner: [*({"$ref": f"#/$defs/{name}"} for name in OPERATORS), {"type": "number"}]}
    node = {"type": "object", "required": ["op", "left", "right"], "unevaluatedProperties": False}
    nodes = {
        name: node | {"properties": {"left": operand, "right": operand, "op": {"const": name}}}
        for name in OPERATORS
    }
    return {"properties": {"expr": operand}, "$defs": nodes}


def expression(leaf, depth):
    for number in range(depth):
        leaf = {"left": leaf, "right": number, "op": OPERATORS[number % 4]}
    return {"expr": leaf}


@pytest.mark.parametrize("combiner", ["anyOf", "oneOf"])
@pytest.mark.parametrize("depth", [10, 230])
@pytest.mark.parametrize(
    ("leaf", "errors"),
    [(3, ""), ("3", "wrong_arg_type"), ({"op": "div", "left": 1}, "missing_required_arg")],
)
def test_a_recursive_schema_gets_the_right_verdict_at_any_depth(combiner, depth, leaf, errors):
    assert checked(calculator(combiner), expression(leaf, depth)) == (not errors, errors)


def test_a_violation_says_where_it_is_what_was_wanted_and_what_came():
    [found] = ArgumentChecker().check(SCHEMA, {"n": 1, "unit": "k"}).violations
    assert (found.path, found.keyword, found.wanted, found.value) == (("unit",), "enum", ["c"], "k")


@pytest.mark.parametrize("combiner", ["anyOf", "allOf"])
@pytest.mark.parametrize(("last", "verdict"), [(True, (True, "")), (False, (False, "wrong_arg_value"))])
def test_definitions_that_each_refer_twice_to_the_next_are_checked(combiner, last, verdict):
    doubling = {f"d{n}": {combiner: [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(60)}
    assert checked({"$defs": doubling | {"d60": last}, "$ref": "#/$defs/d0"}, {}) == verdict


PASSWORD = r"(?=.*[A-Z])(?=.*\d)\w+"
LONG = "a" * 200_000


@pytest.mark.parametrize(
    ("inner", "value", "valid"),
    [
        ({"pattern": PASSWORD}, "Secret1", True),
        ({"pattern": PASSWORD}, "secret", False),
        ({"pattern": PASSWORD}, LONG, None),
        ({"not": {"pattern": PASSWORD}}, LONG, None),
        ({"if": {"pattern": PASSWORD}, "else": False}, LONG, None),
        ({"oneOf": [{"pattern": PASSWORD}, {"type": "string"}]}, LONG, None),
        ({"anyOf": [{"pattern": PASSWORD}, {"type": "string"}]}, LONG, True),
        ({"pattern": PASSWORD, "maxLength": 9}, LONG, False),
        ({"propertyNames": {"pattern": PASSWORD}}, {LONG: 1}, None),
        ({"patternProperties": {PASSWORD: {}}, "additionalProperties": False}, {LONG: 1}, None),
        ({"pattern": r"^(a|a?)+\1(?!a)b"}, "a" * 60, None),
        ({"pattern": "^(a+)+$"}, LONG + "b", False),
        ({"pattern": "^[a-z]*$"}, LONG, True),
        ({"pattern": "[ab]*a[ab]{500}c"}, LONG, None),
        ({"pattern": "^(?=((?=((?=.*$).)*).)*)x"}, "a" * 3000, None),
        ({"pattern": "("}, "a", None),
        ({"uniqueItems": True}, [{"n": n} for n in range(5000)], True),
        ({"uniqueItems": True}, [*range(50_000), 7.0], False),
        ({"uniqueItems": True}, [1, True, [1], [True]], True),
        ({"enum": list(map(str, range(50_000)))}, "49999", True),
        ({"items": {"enum": list(range(50_000))}}, [0] * 50_000, None),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_costly_check_gives_the_right_verdict_or_none(inner, value, valid):
    assert checked({"properties": {"a": inner}}, {"a": value}) == (
        valid,
        "wrong_arg_value" if valid is False else "",
    )


def test_the_calls_of_a_reply_share_one_limit(monkeypatch):
    monkeypatch.setattr(budget, "MAX_STEPS", 1000)
    schemas, good = {"f": calculator("anyOf")}, ToolCall("f", expression(1, 2))
    assert check_calls([good], schemas) is True
    assert check_calls([good] * 100, schemas) is None
    assert check_calls([ToolCall("f", expression("1", 2)), *[good] * 100], schemas) is False


@pytest.mark.parametrize(
    "schema",
    [
        {"properties": {"a": {"$ref": "#n"}}, "$defs": {"x": {"$anchor": "n", "type": "null"}}},
        {"properties": {"a": {"$ref": "#/$defs/a~1b%20/0"}}, "$defs": {"a/b ": [{"type": "null"}]}},
        {"$id": "urn:x", "properties": {"a": {"$ref": "urn:x#/$defs/n"}}, "$defs": {"n": {"type": "null"}}},
        {"properties": {"a": {"$ref": "n.json"}}, "$defs": {"n": {"$id": "n.json", "type": "null"}}},
        {"properties": {"a": {"type": "null"}, "b": {"$ref": "#/missing"}}},
    ],
)
def test_references_are_followed_within_the_schema(schema):
    assert checked(schema, {"a": 1}) == (False, "wrong_arg_type")
    assert checked(schema, {"a": None}) == (True, "")


def test_random_schemas_get_the_verdicts_of_the_reference_validator():
    noise, verdicts = random.Random(1), []
    for _ in range(300):
        schema = random_schema(noise, well_formed=True)
        reference = jsonschema.Draft202012Validator(schema)
        for _ in range(8):
            value = random_value(noise, 3)
            verdicts.append(reference.is_valid(value))
            assert (ArgumentChecker().check(schema, value) is None) == verdicts[-1], (schema, value)
    assert 0.2 < sum(verdicts) / len(verdicts) < 0.8
