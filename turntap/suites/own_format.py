"""Our own format: entries that are cases, and entries that list the tools of the cases after them."""

from collections.abc import Sequence
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from turntap.classify.turn.validation import check_calls, schemas_of
from turntap.suites import patterns
from turntap.suites.case import CaseError, CaseRound, ExpectedCall, SuiteCase, checked_messages, checked_tools
from turntap.text import one_line
from turntap.wire.types import Json, Tool, ToolCall

MAX_CALLS = 100  # expected in one round


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class _Call(_Strict):
    name: str
    arguments: Json = {}
    result: Any = None


class _Round(_Strict):
    prompt: str | None = None
    messages: list[Json] = []
    expect: list[_Call] | Literal["any"] | None = None


class _Entry(_Round):
    id: str | int | None = None
    category: str | None = Field(default=None, min_length=1)
    system: str | None = None
    tools: list[Any] | None = None
    turns: list[_Round] = []
    labels: Json = {}


def is_catalogue(entry: Json) -> bool:
    return entry.keys() == {"tools"}


def read_case(written: Json, catalogue: Sequence[Tool], default_id: str) -> SuiteCase:
    try:
        entry = _Entry.model_validate(written)
    except ValidationError as error:
        raise CaseError(_explain(error)) from None
    if entry.turns and (entry.prompt or entry.messages or entry.expect is not None):
        raise CaseError("It has `turns` and also a question of its own. Move that into `turns`.")
    tools = catalogue if entry.tools is None else checked_tools(entry.tools, catalogue)
    if not tools:
        raise CaseError('It has no tools. Give it `tools`, or put an entry {"tools": [...]} before it.')
    first, *later = [_round(each, tools) for each in entry.turns or [entry]]
    system = [{"role": "system", "content": entry.system}] if entry.system else []
    return SuiteCase(
        id=default_id if entry.id in (None, "") else str(entry.id),
        category=entry.category or ("multi_turn" if entry.turns else category_of(first.expected, len(tools))),
        messages=[*system, *first.messages],
        tools=tools,
        expected=first.expected,
        multi_turn=bool(entry.turns),
        later=later,
        labels=entry.labels,
    )


def category_of(expected: Sequence[object] | None, tools: int) -> str:
    if not expected:
        return "relevance" if expected is None else "irrelevance"
    if len(expected) > 1:
        return "parallel_multiple" if tools > 1 else "parallel"
    return "multiple" if tools > 1 else "simple"


def _round(written: _Round, tools: Sequence[Tool]) -> CaseRound:
    prompt = [{"role": "user", "content": written.prompt}] if written.prompt else []
    if not (prompt or written.messages):
        raise CaseError("It asks nothing. Give it a `prompt` or `messages`.")
    messages = checked_messages([*written.messages, *prompt])
    if written.expect is None:
        raise CaseError('It has no `expect`. List the right calls, or give [] for none or "any" for any.')
    if written.expect == "any":
        return CaseRound(messages, None)
    if len(written.expect) > MAX_CALLS:
        raise CaseError(f"It expects more than the limit of {MAX_CALLS} calls. Split it.")
    return CaseRound(messages, [_expected(call, tools) for call in written.expect])


def _expected(written: _Call, tools: Sequence[Tool]) -> ExpectedCall:
    schemas, name = schemas_of(tools), one_line(written.name)
    if written.name not in schemas:
        raise CaseError(f"It expects {name}, which is not one of its tools: {one_line(', '.join(schemas))}.")
    for pattern in written.arguments.values():
        patterns.check(pattern)
    least = patterns.example_members(written.arguments, {})
    most = {argument: patterns.example(pattern) for argument, pattern in written.arguments.items()}
    for call in (ToolCall(written.name, least), ToolCall(written.name, most)):
        check_calls([call], schemas)
        if call.errors:
            raise CaseError(
                f"The call that it expects does not fit {name}: {', '.join(call.errors)}. Correct one or the other."
            )
    return ExpectedCall(written.name, written.arguments, written.result)


def _explain(error: ValidationError) -> str:
    mistake = error.errors()[0]
    # The names of a union's members are no part of the path.
    parts = (part for part in mistake["loc"] if not str(part).startswith(("list[", "literal[")))
    field = one_line(".".join(map(str, parts)).removesuffix(".str"))
    if mistake["type"] == "extra_forbidden":
        return f"`{field}` is not a field of a case. Correct its name, or move it into `labels`."
    problem = "Input should be an object" if mistake["type"] == "model_type" else mistake["msg"]
    return f"`{field}` is wrong: {problem}. Correct it."
