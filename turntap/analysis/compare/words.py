"""Puts a comparison into words, for the terminal, Markdown and the viewer."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from turntap.analysis.compare.change import explain_verdict
from turntap.analysis.compare.comparison import Comparison
from turntap.analysis.compare.items import ITEM_RATES
from turntap.analysis.statistics import format_points
from turntap.text import counted

_PAIRINGS = {
    "b_replays_a": "B replays A",
    "a_replays_b": "A replays B",
    "same_source": "Both replay one source",
}
COMPARED_LABELS = {
    "task_success": "task success",
    "score": "score",
    "native_score": "native score",
    "executable_score": "executable",
    "healthy": "healthy",
    "fidelity": "fidelity",
    "call_validity": "validity",
    "naive": "naive",
}


class SettingDifference(NamedTuple):
    name: str
    a: str
    b: str


def list_rates(comparisons: Sequence[Comparison]) -> list[str]:
    """Return the rates to show. A score or task success is shown only if some side has it."""
    sides = [side for comparison in comparisons for side in (comparison.a, comparison.b)]
    has_cases = any(comparison.unit == "case" for comparison in comparisons)
    return [
        name
        for name in COMPARED_LABELS
        if name not in ITEM_RATES
        or any(side.rates[name] is not None for side in sides)
        or (name == "score" and has_cases)
    ]


def list_differences(comparison: Comparison) -> Iterator[SettingDifference]:
    for key, (a, b) in comparison.differences.items():
        # A sampling setting keeps the spelling that users write.
        name = key if key in comparison.a.sampling else key.replace("_", " ").removeprefix("median ")
        yield SettingDifference(name, a or "not reported", b or "not reported")


def describe_sampling_read(comparison: Comparison) -> str:
    """Say so if the sampling settings come from only some of the turns."""
    parts = [
        f"{side.sampling_turns:,} of {letter}'s {counted(side.turns, 'turn')}"
        for letter, side in zip("AB", (comparison.a, comparison.b), strict=True)
        if side.sampling_turns < side.turns
    ]
    return f"Sampling settings were read from {' and '.join(parts)}." if parts else ""


def describe_scope(comparison: Comparison) -> str:
    a, b = comparison.a, comparison.b
    if comparison.pairing is None:
        size_a, size_b = (
            f"{counted(s.turns, 'turn')} in {counted(s.episodes, comparison.unit)}" for s in (a, b)
        )
        return f"Compared as groups: A has {size_a}, and B {size_b}."
    if comparison.paired_cases or comparison.paired_tasks:
        paired = _count_paired(comparison)
        return f"Paired by {comparison.unit}: {paired}, with {counted(a.turns, 'turn')} in A and {b.turns:,} in B."
    paired = f"{counted(comparison.paired_turns, 'turn')} paired, in {counted(a.episodes, 'episode')}"
    scope = f"{_PAIRINGS[comparison.pairing]}: {paired}."
    unpaired = [f"{side.unpaired:,} in {letter}" for letter, side in (("A", a), ("B", b)) if side.unpaired]
    return f"{scope} Unpaired: {' and '.join(unpaired)}." if unpaired else scope


def _count_paired(comparison: Comparison) -> str:
    items = comparison.paired_cases or comparison.paired_tasks
    return counted(items, comparison.unit) if items else counted(comparison.paired_turns, "turn")


def note_rates(comparison: Comparison) -> list[str]:
    """Return the sentences that go under the table of rates."""
    units = f"Means over {comparison.unit}s; changes are in points."
    return [units, *_note_left_out(comparison, list_rates([comparison])), *_note_verdicts(comparison)]


def _note_left_out(comparison: Comparison, names: Sequence[str]) -> Iterator[str]:
    """Yield a sentence for the rates that leave out the same number of turns, cases or tasks."""
    items = comparison.paired_cases or comparison.paired_tasks
    by_number = defaultdict(list)
    for name in names:
        change = comparison.changes[name]
        if name == "native_score" and change is None:
            yield "A native score needs a suite's answers, on a channel that returns native calls."
        elif items or name not in ITEM_RATES:
            by_number[change.left_out if change else items or comparison.paired_turns].append(
                COMPARED_LABELS[name]
            )
    for left_out, labels in by_number.items():
        if left_out:
            subject = f"{_join_labels(labels)} {'leave' if len(labels) > 1 else 'leaves'}"
            yield f"{subject} out {left_out:,} of {_count_paired(comparison)}, which did not count on both sides."


def _note_verdicts(comparison: Comparison) -> Iterator[str]:
    """Explain each verdict that seems to disagree with its interval."""
    by_reason = defaultdict(list)
    for name, change in comparison.changes.items():
        if change and (reason := explain_verdict(change)):
            by_reason[reason.replace("episodes", f"{comparison.unit}s")].append(COMPARED_LABELS[name])
    for reason, labels in by_reason.items():
        yield f"{_join_labels(labels)}: {reason}"


def _join_labels(labels: Sequence[str]) -> str:
    *others, last = labels
    return (f"{', '.join(others)} and {last}" if others else last).capitalize()


def as_points(change: float) -> str:
    return format_points(change * 100)
