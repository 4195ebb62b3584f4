"""The JSON Schema that holds a constrained reply to valid calls or a final answer."""

import json
import re

import jsonschema_rs
import pytest

from tests.support.channels import function, rewritten, sent
from tests.support.replies import WEATHER, asking


def sent_schema(*tools, channel="constrained", **fields):
    return sent(asking(tools=tools, **fields), channel)["response_format"]["json_schema"]["schema"]


def calls(*pairs):
    return {"tool_calls": [{"name": name, "arguments": arguments} for name, arguments in pairs]}


def accepts(schema, reply):
    return jsonschema_rs.is_valid(schema, reply)


PARIS = ("get_weather", {"city": "Paris"})


def test_each_tool_has_its_own_arguments():
    schema = sent_schema(WEATHER, function("clock", {}))
    assert accepts(schema, calls(PARIS, ("clock", {})))
    assert accepts(schema, {"final_answer": "Sunny"})
    for wrong in (calls(), calls(("clock", PARIS[1])), calls(("get_weather", {})), calls(("other", {})), {}):
        assert not accepts(schema, wrong)


def test_tool_choice_and_parallel_calls_narrow_the_schema():
    for schema in (sent_schema(WEATHER, channel="forced"), sent_schema(WEATHER, tool_choice="required")):
        assert accepts(schema, calls(PARIS)) and not accepts(schema, {"final_answer": "No"})
    assert not accepts(sent_schema(WEATHER, parallel_tool_calls=False), calls(PARIS, PARIS))


@pytest.mark.parametrize(
    ("reference", "rest"),
    [
        ("#/$defs/Item", lambda item: {"$defs": {"Item": item}}),
        ("#/definitions/a~1b%20c", lambda item: {"definitions": {"a/b c": item}}),
        ("#/properties/$ref", lambda item: {"properties": {"$ref": item}}),
        ("#/properties/y/anyOf/0", lambda item: {"properties": {"y": {"anyOf": [item]}}}),
        ("#item", lambda item: {"$defs": {"any": item | {"$anchor": "item"}}}),
    ],
)
def test_two_tools_may_use_the_same_reference_for_different_schemas(reference, rest):
    def tool(kind):
        given = rest({"type": kind})
        return function(
            kind, given | {"properties": given.get("properties", {}) | {"x": {"$ref": reference}}}
        )

    schema = sent_schema(tool("string"), tool("integer"))
    assert accepts(schema, calls(("string", {"x": "a"}), ("integer", {"x": 1})))
    assert not accepts(schema, calls(("string", {"x": 1})))
    assert not accepts(schema, calls(("integer", {"x": "a"})))
    assert set(re.findall(r'"\$ref": "(.*?)"', json.dumps(schema))) == {"#/$defs/d0", "#/$defs/d1"}


def test_a_reference_to_the_root_means_the_tools_own_schema():
    schema = sent_schema(function("tree", {"properties": {"n": {"type": "integer"}, "next": {"$ref": "#"}}}))
    assert accepts(schema, calls(("tree", {"next": {"next": {"n": 1}}})))
    assert not accepts(schema, calls(("tree", {"next": {"next": {"n": "one"}}})))


def test_keywords_that_a_grammar_cannot_enforce_are_listed_as_lost():
    properties = {
        "a": {"type": "string", "pattern": r"\d+", "maxLength": 10**6},
        "b": {"type": "tuple", "items": {"type": "float"}, "uniqueItems": True},
        "c": {"$ref": "other.json"},
        "d": {"type": "string", "pattern": "^[a-z]{2}$"},
    }
    tool = function("f", {"type": "dict", "properties": properties})
    lost = rewritten(asking(tools=[tool], guided_regex="a"), "forced").lost
    assert lost == (
        "guided_regex",
        "pattern in f",
        "maxLength in f",
        "uniqueItems in f",
        "$ref other.json in f",
    )
    assert accepts(sent_schema(tool), calls(("f", {"a": "x", "b": [1.5, 1.5], "c": None, "d": "no"})))
    assert not accepts(sent_schema(tool), calls(("f", {"d": "NO"})))


def test_the_clients_response_format_applies_to_the_final_answer():
    wanted = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    schema = sent_schema(WEATHER, response_format={"type": "json_schema", "json_schema": {"schema": wanted}})
    assert accepts(schema, {"final_answer": {"n": 1}}) and not accepts(schema, {"final_answer": "1"})
