"""One JSON Schema for a whole reply: calls of the offered tools, or a final answer.

It keeps to what llama.cpp, Ollama and xgrammar all compile, since one keyword that a stack cannot turn into
a grammar fails the whole request.
"""

import re
from collections.abc import Callable
from typing import Any

from turntap.channels.allowed_calls import AllowedCalls
from turntap.channels.schema_references import SchemaReferences
from turntap.wire.json_values import as_count, as_object, as_text
from turntap.wire.tools import JSON_TYPES
from turntap.wire.types import Json

ANSWER_KEY = "final_answer"

_ANY: Json = {
    "anyOf": [{"type": name} for name in ("string", "number", "boolean", "null", "array", "object")]
}
_MOST_REPEATS = 1000  # llama.cpp writes each repetition out, and refuses a grammar with too many
_PLAIN_PATTERN = re.compile(r"\^(?:[\w@ ,|()*+-]|(?<!\()\?|\[[\w^@ ,.+-]+\]|\{\d\d?(?:,\d{0,2})?\}|\\?\.)+\$")


def _is_small(value: Any) -> bool:
    return as_count(value) is not None and value <= _MOST_REPEATS


_KEPT: dict[str, Callable[[Any], object]] = {  # as they are, where the value passes
    "const": lambda value: True,
    "enum": lambda value: type(value) is list and value,
    "required": lambda value: type(value) is list,
    "format": lambda value: value in ("date", "time", "date-time", "uuid"),
    "pattern": lambda value: _PLAIN_PATTERN.fullmatch(as_text(value)),
    **dict.fromkeys(("minLength", "maxLength", "minItems", "maxItems"), _is_small),
    **dict.fromkeys(
        ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
        lambda value: type(value) in (int, float) and abs(value) < 2**31,
    ),
}
_UNENFORCED = frozenset(
    {"multipleOf", "uniqueItems", "contains", "minProperties", "maxProperties", "patternProperties"}
    | {"propertyNames", "dependencies", "dependentRequired", "dependentSchemas", "not", "if"}
    | _KEPT.keys() - {"required"}
)
_SHAPES = frozenset({"type", "const", "enum", "$ref", "anyOf", "allOf"})


def envelope_schema(allowed: AllowedCalls, answer: Json | None, lost: list[str]) -> Json:
    """`answer` is the schema of a final answer, where that is not text."""
    definitions: Json = {}
    calls = []
    for tool in allowed.tools:
        given = tool.parameters or {"properties": {}, "additionalProperties": False}
        arguments = _Portable(given, tool.name, definitions, lost).whole(default_type="object")
        calls.append(_object(name={"type": "string", "enum": [tool.name]}, arguments=arguments))
    listed: Json = {"type": "array", "items": _any_of(calls), "minItems": 1}
    forms = [_object(tool_calls=listed | {"maxItems": 1} if allowed.single else listed)]
    if not allowed.required:
        portable = _Portable(answer or {}, "the response format", definitions, lost)
        forms.append(_object(**{ANSWER_KEY: portable.whole(default_type="string")}))
    return _any_of(forms) | ({"$defs": definitions} if definitions else {})


def _object(**members: Json) -> Json:
    return {"type": "object", "properties": members, "required": list(members), "additionalProperties": False}


def _any_of(schemas: list[Json]) -> Json:
    return schemas[0] if len(schemas) == 1 else {"anyOf": schemas}


class _Portable:
    """Whatever is referred to moves to the envelope's `$defs`, under a name that nothing else has."""

    def __init__(self, root: Json, owner: str, definitions: Json, lost: list[str]) -> None:
        self._root, self._owner, self._definitions, self._lost = root, owner, definitions, lost
        self._references = SchemaReferences(root)
        self._names: dict[int, str] = {}
        self._waiting: list[Json] = []

    def whole(self, default_type: str) -> Json:
        schema = self._copy(self._root)
        while self._waiting:
            target = self._waiting.pop()
            self._definitions[self._names[id(target)]] = self._copy(target)
        return {"type": default_type} if schema is _ANY else schema

    def _copy(self, given: Any) -> Json:
        given = as_object(given)
        schema = {key: value for key, value in given.items() if key in _KEPT and _KEPT[key](value)}
        self._lost += (f"{key} in {self._owner}" for key in given if key in _UNENFORCED and key not in schema)
        schema |= self._members(given)
        if kind := _type_of(given):
            schema["type"] = kind
        if reference := as_text(given.get("$ref")):
            schema |= self._moved(reference)
        for key in ("anyOf", "oneOf", "allOf"):
            if type(members := given.get(key)) is not list or not members:
                continue
            if "properties" in schema:  # a grammar would follow the members alone
                self._lost.append(f"{key} in {self._owner}")
            elif len(members) == 1:
                schema |= self._copy(members[0])
            else:
                schema["allOf" if key == "allOf" else "anyOf"] = list(map(self._copy, members))
        return schema if _SHAPES.intersection(schema) else _ANY

    def _members(self, given: Json) -> Json:
        members: Json = {}
        if type(properties := given.get("properties")) is dict:
            members["properties"] = {
                name: self._copy(each) for name, each in properties.items() if each is not False
            }
        if (others := given.get("additionalProperties")) is not None:
            members["additionalProperties"] = others if type(others) is bool else self._copy(others)
        if type(items := given.get("prefixItems") or given.get("items")) is list:
            members["prefixItems"] = list(map(self._copy, items))
        elif items:
            members["items"] = self._copy(items)
        return members

    def _moved(self, reference: str) -> Json:
        if (target := self._references.target(reference)) is None:
            self._lost.append(f"$ref {reference} in {self._owner}")
            return {}
        if id(target) not in self._names:
            self._names[id(target)] = name = f"d{len(self._definitions)}"
            self._definitions[name] = {}
            self._waiting.append(target)
        return {"$ref": f"#/$defs/{self._names[id(target)]}"}


def _type_of(given: Json) -> str | list[str] | None:
    named = given.get("type") or ("object" if "properties" in given else "array" if "items" in given else "")
    names = [
        JSON_TYPES.get(as_text(name).lower(), "") for name in (named if type(named) is list else [named])
    ]
    if not all(names):
        return None
    return names[0] if len(names) == 1 else names
