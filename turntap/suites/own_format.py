"""turntap's own suite format: reading its cases, and matching arguments by its rules.

A *pattern* is the expected value itself, in which any part may be a *wrapper*: `$one_of`, `$any` or `$optional`.
"""

from collections.abc import Sequence
from typing import Any, Literal
from unicodedata import normalize

from pydantic import BaseModel, Field, ValidationError

from turntap.classify.turn.validation import check_calls, schemas_by_name
from turntap.suites import case
from turntap.suites.case import CaseError, CaseRound, ExpectedCall, FailureTag, SuiteCase
from turntap.text import one_line
from turntap.wire.json_values import as_object
from turntap.wire.types import Json, Tool, ToolCall

ONE_OF = "$one_of"  # a list of patterns
ANY = "$any"  # any value of this example's type
OPTIONAL = "$optional"  # this pattern, or left out
_WRAPPERS = (ONE_OF, ANY, OPTIONAL)
MAX_DEPTH = 32
MAX_CALLS = 100  # expected in one round


class _WrittenCall(BaseModel, extra="forbid", strict=True):
    name: str
    arguments: Json = {}
    result: Any = None


class _WrittenRound(BaseModel, extra="forbid", strict=True):
    prompt: str | None = None
    messages: list[Json] = []
    expect: list[_WrittenCall] | Literal["any"] | None = None


class _WrittenCase(_WrittenRound):
    id: str | int | None = None
    category: str | None = Field(default=None, min_length=1)
    system: str | None = None
    tools: list[Any] | None = None
    turns: list[_WrittenRound] = []
    labels: Json = {}


def read_case(entry: Json, catalogue: Sequence[Tool], default_id: str) -> SuiteCase:
    """Make a case of an entry. Raise CaseError if it is bad."""
    try:
        written = _WrittenCase.model_validate(entry)
    except ValidationError as error:
        raise CaseError(_explain_invalid_field(error)) from None
    if written.turns and (written.prompt or written.messages or written.expect is not None):
        raise CaseError("It has `turns` and also a question of its own. Move that into `turns`.")
    tools = catalogue if written.tools is None else case.read_case_tools(written.tools, catalogue)
    if not tools:
        raise CaseError('It has no tools. Give it `tools`, or put an entry {"tools": [...]} before it.')
    first, *later = [_read_round(each, tools) for each in written.turns or [written]]
    system = [{"role": "system", "content": written.system}] if written.system else []
    default_category = "multi_turn" if written.turns else _single_turn_category(first.expected, len(tools))
    return SuiteCase(
        id=default_id if written.id in (None, "") else str(written.id),
        category=written.category or default_category,
        messages=[*system, *first.messages],
        tools=tools,
        expected=first.expected,
        multi_turn=bool(written.turns),
        later_rounds=later,
        labels=written.labels,
    )


def _single_turn_category(expected: Sequence[ExpectedCall] | None, tools: int) -> str:
    if not expected:
        return "relevance" if expected is None else "irrelevance"
    if len(expected) > 1:
        return "parallel_multiple" if tools > 1 else "parallel"
    return "multiple" if tools > 1 else "simple"


def _read_round(written: _WrittenRound, tools: Sequence[Tool]) -> CaseRound:
    prompt = [{"role": "user", "content": written.prompt}] if written.prompt else []
    if not (prompt or written.messages):
        raise CaseError("It asks nothing. Give it a `prompt` or `messages`.")
    messages = case.read_case_messages([*written.messages, *prompt])
    if written.expect is None:
        raise CaseError('It has no `expect`. List the right calls, or give [] for none or "any" for any.')
    if written.expect == "any":
        return CaseRound(messages, None)
    if len(written.expect) > MAX_CALLS:
        raise CaseError(f"It expects more than the limit of {MAX_CALLS} calls. Split it.")
    return CaseRound(messages, [_read_expected_call(call, tools) for call in written.expect])


def _read_expected_call(written: _WrittenCall, tools: Sequence[Tool]) -> ExpectedCall:
    """Check that the call fits its tool's schema, both with and without its optional arguments."""
    schemas, name = schemas_by_name(tools), one_line(written.name)
    if written.name not in schemas:
        raise CaseError(f"It expects {name}, which is not one of its tools: {one_line(', '.join(schemas))}.")
    for pattern in written.arguments.values():
        _validate_pattern(pattern)
    without_optional = example_members(written.arguments, {})
    with_optional = {argument: example(pattern) for argument, pattern in written.arguments.items()}
    for call in (ToolCall(written.name, without_optional), ToolCall(written.name, with_optional)):
        check_calls([call], schemas)
        if call.errors:
            errors = ", ".join(call.errors)
            raise CaseError(f"The expected call does not fit {name}: {errors}. Correct the call or the tool.")
    return ExpectedCall(written.name, written.arguments, written.result)


def _explain_invalid_field(error: ValidationError) -> str:
    mistake = error.errors()[0]
    # The names of a union's members are no part of the path.
    parts = (part for part in mistake["loc"] if not str(part).startswith(("list[", "literal[")))
    field = one_line(".".join(map(str, parts)).removesuffix(".str"))
    if mistake["type"] == "extra_forbidden":
        return f"`{field}` is not a field of a case. Correct its name, or move it into `labels`."
    problem = "Input should be an object" if mistake["type"] == "model_type" else mistake["msg"]
    return f"`{field}` is wrong: {problem}. Correct it."


def check_value(value: Any, pattern: Any, declared: Json) -> FailureTag | None:
    """Return how the value fails the pattern, or None if it matches. `declared` is the parameter's schema."""
    if _matches(value, pattern) or (is_optional(pattern) and is_default(value, declared)):
        return None
    same_type = any(_json_type(value) is _json_type(example(choice)) for choice in _choices(pattern))
    return FailureTag.WRONG_ARG_VALUE if same_type else FailureTag.WRONG_ARG_TYPE


def is_optional(pattern: Any) -> bool:
    return _wrapper(pattern) == OPTIONAL


def is_default(value: Any, declared: Json) -> bool:
    """Whether the value is the parameter's default, which is the same as leaving the argument out."""
    return "default" in declared and _matches(value, declared["default"])


def example(pattern: Any, given: Any = None) -> Any:
    """Return a value that the pattern allows. Where it leaves a choice, make the one that `given` made."""
    choices = _choices(pattern)
    choice = next((choice for choice in choices if _matches(given, choice)), choices[0])
    if _wrapper(choice) == ANY:
        return given if _matches(given, choice) else choice[ANY]
    if type(choice) is list:
        items = given if type(given) is list and len(given) == len(choice) else [None] * len(choice)
        return [example(inner, item) for inner, item in zip(choice, items, strict=True)]
    return example_members(choice, as_object(given)) if type(choice) is dict else choice


def example_members(members: Json, given: Json) -> Json:
    """Return an example of an object, with only those optional members that `given` has."""
    names = (name for name in members if name in given or not is_optional(members[name]))
    return {name: example(members[name], given.get(name)) for name in names}


def _validate_pattern(pattern: Any, depth: int = 0) -> None:
    """Raise CaseError if the pattern misuses a wrapper or is too deep."""
    if depth > MAX_DEPTH:
        problem = f"An expected argument is nested deeper than the limit of {MAX_DEPTH} levels."
        raise CaseError(f"{problem} Flatten it.")
    if type(pattern) is dict:
        wrappers = [wrapper for wrapper in _WRAPPERS if wrapper in pattern]
        if wrappers and len(pattern) > 1:
            raise CaseError(f"{wrappers[0]} has other keys beside it. Put one wrapper inside the other.")
        if ONE_OF in pattern and not (type(pattern[ONE_OF]) is list and pattern[ONE_OF]):
            raise CaseError(f"{ONE_OF} holds no list. Give it a list of one or more values.")
        pattern = list(pattern.values())
    if type(pattern) is list:
        for inner in pattern:
            _validate_pattern(inner, depth + 1)


def _wrapper(pattern: Any) -> str | None:
    only_key = next(iter(pattern)) if type(pattern) is dict and len(pattern) == 1 else None
    return only_key if only_key in _WRAPPERS else None


def _choices(pattern: Any) -> list[Any]:
    """Return the patterns that this one allows, with `$one_of` and `$optional` unwrapped."""
    wrapper = _wrapper(pattern)
    if wrapper == ONE_OF:
        return [choice for inner in pattern[ONE_OF] for choice in _choices(inner)]
    return _choices(pattern[OPTIONAL]) if wrapper == OPTIONAL else [pattern]


def _matches(value: Any, pattern: Any) -> bool:
    wrapper = _wrapper(pattern)
    if wrapper == ANY:
        return _json_type(value) is _json_type(pattern[ANY])
    if wrapper:
        return any(_matches(value, choice) for choice in _choices(pattern))
    if _json_type(value) is not _json_type(pattern):
        return False
    if type(pattern) is str:
        return _normalised_words(value) == _normalised_words(pattern)
    if type(pattern) is list:
        return len(value) == len(pattern) and all(map(_matches, value, pattern))
    if type(pattern) is dict:
        return value.keys() <= pattern.keys() and all(
            _matches(value[name], inner) if name in value else is_optional(inner)
            for name, inner in pattern.items()
        )
    return bool(value == pattern)


def _normalised_words(text: str) -> list[str]:
    return normalize("NFC", text).casefold().split()


def _json_type(value: Any) -> type:
    """Return a value's type in JSON, which has one type of number."""
    return float if type(value) is int or isinstance(value, float) else type(value)
