"""Warnings about figures that would mislead."""

from collections.abc import Iterator
from dataclasses import dataclass

from turntap.analysis.group import ReportGroup
from turntap.analysis.rates import Rate, percent
from turntap.analysis.tally import Tally
from turntap.classify.describe import SHORT_ID
from turntap.store.runs import Run
from turntap.text import counted

FEW_EPISODES = 30  # benchmarks/coverage.py shows why
_FAR_APART = 0.15
_HIGH_RATE = 0.7

HEADLINES = {
    "lost": "NOT RECORDED: some exchanges could not be written. They are missing here.",
    "unclassified": "NOT CLASSIFIED: some exchanges could not be read. They are missing here.",
    "waiting": "INCOMPLETE: some exchanges still wait to be classified. They are missing here.",
    "provisional": "PROVISIONAL: a retry may still change these figures.",
    "few_answered": "A high rate rests on a small part of the turns.",
    "empty_turns": "Empty replies are left out of the rates, and may hide bad calls.",
    "unjudged_calls": "Calls to unknown tools are left out of validity. Record with --tools.",
    "pooled_differs": "Pooled and per-episode rates are far apart.",
    "mixed_versions": "Stack versions are mixed in one group.",
    "few_episodes": f"With fewer than {FEW_EPISODES} episodes, intervals are often too narrow.",
    "by_tool": "A tool's rates cover only the turns that called it.",
    "unmatched": "Arms with no namesake on the other side were not compared.",
    "unpaired": "Neither side replays the other, so the tasks may differ as well.",
}
"""By code, the gravest first."""

LOUD = ("lost", "unclassified", "waiting", "provisional")


@dataclass(frozen=True, slots=True)
class Caution:
    code: str
    subject: str = ""  # the name of a group or a run; blank for the whole report
    detail: str = ""

    @property
    def particulars(self) -> str:
        return ": ".join(filter(None, (self.subject, self.detail)))

    @property
    def message(self) -> str:
        return HEADLINES[self.code] + (f" ({self.particulars})" if self.detail else "")

    def record(self) -> dict[str, str]:
        return {"code": self.code, "subject": self.subject, "detail": self.detail, "message": self.message}


def gravest_first(cautions: list[Caution]) -> list[Caution]:
    return sorted(cautions, key=lambda caution: list(HEADLINES).index(caution.code))


def about_run(run: Run) -> Iterator[Caution]:
    for code, number in (("lost", run.lost), ("unclassified", run.unclassified), ("waiting", run.waiting)):
        if number:
            yield Caution(code, f"run {run.name}", counted(number, "exchange"))


def about_group(group: ReportGroup, tally: Tally) -> Iterator[Caution]:
    return (Caution(code, group.name, detail) for code, detail in _details(group, tally))


def _details(group: ReportGroup, tally: Tally) -> Iterator[tuple[str, str]]:
    fidelity, naive = group.fidelity, group.naive
    rates = {name: rate for name in ("fidelity", "call_validity") if (rate := getattr(group, name))}
    if group.provisional:
        yield "provisional", counted(group.provisional, "turn")
    if fidelity and naive and 2 * fidelity.turns <= naive.turns:
        name, rate = max(rates.items(), key=lambda item: item[1].episode_mean)
        if rate.episode_mean >= _HIGH_RATE:
            yield "few_answered", f"{_label(name)} counts {rate.turns:,} of {naive.turns:,} turns"
    if group.empty_in_worst_case:
        worst = ", ".join(f"{_label(name)} {percent(rate.worst_case)}" for name, rate in rates.items())
        yield (
            "empty_turns",
            counted(group.empty_in_worst_case, "empty turn") + (worst and f"; at worst, {worst}"),
        )
    if group.unjudged:
        yield "unjudged_calls", counted(group.unjudged, "turn")
    for name, rate in rates.items():
        if abs(rate.pooled - rate.episode_mean) >= _FAR_APART:
            yield "pooled_differs", _describe_gap(name, rate, tally)
            break
    if len(group.stacks) > 1:
        yield "mixed_versions", ", ".join(group.stacks)
    if rates and group.episode is None:
        name, rate = min(rates.items(), key=lambda item: item[1].episodes)
        if rate.episodes < FEW_EPISODES:
            yield "few_episodes", f"{_label(name)} rests on {counted(rate.episodes, 'episode')}"


def _label(rate: str) -> str:
    return rate.removeprefix("call_")


def _describe_gap(name: str, rate: Rate, tally: Tally) -> str:
    """Names the episode that pulls the pooled rate furthest from the mean."""
    gap = rate.pooled - rate.episode_mean
    pulls = [(gap * (good - rate.episode_mean * turns), turns) for good, turns, _ in tally.scores(name)]
    at = pulls.index(max(pulls))
    return (
        f"{_label(name)} is {percent(rate.pooled)} pooled and {percent(rate.episode_mean)} per episode; "
        f"episode {tally.episode_id(at)[:SHORT_ID]} has {pulls[at][1]:,} of the {rate.turns:,} turns"
    )
