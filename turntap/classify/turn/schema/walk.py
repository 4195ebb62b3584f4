"""Follows a schema through a value, and applies the keywords that hold other schemas.

It reads the keywords of every draft from 4 to 2020-12, as tools mix them. A check is a generator that yields each
schema and value that it needs checked, and is sent the result. So nesting uses no stack, whose room would vary.
"""

from collections.abc import Callable, Generator, Iterable
from typing import Any

from turntap.classify.turn.schema.assertions import ASSERTIONS, read_bound
from turntap.classify.turn.schema.budget import Budget, Doubt, OutOfStepsError
from turntap.classify.turn.schema.document import SchemaDocument
from turntap.classify.turn.schema.patterns import PatternMatcher
from turntap.classify.turn.schema.result import Key, SchemaResult, Violation
from turntap.wire.json_values import as_object
from turntap.wire.types import Json

_Check = Generator[tuple[Any, Any], SchemaResult, None]

_MAX_OPEN_CHECKS = 10_000  # each holds about 2 KB
_MAX_ALTERNATIVES = 12
_DEPENDENCIES = ("dependencies", "dependentRequired", "dependentSchemas")


def check_value(
    document: SchemaDocument, value: Any, budget: Budget, patterns: PatternMatcher
) -> SchemaResult:
    """Check a value. If the budget runs out, the result has that doubt, and any violation that was certain by then."""
    walk, whole = _Walk(document, budget, patterns), SchemaResult()
    open_checks = [(walk.check(document.root, value, whole), whole)]
    finished: Any = None
    try:
        while open_checks:
            try:
                schema, inner = open_checks[-1][0].send(finished)
            except StopIteration:
                finished = open_checks.pop()[1]
                budget.spend(len(finished.violations) + len(finished.evaluated) // 20)
                continue
            if len(open_checks) > _MAX_OPEN_CHECKS:
                raise OutOfStepsError
            finished, result = None, SchemaResult()
            open_checks.append((walk.check(schema, inner, result), result))
    except OutOfStepsError:
        whole.add_doubt(Doubt.TOO_COSTLY)
    return whole


class _Walk:
    """The checks of one value. Each adds what it finds to the `result` that it is given."""

    def __init__(self, document: SchemaDocument, budget: Budget, patterns: PatternMatcher) -> None:
        self._document = document
        self._budget = budget
        self._patterns = patterns
        self._referenced: dict[tuple[int, int], SchemaResult | None] = {}  # None while it is being checked

    def check(self, schema: Any, value: Any, result: SchemaResult) -> _Check:
        self._budget.spend(1)
        if type(schema) is not dict:
            if schema is False:
                result.add(Violation("false", False, value, None))
            return
        if self._document.is_old_draft and "$ref" in schema:  # there, it hides the keywords beside it
            yield from self._follow_reference(schema, "$ref", value, result)
            return
        self._budget.spend(len(schema) // 4)
        self._check_assertions(schema, value, result)
        if type(value) is dict:
            yield from self._check_properties(schema, value, result)
            yield from self._check_names(schema, value, result)
        elif type(value) is list:
            yield from self._check_items(schema, value, result)
        for keyword in schema:
            if keyword in _APPLICATORS:
                yield from _APPLICATORS[keyword](self, schema, keyword, value, result)
        if type(value) in (dict, list) and not self._document.is_old_draft:
            yield from self._check_unevaluated(schema, value, result)

    def _check_assertions(self, schema: Json, value: Any, result: SchemaResult) -> None:
        for keyword in schema:
            if keyword in ASSERTIONS:
                wanted = read_bound(schema, keyword)
                if not ASSERTIONS[keyword](wanted, value, self._budget):
                    result.add(Violation(keyword, wanted, value, schema))
        if type(value) is str and type(schema.get("pattern")) is str:
            found = self._patterns.search(schema["pattern"], value)
            if isinstance(found, Doubt):
                result.add_doubt(found)
            elif not found:
                result.add(Violation("pattern", schema["pattern"], value, schema))

    def _check_properties(self, schema: Json, value: Json, result: SchemaResult) -> _Check:
        self._require(schema, schema.get("required"), value, result)
        declared, by_pattern = as_object(schema.get("properties")), as_object(schema.get("patternProperties"))
        self._budget.spend(len(value) // 4 + len(value) * len(by_pattern))
        additional = []
        for name, member in value.items():
            is_known = name in declared
            if is_known:
                result.add_member(name, (yield declared[name], member))
            for pattern, inner in by_pattern.items():
                found = self._patterns.search(pattern, name)
                is_known = is_known or found is not False
                if isinstance(found, Doubt):
                    result.add_doubt(found)
                elif found:
                    result.add_member(name, (yield inner, member))
            if not is_known:
                additional.append(name)
        if "additionalProperties" in schema:
            yield from self._check_others(schema, "additionalProperties", additional, value, result)

    def _check_names(self, schema: Json, value: Json, result: SchemaResult) -> _Check:
        for name in value if "propertyNames" in schema else ():
            found = yield schema["propertyNames"], name
            result.add_doubt(found.doubt)
            if found.violations:
                result.add(Violation("propertyNames", schema["propertyNames"], name, schema))
        for keyword in _DEPENDENCIES:
            for name, needed in as_object(schema.get(keyword)).items():
                self._budget.spend(1)
                if name in value and type(needed) is list:
                    self._require(schema, needed, value, result)
                elif name in value:
                    result.merge((yield needed, value))

    def _require(self, schema: Json, names: Any, value: Json, result: SchemaResult) -> None:
        if type(names) is list:
            self._budget.spend(len(names) // 4)
            for name in names:
                if type(name) is str and name not in value:
                    result.add(Violation("required", name, value, schema))

    def _check_items(self, schema: Json, value: list[Any], result: SchemaResult) -> _Check:
        leading, rest = schema.get("prefixItems"), "items"
        if type(schema.get("items")) is list:
            leading, rest = schema["items"], "additionalItems"
        leading = leading if type(leading) is list else []
        for index, (inner, item) in enumerate(zip(leading, value, strict=False)):
            result.add_member(index, (yield inner, item))
        if rest in schema:
            yield from self._check_others(schema, rest, range(len(leading), len(value)), value, result)
        if "contains" in schema:
            yield from self._check_contains(schema, value, result)

    def _check_contains(self, schema: Json, value: list[Any], result: SchemaResult) -> _Check:
        matches, doubt = 0, Doubt.NONE
        for index, item in enumerate(value):
            found = yield schema["contains"], item
            if found.passed:
                matches += 1
                result.evaluated.add(index)
            elif found.is_undecided:
                doubt = max(doubt, found.doubt)
        least, most = schema.get("minContains"), schema.get("maxContains")
        if doubt:
            result.add_doubt(doubt)
        elif matches < (least if type(least) is int else 1) or (type(most) is int and matches > most):
            result.add(Violation("contains", schema["contains"], value, schema))

    def _check_unevaluated(self, schema: Json, value: Json | list[Any], result: SchemaResult) -> _Check:
        keyword = "unevaluatedProperties" if isinstance(value, dict) else "unevaluatedItems"
        if keyword in schema and not result.doubt:  # a part with no answer may have evaluated any of them
            self._budget.spend(len(value) // 20)
            keys: Iterable[Key] = value if isinstance(value, dict) else range(len(value))
            others = [key for key in keys if key not in result.evaluated]
            yield from self._check_others(schema, keyword, others, value, result)

    def _check_others(
        self, schema: Json, keyword: str, keys: Iterable[Key], value: Any, result: SchemaResult
    ) -> _Check:
        """Apply a keyword such as `additionalProperties` to the members that are left for it."""
        for key in keys:
            if schema[keyword] is False:
                self._budget.spend(1)
                result.evaluated.add(key)
                result.add(Violation(keyword, False, value[key], schema, (key,)))
            else:
                result.add_member(key, (yield schema[keyword], value[key]))

    def _follow_reference(self, schema: Json, keyword: str, value: Any, result: SchemaResult) -> _Check:
        target = self._document.resolve(schema, keyword)
        key = (id(target), id(value))
        if target is not None and key not in self._referenced:
            self._referenced[key] = None
            self._referenced[key] = yield target, value
        found = self._referenced.get(key)
        if found is None:  # it leads nowhere, or back to itself
            result.add_doubt(Doubt.UNUSABLE)
        else:
            result.merge_referenced(found, schema, keyword)

    def _check_branches(self, schema: Json, keyword: str, value: Any, result: SchemaResult) -> _Check:
        found = []
        for branch in schema[keyword] if type(schema[keyword]) is list else ():
            found.append((yield branch, value))
        passed = [each for each in found if each.passed]
        undecided = [each for each in found if each.is_undecided]
        if keyword == "allOf":
            merged = found
        elif keyword == "oneOf" and len(passed) > 1:
            merged = passed
            result.add(Violation(keyword, schema[keyword], value, schema))
        elif keyword == "anyOf" and passed:
            merged = passed
            for each in undecided:  # it may have evaluated any member
                result.evaluated |= each.evaluated
        elif passed or undecided or not found:
            merged = passed + undecided
        else:
            merged = [_find_meant_branch(found)]
        for each in merged:
            result.merge(each)

    def _check_not(self, schema: Json, keyword: str, value: Any, result: SchemaResult) -> _Check:
        if type(schema[keyword]) in (dict, bool):
            found = yield schema[keyword], value
            if found.passed:
                result.add(Violation(keyword, schema[keyword], value, schema))
            elif found.is_undecided:
                result.add_doubt(found.doubt)

    def _check_condition(self, schema: Json, keyword: str, value: Any, result: SchemaResult) -> _Check:
        if type(schema[keyword]) in (dict, bool):
            found = yield schema[keyword], value
            if not found.violations:
                result.merge(found)
            if not found.is_undecided:
                result.merge((yield schema.get("then" if found.passed else "else"), value))


def _find_meant_branch(failed: list[SchemaResult]) -> SchemaResult:
    """Return the branch whose violations to report. If none is of the value's type, only that is reported."""
    meant, reported = min(failed, key=_rank_branch), SchemaResult()
    of_type = [each for each in meant.violations if each.keyword == "type" and not each.path]
    if not of_type:
        reported.evaluated, reported.doubt = meant.evaluated, meant.doubt
    others = [branch for branch in failed[:_MAX_ALTERNATIVES] if branch is not meant]
    for each in of_type or meant.violations:
        reported.add(_with_alternatives(each, others) if len(each.path) <= 1 else each)
    return reported


def _with_alternatives(violation: Violation, branches: list[SchemaResult]) -> Violation:
    """Add what the other branches want in its place, where each of them fails there in the same way."""
    keywords = ("enum", "const") if violation.keyword in ("enum", "const") else ("type",)
    if violation.keyword not in keywords:
        return violation
    alternatives = list(violation.alternatives)
    for branch in branches:
        alike = [
            each for each in branch.violations if each.keyword in keywords and each.path == violation.path
        ]
        has_other_type, has_other_tag, *_ = _rank_branch(branch)
        is_other_variant = has_other_tag and violation.path and not _is_tag(violation)
        if alike and not is_other_variant:
            alternatives += [(alike[0].keyword, alike[0].wanted), *alike[0].alternatives]
        elif not (has_other_type or is_other_variant):
            return violation
    return violation._replace(alternatives=tuple(alternatives[:_MAX_ALTERNATIVES]))


def _is_tag(violation: Violation) -> bool:
    return violation.keyword == "const" or (violation.keyword == "enum" and len(violation.wanted) == 1)


def _rank_branch(branch: SchemaResult) -> tuple[bool, bool, int, int]:
    """Sort first the branch that was meant: one of the value's own type, whose tag such as `"op": "add"` fits.

    Among those, it is the one whose keys fit best, and then the one with the fewest violations.
    """
    has_other_type = has_other_tag = False
    wrong_keys = 0
    for each in branch.violations:
        has_other_type |= each.keyword in ("type", "false") and not each.path
        has_other_tag |= _is_tag(each) and len(each.path) == 1
        wrong_keys += (each.keyword, len(each.path)) in (("required", 0), ("additionalProperties", 1))
    return has_other_type, has_other_tag, wrong_keys, 0 if has_other_type else len(branch.violations)


_APPLICATORS: dict[str, Callable[[_Walk, Json, str, Any, SchemaResult], _Check]] = {
    **dict.fromkeys(("$ref", "$dynamicRef", "$recursiveRef"), _Walk._follow_reference),
    **dict.fromkeys(("allOf", "anyOf", "oneOf"), _Walk._check_branches),
    "not": _Walk._check_not,
    "if": _Walk._check_condition,
}
