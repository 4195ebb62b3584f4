"""The calls of one round against those expected."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from turntap.classify.turn.validation import CallError
from turntap.suites import patterns
from turntap.suites.answer_key import AnswerKey
from turntap.suites.bfcl import as_pattern, fault, is_optional
from turntap.suites.case import ExpectedCall, FailureTag, MatchRules, Mismatch
from turntap.text import json_text, one_line
from turntap.wire.types import Json, ToolCall


@dataclass
class RoundMatch:
    misses: list[Mismatch] = field(default_factory=list)
    names_right: bool | None = None  # None where no particular call is expected
    arguments_right: int = 0  # in calls of the right tool
    arguments: int = 0
    partners: dict[int, ToolCall] = field(
        default_factory=dict
    )  # by an expected call's place, the one meant for it


def match_round(
    key: AnswerKey,
    expected: Sequence[ExpectedCall] | None,
    calls: Sequence[ToolCall],
    *,
    broken: bool = False,
) -> RoundMatch:
    """`calls` bear the suite's names. `broken`: beside them is an attempt that cannot be read."""
    readable = [call for call in calls if call.arguments is not None]
    broken = broken or len(readable) < len(calls)
    if expected is None:
        return RoundMatch(
            [] if readable and not broken else [Mismatch(FailureTag.MISSING_CALL, _absence("a call", broken))]
        )
    if not expected:
        made = f"{one_line(calls[0].name, 60)} was called" if calls else "a call was attempted"
        return RoundMatch(
            [Mismatch(FailureTag.UNWANTED_CALL, f"{made}, and none was wanted")] if calls or broken else []
        )

    found = RoundMatch(
        names_right=Counter(call.name for call in calls) == Counter(each.name for each in expected)
    )
    checked = [
        {
            at: check_arguments(key, each, call.arguments or {})
            for at, call in enumerate(readable)
            if call.name == each.name
        }
        for each in expected
    ]
    owners = _pair(checked, rearrange=key.rules is MatchRules.OWN)
    for at, place in owners.items():
        right, misses = checked[place][at]
        found.partners[place] = readable[at]
        found.misses += misses
        found.arguments_right += right
        found.arguments += right + len(misses)
    unmet = [each for place, each in enumerate(expected) if place not in found.partners]
    spare = [call for at, call in enumerate(readable) if at not in owners]
    found.misses += _unpaired(unmet, spare, broken)
    return found


def _pair(checked: Sequence[dict[int, "Checked"]], *, rearrange: bool) -> dict[int, int]:
    """For each call, the expected one that it is meant for: first those that are right, then the nearest.

    BFCL gives each expected call the first that fits, even where a later one needed it.
    """
    owners: dict[int, int] = {}

    def seat(place: int, tried: set[int]) -> bool:
        fitting = [at for at, result in checked[place].items() if not result.misses]
        for at in sorted(fitting, key=owners.__contains__):
            if at not in tried:
                tried.add(at)
                if at not in owners or (rearrange and seat(owners[at], tried)):
                    owners[at] = place
                    return True
        return False

    unseated = {place for place in range(len(checked)) if not seat(place, set())}
    near = ((len(result.misses), place, at) for place in unseated for at, result in checked[place].items())
    for _, place, at in sorted(near):
        if place in unseated and at not in owners:
            owners[at] = place
            unseated.remove(place)
    return owners


def _unpaired(unmet: Sequence[ExpectedCall], spare: Sequence[ToolCall], broken: bool) -> list[Mismatch]:
    misses = []
    for at, call in enumerate(spare):
        name = one_line(call.name, 60)
        if CallError.HALLUCINATED_TOOL in call.errors:
            misses.append(Mismatch(FailureTag.HALLUCINATED_TOOL, f"{name} is not one of the tools"))
        elif at < len(unmet):
            misses.append(Mismatch(FailureTag.WRONG_TOOL, f"{name} was called, not {unmet[at].name}"))
        if at >= len(unmet):
            misses.append(Mismatch(FailureTag.EXTRA_CALL, f"a call of {name} is one too many"))
    misses += [
        Mismatch(FailureTag.MISSING_CALL, _absence(f"a call of {each.name}", broken))
        for each in unmet[len(spare) :]
    ]
    if broken and len(spare) >= len(unmet):
        misses.append(Mismatch(FailureTag.EXTRA_CALL, "a further call cannot be read"))
    return misses


def _absence(what: str, broken: bool) -> str:
    return f"{what} is missing{', and an attempt cannot be read' if broken else ''}"


_RULES = {
    MatchRules.OWN: (patterns.fault, patterns.is_optional),
    MatchRules.BFCL: (fault, is_optional),
}


class Checked(NamedTuple):
    right: int  # the number of arguments with no miss
    misses: list[Mismatch]  # one for each of the others


def check_arguments(key: AnswerKey, expected: ExpectedCall, given: Json) -> Checked:
    fault, is_optional = _RULES[key.rules]
    schema, wanted = key.signatures[expected.name], expected.arguments
    declared, own = schema["properties"], key.rules is MatchRules.OWN
    demanded = [*schema["required"], *(name for name in wanted if not is_optional(wanted[name]))]
    missing = [name for name in dict.fromkeys(demanded) if name not in given]

    def miss_for(name: str, value: Any) -> Mismatch | None:
        where = f"{expected.name}: {one_line(name, 60)}"
        if name in wanted and (own or name in declared):
            if not (tag := fault(value, wanted[name], declared.get(name, {}))):
                return None
            return Mismatch(tag, f"{where} is {_shown(value)}, not {_described(key, wanted[name])}")
        if own and patterns.is_default(value, declared.get(name, {})):
            return None
        for meant in missing if name not in declared else ():
            if meant in wanted and not fault(value, wanted[meant], declared.get(meant, {})):
                missing.remove(meant)
                return Mismatch(FailureTag.WRONG_ARG_NAME, f"{where} stands for {meant}")
        return Mismatch(FailureTag.EXTRA_ARG, f"{where} is {_shown(value)}, and was not asked for")

    misses = [miss for name, value in given.items() if (miss := miss_for(name, value))]
    absent = [
        Mismatch(FailureTag.MISSING_REQUIRED_ARG, f"{expected.name}: {name} is missing") for name in missing
    ]
    return Checked(len(given) - len(misses), misses + absent)


def reference_arguments(key: AnswerKey, expected: ExpectedCall, given: Json | None) -> Json:
    """Right arguments. Where several are, those nearest to the ones given."""
    pattern = {name: _pattern(key, wanted) for name, wanted in expected.arguments.items()}
    required = dict.fromkeys(key.signatures[expected.name]["required"])
    return patterns.example_members(pattern, required | (given or {}))


def _pattern(key: AnswerKey, wanted: Any) -> Any:
    return as_pattern(wanted) if key.rules is MatchRules.BFCL else wanted


def _described(key: AnswerKey, wanted: Any) -> str:
    return _shown(patterns.example(_pattern(key, wanted)))


def _shown(value: Any) -> str:
    return one_line(json_text(value), 60)
