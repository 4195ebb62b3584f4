"""Works out which JSON types a schema allows at a place in a value. In doubt, every type is allowed."""

from typing import Any

from turntap.wire.tools import JSON_TYPES, SchemaReferences
from turntap.wire.types import Json

_ANY = frozenset(JSON_TYPES.values())
_NUMBERS = frozenset({"integer", "number"})
_VALUE_TYPES = {
    type(None): "null",
    bool: "boolean",
    int: "integer",
    str: "string",
    list: "array",
    dict: "object",
}
_BRANCH_KEYWORDS = ("anyOf", "oneOf")


class AllowedTypes:
    """Answers for the nodes of one schema, through `$ref`, `allOf`, `anyOf` and `oneOf`.

    With `in_every_branch`, a member has only the types that it may have whichever branch its parent takes.
    """

    def __init__(self, root: Json, *, in_every_branch: bool = False) -> None:
        self._references = SchemaReferences(root)
        self._joining_keyword = "allOf" if in_every_branch else "anyOf"
        # By a node's id. The node is kept, so that no other object gets that id.
        self._types: dict[int, tuple[Json, frozenset[str]]] = {}

    def types(self, node: Any) -> frozenset[str]:
        """Return the types that a value may have. `number` comes with `integer`."""
        if type(node) is not dict:
            return frozenset() if node is False else _ANY
        if id(node) not in self._types:
            self._types[id(node)] = node, _ANY  # for a `$ref` that leads back here
            types = _own_types(node).intersection(*map(self.types, self._required_parts(node)))
            for branches in _branch_lists(node):
                types &= frozenset().union(*map(self.types, branches))
            self._types[id(node)] = node, types | {"null"} if node.get("nullable") is True else types
        return self._types[id(node)][1]

    def member(self, node: Any, step: str | int, parent: Any = None) -> Any:
        """Return the schema for a key or an index. `parent`, the value that has it, may rule branches out."""
        return self._member(node, step, parent, {})

    def _member(self, node: Any, step: str | int, parent: Any, seen: dict[int, Any]) -> Any:
        if type(node) is not dict:
            return True
        if id(node) not in seen:
            seen[id(node)] = True
            parts = [_own_member(node, step)]
            parts += [self._member(part, step, parent, seen) for part in self._required_parts(node)]
            kind = "object" if type(step) is str else "array"
            for branches in _branch_lists(node):
                fitting = [each for each in branches if kind in self.types(each)]
                if len(fitting) > 1 and type(parent) is dict:
                    fitting = [each for each in fitting if self._may_describe(each, parent)] or fitting
                if members := [self._member(each, step, parent, seen) for each in fitting]:
                    parts.append(members[0] if len(members) == 1 else {self._joining_keyword: members})
            parts = [part for part in parts if part is not True] or [True]
            seen[id(node)] = parts[0] if len(parts) == 1 else {"allOf": parts}
        return seen[id(node)]

    def _required_parts(self, node: Json) -> list[Any]:
        reference = node.get("$ref")
        target = [self._references.resolve(reference)] if type(reference) is str else []
        return target + _as_list(node.get("allOf"))

    def _may_describe(self, branch: Any, value: Json) -> bool:
        """Whether an object has the keys that a branch requires, and the words that it fixes."""
        parts = [branch, *self._required_parts(branch)] if type(branch) is dict else []
        for part in (part for part in parts if type(part) is dict):
            if any(type(key) is str and key not in value for key in _as_list(part.get("required"))):
                return False
            properties = part.get("properties")
            for key, inner in properties.items() if type(properties) is dict else ():
                choices = _choices(inner) if type(inner) is dict and key in value else []
                if choices and all(type(each) is str for each in choices) and value[key] not in choices:
                    return False
        return True


def _own_types(node: Json) -> frozenset[str]:
    written = node.get("type")
    names = [JSON_TYPES.get(str(name), "") for name in (written if type(written) is list else [written])]
    types = frozenset(names) if names and all(names) else _ANY
    types |= _NUMBERS if "number" in types else frozenset()
    if choices := _choices(node):
        listed = frozenset(_VALUE_TYPES.get(type(choice), "number") for choice in choices)
        if "string" in listed:  # even against its `type`: the schema's author may mean either
            return types & listed | {"string"}
        types &= listed | _NUMBERS if "number" in listed else listed
    return types


def _own_member(node: Json, step: str | int) -> Any:
    if isinstance(step, int):
        items = node.get("items", True)
        if type(items) is list:
            return items[step] if step < len(items) else node.get("additionalItems", True)
        first = _as_list(node.get("prefixItems"))
        return first[step] if step < len(first) else items
    properties = node.get("properties")
    if type(properties) is dict and step in properties:
        return properties[step]
    return True if "patternProperties" in node else node.get("additionalProperties", True)


def _choices(node: Json) -> list[Any]:
    return [node["const"]] if "const" in node else _as_list(node.get("enum"))


def _branch_lists(node: Json) -> list[list[Any]]:
    return [branches for keyword in _BRANCH_KEYWORDS if (branches := _as_list(node.get(keyword)))]


def _as_list(value: Any) -> list[Any]:
    return value if type(value) is list else []
