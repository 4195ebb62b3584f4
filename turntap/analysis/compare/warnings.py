"""The warnings of one comparison: what it left out, and what besides the setup may explain a change."""

from collections.abc import Iterable, Iterator, Mapping

from turntap.analysis.compare.change import RateChange, Significance
from turntap.analysis.compare.items import ArmItems
from turntap.analysis.compare.sampling import NOT_SET
from turntap.analysis.compare.side import ComparisonSide
from turntap.analysis.statistics import commonest_first
from turntap.analysis.warnings import FEW_EPISODES, HEADLINES, ReportWarning
from turntap.classify.verdict import Outcome
from turntap.text import counted, one_line

_HEADLINES = {
    "redacted": "A run is a redacted export, so its scores may be wrong. Compare the original.",
    "unanswered": "Unanswered cases are left out of the scores. `turntap score` lists them.",
    "asked_again": "Some requests were asked again. The scores have the new answers, and healthy has both tries.",
    **{code: HEADLINES[code] for code in ("no_request", "unfinished_plays")},
    "one_sided": "What was run on one side only is left out.",
    "not_run": "A run is unfinished. Give its command again to resume it.",
    "changed_cases": "Some paired cases differ in their question, tools, answer or step limit.",
    "not_executed": "No call was executed, so a change in the executable score is not shown. Give --provider.",
    "more_calls": "Fidelity and naive count any answer in prose as a miss, even a right one. Trust the other rates.",
    "catalog_drift": "The provider's tools differ from those offered, so a low executable score may be its fault.",
    "default_sampling": "Both sides leave the temperature to the server, and their defaults may differ. Set it.",
}
_MAX_NAMED = 3
_HAVE_OWN_DEFAULTS = ("stack", "model", "api")  # each may bring its own temperature


def warn_of_sides(
    a: ComparisonSide, b: ComparisonSide, changes: Mapping[str, RateChange | None], noun: str
) -> Iterator[ReportWarning]:
    """Warn of empty turns, unknown sampling, misleading fidelity and small samples.

    `noun` is what the rates are means over.
    """
    for letter, side in (("A", a), ("B", b)):
        if side.outcomes[Outcome.EMPTY]:
            empty = counted(side.outcomes[Outcome.EMPTY], "empty turn")
            yield ReportWarning.from_code("empty_turns", letter, f"{empty}, which the naive rate counts")
    # Where one side sets it and the other does not, that is listed as a difference.
    is_default = [NOT_SET in (side.sampling["temperature"] or NOT_SET) for side in (a, b) if side.sampling]
    if is_default == [True, True] and any(a.setting[name] != b.setting[name] for name in _HAVE_OWN_DEFAULTS):
        yield _warn("default_sampling")
    yield from _warn_of_fidelity(changes)
    fewest = min((each.episodes for each in changes.values() if each), default=FEW_EPISODES)
    if fewest < FEW_EPISODES:
        detail = f"a change rests on {counted(fewest, noun)}"
        yield ReportWarning.from_code("few_episodes", detail=detail, unit=noun)


def _warn_of_fidelity(changes: Mapping[str, RateChange | None]) -> Iterator[ReportWarning]:
    """Warn where fidelity moves against a better measure, as it does when a loop ends or a needless call is dropped."""
    shown = (Significance.BETTER, Significance.WORSE)
    verdicts = {name: each.verdict for name, each in changes.items() if each and each.verdict in shown}
    if "fidelity" not in verdicts:
        return
    for name in ("task_success", "score", "healthy"):
        if name in verdicts and verdicts[name] is not verdicts["fidelity"]:
            yield _warn(
                "more_calls", detail=f"fidelity is {verdicts['fidelity']}, and {name} is {verdicts[name]}"
            )
            return


def warn_of_items(a: ArmItems | None, b: ArmItems | None, paired: set[str]) -> list[ReportWarning]:
    """Warn of the cases or tasks that a comparison leaves out, or that are not the same on both sides."""
    sides = [(letter, items) for letter, items in (("A", a), ("B", b)) if items]
    found = [
        _warn(code, letter, detail) for letter, items in sides for code, detail in _list_gaps(items, paired)
    ]
    if a and b and (changed := _find_changed_cases(a, b, paired)):
        detail = f"{len(changed):,} of {counted(len(paired), 'case')}: {_name_some(changed)}"
        found.append(_warn("changed_cases", detail=detail))
    return sorted(found, key=lambda warning: list(_HEADLINES).index(warning.code))


def _list_gaps(items: ArmItems, paired: set[str]) -> Iterator[tuple[str, str]]:
    """Yield the code and the detail of each warning about one side."""
    if items.is_redacted:
        yield "redacted", "it holds stand-ins for the values"
    if items.unanswered:
        reasons = ", ".join(f"{count:,} {why}" for why, count in commonest_first(items.unanswered).items())
        asked = counted(items.repeats, "case" if items.repeats == len(items.names) else "repeat")
        yield "unanswered", f"{items.unanswered.total():,} of {asked} ({reasons})"
    if items.asked_again:
        yield "asked_again", counted(items.asked_again, "request")
    if items.silent_plays:
        yield "no_request", f"{items.silent_plays:,} of {counted(items.repeats, 'play')}"
    if items.unfinished_plays:
        yield "unfinished_plays", counted(items.unfinished_plays, "play")
    if paired and (others := items.names - paired):
        yield "one_sided", f"{counted(len(others), items.noun)}: {_name_some(others)}"
    if items.missing:
        yield "not_run", f"{counted(items.missing, 'case')} not asked"
    if items.unused_provider:
        yield "not_executed", f"the run used {one_line(items.unused_provider, 60)}"
    if items.drifted_tools:
        yield "catalog_drift", _name_some(items.drifted_tools)


def _find_changed_cases(a: ArmItems, b: ArmItems, paired: set[str]) -> list[str]:
    """Return the cases whose content differs. Two variants of a case, as in a sweep, are meant to."""
    versions = ((case, a.versions[case], b.versions[case]) for case in paired if case in a.versions)
    return [case for case, old, new in versions if old.variant == new.variant and old != new]


def _name_some(names: Iterable[str]) -> str:
    ordered = sorted(names)
    more = f" and {len(ordered) - _MAX_NAMED:,} more" if len(ordered) > _MAX_NAMED else ""
    return ", ".join(one_line(name, 40) for name in ordered[:_MAX_NAMED]) + more


def _warn(code: str, subject: str = "", detail: str = "") -> ReportWarning:
    return ReportWarning(code, _HEADLINES[code], subject, detail)
