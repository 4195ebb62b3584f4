"""Reading a case in turntap's own suite format, and checking that its expected calls fit its tools."""

from collections.abc import Sequence
from typing import Any, Literal

from pydantic import BaseModel, Field, ValidationError

from turntap.classify.turn.validation import check_calls, schemas_by_name
from turntap.suites import case, patterns
from turntap.suites.case import CaseError, CaseRound, ExpectedCall, SuiteCase
from turntap.text import one_line
from turntap.wire.types import Json, Tool, ToolCall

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
        patterns.validate_pattern(pattern)
    without_optional = patterns.example_members(written.arguments, {})
    with_optional = {argument: patterns.example(pattern) for argument, pattern in written.arguments.items()}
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
