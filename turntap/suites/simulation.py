"""Running calls on BFCL's simulators, and deciding a multi-turn case by BFCL's rules.

A call is a look-up among the simulators' public methods, with its arguments as data. No text is ever evaluated.
"""

import copy
import decimal
import inspect
import json
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from turntap.suites.bfcl_package import BfclPackageError, load_simulator
from turntap.suites.case import ExpectedCall, FailureTag, Scenario
from turntap.suites.matching import Mismatch
from turntap.suites.simulation_limits import refuse_endless_work
from turntap.text import one_line
from turntap.wire.exact_numbers import write_spaced_json
from turntap.wire.types import Json, ToolCall

_ERROR = "Error during execution: "  # as BFCL reports an exception to the model


class Simulators:
    """Fresh instances of a case's simulators. Raises BfclPackageError if they cannot be made."""

    def __init__(self, scenario: Scenario) -> None:
        self._instances = {name: _start(name, scenario) for name in scenario.simulators}
        self._methods: dict[str, Callable[..., Any]] = {
            name: method
            for instance in self._instances.values()
            for name, method in inspect.getmembers(instance, inspect.ismethod)
            if not name.startswith("_")
        }

    def run(self, name: str, arguments: Json) -> str:
        """Make a call, and return its result or its error as the text that the model gets."""
        if name not in self._methods:
            return f"{_ERROR}name {name!r} is not defined"
        try:
            # A copy, since a simulator may keep and change it.
            plain = json.loads(write_spaced_json(arguments))
            refuse_endless_work(name, plain, getattr(self._instances.get("GorillaFileSystem"), "root", None))
            with decimal.localcontext():  # one of them sets the precision for the whole thread
                return _as_text(self._methods[name](**plain))
        except Exception as error:
            return f"{_ERROR}{error}"

    def find_difference(self, reference: "Simulators") -> str | None:
        """Describe the first public attribute that is not as the reference has it."""
        for simulator, instance in reference._instances.items():
            for name, wanted in vars(instance).items():
                if not name.startswith("_"):
                    actual = getattr(self._instances[simulator], name, None)
                    if difference := _describe_difference(f"{simulator}.{name}", actual, wanted):
                        return difference
        return None


class RoundFailure(NamedTuple):
    round: int  # from 0
    mismatch: Mismatch


def check_rounds(
    scenario: Scenario, expected: Sequence[Sequence[ExpectedCall] | None], made: Sequence[Sequence[ToolCall]]
) -> RoundFailure | None:
    """Run the model's calls and the expected ones side by side, and return the first round that fails.

    `made` has the calls of each round that was reached. A round that expects no call is run, and not checked.
    """
    model, reference = Simulators(scenario), Simulators(scenario)
    results: Counter[str] = Counter()  # of all the model's calls so far
    for number, (wanted, calls) in enumerate(zip(expected, made, strict=False)):
        given = [(call.name, model.run(call.name, call.arguments or {})) for call in calls]
        results.update(result for _, result in given)
        right = [(call.name, reference.run(call.name, call.arguments)) for call in wanted or ()]
        if not right:
            continue
        if not calls:
            evidence = f"a call of {right[0][0]} is missing, and no call was made"
            return RoundFailure(number, Mismatch(FailureTag.MISSING_CALL, evidence))
        difference = model.find_difference(reference)
        tag = FailureTag.WRONG_STATE if difference else FailureTag.WRONG_RESULT
        if problem := difference or _find_missing_result(right, results):
            errors = (f"{name} gave {text}" for name, text in given if text.startswith((_ERROR, '{"error"')))
            error = one_line(next(errors, ""), 160)
            return RoundFailure(number, Mismatch(tag, f"{problem}; {error}" if error else problem))
    return None


def _start(name: str, scenario: Scenario) -> Any:
    simulator = load_simulator(name)
    try:
        instance = simulator.make()
        if simulator.has_state:
            state = copy.deepcopy(scenario.initial_state.get(name, {}))
            instance._load_scenario(state, long_context=scenario.long_context)
        return copy.deepcopy(instance)  # long contexts are made of objects that every instance would share
    except Exception as error:
        problem = one_line(f"{type(error).__name__}: {error}")
        raise BfclPackageError(
            f"{name} cannot load the case ({problem}). Check its initial_config."
        ) from None


def _as_text(result: Any) -> str:
    if type(result) is dict:
        with suppress(TypeError, ValueError):
            return json.dumps(result)
    return str(result)


def _find_missing_result(right: Sequence[tuple[str, str]], results: Counter[str]) -> str | None:
    needed: Counter[str] = Counter()
    for name, result in right:
        needed[result] += 1
        if needed[result] > results[result]:
            return f"no call gave {one_line(result, 60)}, as {name} does"
    return None


def _describe_difference(path: str, actual: Any, wanted: Any) -> str | None:
    """Name the innermost place at which two values differ."""
    try:
        if actual == wanted:
            return None
        if type(actual) is type(wanted) is dict:
            if odd := [key for key in wanted | actual if (key in wanted) != (key in actual)]:
                verb = "lacks" if odd[0] in wanted else "should not have"
                return f"{one_line(path)} {verb} {one_line(str(odd[0]), 60)}"
            inner = (_describe_difference(f"{path}.{key}", actual[key], wanted[key]) for key in wanted)
            return next(filter(None, inner))
        are_folders = type(actual) is type(wanted) and type(getattr(wanted, "contents", None)) is dict
        if are_folders and (difference := _describe_difference(path, actual.contents, wanted.contents)):
            return difference
        return f"{one_line(path)} is {one_line(repr(actual), 60)}, not {one_line(repr(wanted), 60)}"
    except RecursionError:
        return f"{one_line(path)} contains itself"
