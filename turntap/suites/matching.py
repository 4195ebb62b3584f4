"""The calls of one round against those expected."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from turntap.classify.turn.validation import CallError
from turntap.suites.arguments import Checked, check_arguments
from turntap.suites.case import Expected, Rules
from turntap.suites.key import AnswerKey
from turntap.suites.misses import Miss, Tag
from turntap.text import one_line
from turntap.wire.neutral import ToolCall


@dataclass
class Match:
    misses: list[Miss] = field(default_factory=list)
    names_right: bool | None = None  # None where no particular call is expected
    arguments_right: int = 0  # in calls of the right tool
    arguments: int = 0
    partners: dict[int, ToolCall] = field(
        default_factory=dict
    )  # by an expected call's place, the one meant for it


def match(
    key: AnswerKey, expected: Sequence[Expected] | None, calls: Sequence[ToolCall], *, broken: bool = False
) -> Match:
    """`calls` bear the suite's names. `broken`: beside them is an attempt that cannot be read."""
    readable = [call for call in calls if call.arguments is not None]
    broken = broken or len(readable) < len(calls)
    if expected is None:
        return Match([] if readable and not broken else [Miss(Tag.MISSING_CALL, _absence("a call", broken))])
    if not expected:
        made = f"{one_line(calls[0].name, 60)} was called" if calls else "a call was attempted"
        return Match([Miss(Tag.UNWANTED_CALL, f"{made}, and none was wanted")] if calls or broken else [])

    found = Match(names_right=Counter(call.name for call in calls) == Counter(each.name for each in expected))
    checked = [
        {
            at: check_arguments(key, each, call.arguments or {})
            for at, call in enumerate(readable)
            if call.name == each.name
        }
        for each in expected
    ]
    owners = _pair(checked, rearrange=key.rules is Rules.OWN)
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


def _pair(checked: Sequence[dict[int, Checked]], *, rearrange: bool) -> dict[int, int]:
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


def _unpaired(unmet: Sequence[Expected], spare: Sequence[ToolCall], broken: bool) -> list[Miss]:
    misses = []
    for at, call in enumerate(spare):
        name = one_line(call.name, 60)
        if CallError.HALLUCINATED_TOOL in call.errors:
            misses.append(Miss(Tag.HALLUCINATED_TOOL, f"{name} is not one of the tools"))
        elif at < len(unmet):
            misses.append(Miss(Tag.WRONG_TOOL, f"{name} was called, not {unmet[at].name}"))
        if at >= len(unmet):
            misses.append(Miss(Tag.EXTRA_CALL, f"a call of {name} is one too many"))
    misses += [
        Miss(Tag.MISSING_CALL, _absence(f"a call of {each.name}", broken)) for each in unmet[len(spare) :]
    ]
    if broken and len(spare) >= len(unmet):
        misses.append(Miss(Tag.EXTRA_CALL, "a further call cannot be read"))
    return misses


def _absence(what: str, broken: bool) -> str:
    return f"{what} is missing{', and an attempt cannot be read' if broken else ''}"
