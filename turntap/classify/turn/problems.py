"""Says what is wrong with an invalid call: which argument, what the schema wants, and what came."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from turntap.classify.catalogue import CallError
from turntap.classify.turn.close_names import find_close_name
from turntap.classify.turn.schema.document import SchemaDocument
from turntap.classify.turn.schema.result import Violation
from turntap.text import one_line, printable
from turntap.wire.json_values import as_object
from turntap.wire.tools import JSON_TYPES, find_schema_path, find_tool
from turntap.wire.types import CallProblem, Request, ToolCall, format_path

# An extra argument alone seldom makes a call invalid, so any other error says more.
GRAVEST_ERROR_FIRST: Sequence[str] = sorted(CallError, key=lambda error: error is CallError.EXTRA_ARG)
MAX_PROBLEMS = 8  # for one call
_MAX_SUGGESTIONS = 20  # searches for a close name, for one reply
_MAX_LISTED = 8
_ENCODER = json.JSONEncoder(ensure_ascii=False)
_VALUE_WIDTH, _PATH_WIDTH, _EXPECTED_WIDTH = 60, 100, 120

_ERROR_BY_KEYWORD = {
    "required": CallError.MISSING_REQUIRED_ARG,
    "additionalProperties": CallError.EXTRA_ARG,
    "unevaluatedProperties": CallError.EXTRA_ARG,
    "type": CallError.WRONG_ARG_TYPE,
}
_WANTED = {  # each completes "<value> is not ..."
    "multipleOf": "a multiple of {}",
    "minimum": "at least {}",
    "maximum": "at most {}",
    "exclusiveMinimum": "more than {}",
    "exclusiveMaximum": "less than {}",
    "minLength": "a string of length {} or more",
    "maxLength": "a string of length {} or less",
    "minItems": "an array of length {} or more",
    "maxItems": "an array of length {} or less",
    "minProperties": "an object with {} or more keys",
    "maxProperties": "an object with {} or fewer keys",
    "uniqueItems": "an array without duplicates",
    "contains": "an array with the right number of items like {}",
    "propertyNames": "a key like {}",
    "oneOf": "a match for only one branch of oneOf",
    "not": "anything other than {}",
}


def error_of(violation: Violation) -> CallError:
    return _ERROR_BY_KEYWORD.get(violation.keyword, CallError.WRONG_ARG_VALUE)


class ProblemWriter:
    """Writes the problems of one reply's calls, which share a limit on the searches for a close name."""

    def __init__(self) -> None:
        self._searches_left = _MAX_SUGGESTIONS

    def unknown_tool(self, name: str, offered: Iterable[str]) -> CallProblem:
        got, close = _quote(name), self._suggest(name, offered)
        names = _list_values(offered)
        message = f"{got} is not an offered tool{_did_you_mean(close)}"
        expected = _quote(close) if close else names or "no call"
        return CallProblem("", expected, got, message, CallError.HALLUCINATED_TOOL)

    def unparseable(self, call: ToolCall) -> CallProblem:
        got = one_line(call.raw, _VALUE_WIDTH)
        message = f"the arguments are not a JSON object{got and ': '}{got}"
        return CallProblem("", "a JSON object", got, message, CallError.UNPARSEABLE_ARGUMENTS)

    def violations(self, found: Sequence[Violation], document: SchemaDocument) -> list[CallProblem]:
        """Describe the first few violations: one for each argument, and one of each error if there are many."""
        by_argument: dict[object, Violation] = {}
        for each in found:
            by_argument.setdefault((each.path, each.wanted if each.keyword == "required" else None), each)
        distinct = list(by_argument.values())
        first_of_error = {id(each) for each in {error_of(each): each for each in reversed(distinct)}.values()}
        kept = {
            id(each) for each in sorted(distinct, key=lambda v: id(v) not in first_of_error)[:MAX_PROBLEMS]
        }
        return [self._describe(each, document) for each in distinct if id(each) in kept]

    def _describe(self, violation: Violation, document: SchemaDocument) -> CallProblem:
        path, got = violation.path, _quote(violation.value)
        declared = as_object(as_object(violation.schema).get("properties"))
        if violation.keyword == "required":
            path, got = (*path, violation.wanted), "nothing"
            types = _name_types([as_object(declared.get(violation.wanted)).get("type")])
            expected = types or "a value"
            undeclared = (name for name in violation.value if name not in declared)
            close = self._suggest(violation.wanted, undeclared, by_part=True)
            words = "is required, and missing"
            words += (
                f". The call has {_quote(close)}: did you mean {_quote(violation.wanted)}?" if close else ""
            )
        elif violation.wanted is False and violation.keyword != "const":
            expected, words = "nothing", "is not allowed"
            if error_of(violation) is CallError.EXTRA_ARG:
                words += _did_you_mean(self._suggest(str(path[-1]), declared))
        else:
            expected = one_line(_describe_wanted(violation), _EXPECTED_WIDTH)
            words = f"{got} is not {expected}"
        place = one_line(format_path(path[:_PATH_WIDTH]), _PATH_WIDTH)
        holder = document.locate(violation.schema)
        return CallProblem(
            place,
            expected,
            got,
            f"{place or 'the arguments'}: {words}",
            error_of(violation),
            violation.keyword,
            () if holder is None else (*holder, violation.keyword),
            tuple((*(document.locate(schema) or ()), keyword) for schema, keyword in violation.references),
        )

    def _suggest(self, written: str, names: Iterable[str], *, by_part: bool = False) -> str | None:
        self._searches_left -= 1
        return find_close_name(written, names, by_part=by_part) if self._searches_left >= 0 else None


def gravest_problem(calls: Sequence[ToolCall]) -> tuple[ToolCall, CallProblem] | None:
    """Return the problem that a turn's diagnosis is named after, with its call."""
    found = ((call, problem) for call in calls for problem in call.problems)
    return min(found, key=lambda each: GRAVEST_ERROR_FIRST.index(each[1].error), default=None)


def locate_problem(calls: Sequence[ToolCall], request: Request) -> str | None:
    """Return the place in the request of the rule that the gravest problem breaks, if it has one."""
    found = gravest_problem(calls)
    tool = found and find_tool(request.tools, found[0].name)
    if not (found and tool and found[1].schema_path) or not (root := find_schema_path(request.body, tool)):
        return None
    return one_line(format_path((*root, *found[1].schema_path)), 300)


def _did_you_mean(name: str | None) -> str:
    return f"; did you mean {_quote(name)}?" if name else ""


def _describe_wanted(violation: Violation) -> str:
    rules = [(violation.keyword, violation.wanted), *violation.alternatives]
    if violation.keyword == "type":
        return _name_types(wanted for _, wanted in rules)
    if violation.keyword in ("enum", "const"):
        allowed = (each for keyword, wanted in rules for each in (wanted if keyword == "enum" else [wanted]))
        return _list_values(allowed) or "in the enum, which is empty"
    if violation.keyword == "pattern":
        return f"a match for the pattern {violation.wanted}"
    return _WANTED[violation.keyword].format(_quote(violation.wanted))


def _name_types(wanted: Iterable[Any]) -> str:
    """Write the values of `type` keywords as words, such as "an integer or null"."""
    written = (name for each in wanted for name in (each[:_MAX_LISTED] if type(each) is list else [each]))
    names = dict.fromkeys(JSON_TYPES.get(name.lower()) for name in written if type(name) is str)
    articles = {"null": "", "array": "an ", "integer": "an ", "object": "an "}
    return " or ".join(articles.get(name, "a ") + name for name in names if name)


def _list_values(values: Iterable[Any]) -> str:
    quoted = [_quote(value) for value, _ in zip(values, range(_MAX_LISTED + 1), strict=False)]
    if len(quoted) > _MAX_LISTED:
        quoted[-1] = "…"
    return one_line(("one of " if len(quoted) > 1 else "") + ", ".join(quoted), _EXPECTED_WIDTH)


def _quote(value: Any) -> str:
    """Write the start of a value as JSON, without reading the rest of it."""
    text = ""
    for piece in _ENCODER.iterencode(value[: _VALUE_WIDTH + 1] if type(value) is str else value):
        text += piece[: _VALUE_WIDTH + 1]
        if len(text) > _VALUE_WIDTH:
            break
    text = printable(text)
    return text if len(text) <= _VALUE_WIDTH else text[: _VALUE_WIDTH - 1] + "…"
