"""The executable score: running the model's calls and the right ones on separate providers, and comparing effects."""

from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum
from typing import Any, NamedTuple

from turntap.suites.answer_key import signature
from turntap.suites.case_run import CaseRun
from turntap.suites.matching import RoundMatch, reference_call, short_json
from turntap.suites.provider import Provider, ProviderResult
from turntap.text import one_line
from turntap.wire.json_values import as_object
from turntap.wire.types import Json, Tool, ToolCall

_CallResults = Sequence[tuple[ToolCall, ProviderResult]]


class ExecutionFailureKind(StrEnum):
    REFERENCE_FAILED = "reference_failed"  # the right call does not run, which is not the model's fault
    CALL_FAILED = "call_failed"
    WRONG_STATE = "wrong_state"
    WRONG_RESULT = "wrong_result"
    UNWANTED_CALL = "unwanted_call"


class ExecutionFailure(NamedTuple):
    reason: ExecutionFailureKind
    evidence: str


class CatalogDrift(NamedTuple):
    """A difference between a tool that the model was shown and the provider's."""

    tool: str
    kind: str  # not_implemented, not_advertised or parameters_differ
    evidence: str


def execute_case(provider: Provider, case_run: CaseRun, matches: list[RoundMatch]) -> ExecutionFailure | None:
    """Run a case's rounds, and return the first failure. An extra call does no harm unless it changes the state."""
    key, model, reference = case_run.key, provider.new_instance(), provider.new_instance()
    values: list[Any] = []
    for number, (expected, match) in enumerate(zip(key.expected, matches, strict=True)):
        if not case_run.round_turns(number):
            return ExecutionFailure(ExecutionFailureKind.WRONG_RESULT, f"turn {number + 1} was never reached")
        results = [(call, model.run(call)) for call in case_run.round_calls(number)]
        values += [result.value for _, result in results if not result.error]
        call_error = _first_error(results, ExecutionFailureKind.CALL_FAILED)
        if expected is None:
            if call_error or not results:
                return call_error or ExecutionFailure(ExecutionFailureKind.WRONG_RESULT, "no call ran")
            for call, _ in results:  # any call is right, so the reference makes the same ones
                reference.run(call)
            continue
        if not expected and match.mismatches:
            return ExecutionFailure(ExecutionFailureKind.UNWANTED_CALL, match.mismatches[0].evidence)
        right_calls = [reference_call(key, c, match.paired_calls.get(i)) for i, c in enumerate(expected)]
        right_results = [(call, reference.run(call)) for call in right_calls]
        reference_error = _first_error(right_results, ExecutionFailureKind.REFERENCE_FAILED)
        if reference_error:
            return reference_error
        difference = _compare_state(model.state(), reference.state()) or _find_missing(right_results, values)
        if difference:
            return call_error or difference
    return None


def _first_error(results: _CallResults, reason: ExecutionFailureKind) -> ExecutionFailure | None:
    errors = (f"{one_line(call.name, 60)}: {result.error}" for call, result in results if result.error)
    return next((ExecutionFailure(reason, evidence) for evidence in errors), None)


def _compare_state(actual: Any, wanted: Any, path: str = "state") -> ExecutionFailure | None:
    if actual == wanted:
        return None
    if type(actual) is type(wanted) is dict and actual.keys() == wanted.keys():
        name = next(name for name in wanted if actual[name] != wanted[name])
        return _compare_state(actual[name], wanted[name], f"{path}.{name}")
    evidence = f"{one_line(path)} is {short_json(actual)}, not {short_json(wanted)}"
    return ExecutionFailure(ExecutionFailureKind.WRONG_STATE, evidence)


def _find_missing(right_results: _CallResults, values: Sequence[Any]) -> ExecutionFailure | None:
    """Find a result of the reference that is not among the values that the model's calls have given so far."""
    unused = list(values)
    for call, result in right_results:
        if result.value not in unused:
            evidence = f"no call gave {short_json(result.value)}, as {call.name} does"
            return ExecutionFailure(ExecutionFailureKind.WRONG_RESULT, evidence)
        unused.remove(result.value)
    return None


def catalog_drift(advertised: Iterable[Tool], provider: Provider) -> list[CatalogDrift]:
    """List where the tools that the model was shown differ from the provider's."""
    drift = []
    unshown = dict(provider.schemas)
    for tool in advertised:
        unshown.pop(tool.name, None)
        if tool.name not in provider.schemas:
            drift.append(CatalogDrift(tool.name, "not_implemented", "advertised, and not implemented"))
        elif differences := "; ".join(_compare_parameters(tool.parameters, provider.schemas[tool.name])):
            drift.append(CatalogDrift(tool.name, "parameters_differ", differences))
    drift += [CatalogDrift(name, "not_advertised", "implemented, and never advertised") for name in unshown]
    return list(dict.fromkeys(drift))


def _compare_parameters(shown: Json, real: Json) -> Iterator[str]:
    advertised, implemented = _describe_parameters(shown), _describe_parameters(real)
    for name in advertised | implemented:
        if name not in advertised or name not in implemented:
            yield f"{name} is only {'advertised' if name in advertised else 'implemented'}"
        elif advertised[name] != implemented[name]:
            yield f"{name} is advertised as {advertised[name]}, and implemented as {implemented[name]}"


def _describe_parameters(schema: Json) -> dict[str, str]:
    """Put into words all that decides whether a parameter's value is allowed, as `required array of string`."""
    brief = signature(schema)
    descriptions = {}
    for name, declared in brief["properties"].items():
        text = f"{'required' if name in brief['required'] else 'optional'} {declared.get('type', 'value')}"
        if declared.get("items"):
            text += f" of {declared['items']}"
        choices = as_object(schema["properties"][name]).get("enum")
        if type(choices) is list:
            text += f" ({', '.join(sorted(map(str, choices)))})"
        descriptions[name] = text
    return descriptions
