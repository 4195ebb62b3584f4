"""Building a report: its groups, and a warning of each one's misleading metrics."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

from turntap.analysis import GroupBy
from turntap.analysis.report.counts import GroupCounts
from turntap.analysis.report.division import GroupsByValues, group_by_arm
from turntap.analysis.report.group import ReportGroup
from turntap.analysis.report.plays import missing_play_warnings, play_warnings
from turntap.analysis.statistics import Rate, percent
from turntap.analysis.warnings import FEW_EPISODES, ReportWarning, run_warnings, sort_by_severity
from turntap.classify.describe import SHORT_ID
from turntap.classify.packed_metrics import QUANTITIES
from turntap.classify.turn_table import TurnTable
from turntap.store.runs import Run, Selection, shared_subset
from turntap.store.scope import Subset
from turntap.store.store import Store
from turntap.text import counted

_GROUPS_PER_STEP = 500  # of a progress bar
_WIDE_POOLED_GAP = 0.15
_HIGH_RATE = 0.7
_MEASURE_BY_LABEL = {"fidelity": "fidelity", "validity": "call_validity"}
_COLUMN_BY_KEY = {GroupBy.TOOL: "tools", GroupBy.DAY: "started"}


@dataclass(frozen=True)
class Report:
    """What `turntap report` shows."""

    groups: list[ReportGroup]
    warnings: list[ReportWarning]
    runs: Sequence[Run]
    by: Sequence[GroupBy]  # empty for the default: run, arm and stack version
    subset: Subset | None = None

    def record(self) -> dict[str, Any]:
        selection = {"selection": self.subset.record()} if self.subset else {}
        return selection | {
            "groups": [group.record() for group in self.groups],
            "warnings": [warning.record() for warning in self.warnings],
            "lost": sum(run.lost for run in self.runs),
            "unclassified": sum(run.unclassified for run in self.runs),
        }


class ReportBuilder:
    """Makes a report's groups one by one, so that a long report need not be held in memory.

    `runs` are those that the turns come from, so that their losses are shown. Without a store, no agent is known.
    """

    def __init__(
        self,
        table: TurnTable,
        runs: Sequence[Run] = (),
        by: Sequence[GroupBy] = (),
        store: Store | None = None,
        subset: Subset | None = None,
    ) -> None:
        self._runs, self._by, self._subset = runs, list(dict.fromkeys(by)), subset
        self._groups = GroupsByValues(table, self._by, store) if by else list(group_by_arm(table))
        self.warnings = [*(warning for run in runs for warning in run_warnings(run)), *play_warnings(table)]
        self.is_empty = not (len(table) or table.plays)
        if GroupBy.TOOL in by and not self.is_empty:
            self.warnings.append(ReportWarning.from_code("by_tool"))
        if subset and not self.is_empty:
            self.warnings.append(ReportWarning.from_code("selection", detail=subset.describe()))

    @property
    def size(self) -> int:
        """About how many groups there are."""
        return len(self._groups)

    def groups(self, advance: Callable[[int], None] = lambda groups: None) -> Iterator[ReportGroup]:
        """Yield the groups, and add their warnings. Call it once."""
        for number, (group, counts) in enumerate(self._groups, 1):
            unit = "task" if group.plays else "episode"
            for code, detail in _problems(group, counts):
                self.warnings.append(ReportWarning.from_code(code, group.name, detail, unit=unit))
            yield group
            if not number % _GROUPS_PER_STEP:
                advance(_GROUPS_PER_STEP)

    def report(self, groups: Iterable[ReportGroup] = ()) -> Report:
        """Return a report with these groups, and the warnings so far."""
        kept = list(groups)
        return Report(kept, sort_by_severity(self.warnings), self._runs, self._by, self._subset)


@contextmanager
def open_report(
    store: Store, selections: Sequence[Selection] = (), by: Sequence[GroupBy] = ()
) -> Iterator[ReportBuilder]:
    """Read the selected runs, or with no selection every run but the side runs."""
    columns = [*QUANTITIES, *(column for key, column in _COLUMN_BY_KEY.items() if key in by)]
    # A group that spans arms or runs may hold an episode several times, which is no new evidence.
    with store.table(selections, columns, join_replays=bool(by) and GroupBy.EPISODE not in by) as table:
        runs, subset, results = store.selected_runs(selections), shared_subset(selections), table.plays
        builder = ReportBuilder(table, runs, by, store, subset)
        if subset:
            results = store.task_results(
                [replace(each, subset=None) for each in selections], with_output=False
            )
        builder.warnings += missing_play_warnings(runs, selections, results)
        yield builder


def report_runs(store: Store, selections: Sequence[Selection] = (), by: Sequence[GroupBy] = ()) -> Report:
    """Report on the selected runs, or with no selection on every run but the side runs."""
    with open_report(store, selections, by) as builder:
        return builder.report(builder.groups())


def build_report(table: TurnTable, runs: Sequence[Run] = (), by: Sequence[GroupBy] = ()) -> Report:
    """Report on a table of turns."""
    builder = ReportBuilder(table, runs, by)
    return builder.report(builder.groups())


def _problems(group: ReportGroup, counts: GroupCounts) -> Iterator[tuple[str, str]]:
    """Yield the code and the detail of each warning that the group needs."""
    rates = {label: getattr(group, name) for label, name in _MEASURE_BY_LABEL.items() if getattr(group, name)}
    if group.provisional:
        yield "provisional", counted(group.provisional, "turn")
    if group.fidelity and group.naive and 2 * group.fidelity.turns <= group.naive.turns:
        name = max(rates, key=lambda name: rates[name].episode_mean)
        if rates[name].episode_mean >= _HIGH_RATE:
            yield "few_answered", f"{name} counts {rates[name].turns:,} of {group.naive.turns:,} turns"
    if group.empty_in_worst_case:
        empty = counted(group.empty_in_worst_case, "empty turn")
        worst = ", ".join(f"{name} {percent(rate.worst_case)}" for name, rate in rates.items())
        yield "empty_turns", f"{empty}; at worst, {worst}" if worst else empty
    if group.unjudged:
        yield "unjudged_calls", counted(group.unjudged, "turn")
    for name, rate in rates.items():
        if abs(rate.pooled - rate.episode_mean) >= _WIDE_POOLED_GAP:
            yield "pooled_differs", _describe_pooled_gap(name, rate, counts)
            break
    if len(group.stacks) > 1:
        yield "mixed_versions", ", ".join(group.stacks)
    if group.task_success:
        rates = {"task success": group.task_success} | rates
    if rates and not (group.episode or group.episode_label or group.task):
        name = min(rates, key=lambda name: rates[name].episodes)
        if rates[name].episodes < FEW_EPISODES:
            yield (
                "few_episodes",
                f"{name} rests on {counted(rates[name].episodes, 'task' if group.plays else 'episode')}",
            )


def _describe_pooled_gap(name: str, rate: Rate, counts: GroupCounts) -> str:
    """Give both rates, and name the episode that pulls the pooled one furthest from the mean."""
    gap = rate.pooled - rate.episode_mean
    episodes = counts.episode_counts(_MEASURE_BY_LABEL[name])
    pulls = [(gap * (successes - rate.episode_mean * turns), turns) for successes, turns, _ in episodes]
    pull, turns = max(pulls)
    episode = counts.episode_id(pulls.index((pull, turns)))[:SHORT_ID]
    rates = f"{name} is {percent(rate.pooled)} pooled and {percent(rate.episode_mean)} per episode"
    return f"{rates}; episode {episode} has {turns:,} of the {rate.turns:,} turns"
