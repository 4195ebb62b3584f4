"""What differs between two sets of turns."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from itertools import product
from statistics import fmean
from typing import Any

import numpy as np

from turntap.analysis import pairing
from turntap.analysis.cautions import FEW_EPISODES, Caution
from turntap.analysis.change import Change, change_between, change_over, episode_mean, rate_of
from turntap.analysis.group import commonest_first, name_stacks
from turntap.analysis.pairing import Answers, Pairing, pair
from turntap.analysis.rates import MEASURES
from turntap.classify.turn_table import Column, TurnTable, joined
from turntap.classify.verdict import Outcome
from turntap.text import counted

COLUMNS = (*pairing.COLUMNS, "tools", "calls", "prompt_tokens")

_OUTCOMES = list(Outcome)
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


def compare(a: TurnTable, b: TurnTable, names: tuple[str, str] = ("A", "B")) -> Comparison:
    """Turn by turn where one side replays the other or both replay one source, and else as two groups."""
    paired = pair(a, b)
    changes = {
        name: change_over(paired, measure)
        if paired
        else change_between(rate_of(a, measure), rate_of(b, measure))
        for name, measure in MEASURES.items()
    }
    first, second = _side(names[0], a, paired and paired.a), _side(names[1], b, paired and paired.b)
    return Comparison(
        a=first,
        b=second,
        pairing=paired.relation if paired else None,
        paired_turns=paired.questions if paired else 0,
        transitions=_transitions(paired) if paired else {},
        agreement=paired and _agreement(paired),
        changes=changes,
        warnings=list(_warnings(first, second, changes.values(), paired=paired is not None)),
    )


def _outcomes(table: TurnTable) -> Column:
    return table.each(lambda turn: _OUTCOMES.index(turn.outcome), int)


def _side(name: str, table: TurnTable, answers: Answers | None) -> Side:
    rows = answers.rows if answers else np.arange(len(table))
    outcomes = np.bincount(_outcomes(table)[rows], minlength=len(Outcome)).tolist()
    return Side(
        name=name,
        turns=len(rows),
        episodes=int(np.count_nonzero(np.bincount(table["episode"][rows]))),
        unpaired=len(table) - len(rows) if answers else len(table),
        outcomes={outcome.value: count for outcome, count in zip(Outcome, outcomes, strict=True)},
        rates={name: episode_mean(table, rows, measure) for name, measure in MEASURES.items()},
        setting=_setting(table, rows),
        noise=_noise(answers.only(answers.sizes[answers.question] > 1)) if answers else None,
    )


def _setting(table: TurnTable, rows: Column) -> dict[str, str | None]:
    def listed(values: Iterable[object]) -> str | None:
        return ", ".join(sorted({str(value) for value in values if value})) or None

    turns = [turn for turn, _ in table.kinds_among(rows)]
    stacks = {turn.stack for turn in turns}
    tokens = table["prompt_tokens"][rows]
    tokens = tokens[~np.isnan(tokens)]
    return {
        "model": listed(turn.model for turn in turns),
        "stack": listed(name_stacks(stacks)),
        "channel": listed(turn.channel for turn in turns),
        **{fact: listed(getattr(stack, fact) for stack in stacks) for fact in _STACK_FACTS},
        "median_prompt_tokens": f"{np.median(tokens.astype(float)):.0f}" if len(tokens) else None,
    }


def _noise(repeated: Answers) -> Noise | None:
    def disagreement(labels: Column) -> float:
        """Alike answers to one question have one label."""
        _, firsts, alike = np.unique(labels, return_index=True, return_counts=True)
        agreeing = np.bincount(repeated.question[firsts], alike * (alike - 1))
        return fmean((1 - agreeing / (sizes * (sizes - 1))).tolist())

    sizes = repeated.sizes
    if not len(sizes):
        return None
    outcomes = repeated.question * len(Outcome) + _outcomes(repeated.table)[repeated.rows]
    return Noise(
        repeats=int(sizes.max()),
        outcome=disagreement(outcomes),
        outcome_or_calls=disagreement(joined(outcomes, repeated["calls"])),
    )


def _transitions(paired: Pairing) -> dict[tuple[Outcome, Outcome], int]:
    a, b = paired.rows()
    counts = np.bincount(_outcomes(paired.a.table)[a] * len(Outcome) + _outcomes(paired.b.table)[b])
    return commonest_first(+Counter(dict(zip(product(Outcome, Outcome), counts.tolist(), strict=False))))


def _agreement(paired: Pairing) -> Agreement | None:
    (a, b), left, right = paired.rows(), paired.a.table, paired.b.table
    called = (left["calls"][a] != 0) & (right["calls"][b] != 0)
    if not called.any():
        return None
    tools, calls = (int((called & (left[name][a] == right[name][b])).sum()) for name in ("tools", "calls"))
    return Agreement(both_called=int(called.sum()), same_tools=tools, same_calls=calls)


def _warnings(a: Side, b: Side, changes: Iterable[Change | None], *, paired: bool) -> Iterable[Caution]:
    for letter, side in zip("AB", (a, b), strict=True):
        if empty := side.outcomes[Outcome.EMPTY]:
            yield Caution(
                "empty_turns", letter, f"{counted(empty, 'empty turn')}, which the naive rate counts"
            )
    fewest = min((change.episodes for change in changes if change), default=FEW_EPISODES)
    if fewest < FEW_EPISODES:
        yield Caution("few_episodes", detail=f"a change rests on {counted(fewest, 'episode')}")
    if not paired:
        yield Caution("unpaired")
