"""Give values their types from the tool's schema, for the dialects that write every value as text."""

from typing import Any

from turntap.wire.dialects.cursor import BrokenText, Cursor
from turntap.wire.dialects.literals import Untyped, parse_nested
from turntap.wire.exact_numbers import ExactNumber
from turntap.wire.tools import JSON_TYPES
from turntap.wire.types import Json

_TYPE_NAMES: dict[type, str] = {type(None): "null", bool: "boolean", int: "number", float: "number"}
_TYPE_NAMES |= {str: "string", list: "array", dict: "object", ExactNumber: "number"}
# Whether a number is whole is for validation to say.
_SYNONYMS = {name: "number" if kind == "integer" else kind for name, kind in JSON_TYPES.items()}


class ValueSchema:
    """Every form that a value may take, with `$ref`, `anyOf`, `oneOf` and `allOf` followed."""

    def __init__(self, root: Json, nodes: list[Any]) -> None:
        self._root = root
        self._forms: list[Json] = []
        seen = set()
        for node in nodes:  # grows as it is walked
            if isinstance(node, dict) and id(node) not in seen:
                seen.add(id(node))
                self._forms.append(node)
                if "$ref" in node:
                    nodes.append(self._resolve(node["$ref"]))
                for keyword in ("anyOf", "oneOf", "allOf"):
                    nodes += _as_list(node.get(keyword))

    def _resolve(self, reference: object) -> Any:
        node: Any = self._root
        for part in str(reference).split("/")[1:]:
            node = node.get(part.replace("~1", "/").replace("~0", "~")) if isinstance(node, dict) else None
        return node

    def _collect(self, keyword: str) -> list[Any]:
        return [form[keyword] for form in self._forms if keyword in form]

    def _properties(self) -> list[Json]:
        return [each for each in self._collect("properties") if isinstance(each, dict)]

    def keys(self) -> list[str]:
        return list(dict.fromkeys(key for each in self._properties() for key in each))

    def required_keys(self) -> list[str]:
        lists = [_as_list(each) for each in self._collect("required")]
        return [key for key in self.keys() if any(key in each for each in lists)]

    def sole_key(self) -> str | None:
        """Return the one argument that a lone value can be meant for."""
        keys = self.required_keys() or self.keys()
        return keys[0] if len(keys) == 1 else None

    def member(self, key: str) -> "ValueSchema":
        named = [each[key] for each in self._properties() if key in each]
        return ValueSchema(self._root, named or self._collect("additionalProperties"))

    def item(self) -> "ValueSchema":
        listed = self._collect("items") + self._collect("prefixItems")
        return ValueSchema(self._root, [node for each in listed for node in _as_list(each)])

    def choices(self) -> list[Any]:
        listed = [choice for each in self._collect("enum") for choice in _as_list(each)]
        return listed + self._collect("const")

    def types(self) -> set[str]:
        """Return the JSON types that the value may have: none, where the schema does not say."""
        named = [kind for each in self._collect("type") for kind in _as_list(each) if isinstance(kind, str)]
        types = {_SYNONYMS.get(kind, kind) for kind in named} - {"any"}
        if True in self._collect("nullable"):
            types.add("null")
        return types | {_TYPE_NAMES[type(choice)] for choice in self.choices()}


def _as_list(value: Any) -> list[Any]:
    if isinstance(value, list):
        return value
    return [] if value is None else [value]


def tool_schema(cursor: Cursor, name: str) -> ValueSchema:
    root = cursor.tools.get(name, {})
    return ValueSchema(root, [root])


def describes_arguments(written: Json) -> bool:
    """Whether an object is a tool's schema, or has a type in the place of every value."""
    if written.get("type") == "object" and "properties" in written:
        return True
    types = [each.get("type") if isinstance(each, dict) else each for each in written.values()]
    return bool(types) and all(isinstance(kind, str) and kind in _SYNONYMS for kind in types)


def to_schema_type(cursor: Cursor, text: str, schema: ValueSchema) -> Any:
    """Return the value that `text` spells, if the schema allows its type. Otherwise the text."""
    cursor.spend(10)
    types = schema.types()
    if types == {"string"} or text in schema.choices():
        return text
    return parse_if_allowed(cursor, text, types)


def parse_if_allowed(cursor: Cursor, text: str, types: set[str]) -> Any:
    earlier_repairs = cursor.repairs.copy()
    try:
        value = parse_nested(cursor, text)
    except BrokenText:
        return text
    kind = _TYPE_NAMES.get(type(value), "string")
    # Where text would do, it takes exact JSON to read it as anything else.
    exact = cursor.repairs == earlier_repairs or (kind == "null" and "null" in types)
    if kind != "string" and (kind in types or not types) and (exact or (types and "string" not in types)):
        return value
    cursor.repairs = earlier_repairs
    return text


def apply_types(cursor: Cursor, value: Any, schema: ValueSchema) -> Any:
    """Give a type to each `Untyped` string within a value."""
    cursor.spend(5)
    if isinstance(value, dict):
        return {key: apply_types(cursor, each, schema.member(key)) for key, each in value.items()}
    if isinstance(value, list):
        item = schema.item()
        return [apply_types(cursor, each, item) for each in value]
    return to_schema_type(cursor, str(value), schema) if isinstance(value, Untyped) else value
