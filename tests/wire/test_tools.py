"""Reading tool definitions and structured calls in each API's shape."""

import pytest

from turntap.wire.tools import read_call, read_tools
from turntap.wire.types import Tool

SCHEMA = {"type": "object", "properties": {}}
PLAIN = {"name": "f", "description": "d", "parameters": SCHEMA}


@pytest.mark.parametrize(
    "definition",
    [
        PLAIN,
        {"type": "function", "function": PLAIN},
        {"type": "function", **PLAIN},
        {"name": "f", "description": "d", "input_schema": SCHEMA},
        {"type": "namespace", "name": "crm", "tools": [{"type": "function", **PLAIN}]},
    ],
)
def test_each_shape_of_definition_gives_the_same_tool(definition):
    assert read_tools([definition, None, 3, {"type": "function"}]) == [Tool("f", "d", SCHEMA)]


def test_built_in_and_custom_tools_get_names_and_schemas():
    listed = [
        {"type": "web_search"},
        {"type": "bash_20250124", "name": "bash"},
        {"type": "custom", "name": "p"},
    ]
    search, bash, patch = read_tools(listed)
    assert (search, bash) == (Tool("web_search"), Tool("bash"))
    assert patch.parameters["required"] == ["input"]


@pytest.mark.parametrize(
    ("written", "arguments"),
    [
        *[(blank, {}) for blank in (None, "", " \n", "null")],
        *[(wrong, None) for wrong in ('"{}"', "[]", [1], 3, '{"a": NaN}', "{}{}", "{'a': 1}", '{"a": "\n"}')],
        ('{"a": "\\ud83c"}', {"a": "\ufffd"}),
        ({"a": "\ud83c\udf31"}, {"a": "🌱"}),
    ],
)
def test_arguments_are_never_repaired(written, arguments):
    assert read_call("f", written).arguments == arguments
