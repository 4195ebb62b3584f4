"""One group of a report: its metrics, and their JSON."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from operator import attrgetter
from typing import Any, NamedTuple

from turntap.analysis.report.plays import PlayFault, ReportedPlay
from turntap.analysis.statistics import MEASURES, Rate
from turntap.classify.catalogue import FindingCode
from turntap.classify.classified_turn import TurnKind
from turntap.classify.packed_metrics import QUANTITIES
from turntap.classify.plays import PlayEnding
from turntap.classify.stack_info import UNKNOWN_STACK, StackInfo
from turntap.classify.verdict import Outcome

LEFT_OUT_REASONS = {
    "no_tools": "that offered no tools",
    "unanswered": "that the model did not answer",
    "prompt_lost": "with dropped tools or a truncated prompt",
}
"""Why a turn counts toward neither of the model's rates, in words that follow "3 turns"."""

RATES = ("healthy", *MEASURES)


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
    day: str | None = None
    agent: str | None = None


class Distribution(NamedTuple):
    """A time or a token count, over the turns that the model answered and that have it."""

    median: float
    p95: float
    total: float
    turns: int


@dataclass(slots=True, kw_only=True)  # not frozen, which would take three times as long to make
class ReportGroup:
    """The metrics of one group. Each field from `run` to `channel` is None where the group has several values.

    Groups that are alike share their dicts and lists, so change none.
    """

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
    day: str | None  # a local date, such as 2026-03-14, set when grouping by day
    agent: str | None  # set when grouping by agent, unless nothing names it
    settings: Sequence[TurnSetting]
    stacks: list[str]  # as `name_stacks` names them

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

    def record(self) -> dict[str, Any]:
        record = dict(zip(_RECORDED, _recorded_values(self), strict=True))
        for name in _RATE_FIELDS:
            if rate := record[name]:
                record[name] = _rate_record(rate)
        for name in QUANTITIES:
            if found := record[name]:
                record[name] = {"median": found[0], "p95": found[1], "total": found[2], "turns": found[3]}
        for name in _COUNT_FIELDS:
            if counts := record[name]:
                record[name] = dict(zip(map(str, counts), counts.values(), strict=True))
        return record


_LAST_RECORDED = ("attempts_per_turn", "stacks", "day", "agent")
_RECORDED = (
    *(each.name for each in fields(ReportGroup) if each.name not in ("settings", "plays", *_LAST_RECORDED)),
    *_LAST_RECORDED,
)
_RATE_FIELDS = (*RATES, "task_success")
_COUNT_FIELDS = ("outcomes", "causes", "findings", "live_repairs", "endings", "failed_plays")
_RATE_PARTS = tuple(each.name for each in fields(Rate))
_recorded_values, _rate_values = attrgetter(*_RECORDED), attrgetter(*_RATE_PARTS)


def _rate_record(rate: Rate) -> dict[str, Any]:
    """Return what `asdict` would, in a twentieth of the time."""
    return dict(zip(_RATE_PARTS, _rate_values(rate), strict=True))


def name_stacks(stacks: Iterable[StackInfo]) -> list[str]:
    """Name each distinct stack, as `ollama 0.24.0`. A stack that is less well identified than another is dropped."""
    seen = dict.fromkeys((stack.name, stack.version) for stack in stacks)
    versioned = {name for name, version in seen if version}
    kept = [(name, version) for name, version in seen if version or name not in (*versioned, UNKNOWN_STACK)]
    return [f"{name} {version}" if version else name for name, version in kept] or ["unknown stack"]
