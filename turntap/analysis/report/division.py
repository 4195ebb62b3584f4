"""Divides a table's turns into a report's groups, and names them."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from itertools import count, islice

import numpy as np

from turntap.analysis import GroupBy
from turntap.analysis.report.counts import GroupCounter, GroupCounts, GroupMembers, episodes_or_plays
from turntap.analysis.report.group import GroupKey, ReportGroup
from turntap.analysis.report.plays import ReportedPlay
from turntap.analysis.senders import name_senders
from turntap.classify.classified_turn import ClassifiedTurn, TurnKind
from turntap.classify.describe import SHORT_ID
from turntap.classify.stack_info import UNKNOWN_STACK, StackInfo
from turntap.classify.turn.validation import UNFAITHFUL
from turntap.classify.turn_table import NO_PLAY, Column, TurnTable, combine_labels, group_rows, renumber
from turntap.store.store import Store

_GROUPS_PER_BATCH = 1000
_QUARTER_HOUR = 900  # in every zone, a day begins on one
_LAST_TIME = 250_000_000_000  # in the year 9892. An imported file may give any time.

# The keys that all turns of one kind share.
_KIND_VALUES: dict[GroupBy, Callable[[ClassifiedTurn], str | None]] = {
    GroupBy.MODEL: lambda turn: turn.model,
    GroupBy.STACK: lambda turn: turn.stack.name,
    GroupBy.CHANNEL: lambda turn: turn.channel,
    GroupBy.TOOL: lambda turn: turn.calls[0].name if turn.calls else None,
}
_OTHER_KEYS = (GroupBy.TOOL, GroupBy.TASK, GroupBy.DAY, GroupBy.AGENT)  # in the order of `GroupKey`
_NO_VALUE = {GroupBy.TASK: "(no task)", GroupBy.TOOL: "(no tool named)", GroupBy.AGENT: "(unknown agent)"}


@dataclass
class _StackMembers:
    rows: list[Column] = field(default_factory=list)
    idle: list[tuple[ReportedPlay, ClassifiedTurn]] = field(default_factory=list)


def group_by_arm(table: TurnTable) -> Iterator[tuple[ReportGroup, GroupCounts]]:
    """Make a group for each run, arm and stack version."""
    arms: defaultdict[tuple[str, str], dict[StackInfo, _StackMembers]] = defaultdict(dict)

    def members_for(turn: TurnKind) -> _StackMembers:
        stack = StackInfo(name=turn.stack.name, version=turn.stack.version)  # its other facts split no group
        return arms[turn.run, turn.arm].setdefault(stack, _StackMembers())

    counter = GroupCounter(table)
    for turn, rows in table.rows_by_kind():
        members_for(turn).rows.append(rows)
    for play, blank in counter.plays.without_turns():
        members_for(blank).idle.append((play, blank))
    several_runs = len({run for run, _ in arms}) > 1
    for (run, arm), stacks in arms.items():
        _merge_unidentified_stacks(stacks)
        for members in stacks.values():
            rows = np.sort(np.concatenate([np.empty(0, np.int64), *members.rows]))
            [counts] = counter.count([GroupMembers(rows, members.idle)])
            group = counts.summarise(f"{run}:{arm}" if several_runs else arm, GroupKey())
            if len(stacks) > 1:
                group.name += f" on {group.stacks[0]}"
            yield group, counts


def _merge_unidentified_stacks(stacks: dict[StackInfo, _StackMembers]) -> None:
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


@dataclass
class _KeyColumn:
    """One key's value in each row."""

    values: Sequence[str | None]
    index: Column  # into `values`, which may hold a value twice

    def labels(self) -> Column:
        """Number each row's value."""
        numbers: defaultdict[str | None, int] = defaultdict(count().__next__)
        return np.array([numbers[value] for value in self.values], np.int64).take(self.index)


class GroupsByValues:
    """A group for each combination of the keys' values. Arms can share episodes, so an episode has one for each arm.

    Groups come in order of first turn, and those with no turn last. If one key is the day, they are sorted by the keys
    up to that one, so that each series of days stands together and in order.
    """

    def __init__(self, table: TurnTable, by: Sequence[GroupBy], store: Store | None) -> None:
        if GroupBy.TOOL in by:
            table = table.split_by_tools_called().split_kinds(_split_by_tool)
        self._table, self._by, self._store = table, by, store
        self._counter = GroupCounter(table)
        self._columns = {each: _read_key(table, each, store) for each in by if each is not GroupBy.EPISODE}
        self._labels = self._label_rows()
        self._idle: defaultdict[Hashable, list[tuple[ReportedPlay, ClassifiedTurn]]] = defaultdict(list)
        for play, blank in self._counter.plays.without_turns():
            values = self._idle_values(play, blank)
            within = (
                play.result.play
                if GroupBy.EPISODE in by
                else play.result.task
                if GroupBy.TASK in by
                else None
            )
            self._idle[(*values.values(), within)].append((play, blank))

    def __len__(self) -> int:
        """Count the groups that have turns."""
        return int(self._labels.max(initial=-1)) + 1

    def __iter__(self) -> Iterator[tuple[ReportGroup, GroupCounts]]:
        groups = self._divide()
        # Episodes are in order of time already.
        if GroupBy.DAY in self._by and GroupBy.EPISODE not in self._by:
            groups = iter(self._sort_by_day(list(groups)))
        while batch := list(islice(groups, _GROUPS_PER_BATCH)):
            yield from self._summarise(batch)

    def _label_rows(self) -> Column:
        table, by_episode = self._table, GroupBy.EPISODE in self._by
        parts = [column.labels() for key, column in self._columns.items() if key is not GroupBy.TASK]
        if by_episode:
            parts += [_number_arms(table), episodes_or_plays(table, table["episode"], slice(None))]
        elif GroupBy.TASK in self._by:  # two tasks may have one short name
            parts.append(
                _KeyColumn([*(each.task for each in table.plays), None], table.play_numbers).labels()
            )
        labels, _ = renumber(parts[0])
        for part in parts[1:]:
            labels, _ = renumber(combine_labels(labels, part))
        return labels

    def _divide(self) -> Iterator[GroupMembers]:
        table, idle = self._table, dict(self._idle)
        for rows in group_rows(self._labels):
            if idle and GroupBy.EPISODE not in self._by:
                play = table.play_numbers[rows[0]]
                task = table.plays[play].task if GroupBy.TASK in self._by and play != NO_PLAY else None
                yield GroupMembers(rows, idle.pop((*self._row_values(rows[0]).values(), task), ()))
            else:
                yield GroupMembers(rows)
        yield from (GroupMembers(np.empty(0, np.int64), plays) for plays in idle.values())

    def _sort_by_day(self, groups: Sequence[GroupMembers]) -> list[GroupMembers]:
        earlier_keys = self._by[: self._by.index(GroupBy.DAY)]
        series: defaultdict[Hashable, int] = defaultdict(count().__next__)

        def place(members: GroupMembers) -> tuple[int, str]:
            values = self._values(members)
            return series[tuple(values[key] for key in earlier_keys)], values[GroupBy.DAY] or ""

        return sorted(groups, key=place)

    def _values(self, members: GroupMembers) -> dict[GroupBy, str | None]:
        return self._row_values(members.rows[0]) if len(members.rows) else self._idle_values(*members.idle[0])

    def _row_values(self, row: int) -> dict[GroupBy, str | None]:
        return {key: column.values[column.index[row]] for key, column in self._columns.items()}

    def _idle_values(self, play: ReportedPlay, blank: ClassifiedTurn) -> dict[GroupBy, str | None]:
        own = {GroupBy.TASK: play.result.task_name, GroupBy.DAY: _local_day(play.result.started)}
        return {
            key: _KIND_VALUES[key](blank) if key in _KIND_VALUES else own.get(key) for key in self._columns
        }

    def _summarise(self, batch: Sequence[GroupMembers]) -> Iterator[tuple[ReportGroup, GroupCounts]]:
        by_episode = GroupBy.EPISODE in self._by
        episodes = self._name_episodes([each.rows[0] for each in batch if by_episode and len(each.rows)])
        for members, counts in zip(batch, self._counter.count(batch), strict=True):
            values, episode, label, suffix = self._values(members), None, None, ""
            if by_episode:
                if len(members.rows):
                    episode, label = next(episodes)
                    short_id = episode[:SHORT_ID]
                else:
                    result = members.idle[0][0].result
                    short_id, label = result.play[:SHORT_ID], result.episode_label
                values[GroupBy.EPISODE] = " ".join(filter(None, (short_id, label)))
                suffix = f" {counts.metrics['arm']}"
            name = " ".join([_name_part(key, values[key]) for key in self._by]) + suffix
            yield counts.summarise(name, GroupKey(episode, label, *map(values.get, _OTHER_KEYS))), counts

    def _name_episodes(self, rows: Sequence[int]) -> Iterator[tuple[str, str | None]]:
        if self._store:
            return iter(self._store.episodes.names(self._table["seq"][rows].tolist()))
        return ((turn.episode, turn.episode_label) for turn in self._table.read_rows(rows))


def _read_key(table: TurnTable, key: GroupBy, store: Store | None) -> _KeyColumn:
    if key is GroupBy.DAY:
        return _read_days(table)
    if key is GroupBy.AGENT:
        return _read_agents(table, store)
    if key is GroupBy.TASK:  # NO_PLAY picks the last item
        return _KeyColumn([*(each.task_name for each in table.plays), None], table.play_numbers)
    return _KeyColumn([_KIND_VALUES[key](table.example(kind)) for kind in table.kinds], table["kind"])


def _read_days(table: TurnTable) -> _KeyColumn:
    """Give a turn the day on which it began, or on which its play did, so that no play counts twice."""
    started = table["started"]
    if table.plays:
        of_plays = np.array([each.started for each in table.plays])[table.play_numbers]
        started = np.where(table.play_numbers == NO_PLAY, started, of_plays)
    quarters, index = np.unique(started // _QUARTER_HOUR, return_inverse=True)
    return _KeyColumn([_local_day(quarter * _QUARTER_HOUR) for quarter in quarters.tolist()], index)


def _local_day(seconds: float) -> str:
    return date.fromtimestamp(min(max(0, seconds), _LAST_TIME)).isoformat()


def _read_agents(table: TurnTable, store: Store | None) -> _KeyColumn:
    """Give an episode, with its side calls, the sender of its first turn: only the main prompt may name the agent."""
    families = episodes_or_plays(
        table, table["episode"] if table.families is None else table.families, slice(None)
    )
    index, first_rows = renumber(combine_labels(_number_arms(table, with_run=True), families))
    seqs = table["seq"][first_rows].tolist()
    return _KeyColumn(name_senders(store, seqs) if store else [None] * len(seqs), index)


def _number_arms(table: TurnTable, *, with_run: bool = False) -> Column:
    numbers: defaultdict[Hashable, int] = defaultdict(count().__next__)
    return table.evaluate(lambda kind: numbers[with_run and kind.run, kind.arm], int)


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
    return _NO_VALUE[by] if value is None else value or f"(unnamed {by})"
