"""A refused keyword leaves every tool in one request, its rule stays in words, and nothing else changes."""

import copy
import json

import pytest

from tests.support.plans import parsed, repair
from tests.support.refusals import CHAT, MESSAGES, OLLAMA, RESPONSES, with_schema
from turntap.channels.repair.relax import keyword_forms, relax_schemas
from turntap.classify.turn.refusals.schemas import list_keywords

STRING = {"type": "string"}
UNANCHORED = "JSON schema conversion failed: Pattern must start with '^' and end with '$'"
GO = "json: cannot unmarshal {} into Go struct field .tools.function.parameters.properties.{} of type string"


def argument(path, body, tool=1):
    return parsed(path, body).tools[tool].parameters["properties"]["x"]


def refusing(message, schema):
    return lambda path, body: (
        message
        if any(schema == each.parameters["properties"]["x"] for each in parsed(path, body).tools)
        else None
    )


@pytest.mark.parametrize("path", [CHAT, MESSAGES, RESPONSES, OLLAMA])
@pytest.mark.parametrize(
    ("message", "schema", "relaxed"),
    [
        (
            UNANCHORED,
            STRING | {"pattern": r"\d+", "description": "An id."},
            STRING | {"description": r"An id. (pattern: \d+)"},
        ),
        (
            "Invalid schema for function 'second': 'uniqueItems' is not permitted.",
            {"type": "array", "items": STRING, "uniqueItems": True, "minItems": 1},
            {"type": "array", "items": STRING, "minItems": 1, "description": "(uniqueItems: true)"},
        ),
        ("Invalid schema: array schema missing items", {"type": "array"}, {"type": "array", "items": {}}),
        ('Unrecognized schema: {"type":"str"}', {"type": "str"}, STRING),
        ("JSON schema conversion failed: Unrecognized schema: true", True, {}),
        (
            GO.format("array", "type"),
            {"type": ["string", "null"]},
            STRING | {"description": '(type: ["string", "null"])'},
        ),
        (
            GO.format("number", "enum"),
            {"type": "integer", "enum": [1, 2]},
            {"type": "integer", "description": "(enum: [1, 2])"},
        ),
        (
            "Tool schemas may not use anyOf",
            {"anyOf": [STRING, {"type": "null"}]},
            STRING | {"description": "(may be null)"},
        ),
        ("Error resolving ref #/$defs/gone", {"$ref": "#/$defs/gone"}, {}),
        (
            "failed to parse grammar",
            STRING | {"maxLength": 5000},
            STRING | {"description": "(maxLength: 5000)"},
        ),
    ],
)
def test_the_named_keyword_alone_is_relaxed_in_every_tool(path, message, schema, relaxed):
    body = with_schema(path, schema)
    body["tools"] += [json.loads(json.dumps(body["tools"][1]).replace("second", f"t{n}")) for n in range(20)]
    result = repair(path, body, refusing(message, schema))
    assert (result.path, result.extra_requests, result.planned.live_repairs) == (path, 1, ["schema_relaxed"])
    assert [argument(path, result.body, tool) for tool in (1, 21)] == [relaxed, relaxed]
    assert result.body | {"tools": body["tools"]} == body and result.body["tools"][0] == body["tools"][0]
    healthy = with_schema(path, STRING | {"maxLength": 5, "enum": ["a"]})
    assert repair(path, healthy, lambda *_: None, result.plan).planned.sent.body is None


@pytest.mark.parametrize(
    ("schema", "extra_requests"),
    [(STRING | {"format": "uri"}, 1), ({"oneOf": [STRING, {"type": "integer"}]}, 2)],
)
def test_a_refusal_that_names_nothing_relaxes_limits_and_then_structure(schema, extra_requests):
    result = repair(CHAT, with_schema(CHAT, schema), refusing("Failed to compile json grammar", schema))
    assert (result.extra_requests, result.planned.live_repairs) == (extra_requests, ["schema_relaxed"])
    assert json.dumps(list(schema.values())[-1]) in argument(CHAT, result.body)["description"]


def test_a_refused_response_format_is_not_blamed_on_the_tools():
    body = with_schema(CHAT, STRING) | {"response_format": {"type": "json_object"}}
    result = repair(CHAT, body, lambda *_: "Failed to compile json grammar")
    assert (result.plan, result.extra_requests) == (None, 0)


def relax(schema, name):
    tool = {"type": "function", "function": {"name": "a", "description": "Does it.", "parameters": schema}}
    request = parsed(CHAT, {"tools": [tool]})
    before = copy.deepcopy(request.body)
    forms = keyword_forms(each for each in list_keywords(request.tools) if each.name == name)
    relaxed = relax_schemas(request, forms)["tools"][0]["function"]
    assert request.body == before
    return relaxed


@pytest.mark.parametrize("name", ["$ref", "$defs"])
def test_references_are_written_out_and_a_recursive_one_ends(name):
    node = {"type": "object", "properties": {"id": {"$ref": "#/$defs/id"}, "next": {"$ref": "#/$defs/node"}}}
    schema = {"properties": {"x": {"$ref": "#/$defs/node"}}, "$defs": {"id": STRING, "node": node}}
    relaxed = relax(schema, name)["parameters"]
    innermost = {"id": STRING, "next": {"type": "object"}}
    assert relaxed["properties"]["x"]["properties"] == innermost | {
        "next": {"type": "object", "properties": innermost}
    }
    assert "$ref" not in json.dumps(relaxed) and (name == "$ref") == ("$defs" in relaxed)


def test_references_that_multiply_stay_small():
    fields = [{f"p{n}": {"$ref": f"#/$defs/d{level + 1}"} for n in range(30)} for level in range(9)]
    definitions = {f"d{level}": {"type": "object", "properties": each} for level, each in enumerate(fields)}
    written = json.dumps(relax({"$ref": "#/$defs/d0", "$defs": definitions | {"d9": STRING}}, "$ref"))
    assert "$ref" not in written and len(written) < 100_000


def test_a_rule_of_the_whole_schema_goes_into_the_tool_s_description():
    relaxed = relax({"properties": {"minProperties": STRING}, "minProperties": 1}, "minProperties")
    assert relaxed["description"] == "Does it. (minProperties: 1)"
    assert relaxed["parameters"] == {"properties": {"minProperties": STRING}}
