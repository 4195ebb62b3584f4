"""Warnings about results that would mislead, for reports, comparisons, sweeps and gates."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import Self

from turntap.analysis.interval_choice import IntervalChoice, chosen_interval
from turntap.store.runs import Run
from turntap.text import counted

FEW_EPISODES = 30  # benchmarks/coverage.py shows why

HEADLINES = {
    "lost": "NOT RECORDED: some exchanges could not be written. They are missing here.",
    "unclassified": "NOT CLASSIFIED: some exchanges could not be read. They are missing here.",
    "waiting": "INCOMPLETE: some exchanges still wait to be classified. They are missing here.",
    "provisional": "PROVISIONAL: a retry may still change these figures.",
    "selection": "This covers only the selected turns.",
    "missing_plays": "The study is not finished. Run its command again to resume it.",
    "uneven_tasks": "Some arms have not played every task, so their rates cannot be compared.",
    "no_request": "In some plays no turn reached turntap, so they say nothing about the model or the server.",
    "unfinished_plays": "Plays that were interrupted, or are still running, are left out of the rates.",
    "few_answered": "A high rate rests on a small part of the turns.",
    "empty_turns": "Empty replies are left out of the rates, and may hide bad calls.",
    "unjudged_calls": "Unchecked calls are left out of validity. If their tools are unknown, record with --tools.",
    "pooled_differs": "Pooled and per-episode rates are far apart.",
    "mixed_versions": "Stack versions are mixed in one group.",
    "few_episodes": f"With fewer than {FEW_EPISODES} {{unit}}s, intervals are wide.",
    "by_tool": "A tool's rates cover only the turns that called it.",
    "unmatched": "Arms with no namesake on the other side were not compared.",
    "unpaired": "Neither side replays the other, so the tasks may differ as well.",
}
"""The warnings of reports, comparisons and sweeps, by code, the most severe first. The gate words its own."""

_NARROW_BOOTSTRAP = f"With fewer than {FEW_EPISODES} {{unit}}s, bootstrap intervals are often too narrow."
_BLOCKING_CODES = ("lost", "unclassified", "waiting", "provisional")


class GateVerdict(StrEnum):
    """What a gate decides about a row, a warning or a whole run. The most severe is first."""

    FAIL = "fail"
    TOO_LITTLE_DATA = "too_little_data"
    PASS = "pass"


@dataclass(frozen=True, slots=True)
class ReportWarning:
    """A reason not to take a result at face value."""

    code: str
    headline: str  # what is wrong, whichever subject it is about
    subject: str = ""  # the name of a group, a run or a gate's row; blank for the whole result
    detail: str = ""
    verdict: GateVerdict = GateVerdict.PASS  # the best that a gate can decide with this warning

    @classmethod
    def from_code(cls, code: str, subject: str = "", detail: str = "", *, unit: str = "episode") -> Self:
        """Make one of the warnings in `HEADLINES`. `unit` is what the rates are means over, such as a task."""
        verdict = GateVerdict.TOO_LITTLE_DATA if code in _BLOCKING_CODES else GateVerdict.PASS
        is_narrow = code == "few_episodes" and chosen_interval() is IntervalChoice.BOOTSTRAP
        headline = (_NARROW_BOOTSTRAP if is_narrow else HEADLINES[code]).format(unit=unit)
        return cls(code, headline, subject, detail, verdict)

    @property
    def blocking(self) -> bool:
        """Whether the result cannot be relied on. Such a warning is shown in full, and no gate passes with it."""
        return self.verdict is not GateVerdict.PASS

    @property
    def subject_and_detail(self) -> str:
        return ": ".join(filter(None, (self.subject, self.detail)))

    @property
    def message(self) -> str:
        return f"{self.headline} ({self.subject_and_detail})" if self.detail else self.headline

    def record(self) -> dict[str, str]:
        return {"code": self.code, "subject": self.subject, "detail": self.detail, "message": self.message}


def sort_by_severity(warnings: Iterable[ReportWarning]) -> list[ReportWarning]:
    return sorted(warnings, key=lambda warning: list(HEADLINES).index(warning.code))


def run_warnings(run: Run) -> Iterator[ReportWarning]:
    """Warn of the run's exchanges that are missing from its turns."""
    if run.lost:
        yield ReportWarning.from_code("lost", f"run {run.name}", counted(run.lost, "exchange"))
    if run.unclassified:
        yield unclassified_warning(run)
    if run.waiting:
        yield ReportWarning.from_code("waiting", f"run {run.name}", counted(run.waiting, "exchange"))


def unclassified_warning(run: Run) -> ReportWarning:
    detail = ". ".join(filter(None, (counted(run.unclassified, "exchange"), run.unclassified_reason)))
    return ReportWarning.from_code("unclassified", f"run {run.name}", detail)
