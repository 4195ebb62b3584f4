"""Calls that break only rules which Ollama removes from a schema, and look-alikes that stay the model's fault."""

import json

import pytest

from tests.support.replies import answering, asking, exchange, tool_call, user
from turntap.classify.stack_info import StackInfo
from turntap.classify.turn.classifier import classify_exchange
from turntap.stacks.registry import STACK_RULES

OLLAMA = StackInfo(name="ollama", version="0.24.0")
SCHEMA = "tools[0].function.parameters."
CODE = {"type": "string", "pattern": "^[A-Z]{3}$"}
DAYS = {"type": "integer", "minimum": 3, "maximum": 14}
UNIT = {"enum": ["c", "f"]}
DATE = {"type": "string", "pattern": r"^\d{4}-\d\d-\d\d$"}


def schema_of(argument, **top):
    return {"type": "object", "properties": {"x": argument, "note": {"type": "string"}}, **top}


def request_for(argument, *messages, description="Book a flight.", model="m", **top):
    function = {"name": "book", "description": description, "parameters": schema_of(argument, **top)}
    return asking(*messages, tools=[{"type": "function", "function": function}], model=model)


def judge(request, *calls, stack=OLLAMA, **fields):
    """Return the blame, and the place of the hidden keyword within the schema."""
    reply = answering(None, *(tool_call(json.dumps(each), "book") for each in calls))
    verdict = classify_exchange(exchange(request, reply, **fields), STACK_RULES, stack).verdict
    found = [each for each in verdict.findings if each.code == "schema_keyword_dropped"]
    assert all(each.guess for each in found)
    return verdict.blame, found[0].where.removeprefix(SCHEMA) if found else None


@pytest.mark.parametrize(
    ("argument", "top", "value", "where"),
    [
        (CODE, {}, "Paris", "properties.x.pattern"),
        (DAYS, {}, 1, "properties.x.minimum"),
        (DAYS | {"description": "How many days, such as 7."}, {}, 30, "properties.x.maximum"),
        (CODE | {"description": "The traveller's airport, like home."}, {}, "home", "properties.x.pattern"),
        ({"const": "yes"}, {}, "no", "properties.x.const"),
        ({"type": "array", "minItems": 2}, {}, [], "properties.x.minItems"),
        ({"$ref": "#/$defs/Unit"}, {"$defs": {"Unit": UNIT}}, "kelvin", "properties.x.$ref"),
        ({"$ref": "#/definitions/U"}, {"definitions": {"U": UNIT}}, "kelvin", "properties.x.$ref"),
        ({"items": {"$ref": "#/definitions/U"}}, {"definitions": {"U": UNIT}}, ["kelvin"], "definitions"),
        ({"oneOf": [{"type": "string"}, {"type": "null"}]}, {}, 5, "properties.x.oneOf"),
        ({"anyOf": [CODE, {"type": "null"}]}, {}, "Paris", "properties.x.anyOf[0].pattern"),
        ({"properties": {"to": CODE}}, {}, {"to": "Paris"}, "properties.x.properties.to.pattern"),
        ({"additionalProperties": {"type": "integer"}}, {}, {"a": "b"}, "properties.x.additionalProperties"),
        ({}, {"allOf": [{"required": ["note"]}]}, 1, "allOf"),
    ],
)
def test_a_hidden_rule_is_the_stacks_fault(argument, top, value, where):
    assert judge(request_for(argument, **top), {"x": value}) == ("stack", where)


@pytest.mark.parametrize(
    ("argument", "top", "arguments"),
    [
        (UNIT, {}, {"x": "kelvin"}),
        (CODE, {}, {"x": "Paris", "note": 5}),
        (CODE, {"required": ["note"]}, {"x": "Paris"}),
        (CODE, {"additionalProperties": False}, {"x": "CDG", "made_up": 1}),
        (CODE, {"additionalProperties": False}, {"x": "Paris", "made_up": 1}),
        ({"type": "array", "items": CODE}, {}, {"x": ["Paris"]}),
        ({"items": {"$ref": "#/$defs/Unit"}}, {"$defs": {"Unit": UNIT}}, {"x": ["kelvin"]}),
    ],
)
def test_a_rule_that_the_model_could_see_stays_its_fault(argument, top, arguments):
    assert judge(request_for(argument, **top), arguments) == ("model", None)


@pytest.mark.parametrize(
    ("argument", "description", "value"),
    [
        (CODE, "Matches [A-Z]{3}.", "Paris"),
        (CODE, "An IATA code, e.g. LHR.", "Paris"),
        (CODE, "Three letters ('LHR').", "Paris"),
        (CODE, "In upper case.", "cdg"),
        (DATE, "As YYYY-MM-DD.", "tomorrow"),
        (DAYS, "Days (3-14).", 30),
        (DAYS, "At least three.", 1),
        ({"minimum": 0}, "Must not be negative.", -1),
        ({"uniqueItems": True}, "No duplicates.", [1, 1]),
        ({"oneOf": [UNIT]}, "Either c or f.", "kelvin"),
    ],
)
def test_a_description_that_states_the_rule_leaves_the_blame_with_the_model(argument, description, value):
    assert judge(request_for(argument), {"x": value})[0] == "stack"
    assert judge(request_for(argument | {"description": description}), {"x": value}) == ("model", None)


def test_other_text_that_names_the_argument_may_state_the_rule():
    call = {"role": "assistant", "tool_calls": [tool_call('{"x": 30}', "book")]}
    complaint = {"role": "tool", "tool_call_id": "call_1", "content": "x: must be <= 14"}
    assert judge(request_for(DAYS, user("Go."), call, complaint), {"x": 20}) == ("model", None)
    assert judge(request_for(DAYS, description="Books.\nx is at most 14."), {"x": 20}) == ("model", None)
    assert judge(request_for(DAYS, description="Books the next 14 flights."), {"x": 20})[0] == "stack"


def test_every_invalid_call_must_be_excused():
    assert judge(request_for(CODE), {"x": "CDG"}, {"x": "Paris"})[0] == "stack"
    assert judge(request_for(CODE), {"x": "Paris"}, {"x": 5}) == ("model", None)
    assert judge(request_for(CODE), {"x": "CDG", "extra": 1}) == (None, None)


def test_only_where_the_stack_filters_the_schema():
    call = {"x": "Paris"}
    for stack in (StackInfo(name="llama.cpp"), StackInfo(name="vllm"), StackInfo()):
        assert judge(request_for(CODE), call, stack=stack) == ("model", None)
    assert judge(request_for(CODE), call, channel="hint") == ("model", None)
    assert judge(request_for(CODE, model="gpt-oss:120b-cloud"), call) == ("model", None)


@pytest.mark.parametrize(
    ("version", "where"),
    [("0.13.4", "properties"), ("0.19.0", "required"), ("0.20.0", None), ("0.0.0", None), (None, None)],
)
def test_older_releases_keep_less(version, where):
    nested = {"properties": {"to": {"type": "string"}}, "required": ["from"]}
    value = {"from": "a", "to": 5} if where == "properties" else {}
    _, found = judge(request_for(nested), {"x": value}, stack=StackInfo(name="ollama", version=version))
    assert found == (where and f"properties.x.{where}")


@pytest.mark.parametrize(
    ("path", "request_body", "reply", "where"),
    [
        (
            "/v1/messages",
            {"messages": [user("Go.")], "tools": [{"name": "book", "input_schema": schema_of(CODE)}]},
            {
                "type": "message",
                "content": [{"type": "tool_use", "id": "a", "name": "book", "input": {"x": "Paris"}}],
                "stop_reason": "tool_use",
            },
            "tools[0].input_schema.properties.x.pattern",
        ),
        (
            "/v1/responses",
            {"input": "Go.", "tools": [{"type": "function", "name": "book", "parameters": schema_of(CODE)}]},
            {
                "object": "response",
                "status": "completed",
                "output": [{"type": "function_call", "name": "book", "arguments": '{"x": "Paris"}'}],
            },
            "tools[0].parameters.properties.x.pattern",
        ),
        (
            "/api/chat",
            request_for(CODE),
            {"message": {"tool_calls": [tool_call({"x": "Paris"}, "book")]}, "done": True},
            "tools[0].function.parameters.properties.x.pattern",
        ),
    ],
)
def test_the_place_is_in_each_apis_own_shape(path, request_body, reply, where):
    verdict = classify_exchange(exchange(request_body, reply, path=path), STACK_RULES, OLLAMA).verdict
    (finding,) = verdict.findings
    assert (finding.where, verdict.blame, verdict.valid) == (where, "stack", False)
    assert '`x` is "Paris", which breaks `pattern`: "^[A-Z]{3}$"' in finding.evidence
