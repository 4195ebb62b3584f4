"""One group of a report: counting its turns, and the metrics that come of the counts."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass
from math import ceil, fsum
from statistics import median
from typing import Any, NamedTuple

import numpy as np

from turntap.analysis.health import is_healthy
from turntap.analysis.report.plays import PlayFault, ReportedPlay, count_endings, count_failures
from turntap.analysis.statistics import MEASURES, Rate, call_validity, commonest_first, estimate_rate
from turntap.analysis.task_success import estimate_task_rate, task_success
from turntap.classify.catalogue import FindingCode
from turntap.classify.classified_turn import TurnKind
from turntap.classify.packed_metrics import QUANTITIES
from turntap.classify.plays import PlayEnding
from turntap.classify.stack_info import UNKNOWN_STACK, StackInfo
from turntap.classify.turn_table import NO_PLAY, Column, EpisodeGroups, TurnTable
from turntap.classify.verdict import ANSWERED, Outcome

LEFT_OUT_REASONS = {
    "no_tools": "that offered no tools",
    "unanswered": "that the model did not answer",
    "prompt_lost": "with dropped tools or a truncated prompt",
}
"""Why a turn counts toward neither of the model's rates, in words that follow "3 turns"."""

RATES = ("healthy", *MEASURES)

# The columns of `turn_flags`: these two, and then a pair for each rate.
_ANSWERED_COLUMN, _EMPTY_COLUMN = 0, 1
_MEASURE_COLUMNS = {name: slice(2 * index, 2 * index + 2) for index, name in enumerate(RATES, 1)}
_COUNT_EMPTY_REPLIES = ("healthy", "naive")  # as failures already, so their worst case is no worse


class TurnSetting(NamedTuple):
    """Where and how a turn was served."""

    run: str
    arm: str
    model: str
    channel: str
    stack: StackInfo

    @classmethod
    def of(cls, turn: TurnKind) -> "TurnSetting":
        return cls(turn.run, turn.arm, turn.model, turn.channel, turn.stack)


class GroupKey(NamedTuple):
    """What a group's turns share, where the report is grouped by it."""

    episode: str | None = None
    episode_label: str | None = None
    tool: str | None = None
    task: str | None = None


@dataclass(frozen=True, slots=True)
class Distribution:
    """A time or a token count, over the turns that the model answered and that have it."""

    median: float
    p95: float
    total: float
    turns: int


@dataclass(frozen=True, slots=True, kw_only=True)
class ReportGroup:
    """The metrics of one group. Each field from `run` to `channel` is None where the group has several values."""

    name: str  # unique in its report
    run: str | None
    arm: str | None
    model: str | None
    stack: str | None
    stack_version: str | None
    channel: str | None
    episode: str | None  # set when grouping by episode
    tool: str | None  # set when grouping by tool, except for the turns with no call
    episode_label: str | None  # set when grouping by episode, if that has one
    task: str | None  # its short name, set when grouping a study by task
    settings: Sequence[TurnSetting]

    episodes: int  # in a study, its plays
    turns: int
    attempts: int
    provisional: int
    outcomes: dict[Outcome, int]  # all ten
    causes: dict[str, int]
    findings: dict[FindingCode, int]
    live_repairs: dict[str, int]  # in how many answered turns --repair did each thing

    healthy: Rate | None
    fidelity: Rate | None
    call_validity: Rate | None
    naive: Rate | None
    left_out: dict[str, int]  # by the keys of LEFT_OUT_REASONS
    empty_in_worst_case: int  # the `empty` turns that `worst_case` counts as failures
    unjudged: int  # readable calls to unknown tools, left out of `call_validity`

    latency: Distribution | None
    first_token: Distribution | None
    prompt_tokens: Distribution | None
    output_tokens: Distribution | None

    plays: Sequence[ReportedPlay]  # only a study has any, and without them the next three are None
    task_success: Rate | None
    endings: dict[PlayEnding, int] | None
    failed_plays: dict[PlayFault, int] | None

    @property
    def attempts_per_turn(self) -> float:
        return self.attempts / self.turns if self.turns else 0.0

    @property
    def stacks(self) -> list[str]:
        return name_stacks(setting.stack for setting in self.settings)

    def record(self) -> dict[str, Any]:
        record = {name: getattr(self, name) for name in self.__slots__ if name not in ("settings", "plays")}
        for name in (*RATES, "task_success", *QUANTITIES):
            record[name] = record[name] and asdict(record[name])
        for name in ("outcomes", "causes", "findings", "live_repairs", "endings", "failed_plays"):
            record[name] = record[name] and {str(key): count for key, count in record[name].items()}
        return record | {"attempts_per_turn": self.attempts_per_turn, "stacks": self.stacks}


def turn_flags(table: TurnTable) -> Column:
    """Return what each row adds to its episode's sums. It is computed once, for all the groups of a table."""

    def flags(turn: TurnKind) -> list[bool]:
        row = [turn.outcome in ANSWERED, turn.outcome is Outcome.EMPTY and turn.measurable]
        for success in (is_healthy(table.example(turn)), *(measure(turn) for measure in MEASURES.values())):
            row += [bool(success), success is not None]
        return row

    return table.evaluate(flags).reshape(len(table), 2 * len(RATES) + 2)  # also with no row


class GroupCounts:
    """The counts of one group's rows, in all and for each episode. `flags` is the table's `turn_flags`.

    A study's play counts as one episode, however many its harness began.
    """

    def __init__(self, table: TurnTable, flags: Column, rows: Column) -> None:
        self.plays: list[ReportedPlay] = []
        self.settings: Counter[TurnSetting] = Counter()
        self.outcomes: Counter[Outcome] = Counter()
        self.causes: Counter[str] = Counter()
        self.findings: Counter[FindingCode] = Counter()
        self.live_repairs: Counter[str] = Counter()
        self.left_out: Counter[str] = Counter()
        self.attempts = self.provisional = self.unjudged = 0
        for turn, count in table.count_kinds(rows):
            self.settings[TurnSetting.of(turn)] += count
            self.outcomes[turn.outcome] += count
            self.attempts += count * len(turn.attempt_outcomes)
            if turn.provisional:
                self.provisional += count
            if turn.cause:
                self.causes[turn.cause] += count
            for code in {finding.code for finding in turn.findings}:
                self.findings[code] += count
            if turn.outcome in ANSWERED:
                self.live_repairs.update(dict.fromkeys(turn.live_repairs, count))
            if not turn.offered:
                self.left_out["no_tools"] += count
            elif not turn.counted:
                self.left_out["prompt_lost" if turn.outcome in ANSWERED else "unanswered"] += count
            elif turn.attempted_call and call_validity(turn) is None:
                self.unjudged += count

        self._table = table
        self._answered_rows = rows[flags[rows, _ANSWERED_COLUMN]]
        episodes = EpisodeGroups(episodes_or_plays(table, table["episode"], rows))
        self._first_rows = rows[episodes.firsts]
        self._episode_sums = episodes.counts(flags[rows])
        # A title would otherwise weigh as much as the whole session that it names.
        self._family_sums, self._first_family_rows = self._episode_sums, self._first_rows
        if table.families is not None:
            families = EpisodeGroups(episodes_or_plays(table, table.families, rows))
            self._family_sums, self._first_family_rows = families.counts(flags[rows]), rows[families.firsts]
        self.episodes = len(episodes)
        self.empty = int(self._episode_sums[:, _EMPTY_COLUMN].sum())

    def add_play_without_turns(self, play: ReportedPlay, setting: TurnSetting) -> None:
        self.plays.append(play)
        self.settings[setting] += 0
        self.episodes += 1

    def rate(self, measure: str) -> Rate | None:
        """Return a rate over the group's episodes. In a study, it is over the tasks."""
        if not self.plays:
            return estimate_rate(self.episode_counts(measure))
        rows = self._first_family_rows if measure == "healthy" else self._first_rows
        plays, numbers = self._table.plays, self._table.play_numbers[rows].tolist()
        tasks = (index if number == NO_PLAY else plays[number].task for index, number in enumerate(numbers))
        return estimate_task_rate(self.episode_counts(measure), tasks)

    def episode_counts(self, measure: str) -> Iterator[tuple[int, int, int]]:
        """Yield each episode's `EpisodeCounts` in a rate, as plain tuples: a million named ones take too long."""
        sums = self._family_sums if measure == "healthy" else self._episode_sums
        successes, turns = sums[:, _MEASURE_COLUMNS[measure]].T.tolist()
        empty = [0] * len(sums) if measure in _COUNT_EMPTY_REPLIES else sums[:, _EMPTY_COLUMN].tolist()
        return zip(successes, turns, empty, strict=True)

    def episode_id(self, index: int) -> str:
        """Return the id of the episode at this index of `episode_counts`."""
        return self._table.read_rows([self._first_rows[index]])[0].episode

    def distribution(self, quantity: str) -> Distribution | None:
        """Summarise a time or a token count over the answered turns: a quick refusal says nothing about speed."""
        column = self._table[quantity][self._answered_rows]
        values = np.sort(column[~np.isnan(column)]).tolist()
        if not values:
            return None
        return Distribution(median(values), values[ceil(0.95 * len(values)) - 1], fsum(values), len(values))


def episodes_or_plays(table: TurnTable, episode: Column, rows: Column | slice) -> Column:
    """Return the rows' episode numbers, with one number for all the turns of a play."""
    if not table.plays:
        return episode[rows]
    plays = table.play_numbers[rows]
    return np.where(plays == NO_PLAY, episode[rows] + len(table.plays), plays)


def summarise_group(counts: GroupCounts, name: str, key: GroupKey) -> ReportGroup:
    """Turn a group's counts into its metrics."""
    settings = list(counts.settings)
    known = [setting.stack for setting in settings if setting.stack.name != UNKNOWN_STACK]
    stack = _only_value(stack.name for stack in known) if known else UNKNOWN_STACK
    return ReportGroup(
        name=name,
        run=_only_value(setting.run for setting in settings),
        arm=_only_value(setting.arm for setting in settings),
        model=_only_value(setting.model for setting in settings),
        stack=stack,
        stack_version=stack and _only_value(each.stack.version for each in settings if each.stack.version),
        channel=_only_value(setting.channel for setting in settings),
        episode=key.episode,
        episode_label=key.episode_label,
        tool=key.tool,
        task=key.task,
        settings=settings,
        episodes=counts.episodes,
        turns=counts.outcomes.total(),
        attempts=counts.attempts,
        provisional=counts.provisional,
        outcomes={outcome: counts.outcomes[outcome] for outcome in Outcome},
        causes=commonest_first(counts.causes),
        findings=commonest_first(counts.findings),
        live_repairs=commonest_first(counts.live_repairs),
        healthy=counts.rate("healthy"),
        fidelity=counts.rate("fidelity"),
        call_validity=counts.rate("call_validity"),
        naive=counts.rate("naive"),
        left_out={reason: counts.left_out[reason] for reason in LEFT_OUT_REASONS},
        empty_in_worst_case=counts.empty,
        unjudged=counts.unjudged,
        plays=counts.plays,
        task_success=task_success(play.result for play in counts.plays) if counts.plays else None,
        endings=count_endings(counts.plays) if counts.plays else None,
        failed_plays=count_failures(counts.plays) if counts.plays else None,
        **{quantity: counts.distribution(quantity) for quantity in QUANTITIES},
    )


def name_stacks(stacks: Iterable[StackInfo]) -> list[str]:
    """Name each distinct stack, as `ollama 0.24.0`. A stack that is less well identified than another is dropped."""
    seen = dict.fromkeys((stack.name, stack.version) for stack in stacks)
    versioned = {name for name, version in seen if version}
    kept = [(name, version) for name, version in seen if version or name not in (*versioned, UNKNOWN_STACK)]
    return [f"{name} {version}" if version else name for name, version in kept] or ["unknown stack"]


def _only_value(values: Iterable[str]) -> str | None:
    distinct = set(values)
    return distinct.pop() if len(distinct) == 1 else None
