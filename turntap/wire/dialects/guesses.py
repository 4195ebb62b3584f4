"""Tells a leniency that has one reading from one that took a guess. A guessed call is reported, and never run."""

import re
from collections.abc import Iterator
from typing import Any

from turntap.wire.dialects.grammars.json_objects import SIDE_KEYS
from turntap.wire.dialects.schema_types import ValueSchema
from turntap.wire.types import Json, ToolCall

# Nothing marks the end of such a value, so a wrong end shows only as a key that the tool lacks.
_OPEN_ENDED = frozenset({"unescaped_quotes", "unquoted_string", "keyword_arguments"})
_SWALLOWED_KEY = re.compile(r'"(\w{1,128}+)"\s*+:')
# In `C:\temp\old`, the `\o` shows that `\t` was no tab.
_MISREAD_BACKSLASH = re.compile(r"[\b\f]|\b[A-Za-z]:(?:[\t\r\n]|\\\S*+[\t\r\n])\w|\A[^\s]*+[\t\r\n]\S*+\Z")


def is_guessed(call: ToolCall, schema: Json) -> bool:
    """Return whether the model may have meant other arguments than those that were read."""
    if call.arguments is None:
        return True
    if not call.repairs:
        return False
    described = ValueSchema(schema, [schema])
    declared, written = set(described.keys()), call.arguments.keys()
    if "positional_arguments" in call.repairs and list(written) != [described.sole_key()]:
        return True  # a schema gives its properties no order
    if "flat_arguments" in call.repairs and declared & {*SIDE_KEYS, "name"} - written:
        return True  # such a key may have been taken for the call's own
    if declared and not written <= declared and not _OPEN_ENDED.isdisjoint(call.repairs):
        return True
    if "unescaped_quotes" in call.repairs:
        return any(declared.intersection(_SWALLOWED_KEY.findall(text)) for text in _strings(call.arguments))
    if "bad_escape" in call.repairs:
        return any("\\" in text and _MISREAD_BACKSLASH.search(text) for text in _strings(call.arguments))
    return False


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from _strings(member)
