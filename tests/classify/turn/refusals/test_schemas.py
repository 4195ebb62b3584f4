"""A refused schema: which tool, and which keyword."""

import pytest

from tests.support.refusals import CHAT, MESSAGES, OLLAMA, RESPONSES, refused, with_schema

CONVERSION = "Unable to generate parser for this template. Automatic parser generation failed: "
FAILED = CONVERSION + "JSON schema conversion failed:\n"
GO = "json: cannot unmarshal {} into Go struct field ToolFunctionParameters.tools.function.parameters.{} of type x"
NO_GRAMMAR = "Failed to initialize samplers: failed to parse grammar"
ROOTS = {
    CHAT: "tools[1].function.parameters",
    OLLAMA: "tools[1].function.parameters",
    MESSAGES: "tools[1].input_schema",
    RESPONSES: "tools[1].parameters",
}


@pytest.mark.parametrize("path", ROOTS)
@pytest.mark.parametrize(
    ("schema", "message", "place", "blame", "guess"),
    [
        (
            {"items": {"pattern": "a"}},
            FAILED + "Pattern must start with '^'",
            ".items.pattern",
            "stack",
            False,
        ),
        (
            {"$ref": "#/no"},
            FAILED + 'Error resolving ref #/no: no not in {"type":1}',
            ".$ref",
            "stack",
            False,
        ),
        ({"type": "str"}, FAILED + 'Unrecognized schema: {"type":"str"}', ".type", "harness", False),
        (
            {"title": "X", "not": {}},
            FAILED + 'Unrecognized schema: {"not":{},"title":"X"}',
            ".not",
            "stack",
            False,
        ),
        (True, FAILED + "Unrecognized schema: true", "", "stack", False),
        ({"minimum": "1"}, CONVERSION + "type must be number, but is string", ".minimum", "harness", True),
        ({"maxLength": 65536}, NO_GRAMMAR, ".maxLength", "stack", True),
        ({"pattern": r"^\d+$"}, NO_GRAMMAR, ".pattern", "stack", True),
        ({"type": ["string", "null"]}, GO.format("array", "properties.type"), ".type", "stack", False),
        ({"enum": [1, 2]}, GO.format("number", "properties.enum"), ".enum", "stack", False),
        ({"required": True}, GO.format("bool", "properties.required"), ".required", "harness", False),
        (True, GO.format("bool", "properties"), "", "stack", False),
        (
            {"anyOf": [{"type": "null"}]},
            'template: :108:130: executing "" at <index $prop.Type 0>: error calling index: slice index out of range',
            ".anyOf",
            "stack",
            False,
        ),
        (
            {"type": "str"},
            "Tool 1 function has invalid 'parameters' schema: 'str' is not valid under any of the given schemas\n\n"
            "Failed validating 'anyOf': {'anyOf': []}\n\nOn schema['properties']['x']['type']:\n 'str'",
            ".type",
            "harness",
            False,
        ),
        (
            {"type": "str"},
            'Failed to compile json grammar: Unsupported type "str"',
            ".type",
            "harness",
            False,
        ),
        (
            {"uniqueItems": True},
            "The schema contains features not supported by xgrammar.",
            ".uniqueItems",
            "stack",
            True,
        ),
        (
            {"format": "uri"},
            "Invalid schema for function 'second': 'uri' is not a valid format",
            ".format",
            "stack",
            False,
        ),
        ({"minItems": 2}, "'minItems' is not permitted.", ".minItems", "stack", False),
        ({"type": "array"}, "Invalid schema: array schema missing items.", ".type", "stack", False),
        ({"oneOf": []}, "oneOf is not permitted in tool definitions", ".oneOf", "stack", False),
        ({"not": {}}, "Unsupported JSON Schema keyword: 'not'", ".not", "stack", False),
        (
            {"additionalProperties": False},
            "Unknown name \"additionalProperties\" at 'tools[0].function_declarations[1].parameters'",
            ".additionalProperties",
            "stack",
            False,
        ),
    ],
)
def test_the_keyword_is_found(path, schema, message, place, blame, guess):
    verdict = refused(path, with_schema(path, schema), message)
    assert (verdict.reason, verdict.blame, verdict.guess) == ("schema_keyword_refused", blame, guess)
    assert verdict.where == f"{ROOTS[path]}.properties.x{place}"
    assert "The tool second has" in verdict.evidence
    assert refused(path, with_schema(path, {"type": "string"}), message).reason is None


def test_a_property_s_name_and_an_example_are_no_keywords():
    schema = {"properties": {"pattern": {"type": "string"}}, "default": {"pattern": "a"}}
    assert refused(CHAT, with_schema(CHAT, schema), FAILED + "Pattern must start with '^'").reason is None


def test_the_other_tools_with_the_keyword_are_named():
    verdict = refused(CHAT, with_schema(CHAT, {"pattern": "^b$"}), "Unsupported schema keyword pattern")
    assert "The tool first" in verdict.evidence
    assert verdict.evidence.endswith("1 more such keyword, also in second.")


def test_a_refused_response_format_is_not_put_on_a_tool():
    shape = {"type": "json_schema", "json_schema": {"schema": {"maxLength": 9000}}}
    request = with_schema(CHAT, {"maxLength": 9000}) | {"response_format": shape}
    assert refused(CHAT, request, NO_GRAMMAR).reason is None


@pytest.mark.parametrize(
    "message", ["A maximum of 128 tools is allowed", "Tool call id does not match the pattern"]
)
def test_a_keyword_as_an_ordinary_word_names_none(message):
    assert refused(CHAT, with_schema(CHAT, {"maximum": 3}), message).reason is None
