"""Checking calls against the tools that were offered."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import StrEnum
from functools import lru_cache
from typing import Any, NoReturn

import jsonschema_rs
import orjson

from turntap.wire.neutral import Json, Tool, ToolCall
from turntap.wire.tools import JSON_TYPES
from turntap.wire.values import as_object, as_objects

Schemas = Mapping[str, Json]

MAX_BRANCHES = 1000
MAX_LISTED_DEPTH = 12
MAX_LISTED_VALUES = 5000


class CallError(StrEnum):
    HALLUCINATED_TOOL = "hallucinated_tool"
    UNPARSEABLE_ARGUMENTS = "unparseable_arguments"
    MISSING_REQUIRED_ARG = "missing_required_arg"
    EXTRA_ARG = "extra_arg"
    WRONG_ARG_TYPE = "wrong_arg_type"
    WRONG_ARG_VALUE = "wrong_arg_value"


UNFAITHFUL = frozenset({CallError.HALLUCINATED_TOOL, CallError.UNPARSEABLE_ARGUMENTS})
"""The errors that count against fidelity."""

_BY_KEYWORD = {
    "required": CallError.MISSING_REQUIRED_ARG,
    "additionalProperties": CallError.EXTRA_ARG,
    "unevaluatedProperties": CallError.EXTRA_ARG,
    "type": CallError.WRONG_ARG_TYPE,
}
_NESTS = (dict, list)
_COMBINERS = ("allOf", "anyOf", "oneOf")
_OPEN_ENDED = ("additionalProperties", "patternProperties", "$ref", "if", *_COMBINERS)
_HOLD_SCHEMAS = ("items", "additionalProperties", *_COMBINERS)
_NAME_SCHEMAS = ("properties", "$defs", "definitions")
_NEVER_BOOLEAN = ("required", "exclusiveMinimum", "exclusiveMaximum")  # as they were in early drafts


def schemas_of(tools: Sequence[Tool]) -> Schemas:
    """Where tools share a name, as in two namespaces, a call may satisfy either."""
    schemas: dict[str, Json] = {}
    for tool in tools:
        earlier = schemas.setdefault(tool.name, tool.parameters)
        if earlier is not tool.parameters and earlier != tool.parameters:
            schemas[tool.name] = {}
    return schemas


def check_calls(calls: Sequence[ToolCall], schemas: Schemas | None) -> bool | None:
    """Set each call's `errors`, and say whether all are valid. None where the tools are unknown."""
    valid = True
    for call in calls:
        errors: set[CallError] = set()
        schema = schemas.get(call.name) if schemas else None
        if schemas is not None and schema is None:
            errors.add(CallError.HALLUCINATED_TOOL)
        if call.arguments is None:
            errors.add(CallError.UNPARSEABLE_ARGUMENTS)
        elif schema:
            errors.update(_violations(schema, call.arguments))
        valid = valid and not errors
        if schema and call.arguments and _has_undeclared(schema, call.arguments):
            errors.add(CallError.EXTRA_ARG)
        call.errors = tuple(error.value for error in CallError if error in errors) if errors else ()
    return None if schemas is None else valid


def _has_undeclared(schema: Json, arguments: Json) -> bool:
    declared = schema.get("properties")
    if type(declared) is not dict or arguments.keys() <= declared.keys():
        return False
    return all(schema.get(keyword, False) is False for keyword in _OPEN_ENDED)


def _violations(schema: Json, arguments: Json) -> Iterable[CallError]:
    validator = _validator(orjson.dumps(schema))
    try:
        if validator is None or validator.is_valid(arguments):
            return ()
        if not _is_small(arguments):
            return (CallError.WRONG_ARG_VALUE,)
        return set(_tags(validator.iter_errors(arguments)))
    except ValueError:  # a value that the validator cannot hold
        return ()


def _is_small(arguments: Json) -> bool:
    """Listing errors is slow, and in a recursive schema doubles with each level of the value."""
    level: list[Any] = [arguments]
    for _ in range(MAX_LISTED_DEPTH):
        nested = (
            value.values() if type(value) is dict else value for value in level if type(value) in _NESTS
        )
        level = [inner for values in nested for inner in values]
        if len(level) > MAX_LISTED_VALUES:
            break
    return not level


def _tags(errors: Iterable[jsonschema_rs.ValidationError]) -> Iterator[CallError]:
    kinds = jsonschema_rs.ValidationErrorKind
    for error in errors:
        kind = error.kind
        if isinstance(kind, kinds.AnyOf | kinds.OneOfNotValid):
            # The branch that was meant is one of the value's own type, as in `Optional[Literal[...]]`.
            meant = (branch for branch in kind.context if not _is_other_type(branch, error))
            yield from _tags(branch) if (branch := next(meant, None)) else (CallError.WRONG_ARG_TYPE,)
        elif isinstance(kind, kinds.FalseSchema) and error.schema_path[-1:] == ["additionalProperties"]:
            yield CallError.EXTRA_ARG
        elif not isinstance(kind, kinds.BacktrackLimitExceeded | kinds.Referencing):  # the schema's faults
            yield _BY_KEYWORD.get(kind.name, CallError.WRONG_ARG_VALUE)


def _is_other_type(
    branch: list[jsonschema_rs.ValidationError], parent: jsonschema_rs.ValidationError
) -> bool:
    return any(error.kind.name == "type" and error.instance_path == parent.instance_path for error in branch)


@lru_cache(maxsize=1024)
def _validator(written: bytes) -> jsonschema_rs.Validator | None:
    """None for a schema that cannot be used, which is no fault of the call's."""
    schema = orjson.loads(written)
    if _branches_too_often(schema):
        return None
    validator = _compile(schema, jsonschema_rs.validator_for)
    return validator or _compile(_mended(schema), jsonschema_rs.Draft7Validator)


def _branches_too_often(schema: Json) -> bool:
    """A few definitions that each refer twice to the next make a validator try millions of branches."""
    definitions = as_object(schema.get("$defs") or schema.get("definitions"))
    for start in definitions.values():
        branches = [as_object(start)]
        for branch in branches:  # grows as it is read
            if type(reference := branch.get("$ref")) is str:
                branches.append(as_object(definitions.get(reference.rpartition("/")[2])))
            branches += (inner for keyword in _COMBINERS for inner in as_objects(branch.get(keyword)))
            if len(branches) > MAX_BRANCHES:
                return True
    return False


def _compile(schema: Json, build: Any) -> jsonschema_rs.Validator | None:
    try:
        validator: jsonschema_rs.Validator = build(schema, retriever=_never_fetch, validate_formats=False)
    except (ValueError, jsonschema_rs.ReferencingError):
        return None
    return validator


def _never_fetch(uri: str) -> NoReturn:
    raise ValueError(f"{uri} is outside the schema")


def _mended(schema: Any) -> Any:
    """With JSON's type names, and less the keywords that cannot be used, so that the rest still holds."""
    if type(schema) is list:
        return list(map(_mended, schema))
    if type(schema) is not dict:
        return schema if type(schema) is bool else {}
    mended: Json = {}
    for keyword, value in schema.items():
        if keyword == "type":
            kinds = {
                JSON_TYPES.get(str(kind).lower(), "") for kind in (value if type(value) is list else [value])
            }
            if kinds and "" not in kinds:
                mended[keyword] = sorted(kinds)
        elif value is None or (type(value) is bool and keyword in _NEVER_BOOLEAN):
            continue
        elif keyword in _NAME_SCHEMAS:
            mended[keyword] = {name: _mended(inner) for name, inner in as_object(value).items()}
        else:
            mended[keyword] = _mended(value) if keyword in _HOLD_SCHEMAS else value
    return mended
