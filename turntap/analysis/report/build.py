"""Building a report: dividing the turns into groups, and warning of each group's misleading metrics."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

import numpy as np

from turntap.analysis import GroupBy
from turntap.analysis.report.group import (
    GroupCounts,
    GroupKey,
    ReportGroup,
    TurnSetting,
    episodes_or_plays,
    name_stacks,
    summarise_group,
    turn_flags,
)
from turntap.analysis.report.plays import ReportedPlay, TablePlays, missing_play_warnings, play_warnings
from turntap.analysis.statistics import Rate, percent
from turntap.analysis.warnings import FEW_EPISODES, ReportWarning, run_warnings, sort_by_severity
from turntap.classify.classified_turn import ClassifiedTurn, TurnKind
from turntap.classify.describe import SHORT_ID
from turntap.classify.packed_metrics import QUANTITIES
from turntap.classify.stack_info import UNKNOWN_STACK, StackInfo
from turntap.classify.turn.validation import UNFAITHFUL
from turntap.classify.turn_table import NO_PLAY, Column, TurnTable, combine_labels, group_rows
from turntap.store.runs import Run, Selection, shared_subset
from turntap.store.scope import Subset
from turntap.store.store import Store
from turntap.text import counted

_GROUPS_PER_READ = 500
_WIDE_POOLED_GAP = 0.15
_HIGH_RATE = 0.7
_MEASURE_BY_LABEL = {"fidelity": "fidelity", "validity": "call_validity"}

# The episode and the task are not here, since turns of one kind may be in many.
_GROUP_VALUES: dict[GroupBy, Callable[[ClassifiedTurn], str | None]] = {
    GroupBy.MODEL: lambda turn: turn.model,
    GroupBy.STACK: lambda turn: turn.stack.name,
    GroupBy.CHANNEL: lambda turn: turn.channel,
    GroupBy.TOOL: lambda turn: turn.calls[0].name if turn.calls else None,
}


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


def report_runs(store: Store, selections: Sequence[Selection] = (), by: Sequence[GroupBy] = ()) -> Report:
    """Report on the selected runs, or with no selection on every run but the side runs."""
    columns = [*QUANTITIES, "tools"] if GroupBy.TOOL in by else QUANTITIES
    # A group that spans arms or runs may hold an episode several times, which is no new evidence.
    with store.table(selections, columns, join_replays=bool(by) and GroupBy.EPISODE not in by) as table:
        report = build_report(table, store.selected_runs(selections), by)
    subset, results = shared_subset(selections), table.plays
    warnings = [*report.warnings]
    if subset:
        results = store.task_results([replace(each, subset=None) for each in selections], with_output=False)
    if subset and report.groups:
        warnings.append(ReportWarning.from_code("selection", detail=subset.describe()))
    warnings += missing_play_warnings(report.runs, selections, results)
    return replace(report, warnings=sort_by_severity(warnings), subset=subset)


def build_report(table: TurnTable, runs: Sequence[Run] = (), by: Sequence[GroupBy] = ()) -> Report:
    """Report on a table of turns. `runs` are those that the turns come from, so that their losses are shown."""
    by = list(dict.fromkeys(by))
    groups = []
    warnings = [warning for run in runs for warning in run_warnings(run)]
    warnings += play_warnings(table)
    for group, counts in _group_by_values(table, by) if by else _group_by_arm(table):
        groups.append(group)
        unit = "task" if group.plays else "episode"
        for code, detail in _problems(group, counts):
            warnings.append(ReportWarning.from_code(code, group.name, detail, unit=unit))
    if groups and GroupBy.TOOL in by:
        warnings.append(ReportWarning.from_code("by_tool"))
    return Report(groups, sort_by_severity(warnings), runs, by)


@dataclass
class _Members:
    """What a group holds: pieces of the table's rows, and the plays that have no row, each with its blank turn."""

    rows: list[Column] = field(default_factory=list)
    idle: list[tuple[ReportedPlay, ClassifiedTurn]] = field(default_factory=list)

    def count(self, table: TurnTable, flags: Column, plays: TablePlays) -> GroupCounts:
        rows = np.sort(np.concatenate(self.rows)) if self.rows else np.empty(0, np.int64)
        counts = GroupCounts(table, flags, rows)
        counts.plays += plays.of_rows(rows)
        for play, blank in self.idle:
            counts.add_play_without_turns(play, TurnSetting.of(blank))
        return counts


def _group_by_arm(table: TurnTable) -> Iterator[tuple[ReportGroup, GroupCounts]]:
    """Make a group for each run, arm and stack version."""
    arms: defaultdict[tuple[str, str], dict[StackInfo, _Members]] = defaultdict(dict)

    def members_for(turn: TurnKind) -> _Members:
        stack = StackInfo(name=turn.stack.name, version=turn.stack.version)  # its other facts split no group
        return arms[turn.run, turn.arm].setdefault(stack, _Members())

    flags, plays = turn_flags(table), TablePlays(table)
    for turn, rows in table.rows_by_kind():
        members_for(turn).rows.append(rows)
    for play, blank in plays.without_turns():
        members_for(blank).idle.append((play, blank))
    several_runs = len({run for run, _ in arms}) > 1
    for (run, arm), stacks in arms.items():
        _merge_unidentified_stacks(stacks)
        for members in stacks.values():
            counts = members.count(table, flags, plays)
            name = f"{run}:{arm}" if several_runs else arm
            if len(stacks) > 1:
                name += f" on {name_stacks(setting.stack for setting in counts.settings)[0]}"
            yield summarise_group(counts, name, GroupKey()), counts


def _merge_unidentified_stacks(stacks: dict[StackInfo, _Members]) -> None:
    """Move the rows of a stack with no version, or no name, to the only other stack that it can be.

    An unreachable server says nothing about itself, and its failures must stay beside its successes.
    """
    unversioned = [stack for stack in stacks if stack.version is None]
    for stack in sorted(unversioned, key=lambda stack: stack.name == UNKNOWN_STACK):
        same = [other for other in stacks if other != stack and stack.name in (other.name, UNKNOWN_STACK)]
        if len(same) == 1:
            moved = stacks.pop(stack)
            stacks[same[0]].rows += moved.rows
            stacks[same[0]].idle += moved.idle


def _group_by_values(table: TurnTable, by: Sequence[GroupBy]) -> Iterator[tuple[ReportGroup, GroupCounts]]:
    """Make a group for each combination of the values. Arms can share episodes, so an episode has one for each arm."""
    if GroupBy.TOOL in by:
        table = table.split_by_tools_called().split_kinds(_split_by_tool)
    plays = TablePlays(table)
    flags, groups = turn_flags(table), _divide_by_values(table, by, plays)
    while batch := list(islice(groups, _GROUPS_PER_READ)):
        firsts = iter(table.read_rows([members.rows[0][0] for members in batch if members.rows]))
        for members in batch:
            counts = members.count(table, flags, plays)
            result = counts.plays[0].result if counts.plays else None
            if members.rows:
                first = next(firsts)
                shared = _shared_values(table.example(table.kinds[table["kind"][members.rows[0][0]]]), by)
            else:
                first = members.idle[0][1]
                shared = _shared_values(first, by)
            key = GroupKey(tool=shared.get(GroupBy.TOOL))
            if GroupBy.TASK in by and result:
                shared[GroupBy.TASK], key = result.task_name, key._replace(task=result.task_name)
            if GroupBy.EPISODE in by:
                key = key._replace(episode=first.episode or None, episode_label=first.episode_label)
                parts = ((first.episode or first.play or "")[:SHORT_ID], first.episode_label)
                shared[GroupBy.EPISODE] = " ".join(filter(None, parts))
            name = " ".join(_name_part(each, shared.get(each)) for each in by)
            if GroupBy.EPISODE in by:
                name += f" {first.arm}"
            yield summarise_group(counts, name, key), counts


def _shared_values(turn: ClassifiedTurn, by: Sequence[GroupBy]) -> dict[GroupBy, str | None]:
    return {each: _GROUP_VALUES[each](turn) for each in by if each in _GROUP_VALUES}


def _divide_by_values(table: TurnTable, by: Sequence[GroupBy], plays: TablePlays) -> Iterator[_Members]:
    """Yield the members of each group, in order of first turn. Groups with no turn come last."""
    by_episode, by_task = GroupBy.EPISODE in by, GroupBy.TASK in by
    numbers: dict[tuple[str | None, ...], int] = {}
    tasks = {task: number for number, task in enumerate(dict.fromkeys(each.task for each in table.plays))}

    def group_number(turn: ClassifiedTurn) -> int:
        values = (*_shared_values(turn, by).values(), turn.arm if by_episode else None)
        return numbers.setdefault(values, len(numbers))

    labels = by_kind = table.evaluate(lambda kind: group_number(table.example(kind)), int)
    # NO_PLAY picks the last item.
    task_numbers = np.array([*(tasks[each.task] if by_task else NO_PLAY for each in table.plays), NO_PLAY])
    if by_episode:
        labels = combine_labels(labels, episodes_or_plays(table, table["episode"], slice(None)))
    elif by_task:
        labels = combine_labels(labels, task_numbers[table.play_numbers])
    idle: defaultdict[tuple[int, int | str], _Members] = defaultdict(_Members)
    for play, blank in plays.without_turns():
        within = play.result.play if by_episode else tasks[play.result.task] if by_task else NO_PLAY
        idle[group_number(blank), within].idle.append((play, blank))
    for rows in group_rows(labels):
        members = (
            idle.pop((by_kind[rows[0]], task_numbers[table.play_numbers[rows[0]]]), None) if idle else None
        )
        yield _Members([rows], members.idle if members else [])
    yield from idle.values()


def _split_by_tool(turn: ClassifiedTurn) -> list[ClassifiedTurn]:
    """Return a copy of the turn for each tool that it calls, which passes or fails by its calls to that tool."""
    calls_by_tool = defaultdict(list)
    for call in turn.calls:
        calls_by_tool[call.name].append(call)
    if len(calls_by_tool) < 2 or not any(call.errors for call in turn.calls):
        return [replace(turn, calls=calls) for calls in calls_by_tool.values()] or [turn]
    copies = []
    for calls in calls_by_tool.values():
        errors = {error for call in calls for error in call.errors}
        valid = None if turn.valid is None else not errors
        copies.append(replace(turn, calls=calls, valid=valid, faithful=UNFAITHFUL.isdisjoint(errors)))
    return copies


def _name_part(by: GroupBy, value: str | None) -> str:
    if value is None:
        return "(no task)" if by is GroupBy.TASK else "(no tool named)"
    return value or f"(unnamed {by})"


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
