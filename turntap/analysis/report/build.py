"""Building a report: dividing the turns into groups, and warning of each group's misleading metrics."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np

from turntap.analysis import GroupBy
from turntap.analysis.report.group import GroupCounts, ReportGroup, name_stacks, summarise_group, turn_flags
from turntap.analysis.statistics import Rate, percent
from turntap.analysis.warnings import FEW_EPISODES, ReportWarning, run_warnings, sort_by_severity
from turntap.classify.classified_turn import ClassifiedTurn, TurnKind
from turntap.classify.describe import SHORT_ID
from turntap.classify.packed_metrics import QUANTITIES
from turntap.classify.stack_info import UNKNOWN_STACK, StackInfo
from turntap.classify.turn.validation import UNFAITHFUL
from turntap.classify.turn_table import Column, TurnTable, combine_labels, group_rows
from turntap.store.runs import Run, Selection
from turntap.store.store import Store
from turntap.text import counted

_GROUPS_PER_READ = 500
_WIDE_POOLED_GAP = 0.15
_HIGH_RATE = 0.7
_MEASURE_BY_LABEL = {"fidelity": "fidelity", "validity": "call_validity"}

# The episode is not here, since turns of one kind may be in many episodes.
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

    def record(self) -> dict[str, Any]:
        return {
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
        return build_report(table, store.selected_runs(selections), by)


def build_report(table: TurnTable, runs: Sequence[Run] = (), by: Sequence[GroupBy] = ()) -> Report:
    """Report on a table of turns. `runs` are those that the turns come from, so that their losses are shown."""
    by = list(dict.fromkeys(by))
    groups = []
    warnings = [warning for run in runs for warning in run_warnings(run)]
    for group, counts in _group_by_values(table, by) if by else _group_by_arm(table):
        groups.append(group)
        for code, detail in _problems(group, counts):
            warnings.append(ReportWarning.from_code(code, group.name, detail))
    if groups and GroupBy.TOOL in by:
        warnings.append(ReportWarning.from_code("by_tool"))
    return Report(groups, sort_by_severity(warnings), runs, by)


def _group_by_arm(table: TurnTable) -> Iterator[tuple[ReportGroup, GroupCounts]]:
    """Make a group for each run, arm and stack version."""
    arms: defaultdict[tuple[str, str], dict[StackInfo, list[Column]]] = defaultdict(dict)
    for turn, rows in table.rows_by_kind():
        stack = StackInfo(name=turn.stack.name, version=turn.stack.version)  # its other facts split no group
        arms[turn.run, turn.arm].setdefault(stack, []).append(rows)
    several_runs = len({run for run, _ in arms}) > 1
    flags = turn_flags(table)
    for (run, arm), stacks in arms.items():
        _merge_unidentified_stacks(stacks)
        for rows_by_kind in stacks.values():
            counts = GroupCounts(table, flags, np.sort(np.concatenate(rows_by_kind)))
            name = f"{run}:{arm}" if several_runs else arm
            if len(stacks) > 1:
                name += f" on {name_stacks(setting.stack for setting in counts.settings)[0]}"
            yield summarise_group(counts, name, episode=None, tool=None), counts


def _merge_unidentified_stacks(stacks: dict[StackInfo, list[Column]]) -> None:
    """Move the rows of a stack with no version, or no name, to the only other stack that it can be.

    An unreachable server says nothing about itself, and its failures must stay beside its successes.
    """
    unversioned = [stack for stack in stacks if stack.version is None]
    for stack in sorted(unversioned, key=lambda stack: stack.name == UNKNOWN_STACK):
        same = [other for other in stacks if other != stack and stack.name in (other.name, UNKNOWN_STACK)]
        if len(same) == 1:
            stacks[same[0]] += stacks.pop(stack)


def _group_by_values(table: TurnTable, by: Sequence[GroupBy]) -> Iterator[tuple[ReportGroup, GroupCounts]]:
    """Make a group for each combination of the values. Arms can share episodes, so an episode has one for each arm."""
    if GroupBy.TOOL in by:
        table = table.split_by_tools_called().split_kinds(_split_by_tool)
    by_episode = GroupBy.EPISODE in by
    numbers: dict[tuple[str | None, ...], int] = {}

    def values(kind: TurnKind) -> dict[GroupBy, str | None]:
        turn = table.example(kind)
        return {field: _GROUP_VALUES[field](turn) for field in by if field is not GroupBy.EPISODE}

    def group_number(kind: TurnKind) -> int:
        return numbers.setdefault((*values(kind).values(), kind.arm if by_episode else None), len(numbers))

    labels, flags = table.evaluate(group_number, int), turn_flags(table)
    groups = group_rows(combine_labels(labels, table["episode"]) if by_episode else labels)
    while batch := list(islice(groups, _GROUPS_PER_READ)):
        for rows, first in zip(batch, table.read_rows([rows[0] for rows in batch]), strict=True):
            episode = first.episode if by_episode else None
            shared = values(table.kinds[table["kind"][rows[0]]]) | {GroupBy.EPISODE: episode}
            name = " ".join(_name_part(field, shared[field]) for field in by)
            if by_episode:
                name += f" {first.arm}"
            counts = GroupCounts(table, flags, rows)
            yield summarise_group(counts, name, episode=episode, tool=shared.get(GroupBy.TOOL)), counts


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


def _name_part(field: GroupBy, value: str | None) -> str:
    if value is None:
        return "(no tool named)"
    if field is GroupBy.EPISODE:
        return value[:SHORT_ID]
    return value or f"(unnamed {field})"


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
    if rates and group.episode is None:
        name = min(rates, key=lambda name: rates[name].episodes)
        if rates[name].episodes < FEW_EPISODES:
            yield "few_episodes", f"{name} rests on {counted(rates[name].episodes, 'episode')}"


def _describe_pooled_gap(name: str, rate: Rate, counts: GroupCounts) -> str:
    """Give both rates, and name the episode that pulls the pooled one furthest from the mean."""
    gap = rate.pooled - rate.episode_mean
    episodes = counts.episode_counts(_MEASURE_BY_LABEL[name])
    pulls = [(gap * (successes - rate.episode_mean * turns), turns) for successes, turns, _ in episodes]
    pull, turns = max(pulls)
    episode = counts.episode_id(pulls.index((pull, turns)))[:SHORT_ID]
    rates = f"{name} is {percent(rate.pooled)} pooled and {percent(rate.episode_mean)} per episode"
    return f"{rates}; episode {episode} has {turns:,} of the {rate.turns:,} turns"
