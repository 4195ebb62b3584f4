"""The figures of one group of turns."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from math import ceil, fsum
from statistics import median
from typing import Any, TypeVar

from turntap.analysis.grouping import UNKNOWN
from turntap.analysis.rates import MEASURES, Rate, estimate
from turntap.analysis.tally import Setting, Tally
from turntap.classify.packed_metrics import QUANTITIES
from turntap.classify.stack_info import StackInfo
from turntap.classify.verdict import FindingCode, Outcome

T = TypeVar("T")

LEFT_OUT = {
    "no_tools": "that offered no tools",
    "unanswered": "that the model did not answer",
    "prompt_lost": "with dropped tools or a truncated prompt",
}
"""Why a turn counts toward neither of the model's rates, in words that follow "3 turns"."""


@dataclass(frozen=True, slots=True)
class Spread:
    """Over the turns that the model answered and that have this quantity."""

    median: float
    p95: float
    total: float
    turns: int


@dataclass(frozen=True, slots=True, kw_only=True)
class ReportGroup:
    """`run`, `arm`, `model`, `stack`, `stack_version` and `channel` are None where the group has several."""

    name: str  # unique in its report
    run: str | None
    arm: str | None
    model: str | None
    stack: str | None
    stack_version: str | None
    channel: str | None
    episode: str | None  # set when grouping by episode
    tool: str | None  # set when grouping by tool, except for the turns with no call
    settings: Sequence[Setting]

    episodes: int
    turns: int
    attempts: int
    provisional: int
    outcomes: dict[Outcome, int]  # all ten
    causes: dict[str, int]
    findings: dict[FindingCode, int]

    fidelity: Rate | None
    call_validity: Rate | None
    naive: Rate | None
    left_out: dict[str, int]  # by the keys of LEFT_OUT
    empty_in_worst_case: int  # the `empty` turns that `worst_case` counts as failures
    unjudged: int  # readable calls to unknown tools, left out of `call_validity`

    latency: Spread | None
    first_token: Spread | None
    prompt_tokens: Spread | None
    output_tokens: Spread | None

    @property
    def attempts_per_turn(self) -> float:
        return self.attempts / self.turns

    @property
    def stacks(self) -> list[str]:
        return name_stacks(setting.stack for setting in self.settings)

    def record(self) -> dict[str, Any]:
        record = {name: getattr(self, name) for name in self.__slots__ if name != "settings"}
        for name in (*MEASURES, *QUANTITIES):
            record[name] = record[name] and asdict(record[name])
        for name in ("outcomes", "causes", "findings"):
            record[name] = {str(key): count for key, count in record[name].items()}
        return record | {"attempts_per_turn": self.attempts_per_turn, "stacks": self.stacks}


def summarise(tally: Tally, name: str, *, episode: str | None = None, tool: str | None = None) -> ReportGroup:
    settings = list(tally.settings)
    known = [setting.stack for setting in settings if setting.stack.name != UNKNOWN]
    stack = _only(stack.name for stack in known) if known else UNKNOWN
    return ReportGroup(
        name=name,
        run=_only(setting.run for setting in settings),
        arm=_only(setting.arm for setting in settings),
        model=_only(setting.model for setting in settings),
        stack=stack,
        stack_version=stack and _only(each.stack.version for each in settings if each.stack.version),
        channel=_only(setting.channel for setting in settings),
        episode=episode,
        tool=tool,
        settings=settings,
        episodes=tally.episodes,
        turns=tally.outcomes.total(),
        attempts=tally.counts["attempts"],
        provisional=tally.counts["provisional"],
        outcomes={outcome: tally.outcomes[outcome] for outcome in Outcome},
        causes=commonest_first(tally.causes),
        findings=commonest_first(tally.findings),
        fidelity=estimate(tally.scores("fidelity")),
        call_validity=estimate(tally.scores("call_validity")),
        naive=estimate(tally.scores("naive")),
        left_out={reason: tally.counts[reason] for reason in LEFT_OUT},
        empty_in_worst_case=tally.empty,
        unjudged=tally.counts["unjudged"],
        **{name: _spread(tally.sample(name)) for name in QUANTITIES},
    )


def name_stacks(stacks: Iterable[StackInfo]) -> list[str]:
    """As `ollama 0.24.0`. What tells less than another is taken to be that other."""
    seen = dict.fromkeys((stack.name, stack.version) for stack in stacks)
    versioned = {name for name, version in seen if version}
    names = [
        f"{name} {version}" if version else name
        for name, version in seen
        if version or name not in (*versioned, UNKNOWN)
    ]
    return names or ["unknown stack"]


def commonest_first(counts: Counter[T]) -> dict[T, int]:
    return dict(sorted(counts.items(), key=lambda item: (-item[1], str(item[0]))))


def _only(values: Iterable[T]) -> T | None:
    distinct = set(values)
    return distinct.pop() if len(distinct) == 1 else None


def _spread(ordered: Sequence[float]) -> Spread | None:
    if not ordered:
        return None
    return Spread(median(ordered), ordered[ceil(0.95 * len(ordered)) - 1], fsum(ordered), len(ordered))
