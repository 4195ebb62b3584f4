"""Builds the envelope: one JSON Schema for a whole reply, which is calls of the offered tools or a final answer.

It keeps to what llama.cpp, Ollama and xgrammar all compile, since one keyword that a stack cannot turn into
a grammar fails the whole request.
"""

import re
from collections.abc import Callable
from typing import Any

from turntap.channels.allowed_calls import AllowedCalls
from turntap.wire.json_values import as_count, as_object, as_text
from turntap.wire.tools import JSON_TYPES, SchemaReferences
from turntap.wire.types import Json

ANSWER_KEY = "final_answer"

_ALL_TYPES = ("string", "number", "boolean", "null", "array", "object")
_ANY: Json = {"anyOf": [{"type": name} for name in _ALL_TYPES]}
_BOUND_KEYWORDS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
_MAX_REPEATS = 1000  # llama.cpp writes each repetition out, and refuses a grammar with too many
_PLAIN_PATTERN = re.compile(r"\^(?:[\w@ ,|()*+-]|(?<!\()\?|\[[\w^@ ,.+-]+\]|\{\d\d?(?:,\d{0,2})?\}|\\?\.)+\$")


def _is_small_count(value: Any) -> bool:
    return as_count(value) is not None and value <= _MAX_REPEATS


_PORTABLE_KEYWORDS: dict[str, Callable[[Any], object]] = {  # each is kept if its value passes
    "const": lambda value: True,
    "enum": lambda value: type(value) is list and value,
    "required": lambda value: type(value) is list,
    "format": lambda value: value in ("date", "time", "date-time", "uuid"),
    "pattern": lambda value: _PLAIN_PATTERN.fullmatch(as_text(value)),
    **dict.fromkeys(("minLength", "maxLength", "minItems", "maxItems"), _is_small_count),
    **dict.fromkeys(_BOUND_KEYWORDS, lambda value: type(value) in (int, float) and abs(value) < 2**31),
}
_CONSTRAINT_KEYWORDS = frozenset(
    {"multipleOf", "uniqueItems", "contains", "minProperties", "maxProperties", "patternProperties"}
    | {"propertyNames", "dependencies", "dependentRequired", "dependentSchemas", "not", "if"}
    | _PORTABLE_KEYWORDS.keys() - {"required"}
)
_TYPE_KEYWORDS = frozenset({"type", "const", "enum", "$ref", "anyOf", "allOf"})


def build_envelope_schema(allowed: AllowedCalls, answer: Json | None, lost: list[str]) -> Json:
    """Return the schema, and add to `lost` what it cannot enforce. `answer` is a final answer's, if not text."""
    definitions: Json = {}
    calls = []
    for tool in allowed.tools:
        schema = tool.parameters or {"properties": {}, "additionalProperties": False}
        arguments = _SchemaCopier(schema, tool.name, definitions, lost).copy_root(default_type="object")
        calls.append(_object_schema(name={"type": "string", "enum": [tool.name]}, arguments=arguments))
    call_list: Json = {"type": "array", "items": _union(calls), "minItems": 1}
    forms = [_object_schema(tool_calls=call_list | {"maxItems": 1} if allowed.single else call_list)]
    if not allowed.required:
        copier = _SchemaCopier(answer or {}, "the response format", definitions, lost)
        forms.append(_object_schema(**{ANSWER_KEY: copier.copy_root(default_type="string")}))
    return _union(forms) | ({"$defs": definitions} if definitions else {})


def _object_schema(**members: Json) -> Json:
    return {"type": "object", "properties": members, "required": list(members), "additionalProperties": False}


def _union(schemas: list[Json]) -> Json:
    return schemas[0] if len(schemas) == 1 else {"anyOf": schemas}


class _SchemaCopier:
    """Copies the portable part of a schema. What it refers to moves to the envelope's `$defs`, under a new name."""

    def __init__(self, root: Json, label: str, definitions: Json, lost: list[str]) -> None:
        self._root, self._label, self._definitions, self._lost = root, label, definitions, lost
        self._references = SchemaReferences(root)
        self._names: dict[int, str] = {}  # in `$defs`, by a schema's identity
        self._uncopied: list[Json] = []

    def copy_root(self, default_type: str) -> Json:
        schema = self._copy(self._root)
        while self._uncopied:
            target = self._uncopied.pop()
            self._definitions[self._names[id(target)]] = self._copy(target)
        return {"type": default_type} if schema is _ANY else schema

    def _copy(self, given: Any) -> Json:
        given = as_object(given)
        schema = {}
        for key, value in given.items():
            if key in _PORTABLE_KEYWORDS and _PORTABLE_KEYWORDS[key](value):
                schema[key] = value
            elif key in _CONSTRAINT_KEYWORDS:
                self._lost.append(f"{key} in {self._label}")
        schema |= self._copy_members(given)
        if kind := _read_type(given):
            schema["type"] = kind
        if reference := as_text(given.get("$ref")):
            schema |= self._move_definition(reference)
        for key in ("anyOf", "oneOf", "allOf"):
            members = given.get(key)
            if type(members) is not list or not members:
                continue
            if "properties" in schema:  # a grammar would follow the members alone
                self._lost.append(f"{key} in {self._label}")
            elif len(members) == 1:
                schema |= self._copy(members[0])
            else:
                schema["allOf" if key == "allOf" else "anyOf"] = list(map(self._copy, members))
        return schema if _TYPE_KEYWORDS.intersection(schema) else _ANY

    def _copy_members(self, given: Json) -> Json:
        members: Json = {}
        properties, others = given.get("properties"), given.get("additionalProperties")
        if type(properties) is dict:
            allowed = {name: each for name, each in properties.items() if each is not False}
            members["properties"] = {name: self._copy(each) for name, each in allowed.items()}
        if others is not None:
            members["additionalProperties"] = others if type(others) is bool else self._copy(others)
        items = given.get("prefixItems") or given.get("items")
        if type(items) is list:
            members["prefixItems"] = list(map(self._copy, items))
        elif items:
            members["items"] = self._copy(items)
        return members

    def _move_definition(self, reference: str) -> Json:
        target = self._references.resolve(reference)
        if target is None:
            self._lost.append(f"$ref {reference} in {self._label}")
            return {}
        if id(target) not in self._names:
            self._names[id(target)] = name = f"d{len(self._definitions)}"
            self._definitions[name] = {}
            self._uncopied.append(target)
        return {"$ref": f"#/$defs/{self._names[id(target)]}"}


def _read_type(given: Json) -> str | list[str] | None:
    declared = given.get("type")
    if not declared:
        if "properties" in given:
            return "object"
        return "array" if "items" in given else None
    spellings = declared if type(declared) is list else [declared]
    names = [JSON_TYPES.get(as_text(name).lower(), "") for name in spellings]
    if not all(names):
        return None
    return names[0] if len(names) == 1 else names
