"""Takes the keywords that a server refuses out of the tools' schemas, and says their rules in the descriptions."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import orjson

from turntap.channels.repair.body_copy import BodyCopy
from turntap.classify.turn.refusals.schemas import COMPILER_ESCAPES, SchemaKeyword, list_keywords
from turntap.wire.body_paths import schema_path
from turntap.wire.exact_numbers import write_spaced_json
from turntap.wire.json_values import as_objects, as_text
from turntap.wire.tools import DEFINITION_KEYWORDS, JSON_TYPES, SchemaReferences
from turntap.wire.types import Json, JsonPath, Request, Tool

_UNIONS = ("anyOf", "oneOf", "allOf")
_NO_RULE = ("$schema", "$id", "$comment", "$anchor", "$ref", "title", "properties", *DEFINITION_KEYWORDS)
_BASIC = ("type", "description", "properties", "required", "items", "enum")  # every server takes these
_STRUCTURE = (
    *("$ref", "additionalProperties", "const", "default", "title", "$schema"),
    *_UNIONS,
    *DEFINITION_KEYWORDS,
)
_MAX_ROUNDS = 10  # a schema that is written out in place may have refused keywords of its own
_ROOM_FOR_REFERENCES = 20_000  # bytes for each tool, since references that are written out may multiply
_MAX_RULE = 1000  # characters in a description


class KeywordForm(NamedTuple):
    """A keyword with a sort of value. A server that refuses one use of a form is taken to refuse them all."""

    name: str
    sort: str


def keyword_forms(keywords: Iterable[SchemaKeyword]) -> frozenset[KeywordForm]:
    return frozenset(KeywordForm(each.name, _sort_of_value(each)) for each in keywords)


def suspect_forms(tools: Iterable[Tool]) -> list[frozenset[KeywordForm]]:
    """Return the forms to relax where a refusal names none: first the limits on values, and then the structure."""
    keywords = [each for each in list_keywords(list(tools)) if _is_beyond_basics(each)]
    return [keyword_forms(each for each in keywords if each.name not in _STRUCTURE), keyword_forms(keywords)]


def _is_beyond_basics(keyword: SchemaKeyword) -> bool:
    is_type_list = keyword.name == "type" and type(keyword.value) is list
    return keyword.name not in _BASIC or keyword.is_member or keyword.is_invalid or is_type_list


def _sort_of_value(keyword: SchemaKeyword) -> str:
    """Tell apart the uses of a keyword of which servers take one and refuse another."""
    name, value = keyword.name, keyword.value
    if keyword.is_member:
        return f"member that is a {type(value).__name__}"
    if keyword.is_invalid:
        return f"invalid {type(value).__name__}"
    if name == "pattern":
        if not (value.startswith("^") and value.endswith("$")):
            return "unanchored"
        return "with escapes" if COMPILER_ESCAPES.search(value) else "plain"
    if name == "type" and type(value) is str:
        return "array of anything" if value == "array" and "items" not in keyword.schema else value
    if name == "format":
        return as_text(value)[:40]
    if name == "$ref":
        return "dangling" if _resolve(keyword) is None else "resolved"
    if name == "enum":
        return "of strings" if all(type(each) is str for each in value) else "of other values"
    if name in ("description", *_UNIONS) and "type" not in keyword.schema:
        return "without a type"
    if keyword.is_large_limit:
        return "large"
    return "number" if type(value) in (int, float) else type(value).__name__


def _resolve(reference: SchemaKeyword) -> Json | None:
    return SchemaReferences(reference.tool.parameters).resolve(as_text(reference.value))


def relax_schemas(request: Request, forms: frozenset[KeywordForm]) -> Json | None:
    """Return the body with these forms taken out of every tool's schema, or None if no tool has one."""
    if any(form.name in DEFINITION_KEYWORDS for form in forms):  # or the references to them would dangle
        forms |= {KeywordForm("$ref", "resolved")}
    edited, is_changed = BodyCopy(request.body), False
    for tool in request.tools:
        relaxed = _relax_schema(tool, forms)
        if relaxed is tool.parameters or (path := schema_path(request, tool)) is None:
            continue
        is_changed = True
        definition = edited.open(path[:-1])
        definition[path[-1]] = relaxed
        if "description" not in tool.parameters and "description" in relaxed:
            # Not every server shows the model a description at the top of a schema.
            definition["description"] = f"{tool.description} {relaxed.pop('description')}".strip()
    return edited.body if is_changed else None


def _relax_schema(tool: Tool, forms: frozenset[KeywordForm]) -> Json:
    names, schema = {form.name for form in forms}, tool.parameters
    room = _ROOM_FOR_REFERENCES
    for rounds_left in reversed(range(_MAX_ROUNDS)):
        keywords = list_keywords([Tool(tool.name, "", schema)])
        found = [each for each in keywords if each.name in names and keyword_forms([each]) <= forms]
        references = [each for each in found if each.name == "$ref" and not each.is_member]
        if not found:
            break
        edited = BodyCopy(schema)
        # References come first, while their definitions are still there. An outer edit may move an inner path.
        for keyword in sorted(references or found, key=lambda each: -len(each.path)):
            holder = edited.open(keyword.path[:-1])
            if references:
                room -= _write_out_reference(keyword, holder, room if rounds_left > 2 else 0)
            else:
                _relax_keyword(keyword, holder)
        schema = edited.body
    return schema


def _relax_keyword(keyword: SchemaKeyword, holder: Json) -> None:
    """Change the object that has the keyword."""
    name = keyword.name
    if keyword.is_member:
        named_type = JSON_TYPES.get(as_text(keyword.value).lower())
        holder[str(keyword.path[-1])] = {"type": named_type} if named_type else {}
    elif name == "type":
        _relax_type(holder)
    elif name in _UNIONS:
        _relax_union(name, holder)
    elif name == "description":
        if keyword.is_invalid:
            holder[name] = "" if keyword.value is None else write_spaced_json(keyword.value)
        elif "type" not in holder:  # some servers take a schema of any value only if it is empty
            del holder[name]
    else:
        _move_to_description(name, holder)


def _relax_type(schema: Json) -> None:
    declared = schema["type"]
    if declared == "array" and "items" not in schema:
        schema["items"] = {}
        return
    listed = declared if type(declared) is list else [declared]
    types = [JSON_TYPES.get(as_text(each).lower()) for each in listed if each != "null"]
    only = types[0] if len(types) == 1 else None
    if only is None or len(listed) > 1 or only == declared:
        _move_to_description("type", schema)
    if only and only != declared:
        schema["type"] = only


def _write_out_reference(keyword: SchemaKeyword, schema: Json, room: int) -> int:
    """Replace a reference by its target, or by just its type. Return how many bytes of room that took."""
    target = _resolve(keyword) or {}
    del schema["$ref"]
    is_whole = room > 0 and not _is_within(keyword.path, target, keyword.tool.parameters)
    if not is_whole:
        target = {"type": target["type"]} if "type" in target else {}
    schema.update(target | schema)
    return len(orjson.dumps(target)) if is_whole else 0


def _is_within(path: JsonPath, target: Json, root: Json) -> bool:
    """Return whether a path leads through `target`, as that of a recursive reference does."""
    node: Any = root
    for step in path:
        if node is target or node == target:
            return True
        node = node[step]
    return False


def _relax_union(name: str, schema: Json) -> None:
    branches = [each for each in as_objects(schema.get(name)) if each.get("type") != "null"]
    if len(branches) == 1:  # an optional argument, as Pydantic writes one
        is_nullable = len(schema.pop(name)) > 1
        schema.update(branches[0] | schema)
        if is_nullable:
            _add_to_description("may be null", schema)
        return
    _move_to_description(name, schema)
    types = {as_text(each.get("type")) for each in branches}
    if len(types) == 1 and all(types):
        schema.setdefault("type", types.pop())


def _move_to_description(name: str, schema: Json) -> None:
    value = schema.pop(name, None)
    if name not in _NO_RULE and value is not None:
        written = value if name == "pattern" and type(value) is str else write_spaced_json(value)
        _add_to_description(f"{name}: {written[:_MAX_RULE]}", schema)


def _add_to_description(rule: str, schema: Json) -> None:
    schema["description"] = f"{as_text(schema.get('description'))} ({rule})".strip()
