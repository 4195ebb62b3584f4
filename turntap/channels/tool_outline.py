"""Describes tools as an outline. Shown JSON Schema, small models copy `type` and `properties` into their calls."""

import json
from collections.abc import Iterator, Sequence
from functools import partial

from turntap.channels.schema_references import SchemaReferences
from turntap.wire.json_values import as_object, as_objects, as_text
from turntap.wire.types import Json, Tool

_SHOWN_KEYWORDS = (
    *("default", "format", "pattern", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
    *("multipleOf", "minLength", "maxLength", "minItems", "maxItems", "uniqueItems"),
)
_to_json = partial(json.dumps, ensure_ascii=False)


def outline_tools(tools: Sequence[Tool]) -> str:
    return "\n\n".join("\n".join(_ToolOutline(tool).lines()) for tool in tools)


class _ToolOutline:
    """Lists an object's fields once, however often it is referred to, so the outline stays linear."""

    def __init__(self, tool: Tool) -> None:
        self._tool = tool
        self._references = SchemaReferences(tool.parameters)
        self._described: dict[int, str] = {}  # by a schema's identity: the field under which it was described

    def lines(self) -> Iterator[str]:
        yield f"{self._tool.name}: {self._tool.description.strip()}".removesuffix(": ")
        objects: list[Json] = []
        self._describe_type(self._tool.parameters, "the arguments", objects)
        yield from self._list_fields(objects, "") if objects else ["It takes no arguments."]

    def _list_fields(self, objects: list[Json], indent: str) -> Iterator[str]:
        for schema in objects:
            listed = schema.get("required")
            required = set(map(as_text, listed)) if type(listed) is list else set()
            for name, member in schema["properties"].items():
                member = as_object(member)
                nested: list[Json] = []
                kind = self._describe_type(member, name, nested)
                facts = [kind, "required" if name in required else "optional"]
                member = self._follow_reference(member) | member
                shown = (key for key in _SHOWN_KEYWORDS if member.get(key) is not None)
                facts += (f"{key} {_to_json(member[key])}" for key in shown)
                description = as_text(member.get("description")).strip()
                yield f"{indent}- {name} ({', '.join(facts)}): {description}".removesuffix(": ")
                yield from self._list_fields(nested, f"{indent}  ")

    def _follow_reference(self, schema: Json) -> Json:
        reference = as_text(schema.get("$ref"))
        return (self._references.resolve(reference) or {}) if reference else {}

    def _describe_type(self, schema: Json, field: str, objects: list[Json]) -> str:
        """Return a type in words, and add to `objects` those whose fields are yet to be listed."""
        if id(schema) in self._described:
            return f"same form as {self._described[id(schema)]}"
        values = [schema["const"]] if "const" in schema else schema.get("enum")
        if type(values) is list:
            return " or ".join(map(_to_json, values))
        members = [each for key in ("anyOf", "oneOf", "allOf") for each in as_objects(schema.get(key))]
        members += filter(None, [self._follow_reference(schema)])
        items = schema.get("prefixItems") or schema.get("items")
        items = [items] if type(items) is dict else as_objects(items)
        has_fields = bool(as_object(schema.get("properties")))
        if members or items or has_fields:
            self._described[id(schema)] = field
        if has_fields:
            objects.append(schema)
        if members:
            types = [self._describe_type(member, field, objects) for member in members]
            return "object" if has_fields else " or ".join(dict.fromkeys(types))
        if items:
            types = [self._describe_type(item, f"an item of {field}", objects) for item in items]
            return "list of " + ", ".join(types)
        declared = schema.get("type")
        return " or ".join(map(as_text, declared if type(declared) is list else [declared])) or "any value"
