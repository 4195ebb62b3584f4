"""The AST score: matching one round's calls, and their arguments, against those that the case expects."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from turntap.classify.catalogue import CallError
from turntap.suites import bfcl, own_format
from turntap.suites.answer_key import AnswerKey
from turntap.suites.case import ExpectedCall, FailureTag, MatchRules
from turntap.text import json_text, one_line
from turntap.wire.types import ToolCall


class Mismatch(NamedTuple):
    tag: FailureTag
    evidence: str


class _ArgumentCheck(NamedTuple):
    right: int  # how many arguments match
    mismatches: list[Mismatch]  # one for each of the others


@dataclass
class RoundMatch:
    """How one round's calls compare with the expected ones. It passes if there is no mismatch."""

    mismatches: list[Mismatch] = field(default_factory=list)
    names_right: bool | None = None  # None where no particular call is expected
    arguments_right: int = 0  # in calls of the right tool
    arguments_checked: int = 0
    paired_calls: dict[int, ToolCall] = field(default_factory=dict)  # by the index of the expected call


def match_round(
    key: AnswerKey, expected: Sequence[ExpectedCall] | None, calls: Sequence[ToolCall], broken: bool = False
) -> RoundMatch:
    """Match calls, which must have the suite's tool names. `broken` says that a further one could not be read."""
    readable = [call for call in calls if call.arguments is not None]
    broken = broken or len(readable) < len(calls)
    if expected is None:  # any call will do
        return RoundMatch() if readable and not broken else RoundMatch([_missing_call("a call", broken)])
    if not expected:
        made = f"{one_line(calls[0].name, 60)} was called" if calls else "a call was attempted"
        unwanted = Mismatch(FailureTag.UNWANTED_CALL, f"{made}, and none was wanted")
        return RoundMatch([unwanted] if calls or broken else [])

    match = RoundMatch(names_right=Counter(c.name for c in calls) == Counter(c.name for c in expected))
    checks = []
    for wanted in expected:
        same_tool = {index: call for index, call in enumerate(readable) if call.name == wanted.name}
        checks.append({index: _check_arguments(key, wanted, call) for index, call in same_tool.items()})
    pairs = _pair_calls(checks, reassign=key.rules is MatchRules.OWN)
    for call_index, expected_index in pairs.items():
        check = checks[expected_index][call_index]
        match.paired_calls[expected_index] = readable[call_index]
        match.mismatches += check.mismatches
        match.arguments_right += check.right
        match.arguments_checked += check.right + len(check.mismatches)
    missing = [wanted for index, wanted in enumerate(expected) if index not in match.paired_calls]
    extra = [call for index, call in enumerate(readable) if index not in pairs]
    match.mismatches += _explain_unpaired(missing, extra, broken)
    return match


def _pair_calls(checks: Sequence[dict[int, _ArgumentCheck]], *, reassign: bool) -> dict[int, int]:
    """Map each call's index to that of the expected call it is meant for: first exact matches, then the nearest.

    `checks[e][c]` compares expected call `e` with call `c`. Without `reassign`, as in BFCL, each expected call
    takes the first that matches, even where a later one needed it.
    """
    pairs: dict[int, int] = {}

    def assign(expected: int, tried: set[int]) -> bool:
        exact = [call for call, check in checks[expected].items() if not check.mismatches]
        for call in sorted(exact, key=lambda call: call in pairs):  # free calls first
            if call not in tried:
                tried.add(call)
                if call not in pairs or (reassign and assign(pairs[call], tried)):
                    pairs[call] = expected
                    return True
        return False

    unpaired = {expected for expected in range(len(checks)) if not assign(expected, set())}
    near = ((len(check.mismatches), e, c) for e in unpaired for c, check in checks[e].items())
    for _, expected, call in sorted(near):
        if expected in unpaired and call not in pairs:
            pairs[call] = expected
            unpaired.remove(expected)
    return pairs


def _explain_unpaired(missing: list[ExpectedCall], extra: list[ToolCall], broken: bool) -> list[Mismatch]:
    """Take each extra call for a wrong try at a missing one, until either runs out."""
    mismatches = []
    for index, call in enumerate(extra):
        name = one_line(call.name, 60)
        if CallError.HALLUCINATED_TOOL in call.errors:
            mismatches.append(Mismatch(FailureTag.HALLUCINATED_TOOL, f"{name} is not one of the tools"))
        elif index < len(missing):
            evidence = f"{name} was called, not {missing[index].name}"
            mismatches.append(Mismatch(FailureTag.WRONG_TOOL, evidence))
        if index >= len(missing):
            mismatches.append(Mismatch(FailureTag.EXTRA_CALL, f"a call of {name} is one too many"))
    mismatches += [_missing_call(f"a call of {call.name}", broken) for call in missing[len(extra) :]]
    if broken and len(extra) >= len(missing):
        mismatches.append(Mismatch(FailureTag.EXTRA_CALL, "a further call cannot be read"))
    return mismatches


def _missing_call(what: str, broken: bool) -> Mismatch:
    suffix = ", and an attempt cannot be read" if broken else ""
    return Mismatch(FailureTag.MISSING_CALL, f"{what} is missing{suffix}")


def _check_arguments(key: AnswerKey, expected: ExpectedCall, call: ToolCall) -> _ArgumentCheck:
    own_rules = key.rules is MatchRules.OWN
    rules = own_format if own_rules else bfcl
    schema, wanted, given = key.signatures[expected.name], expected.arguments, call.arguments or {}
    declared = schema["properties"]
    required = [*schema["required"], *(name for name in wanted if not rules.is_optional(wanted[name]))]
    missing = [name for name in dict.fromkeys(required) if name not in given]

    def check(name: str, value: Any) -> Mismatch | None:
        where = f"{expected.name}: {one_line(name, 60)}"
        if name in wanted and (own_rules or name in declared):
            tag = rules.check_value(value, wanted[name], declared.get(name, {}))
            if not tag:
                return None
            example = own_format.example(wanted[name] if own_rules else bfcl.as_pattern(wanted[name]))
            return Mismatch(tag, f"{where} is {short_json(value)}, not {short_json(example)}")
        if own_rules and own_format.is_default(value, declared.get(name, {})):
            return None
        if name not in declared:  # it may be a missing argument under a wrong name
            for meant in missing:
                if meant in wanted and not rules.check_value(value, wanted[meant], declared.get(meant, {})):
                    missing.remove(meant)
                    return Mismatch(FailureTag.WRONG_ARG_NAME, f"{where} stands for {meant}")
        return Mismatch(FailureTag.EXTRA_ARG, f"{where} is {short_json(value)}, and was not asked for")

    wrong = list(filter(None, (check(name, value) for name, value in given.items())))
    absent = [Mismatch(FailureTag.MISSING_REQUIRED_ARG, f"{expected.name}: {n} is missing") for n in missing]
    return _ArgumentCheck(len(given) - len(wrong), wrong + absent)


def reference_call(key: AnswerKey, expected: ExpectedCall, made: ToolCall | None) -> ToolCall:
    """Return a right call. Where several are right, return the nearest to the one that the model made."""
    pattern = expected.arguments
    if key.rules is MatchRules.BFCL:
        pattern = {name: bfcl.as_pattern(accepted) for name, accepted in pattern.items()}
    given = dict.fromkeys(key.signatures[expected.name]["required"])
    if made and made.arguments:
        given |= made.arguments
    return ToolCall(expected.name, own_format.example_members(pattern, given))


def short_json(value: Any) -> str:
    return one_line(json_text(value), 60)
