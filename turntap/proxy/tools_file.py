"""Reads --tools FILE: the definitions of tools that a harness describes only in its prompt."""

from pathlib import Path

import orjson

from turntap.errors import InputError
from turntap.files import read_json_values
from turntap.wire.json_values import UnreadableError, make_writable
from turntap.wire.tools import read_tools


def read_tools_file(path: Path) -> bytes:
    """Return chat tools as JSON, from a list, a tool a line, or an object with `tools`, in any API's shape."""
    definitions = []
    for value in read_json_values(path):
        listed = value.get("tools", [value]) if isinstance(value, dict) else value
        definitions += listed if isinstance(listed, list) else [listed]
    try:
        tools = [read_tools([definition]) for definition in make_writable(definitions)]
    except UnreadableError as error:
        raise InputError(f"{path} {error}. Check that it is the right file.") from None
    if not tools or not all(tools):
        problem = f": entry {tools.index([]) + 1} is not a tool" if tools else " holds no tools"
        raise InputError(f"{path}{problem}. Give each tool a name and parameters, as in a request's `tools`.")
    functions = [tool for each in tools for tool in each]
    return orjson.dumps([{"type": "function", "function": function} for function in functions])
