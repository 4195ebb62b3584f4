"""Tools as an outline. Shown JSON Schema, small models copy `type` and `properties` into their arguments."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from turntap.channels.schema_references import SchemaReferences
from turntap.wire.json_values import as_object, as_objects, as_text
from turntap.wire.types import Json, Tool

_TOLD = (
    *("default", "format", "pattern", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
    *("multipleOf", "minLength", "maxLength", "minItems", "maxItems", "uniqueItems"),
)


def list_tools(tools: Sequence[Tool]) -> str:
    return "\n\n".join("\n".join(_Outline(tool).lines()) for tool in tools)


class _Outline:
    """An object's fields are told once, however often it is referred to, so the outline stays linear."""

    def __init__(self, tool: Tool) -> None:
        self._tool = tool
        self._references = SchemaReferences(tool.parameters)
        self._told: dict[int, str] = {}  # by identity: the field under which a schema was described

    def lines(self) -> Iterator[str]:
        tool = self._tool
        yield f"{tool.name}: {tool.description.strip()}".removesuffix(": ")
        objects: list[Json] = []
        self._kind(tool.parameters, "the arguments", objects)
        yield from self._fields(objects, "") if objects else ["It takes no arguments."]

    def _fields(self, objects: list[Json], indent: str) -> Iterator[str]:
        for schema in objects:
            required = schema.get("required")
            needed = set(map(as_text, required)) if type(required) is list else set()
            for name, member in schema["properties"].items():
                member = as_object(member)
                inner: list[Json] = []
                facts = [self._kind(member, name, inner), "required" if name in needed else "optional"]
                member = self._followed(member) | member
                facts += (f"{key} {_written(member[key])}" for key in _TOLD if member.get(key) is not None)
                about = as_text(member.get("description")).strip()
                yield f"{indent}- {name} ({', '.join(facts)}): {about}".removesuffix(": ")
                yield from self._fields(inner, f"{indent}  ")

    def _followed(self, schema: Json) -> Json:
        return self._references.target(schema["$ref"]) or {} if as_text(schema.get("$ref")) else {}

    def _kind(self, schema: Json, field: str, objects: list[Json]) -> str:
        """Adds to `objects` those whose fields are yet to be told."""
        if id(schema) in self._told:
            return f"same form as {self._told[id(schema)]}"
        values = [schema["const"]] if "const" in schema else schema.get("enum")
        if type(values) is list:
            return " or ".join(map(_written, values))
        members = [each for key in ("anyOf", "oneOf", "allOf") for each in as_objects(schema.get(key))]
        members += filter(None, [self._followed(schema)])
        items = schema.get("prefixItems") or schema.get("items")
        items = [items] if type(items) is dict else as_objects(items)
        has_fields = bool(as_object(schema.get("properties")))
        if members or items or has_fields:
            self._told[id(schema)] = field
        if has_fields:
            objects.append(schema)
        if kinds := [self._kind(member, field, objects) for member in members]:
            return "object" if has_fields else " or ".join(dict.fromkeys(kinds))
        if items:
            return "list of " + ", ".join(self._kind(item, f"an item of {field}", objects) for item in items)
        named = schema.get("type")
        return " or ".join(map(as_text, named if type(named) is list else [named])) or "any value"


def _written(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
