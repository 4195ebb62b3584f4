"""Comparing two runs: which arm to compare with which, and their rates, outcomes, calls and settings."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from itertools import product
from statistics import fmean
from typing import Any

import numpy as np

from turntap.analysis.compare import change
from turntap.analysis.compare.change import PairedTurns, Pairing, RateChange
from turntap.analysis.report.group import name_stacks
from turntap.analysis.statistics import MEASURES, commonest_first, episode_rates
from turntap.analysis.warnings import FEW_EPISODES, ReportWarning, run_warnings, sort_by_severity
from turntap.classify.turn_table import Column, EpisodeGroups, TurnTable, combine_labels
from turntap.classify.verdict import Outcome
from turntap.errors import InputError
from turntap.store.runs import Selection
from turntap.store.store import Store
from turntap.text import counted, one_line

COMPARED_COLUMNS = ("id", "source", "repeat", "tools", "calls", "prompt_tokens")

_STACK_FACTS = ("tool_parser", "reasoning_parser", "template_hash", "quantisation", "context_size")


@dataclass(frozen=True)
class RepeatNoise:
    """How often two repeats of a turn disagree."""

    repeats: int
    outcome: float
    outcome_or_calls: float


@dataclass(frozen=True, kw_only=True)
class ComparisonSide:
    """One side of a comparison. If the sides pair, every field but `unpaired` covers only the paired turns."""

    name: str
    turns: int
    episodes: int
    unpaired: int
    outcomes: dict[str, int]
    rates: dict[str, float | None]  # means over episodes, whether or not the other side counts the same turns
    setting: dict[str, str | None]  # None where it was not reported
    noise: RepeatNoise | None


@dataclass(frozen=True, kw_only=True)
class CallAgreement:
    """How often paired turns that both hold a readable call agree. The order of parallel calls is ignored."""

    both_called: int
    same_tools: int
    same_calls: int


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """All that differs between two arms."""

    a: ComparisonSide
    b: ComparisonSide
    pairing: str | None  # the `relation` of the sides, if they pair
    paired_turns: int
    transitions: dict[tuple[Outcome, Outcome], int]  # from A's outcome to B's; each repeat counts
    agreement: CallAgreement | None
    changes: dict[str, RateChange | None]
    warnings: list[ReportWarning]

    @property
    def differences(self) -> dict[str, tuple[str | None, str | None]]:
        """The settings that differ, each with A's value and B's."""
        a, b = self.a.setting, self.b.setting
        return {name: (a[name], b[name]) for name in a if a[name] != b[name]}

    def record(self) -> dict[str, Any]:
        return {
            "a": asdict(self.a),
            "b": asdict(self.b),
            "pairing": self.pairing,
            "paired_turns": self.paired_turns,
            **{name: each and asdict(each) for name, each in self.changes.items()},
            "transitions": [{"a": a, "b": b, "count": count} for (a, b), count in self.transitions.items()],
            "agreement": self.agreement and asdict(self.agreement),
            "differences": {name: {"a": a, "b": b} for name, (a, b) in self.differences.items()},
            "warnings": [warning.record() for warning in self.warnings],
        }


@dataclass(frozen=True)
class RunComparison:
    """What `turntap compare` shows: a comparison for each pair of arms."""

    comparisons: list[Comparison]
    warnings: list[ReportWarning]  # about the runs; each comparison has its own as well

    def record(self) -> dict[str, Any]:
        comparisons = [comparison.record() for comparison in self.comparisons]
        return {"comparisons": comparisons, "warnings": [warning.record() for warning in self.warnings]}


def compare_runs(store: Store, a: Selection, b: Selection) -> RunComparison:
    """Compare the selected arms of two runs, or of one. Raise InputError if it is not clear how to pair them."""
    with store.snapshot():
        runs = {run.name: run for run in store.selected_runs([a, b])}
        a_arms, b_arms = _list_arms(store, a), _list_arms(store, b)
        # A replay's arms are never pooled, for they would pass for repeats. A recording's can be.
        if len(a_arms) > 1 and runs[a.run].kind == "recording" and runs[b.run].kind != "recording":
            a_arms = [a]
        pairs = _pair_arms(a_arms, b_arms)
        compared = {arm for pair in pairs for arm in pair}
        with store.table(list(compared), COMPARED_COLUMNS) as table:
            tables = {arm: _select(table, arm) for arm in compared}
            comparisons = [compare_tables(tables[x], tables[y], (str(x), str(y))) for x, y in pairs]
    warnings = [warning for run in runs.values() for warning in run_warnings(run)]
    unmatched = [arm for arm in a_arms + b_arms if arm not in compared]
    warnings += [ReportWarning.from_code("unmatched", detail=str(arm)) for arm in unmatched]
    return RunComparison(comparisons, sort_by_severity(warnings))


def _list_arms(store: Store, selection: Selection) -> list[Selection]:
    arms = selection.arms or store.arms(selection.run)
    if not arms:
        name = one_line(selection.run)
        raise InputError(f"Run {name} has no turns to compare. `turntap runs` lists the others.")
    return [Selection(selection.run, (arm,)) for arm in arms]


def _pair_arms(a_arms: list[Selection], b_arms: list[Selection]) -> list[tuple[Selection, Selection]]:
    """Pair a single arm with each arm of the other side. If both sides have several, pair those of the same name."""
    first = one_line(str(a_arms[0]))
    if len(a_arms) == 1 or len(b_arms) == 1:
        pairs = [(a, b) for a in a_arms for b in b_arms if a != b]
        if not pairs:
            raise InputError(f"Both sides are {first}. Name another run or arm to compare it with.")
        return pairs
    pairs = [(a, b) for a in a_arms for b in b_arms if a.arms == b.arms]
    if a_arms[0].run == b_arms[0].run or not pairs:
        raise InputError(f"Both sides have several arms. Name one of A's as the baseline, as in {first}.")
    return pairs


def _select(table: TurnTable, side: Selection) -> TurnTable:
    return table.where(lambda turn: turn.run == side.run and (side.arms is None or turn.arm in side.arms))


def compare_tables(a: TurnTable, b: TurnTable, names: tuple[str, str] = ("A", "B")) -> Comparison:
    """Compare two sides turn by turn if they pair, and otherwise as independent groups."""
    a_name, b_name = names
    pairing = change.pair_turns(a, b)
    if pairing:
        changes = {name: change.measure_paired(pairing, measure) for name, measure in MEASURES.items()}
    else:
        changes = {name: change.measure_unpaired(a, b, measure) for name, measure in MEASURES.items()}
    a_side = _summarise_side(a_name, a, pairing and pairing.a)
    b_side = _summarise_side(b_name, b, pairing and pairing.b)
    warnings = list(_warnings([a_side, b_side], changes.values()))
    if not pairing:
        warnings.append(ReportWarning.from_code("unpaired"))
    return Comparison(
        a=a_side,
        b=b_side,
        pairing=pairing.relation if pairing else None,
        paired_turns=pairing.questions if pairing else 0,
        transitions=_count_transitions(pairing) if pairing else {},
        agreement=pairing and _call_agreement(pairing),
        changes=changes,
        warnings=warnings,
    )


def _outcome_numbers(table: TurnTable) -> Column:
    return table.evaluate(lambda turn: list(Outcome).index(turn.outcome), int)


def _summarise_side(name: str, table: TurnTable, paired: PairedTurns | None) -> ComparisonSide:
    rows = paired.rows if paired else np.arange(len(table))
    outcomes = np.bincount(_outcome_numbers(table)[rows], minlength=len(Outcome)).tolist()
    rates = {name: episode_rates(table, measure, rows) for name, measure in MEASURES.items()}
    return ComparisonSide(
        name=name,
        turns=len(rows),
        episodes=len(EpisodeGroups(table["episode"][rows])),
        unpaired=len(table) - len(rows) if paired else len(table),
        outcomes={outcome.value: count for outcome, count in zip(Outcome, outcomes, strict=True)},
        rates={name: fmean(values) if values else None for name, values in rates.items()},
        setting=_describe_setting(table, rows),
        noise=_repeat_noise(paired) if paired else None,
    )


def _describe_setting(table: TurnTable, rows: Column) -> dict[str, str | None]:
    def join_distinct(values: Iterable[object]) -> str | None:
        return ", ".join(sorted({str(value) for value in values if value})) or None

    turns = [turn for turn, _ in table.count_kinds(rows)]
    stacks = {turn.stack for turn in turns}
    tokens = table["prompt_tokens"][rows]
    tokens = tokens[~np.isnan(tokens)]
    return {
        "model": join_distinct(turn.model for turn in turns),
        "stack": join_distinct(name_stacks(stacks)),
        "channel": join_distinct(turn.channel for turn in turns),
        **{fact: join_distinct(getattr(stack, fact) for stack in stacks) for fact in _STACK_FACTS},
        "median_prompt_tokens": f"{np.median(tokens.astype(float)):.0f}" if len(tokens) else None,
    }


def _repeat_noise(side: PairedTurns) -> RepeatNoise | None:
    repeated = side.filter(side.repeats[side.question] > 1)
    repeats = repeated.repeats
    if not len(repeats):
        return None

    def disagreement(labels: Column) -> float:
        """Return the chance that two repeats of a question differ. Equal answers to one question share a label."""
        _, firsts, equal = np.unique(labels, return_index=True, return_counts=True)
        agreeing_pairs = np.bincount(repeated.question[firsts], equal * (equal - 1))
        return fmean((1 - agreeing_pairs / (repeats * (repeats - 1))).tolist())

    outcomes = repeated.question * len(Outcome) + _outcome_numbers(repeated.table)[repeated.rows]
    answers = combine_labels(outcomes, repeated["calls"])
    return RepeatNoise(int(repeats.max()), disagreement(outcomes), outcome_or_calls=disagreement(answers))


def _count_transitions(pairing: Pairing) -> dict[tuple[Outcome, Outcome], int]:
    before = _outcome_numbers(pairing.a.table)[pairing.aligned_rows(pairing.a)]
    after = _outcome_numbers(pairing.b.table)[pairing.aligned_rows(pairing.b)]
    counts = zip(product(Outcome, Outcome), np.bincount(before * len(Outcome) + after).tolist(), strict=False)
    return commonest_first(Counter({transition: count for transition, count in counts if count}))


def _call_agreement(pairing: Pairing) -> CallAgreement | None:
    a, a_rows = pairing.a.table, pairing.aligned_rows(pairing.a)
    b, b_rows = pairing.b.table, pairing.aligned_rows(pairing.b)
    both = (a["calls"][a_rows] != 0) & (b["calls"][b_rows] != 0)
    if not both.any():
        return None
    same = {name: int((both & (a[name][a_rows] == b[name][b_rows])).sum()) for name in ("tools", "calls")}
    return CallAgreement(both_called=int(both.sum()), same_tools=same["tools"], same_calls=same["calls"])


def _warnings(sides: list[ComparisonSide], changes: Iterable[RateChange | None]) -> Iterator[ReportWarning]:
    for letter, side in zip("AB", sides, strict=True):
        if side.outcomes[Outcome.EMPTY]:
            empty = counted(side.outcomes[Outcome.EMPTY], "empty turn")
            yield ReportWarning.from_code("empty_turns", letter, f"{empty}, which the naive rate counts")
    fewest = min((each.episodes for each in changes if each), default=FEW_EPISODES)
    if fewest < FEW_EPISODES:
        detail = f"a change rests on {counted(fewest, 'episode')}"
        yield ReportWarning.from_code("few_episodes", detail=detail)
