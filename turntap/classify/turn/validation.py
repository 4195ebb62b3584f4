"""Checks calls against the JSON schemas of the tools that were offered."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any, NoReturn

import jsonschema_rs
import orjson
from jsonschema_rs import ValidationError, Validator

from turntap.classify.catalogue import CallError
from turntap.wire.json_values import as_object, as_objects
from turntap.wire.tools import JSON_TYPES
from turntap.wire.types import Json, Tool, ToolCall

Schemas = Mapping[str, Json]

_MAX_BRANCHES = 1000
_MAX_LISTED_DEPTH = 12
_MAX_LISTED_VALUES = 5000
UNFAITHFUL = frozenset({CallError.HALLUCINATED_TOOL, CallError.UNPARSEABLE_ARGUMENTS})
"""The errors that count against fidelity."""

_ERROR_BY_KEYWORD = {
    "required": CallError.MISSING_REQUIRED_ARG,
    "additionalProperties": CallError.EXTRA_ARG,
    "unevaluatedProperties": CallError.EXTRA_ARG,
    "type": CallError.WRONG_ARG_TYPE,
}
_CONTAINERS = (dict, list)
_COMBINERS = ("allOf", "anyOf", "oneOf")
_KEYWORDS_ALLOWING_EXTRAS = ("additionalProperties", "patternProperties", "$ref", "if", *_COMBINERS)
_KEYWORDS_WITH_SCHEMAS = ("items", "additionalProperties", *_COMBINERS)
_KEYWORDS_WITH_NAMED_SCHEMAS = ("properties", "$defs", "definitions")
_NEVER_BOOLEAN = ("required", "exclusiveMinimum", "exclusiveMaximum")  # as they were in early drafts


def schemas_by_name(tools: Sequence[Tool]) -> Schemas:
    """Return each tool's schema. Where tools share a name, as in two namespaces, any arguments pass."""
    schemas: dict[str, Json] = {}
    for tool in tools:
        earlier = schemas.setdefault(tool.name, tool.parameters)
        if earlier is not tool.parameters and earlier != tool.parameters:
            schemas[tool.name] = {}
    return schemas


def check_calls(calls: Sequence[ToolCall], schemas: Schemas | None) -> bool | None:
    """Set each call's `errors`, and return whether all are valid, or None where the tools are unknown."""
    valid = True
    for call in calls:
        errors: set[CallError] = set()
        schema = schemas.get(call.name) if schemas else None
        if schemas is not None and schema is None:
            errors.add(CallError.HALLUCINATED_TOOL)
        if call.arguments is None:
            errors.add(CallError.UNPARSEABLE_ARGUMENTS)
        elif schema:
            errors.update(_find_violations(schema, call.arguments))
        valid = valid and not errors
        if schema and call.arguments and _has_undeclared_argument(schema, call.arguments):
            errors.add(CallError.EXTRA_ARG)  # noted even where the schema allows it, and the call is valid
        call.errors = tuple(error.value for error in CallError if error in errors) if errors else ()
    return None if schemas is None else valid


def _has_undeclared_argument(schema: Json, arguments: Json) -> bool:
    declared = schema.get("properties")
    if type(declared) is not dict or arguments.keys() <= declared.keys():
        return False
    return all(schema.get(keyword, False) is False for keyword in _KEYWORDS_ALLOWING_EXTRAS)


def _find_violations(schema: Json, arguments: Json) -> Iterable[CallError]:
    validator = _cached_validator(orjson.dumps(schema))
    try:
        if validator is None or validator.is_valid(arguments):
            return ()
        if not _is_small(arguments):
            return (CallError.WRONG_ARG_VALUE,)
        return set(_as_call_errors(validator.iter_errors(arguments)))
    except ValueError:  # a value that the validator cannot hold
        return ()


def _is_small(arguments: Json) -> bool:
    """Return whether errors can be listed. That is slow, and in a recursive schema doubles with each level."""
    level: list[Any] = [arguments]
    for _ in range(_MAX_LISTED_DEPTH):
        containers = [value for value in level if type(value) in _CONTAINERS]
        level = [item for each in containers for item in (each.values() if type(each) is dict else each)]
        if len(level) > _MAX_LISTED_VALUES:
            break
    return not level


def _as_call_errors(errors: Iterable[ValidationError]) -> Iterator[CallError]:
    kinds = jsonschema_rs.ValidationErrorKind
    for error in errors:
        kind = error.kind
        if isinstance(kind, kinds.AnyOf | kinds.OneOfNotValid):
            # The branch that was meant is one of the value's own type, as in `Optional[Literal[...]]`.
            meant = next((branch for branch in kind.context if not _is_wrong_type(branch, error)), None)
            yield from _as_call_errors(meant) if meant else [CallError.WRONG_ARG_TYPE]
        elif isinstance(kind, kinds.FalseSchema) and error.schema_path[-1:] == ["additionalProperties"]:
            yield CallError.EXTRA_ARG
        elif not isinstance(kind, kinds.BacktrackLimitExceeded | kinds.Referencing):  # the schema's faults
            yield _ERROR_BY_KEYWORD.get(kind.name, CallError.WRONG_ARG_VALUE)


def _is_wrong_type(branch: list[ValidationError], parent: ValidationError) -> bool:
    return any(error.kind.name == "type" and error.instance_path == parent.instance_path for error in branch)


@lru_cache(maxsize=1024)
def _cached_validator(schema_json: bytes) -> Validator | None:
    """Compile a schema. Return None for one that cannot be used, which is no fault of the call's."""
    schema = orjson.loads(schema_json)
    if _branches_too_often(schema):
        return None
    validator = _compile(schema, jsonschema_rs.validator_for)
    return validator or _compile(_normalise_schema(schema), jsonschema_rs.Draft7Validator)


def _branches_too_often(schema: Json) -> bool:
    """Spot definitions that each refer twice to the next: a few make a validator try millions of branches."""
    definitions = as_object(schema.get("$defs") or schema.get("definitions"))
    for start in definitions.values():
        branches = [as_object(start)]
        for branch in branches:  # grows as it is read
            reference = branch.get("$ref")
            if type(reference) is str:
                branches.append(as_object(definitions.get(reference.split("/")[-1])))
            branches += (inner for keyword in _COMBINERS for inner in as_objects(branch.get(keyword)))
            if len(branches) > _MAX_BRANCHES:
                return True
    return False


def _compile(schema: Json, build: Callable[..., Validator]) -> Validator | None:
    try:
        return build(schema, retriever=_never_fetch, validate_formats=False)
    except (ValueError, jsonschema_rs.ReferencingError):
        return None


def _never_fetch(uri: str) -> NoReturn:
    raise ValueError(f"{uri} is outside the schema")


def _normalise_schema(schema: Any) -> Any:
    """Return a schema with JSON's type names and without unusable keywords, so that the rest still holds."""
    if type(schema) is list:
        return list(map(_normalise_schema, schema))
    if type(schema) is not dict:
        return schema if type(schema) is bool else {}
    normalised: Json = {}
    for keyword, value in schema.items():
        if keyword == "type":
            names = value if type(value) is list else [value]
            types = {JSON_TYPES.get(str(name).lower(), "") for name in names}
            if types and "" not in types:
                normalised[keyword] = sorted(types)
        elif value is None or (type(value) is bool and keyword in _NEVER_BOOLEAN):
            continue
        elif keyword in _KEYWORDS_WITH_NAMED_SCHEMAS:
            normalised[keyword] = {name: _normalise_schema(inner) for name, inner in as_object(value).items()}
        else:
            normalised[keyword] = _normalise_schema(value) if keyword in _KEYWORDS_WITH_SCHEMAS else value
    return normalised
