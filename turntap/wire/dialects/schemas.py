"""Types for the dialects that write every value as text."""

from typing import Any

from turntap.wire.dialects.cursor import Cursor, Unreadable
from turntap.wire.dialects.strings import Untyped
from turntap.wire.dialects.values import parse
from turntap.wire.tools import JSON_TYPES
from turntap.wire.types import Json

_KINDS: dict[type, str] = {
    type(None): "null",
    bool: "boolean",
    int: "number",
    float: "number",
    str: "string",
    list: "array",
    dict: "object",
}
# Whether a number is whole is for validation to say.
_SYNONYMS = {name: "number" if kind == "integer" else kind for name, kind in JSON_TYPES.items()}


class Schema:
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
                    nodes += _listed(node.get(keyword))

    @classmethod
    def of_tool(cls, cursor: Cursor, name: str) -> "Schema":
        root = cursor.tools.get(name, {})
        return cls(root, [root])

    def _resolve(self, reference: object) -> Any:
        node: Any = self._root
        for part in str(reference).split("/")[1:]:
            node = node.get(part.replace("~1", "/").replace("~0", "~")) if isinstance(node, dict) else None
        return node

    def _all(self, keyword: str) -> list[Any]:
        return [form[keyword] for form in self._forms if keyword in form]

    def _properties(self) -> list[Json]:
        return [each for each in self._all("properties") if isinstance(each, dict)]

    def keys(self) -> list[str]:
        return list(dict.fromkeys(key for each in self._properties() for key in each))

    def sole_key(self) -> str | None:
        """The one argument that a lone value can be meant for."""
        keys = self.keys()
        required = [key for key in keys if any(key in _listed(each) for each in self._all("required"))]
        return (required or keys)[0] if len(required or keys) == 1 else None

    def member(self, key: str) -> "Schema":
        named = [each[key] for each in self._properties() if key in each]
        return Schema(self._root, named or self._all("additionalProperties"))

    def item(self) -> "Schema":
        listed = self._all("items") + self._all("prefixItems")
        return Schema(self._root, [node for each in listed for node in _listed(each)])

    def choices(self) -> list[Any]:
        return [choice for each in self._all("enum") for choice in _listed(each)] + self._all("const")

    def kinds(self) -> set[str]:
        """Empty where the schema does not say."""
        named = [kind for each in self._all("type") for kind in _listed(each) if isinstance(kind, str)]
        kinds = {_SYNONYMS.get(kind, kind) for kind in named} - {"any"}
        if True in self._all("nullable"):
            kinds.add("null")
        return kinds | {_KINDS[type(choice)] for choice in self.choices()}


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def describes_arguments(written: Json) -> bool:
    """Whether an object is a tool's schema, or has a type in the place of every value."""
    if written.get("type") == "object" and "properties" in written:
        return True
    kinds = [each.get("type") if isinstance(each, dict) else each for each in written.values()]
    return bool(kinds) and all(isinstance(kind, str) and kind in _SYNONYMS for kind in kinds)


def typed(cursor: Cursor, text: str, schema: Schema) -> Any:
    """The value that `text` spells, if the schema allows its type. Otherwise the text."""
    cursor.spend(10)
    kinds = schema.kinds()
    if kinds == {"string"} or text in schema.choices():
        return text
    return spelled(cursor, text, kinds)


def spelled(cursor: Cursor, text: str, kinds: set[str]) -> Any:
    before = cursor.repairs.copy()
    try:
        value = parse(cursor, text)
    except Unreadable:
        return text
    kind = _KINDS.get(type(value), "string")
    # Where text would do, it takes exact JSON to read it as anything else.
    exact = cursor.repairs == before or (kind == "null" and "null" in kinds)
    if kind != "string" and (kind in kinds or not kinds) and (exact or (kinds and "string" not in kinds)):
        return value
    cursor.repairs = before
    return text


def with_types(cursor: Cursor, value: Any, schema: Schema) -> Any:
    cursor.spend(5)
    if isinstance(value, dict):
        return {key: with_types(cursor, each, schema.member(key)) for key, each in value.items()}
    if isinstance(value, list):
        item = schema.item()
        return [with_types(cursor, each, item) for each in value]
    return typed(cursor, str(value), schema) if isinstance(value, Untyped) else value
