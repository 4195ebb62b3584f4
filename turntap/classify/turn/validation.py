"""Checks calls against the JSON schemas of the tools that were offered, within a limit of steps for each reply."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NoReturn

import jsonschema_rs
import orjson

from turntap.classify.catalogue import CallError
from turntap.classify.turn.problems import ProblemWriter, error_of
from turntap.classify.turn.schema.budget import Budget, Doubt
from turntap.classify.turn.schema.document import SchemaDocument
from turntap.classify.turn.schema.patterns import PatternMatcher
from turntap.classify.turn.schema.result import SchemaResult
from turntap.classify.turn.schema.walk import check_value
from turntap.wire.types import CallProblem, Json, Tool, ToolCall

Schemas = Mapping[str, Json]

UNFAITHFUL = frozenset({CallError.HALLUCINATED_TOOL, CallError.UNPARSEABLE_ARGUMENTS})
"""The errors that count against fidelity."""

_KEYWORDS_ALLOWING_EXTRAS = (
    "additionalProperties",
    "patternProperties",
    "$ref",
    "if",
    "allOf",
    "anyOf",
    "oneOf",
)

# Without these keywords, a validator's work is at most the schema's size times that of the arguments.
_COSTLY_KEYWORD = re.compile(rb'"(?:\$ref"|\$\w+Ref"|pattern":"|patternProperties"|unevaluated|uniqueItems")')
_MAX_COMPILED_SCHEMA = 2**16
_SIZE_PRODUCT_PER_STEP = 100_000
_MAX_QUICK_STEPS = 1000


def schemas_by_name(tools: Sequence[Tool]) -> Schemas:
    """Return each tool's schema. Where tools share a name, as in two namespaces, any arguments pass."""
    schemas: dict[str, Json] = {}
    for tool in tools:
        earlier = schemas.setdefault(tool.name, tool.parameters)
        if earlier is not tool.parameters and earlier != tool.parameters:
            schemas[tool.name] = {}
    return schemas


def check_calls(
    calls: Sequence[ToolCall],
    schemas: Schemas | None,
    names: Sequence[str] = (),
    checker: "ArgumentChecker | None" = None,
) -> bool | None:
    """Set each call's `errors` and `problems`, and return whether all are valid.

    Return None where the tools are unknown, or where no call is invalid and one could not be checked in full.
    `names`, if given, are those under which the calls' schemas are looked up. Pass a `checker` to read its `doubt`.
    """
    checker, valid = checker or ArgumentChecker(), True
    for index, call in enumerate(calls):
        errors: set[CallError] = set()
        problems: list[CallProblem] = []
        schema = schemas.get(names[index] if names else call.name) if schemas else None
        if schemas is not None and schema is None:
            errors.add(CallError.HALLUCINATED_TOOL)
            problems.append(checker.writer.unknown_tool(names[index] if names else call.name, schemas))
        if call.arguments is None:
            errors.add(CallError.UNPARSEABLE_ARGUMENTS)
            problems.append(checker.writer.unparseable(call))
        elif schema and (found := checker.check(schema, call.arguments)):
            errors.update(map(error_of, found.violations))
            problems += checker.writer.violations(found.violations, checker.document(schema))
        call.problems = tuple(problems)
        valid = valid and not errors
        if schema and call.arguments and _has_undeclared_argument(schema, call.arguments):
            errors.add(CallError.EXTRA_ARG)  # noted even where the schema allows it, and the call is valid
        call.errors = tuple(error.value for error in CallError if error in errors) if errors else ()
    return None if schemas is None or (valid and checker.doubt) else valid


def _has_undeclared_argument(schema: Json, arguments: Json) -> bool:
    declared = schema.get("properties")
    if type(declared) is not dict or arguments.keys() <= declared.keys():
        return False
    return all(schema.get(keyword, False) is False for keyword in _KEYWORDS_ALLOWING_EXTRAS)


class ArgumentChecker:
    """Checks the calls of one reply, which share a budget."""

    def __init__(self) -> None:
        self.doubt = Doubt.NONE  # the greatest so far
        self.writer = ProblemWriter()
        self._budget = Budget()
        self._patterns = PatternMatcher(self._budget)
        self._encoded: dict[int, bytes] = {}  # both by the schema's `id()`
        self._documents: dict[int, SchemaDocument] = {}

    def check(self, schema: Json, arguments: Json) -> SchemaResult | None:
        """Return each violation's path, keyword and value, or None if the arguments pass."""
        if self._passes_quickly(schema, arguments):
            return None
        result = check_value(self.document(schema), arguments, self._budget, self._patterns)
        self.doubt = max(self.doubt, result.doubt)
        return None if result.passed else result

    def document(self, schema: Json) -> SchemaDocument:
        return self._documents.setdefault(id(schema), SchemaDocument(schema))

    def _passes_quickly(self, schema: Json, arguments: Json) -> bool:
        """Ask a compiled validator, where its work is sure to be small. That settles most calls."""
        if id(schema) not in self._encoded:
            self._encoded[id(schema)] = orjson.dumps(schema)
        encoded = self._encoded[id(schema)]
        validator = _compile_plain_schema(encoded) if len(encoded) <= _MAX_COMPILED_SCHEMA else None
        if validator is None:
            return False
        try:
            steps = len(encoded) * len(orjson.dumps(arguments)) // _SIZE_PRODUCT_PER_STEP
            return (
                steps <= _MAX_QUICK_STEPS and self._budget.try_spend(steps) and validator.is_valid(arguments)
            )
        except (ValueError, orjson.JSONEncodeError):  # a value that one of the two cannot hold
            return False


@lru_cache(maxsize=1024)
def _compile_plain_schema(encoded: bytes) -> jsonschema_rs.Validator | None:
    """Compile a schema, unless it is invalid or has a costly keyword."""
    if _COSTLY_KEYWORD.search(encoded):
        return None
    try:
        return jsonschema_rs.validator_for(
            orjson.loads(encoded), retriever=_never_fetch, validate_formats=False
        )
    except (ValueError, jsonschema_rs.ReferencingError):
        return None


def _never_fetch(uri: str) -> NoReturn:
    raise ValueError(f"{uri} is outside the schema")
