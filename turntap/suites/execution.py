"""Executable scoring: the model's calls and the reference's run on separate copies, and the effects are compared."""

from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum
from typing import Any, NamedTuple

from turntap.suites.answer_key import signature
from turntap.suites.case_run import CaseRun
from turntap.suites.matching import RoundMatch, reference_arguments
from turntap.suites.provider import Provider, ProviderResult
from turntap.text import json_text, one_line
from turntap.wire.json_values import as_object
from turntap.wire.types import Json, Tool, ToolCall


class ExecutionFailureKind(StrEnum):
    REFERENCE_FAILED = "reference_failed"
    CALL_FAILED = "call_failed"
    WRONG_STATE = "wrong_state"
    WRONG_RESULT = "wrong_result"
    UNWANTED_CALL = "unwanted_call"


class ExecutionFailure(NamedTuple):
    reason: ExecutionFailureKind
    evidence: str


class CatalogDrift(NamedTuple):
    tool: str
    kind: str  # not_implemented, not_advertised or parameters_differ
    evidence: str


def execute(provider: Provider, take: CaseRun, matches: Sequence[RoundMatch]) -> ExecutionFailure | None:
    """`matches` has one for each round. A further call does no harm unless it changes the state."""
    key, model, reference = take.key, provider.fresh(), provider.fresh()
    results: list[Any] = []
    for number, (expected, matched) in enumerate(zip(key.expected, matches, strict=True)):
        if not take.turns_of(number):
            return ExecutionFailure(ExecutionFailureKind.WRONG_RESULT, f"turn {number + 1} was never reached")
        ran = [(call, model.run(call)) for call in take.calls_of(number)]
        results += [result.value for _, result in ran if not result.error]
        failed = next(_failures(ExecutionFailureKind.CALL_FAILED, ran), None)
        if expected is None:
            if failed or not ran:
                return failed or ExecutionFailure(ExecutionFailureKind.WRONG_RESULT, "no call ran")
            for call, _ in ran:  # any call is right, so the reference keeps up
                reference.run(call)
            continue
        if not expected and matched.misses:
            return ExecutionFailure(ExecutionFailureKind.UNWANTED_CALL, matched.misses[0].evidence)
        given = {place: call.arguments for place, call in matched.partners.items()}
        right = [
            ToolCall(each.name, reference_arguments(key, each, given.get(at)))
            for at, each in enumerate(expected)
        ]
        wanted = [(call, reference.run(call)) for call in right]
        if broken := next(_failures(ExecutionFailureKind.REFERENCE_FAILED, wanted), None):
            return broken
        if fault := _unlike(model.state(), reference.state()) or _unmet(wanted, results):
            return failed or fault
    return None


def _failures(
    reason: ExecutionFailureKind, ran: Iterable[tuple[ToolCall, ProviderResult]]
) -> Iterator[ExecutionFailure]:
    return (
        ExecutionFailure(reason, f"{one_line(call.name, 60)}: {result.error}")
        for call, result in ran
        if result.error
    )


def _unlike(got: Any, wanted: Any, path: str = "state") -> ExecutionFailure | None:
    if got == wanted:
        return None
    if type(got) is type(wanted) is dict and got.keys() == wanted.keys():
        name = next(name for name in wanted if got[name] != wanted[name])
        return _unlike(got[name], wanted[name], f"{path}.{name}")
    return ExecutionFailure(
        ExecutionFailureKind.WRONG_STATE, f"{one_line(path)} is {_shown(got)}, not {_shown(wanted)}"
    )


def _unmet(
    wanted: Iterable[tuple[ToolCall, ProviderResult]], results: Sequence[Any]
) -> ExecutionFailure | None:
    """Each of the reference's results must be among the model's so far."""
    left = list(results)
    for call, result in wanted:
        if result.value not in left:
            return ExecutionFailure(
                ExecutionFailureKind.WRONG_RESULT, f"no call gave {_shown(result.value)}, as {call.name} does"
            )
        left.remove(result.value)
    return None


def _shown(value: Any) -> str:
    return one_line(json_text(value), 60)


def catalog_drift(advertised: Iterable[Tool], provider: Provider) -> list[CatalogDrift]:
    """Where the tools that the model was shown differ from those that exist."""
    found: dict[CatalogDrift, None] = {}
    shown = set()
    for tool in advertised:
        shown.add(tool.name)
        if tool.name not in provider.schemas:
            found[CatalogDrift(tool.name, "not_implemented", "advertised, and not implemented")] = None
        elif differences := "; ".join(_differences(tool.parameters, provider.schemas[tool.name])):
            found[CatalogDrift(tool.name, "parameters_differ", differences)] = None
    hidden = (name for name in provider.schemas if name not in shown)
    return [
        *found,
        *(CatalogDrift(name, "not_advertised", "implemented, and never advertised") for name in hidden),
    ]


def _differences(advertised: Json, real: Json) -> Iterator[str]:
    ours, theirs = _parameters(advertised), _parameters(real)
    for name in ours | theirs:
        if name not in ours or name not in theirs:
            yield f"{name} is only {'advertised' if name in ours else 'implemented'}"
        elif ours[name] != theirs[name]:
            yield f"{name} is advertised as {ours[name]}, and implemented as {theirs[name]}"


def _parameters(schema: Json) -> dict[str, str]:
    """Each in words, which hold what decides whether a call is allowed."""
    brief = signature(schema)
    words = {}
    for name, declared in brief["properties"].items():
        choices = as_object(schema["properties"][name]).get("enum")
        words[name] = "".join(
            [
                "required " if name in brief["required"] else "optional ",
                str(declared.get("type", "value")),
                f" of {declared['items']}" if declared.get("items") else "",
                f" ({', '.join(sorted(map(str, choices)))})" if type(choices) is list else "",
            ]
        )
    return words
