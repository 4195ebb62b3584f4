"""What differs between two sets of turns."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass
from statistics import fmean, median
from typing import Any

from turntap.analysis.cautions import FEW_EPISODES, Caution
from turntap.analysis.change import Change, change_between, change_over, rate_of
from turntap.analysis.group import commonest_first, name_stacks
from turntap.analysis.pairing import Question, Trace, pair, trace
from turntap.analysis.rates import MEASURES
from turntap.classify.turn import Turn
from turntap.classify.verdict import Outcome
from turntap.text import counted

_STACK_FACTS = ("tool_parser", "reasoning_parser", "template_hash", "quantisation", "context_size")


@dataclass(frozen=True, kw_only=True)
class Noise:
    """How often two repeats of a turn disagree."""

    repeats: int
    outcome: float
    outcome_or_calls: float


@dataclass(frozen=True, kw_only=True)
class Side:
    """Where the sides are paired, all but `unpaired` is about the turns that are."""

    name: str
    turns: int
    episodes: int
    unpaired: int
    outcomes: dict[str, int]
    rates: dict[str, float | None]  # means over episodes, whether or not the other side counts the same turns
    setting: dict[str, str | None]  # None where it was not reported
    noise: Noise | None


@dataclass(frozen=True, kw_only=True)
class Agreement:
    """Among pairs of answers that both hold a readable call. The order of parallel calls is ignored."""

    both_called: int
    same_tools: int
    same_calls: int


@dataclass(frozen=True, kw_only=True)
class Comparison:
    a: Side
    b: Side
    pairing: str | None  # a key of `pairing.RELATIONS`
    paired_turns: int
    transitions: dict[tuple[Outcome, Outcome], int]  # pairs of answers, so each repeat counts
    agreement: Agreement | None
    changes: dict[str, Change | None]
    warnings: list[Caution]

    @property
    def differences(self) -> dict[str, tuple[str | None, str | None]]:
        both = {name: (value, self.b.setting[name]) for name, value in self.a.setting.items()}
        return {name: (a, b) for name, (a, b) in both.items() if a != b}

    def record(self) -> dict[str, Any]:
        return {
            "a": asdict(self.a),
            "b": asdict(self.b),
            "pairing": self.pairing,
            "paired_turns": self.paired_turns,
            **{name: change and asdict(change) for name, change in self.changes.items()},
            "transitions": [{"a": a, "b": b, "count": count} for (a, b), count in self.transitions.items()],
            "agreement": self.agreement and asdict(self.agreement),
            "differences": {name: {"a": a, "b": b} for name, (a, b) in self.differences.items()},
            "warnings": [warning.record() for warning in self.warnings],
        }


def compare(a: Iterable[Turn], b: Iterable[Turn], names: tuple[str, str] = ("A", "B")) -> Comparison:
    """Turn by turn where one side replays the other or both replay one source, and else as two groups."""
    sides = [trace(turns, list(MEASURES.values())) for turns in (a, b)]
    relation, questions = pair(*sides)
    if questions:
        changes = [change_over(questions, at) for at in range(len(MEASURES))]
    else:
        changes = [change_between(*(rate_of(side, at) for side in sides)) for at in range(len(MEASURES))]
    first, second = (_side(names[at], sides[at], [each[at] for each in questions]) for at in (0, 1))
    answers = [both for question in questions for both in question.answers()]
    return Comparison(
        a=first,
        b=second,
        pairing=relation,
        paired_turns=len(questions),
        transitions=commonest_first(Counter((a.outcome, b.outcome) for a, b in answers)),
        agreement=_agreement(answers),
        changes=dict(zip(MEASURES, changes, strict=True)),
        warnings=list(_warnings(first, second, questions, changes)),
    )


def _side(name: str, everything: Sequence[Trace], answers: Sequence[Sequence[Trace]]) -> Side:
    traces = [each for repeats in answers for each in repeats] if answers else everything
    outcomes = Counter(each.outcome for each in traces)
    rates = {name: rate_of(traces, at) for at, name in enumerate(MEASURES)}
    return Side(
        name=name,
        turns=len(traces),
        episodes=len({each.episode for each in traces}),
        unpaired=len(everything) - sum(map(len, answers)),
        outcomes={outcome.value: outcomes[outcome] for outcome in Outcome},
        rates={name: rate.episode_mean if rate else None for name, rate in rates.items()},
        setting=_setting(traces),
        noise=_noise([repeats for repeats in answers if len(repeats) > 1]),
    )


def _setting(traces: Sequence[Trace]) -> dict[str, str | None]:
    def listed(values: Iterable[object]) -> str | None:
        return ", ".join(sorted({str(value) for value in values if value})) or None

    settings = {each.setting for each in traces}
    stacks = [setting.stack for setting in settings]
    tokens = [each.prompt_tokens for each in traces if each.prompt_tokens is not None]
    return {
        "model": listed(setting.model for setting in settings),
        "stack": listed(name_stacks(stacks)),
        "channel": listed(setting.channel for setting in settings),
        **{fact: listed(getattr(stack, fact) for stack in stacks) for fact in _STACK_FACTS},
        "median_prompt_tokens": f"{median(tokens):.0f}" if tokens else None,
    }


def _noise(repeated: Sequence[Sequence[Trace]]) -> Noise | None:
    def disagreement(values: Sequence[object]) -> float:
        agreeing = sum(count * (count - 1) for count in Counter(values).values())
        return 1 - agreeing / (len(values) * (len(values) - 1))

    if not repeated:
        return None
    return Noise(
        repeats=max(map(len, repeated)),
        outcome=fmean(disagreement([each.outcome for each in repeats]) for repeats in repeated),
        outcome_or_calls=fmean(disagreement([(e.outcome, e.calls) for e in repeats]) for repeats in repeated),
    )


def _agreement(answers: Sequence[tuple[Trace, Trace]]) -> Agreement | None:
    called = [(a, b) for a, b in answers if a.calls is not None and b.calls is not None]
    if not called:
        return None
    return Agreement(
        both_called=len(called),
        same_tools=sum(a.tools == b.tools for a, b in called),
        same_calls=sum(a.calls == b.calls for a, b in called),
    )


def _warnings(
    a: Side, b: Side, questions: Sequence[Question], changes: Sequence[Change | None]
) -> Iterable[Caution]:
    for letter, side in zip("AB", (a, b), strict=True):
        if empty := side.outcomes[Outcome.EMPTY]:
            yield Caution(
                "empty_turns", letter, f"{counted(empty, 'empty turn')}, which the naive rate counts"
            )
    fewest = min((change.episodes for change in changes if change), default=FEW_EPISODES)
    if fewest < FEW_EPISODES:
        yield Caution("few_episodes", detail=f"a change rests on {counted(fewest, 'episode')}")
    if not questions:
        yield Caution("unpaired")
