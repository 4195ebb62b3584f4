"""Counts the turns of a report's groups, and turns the counts into metrics.

A report by episode has a group for every few turns. So numpy counts many groups in one call, and what groups have in
common is worked out once.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from math import ceil, fsum
from typing import Any, NamedTuple

import numpy as np

from turntap.analysis.health import is_healthy
from turntap.analysis.report.group import (
    LEFT_OUT_REASONS,
    RATES,
    Distribution,
    GroupKey,
    ReportGroup,
    TurnSetting,
    name_stacks,
)
from turntap.analysis.report.plays import ReportedPlay, TablePlays, count_endings, count_failures
from turntap.analysis.statistics import MEASURES, Rate, call_validity, commonest_first, estimate_rate
from turntap.analysis.task_success import estimate_task_rate, task_success
from turntap.classify.catalogue import FindingCode
from turntap.classify.classified_turn import ClassifiedTurn, TurnKind
from turntap.classify.packed_metrics import QUANTITIES
from turntap.classify.stack_info import UNKNOWN_STACK
from turntap.classify.turn_table import NO_PLAY, Column, EpisodeGroups, TurnTable
from turntap.classify.verdict import ANSWERED, Outcome

# The columns of `_turn_flags`: these two, and then a pair for each rate.
_ANSWERED_COLUMN, _EMPTY_COLUMN = 0, 1
_MEASURE_COLUMNS = {name: slice(2 * index, 2 * index + 2) for index, name in enumerate(RATES, 1)}
_COUNT_EMPTY_REPLIES = ("healthy", "naive")  # as failures already, so their worst case is no worse
_MAX_CACHED = 20_000

_Fields = dict[str, Any]  # some of ReportGroup's


class GroupMembers(NamedTuple):
    """What a group holds: rows of the table in order, and the plays that have no row, each with its blank turn."""

    rows: Column
    idle: Sequence[tuple[ReportedPlay, ClassifiedTurn]] = ()


class _EpisodeSums(NamedTuple):
    """A row for each episode of a group."""

    sums: Column  # of its turns' flags
    first_rows: Column


@dataclass(slots=True)
class GroupCounts:
    """The counts of one group, in all and for each episode. A study's play is one episode, however many it began."""

    table: TurnTable
    episodes: _EpisodeSums
    families: _EpisodeSums  # or a title would weigh as much as the whole session that it names
    plays: Sequence[ReportedPlay]
    metrics: _Fields

    def summarise(self, name: str, key: GroupKey) -> ReportGroup:
        return ReportGroup(name=name, plays=self.plays, **key._asdict(), **self.metrics)

    def rate(self, measure: str) -> Rate | None:
        """Return a rate over the group's episodes. In a study, it is over the tasks."""
        if not self.plays:
            return estimate_rate(self.episode_counts(measure))
        rows = (self.families if measure == "healthy" else self.episodes).first_rows
        plays, numbers = self.table.plays, self.table.play_numbers[rows].tolist()
        tasks = (index if number == NO_PLAY else plays[number].task for index, number in enumerate(numbers))
        return estimate_task_rate(self.episode_counts(measure), tasks)

    def episode_counts(self, measure: str) -> Iterator[tuple[int, int, int]]:
        """Yield each episode's `EpisodeCounts` in a rate, as plain tuples: a million named ones take too long."""
        sums = (self.families if measure == "healthy" else self.episodes).sums
        successes, turns = sums[:, _MEASURE_COLUMNS[measure]].T.tolist()
        empty = [0] * len(sums) if measure in _COUNT_EMPTY_REPLIES else sums[:, _EMPTY_COLUMN].tolist()
        return zip(successes, turns, empty, strict=True)

    def episode_id(self, index: int) -> str:
        """Return the id of the episode at this index of `episode_counts`."""
        return self.table.read_rows([self.episodes.first_rows[index]])[0].episode


class GroupCounter:
    """Counts groups of one table's rows."""

    def __init__(self, table: TurnTable) -> None:
        self.plays = TablePlays(table)
        self._table = table
        self._flags = _turn_flags(table)
        self._cached_kind_fields = lru_cache(_MAX_CACHED)(self._kind_fields)
        self._single_episodes: dict[bytes, _Fields] = {}  # the rates, by the episode's sums

    def count(self, groups: Sequence[GroupMembers]) -> Iterator[GroupCounts]:
        """Yield the counts of each group. Give small groups by the thousand."""
        table = self._table
        rows = np.concatenate([members.rows for members in groups])
        group = np.repeat(np.arange(len(groups)), [len(members.rows) for members in groups])
        batch = _Batch(rows, group, len(groups))
        families = episodes = self._sum_by_episode(batch, table["episode"])
        if table.families is not None:
            families = self._sum_by_episode(batch, table.families)
        # A quick refusal says nothing about speed.
        answered = batch.filter(self._flags[rows, _ANSWERED_COLUMN])
        costs = zip(*(_distributions(answered, table[name]) for name in QUANTITIES), strict=True)
        for members, kinds, own, joined, cost in zip(
            groups, self._count_kinds(batch), episodes, families, costs, strict=True
        ):
            idle = tuple(TurnSetting.of(blank) for _, blank in members.idle) if members.idle else ()
            plays = (
                [*self.plays.of_rows(members.rows), *(play for play, _ in members.idle)]
                if table.plays
                else ()
            )
            counts = GroupCounts(table, own, joined, plays, self._cached_kind_fields(kinds, idle).copy())
            counts.metrics.update(self._rate_fields(counts), episodes=len(own.sums) + len(idle))
            counts.metrics.update(zip(QUANTITIES, cost, strict=True))
            yield counts

    def _sum_by_episode(self, batch: "_Batch", episode: Column) -> list[_EpisodeSums]:
        numbers = episodes_or_plays(self._table, episode, batch.rows)
        episodes = EpisodeGroups(batch.group * (numbers.max(initial=0) + 1) + numbers)
        sums, first_rows = episodes.counts(self._flags[batch.rows]), batch.rows[episodes.firsts]
        spans = batch.spans(batch.group[episodes.firsts])
        return [_EpisodeSums(sums[start:stop], first_rows[start:stop]) for start, stop in spans]

    def _count_kinds(self, batch: "_Batch") -> list[tuple[tuple[int, int], ...]]:
        """Return, for each group, the number of each kind that it has and how many turns have that."""
        size = len(self._table.kinds) or 1
        labels, counts = np.unique(batch.group * size + self._table["kind"][batch.rows], return_counts=True)
        pairs = tuple(zip((labels % size).tolist(), counts.tolist(), strict=True))
        return [pairs[start:stop] for start, stop in batch.spans(labels // size)]

    def _kind_fields(self, kinds: Sequence[tuple[int, int]], idle: Sequence[TurnSetting]) -> _Fields:
        turns = [(self._table.kinds[kind], count) for kind, count in kinds]
        settings = list(dict.fromkeys([*(TurnSetting.of(turn) for turn, _ in turns), *idle]))
        return _setting_fields(settings) | _verdict_fields(turns)

    def _rate_fields(self, counts: GroupCounts) -> _Fields:
        sums, plays = counts.episodes.sums, counts.plays
        key = sums.tobytes() if len(sums) == len(counts.families.sums) == 1 and not plays else None
        if key in self._single_episodes:
            return self._single_episodes[key]
        found: _Fields = {name: counts.rate(name) for name in RATES}
        found["empty_in_worst_case"] = int(sums[:, _EMPTY_COLUMN].sum())
        found["task_success"] = task_success(play.result for play in plays) if plays else None
        found["endings"] = count_endings(plays) if plays else None
        found["failed_plays"] = count_failures(plays) if plays else None
        if key and len(self._single_episodes) < _MAX_CACHED:
            self._single_episodes[key] = found
        return found


class _Batch(NamedTuple):
    """The rows of several groups, laid end to end."""

    rows: Column
    group: Column  # of each row
    size: int  # how many groups, of which some may have no row

    def filter(self, mask: Column) -> "_Batch":
        return _Batch(self.rows[mask], self.group[mask], self.size)

    def spans(self, group: Column) -> Iterator[tuple[int, int]]:
        """Yield where each group starts and stops in a sorted column of group numbers."""
        return pairwise(np.searchsorted(group, np.arange(self.size + 1)).tolist())


def episodes_or_plays(table: TurnTable, episode: Column, rows: Column | slice) -> Column:
    """Return the rows' episode numbers, with one number for all the turns of a play."""
    if not table.plays:
        return episode[rows]
    plays = table.play_numbers[rows]
    return np.where(plays == NO_PLAY, episode[rows] + len(table.plays), plays)


def _turn_flags(table: TurnTable) -> Column:
    """Return what each row adds to its episode's sums."""

    def flags(turn: TurnKind) -> list[bool]:
        row = [turn.outcome in ANSWERED, turn.outcome is Outcome.EMPTY and turn.measurable]
        for success in (is_healthy(table.example(turn)), *(measure(turn) for measure in MEASURES.values())):
            row += [bool(success), success is not None]
        return row

    return table.evaluate(flags).reshape(len(table), 2 * len(RATES) + 2)  # also with no row


def _distributions(batch: _Batch, column: Column) -> list[Distribution | None]:
    batch = batch.filter(~np.isnan(column[batch.rows]))
    values = column[batch.rows]
    return [
        _summarise(values[start:stop]) if start < stop else None for start, stop in batch.spans(batch.group)
    ]


def _summarise(column: Column) -> Distribution:
    column.sort()
    values, size = column.tolist(), len(column)
    median = values[size // 2] if size % 2 else (values[size // 2 - 1] + values[size // 2]) / 2
    return Distribution(median, values[ceil(0.95 * size) - 1], fsum(values), size)


def _setting_fields(settings: Sequence[TurnSetting]) -> _Fields:
    stacks = [setting.stack for setting in settings]
    known = [stack.name for stack in stacks if stack.name != UNKNOWN_STACK]
    name = _only_value(known) if known else UNKNOWN_STACK
    shared = {
        each: _only_value(getattr(setting, each) for setting in settings)
        for each in ("run", "arm", "model", "channel")
    }
    return shared | {
        "stack": name,
        "stack_version": name and _only_value(stack.version for stack in stacks if stack.version),
        "settings": settings,
        "stacks": name_stacks(stacks),
    }


def _verdict_fields(turns: Sequence[tuple[TurnKind, int]]) -> _Fields:
    outcomes, left_out = dict.fromkeys(Outcome, 0), dict.fromkeys(LEFT_OUT_REASONS, 0)
    causes, findings, live_repairs = Counter[str](), Counter[FindingCode](), Counter[str]()
    attempts = provisional = unjudged = 0
    for turn, count in turns:
        outcomes[turn.outcome] += count
        attempts += count * len(turn.attempt_outcomes)
        if turn.provisional:
            provisional += count
        if turn.cause:
            causes[turn.cause] += count
        for code in {finding.code for finding in turn.findings}:
            findings[code] += count
        if turn.live_repairs and turn.outcome in ANSWERED:
            live_repairs.update(dict.fromkeys(turn.live_repairs, count))
        if not turn.offered:
            left_out["no_tools"] += count
        elif not turn.counted:
            left_out["prompt_lost" if turn.outcome in ANSWERED else "unanswered"] += count
        elif turn.attempted_call and call_validity(turn) is None:
            unjudged += count
    return {
        "turns": sum(outcomes.values()),
        "attempts": attempts,
        "provisional": provisional,
        "outcomes": outcomes,
        "causes": commonest_first(causes),
        "findings": commonest_first(findings),
        "live_repairs": commonest_first(live_repairs),
        "left_out": left_out,
        "unjudged": unjudged,
    }


def _only_value(values: Iterable[str]) -> str | None:
    distinct = set(values)
    return distinct.pop() if len(distinct) == 1 else None
