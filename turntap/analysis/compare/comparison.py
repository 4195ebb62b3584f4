"""Compares two runs, arm by arm: their rates, scores, outcomes, calls and settings."""

from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np

from turntap.analysis.compare import change
from turntap.analysis.compare.agreement import CallAgreement, call_agreement, count_transitions
from turntap.analysis.compare.arms import list_arms, pair_arms
from turntap.analysis.compare.change import Pairing, RateChange
from turntap.analysis.compare.item_change import ItemSide, find_shared_items, pair_first_turns
from turntap.analysis.compare.items import ITEM_KINDS, ITEM_RATES, SUITE_KINDS, ArmItems, read_items
from turntap.analysis.compare.rates import (
    COMPARED_RATES,
    ComparedRate,
    compare_as_groups,
    compare_by_item,
    compare_by_turn,
)
from turntap.analysis.compare.sampling import NOT_SET, SideSampling, read_side_sampling
from turntap.analysis.compare.side import ComparisonSide, summarise_side
from turntap.analysis.compare.warnings import warn_of_items, warn_of_sides
from turntap.analysis.report.plays import missing_play_warnings
from turntap.analysis.warnings import ReportWarning, run_warnings, sort_by_severity
from turntap.classify.turn_table import Column, TurnTable
from turntap.classify.verdict import Outcome
from turntap.errors import InputError
from turntap.store.runs import Selection
from turntap.store.store import Store
from turntap.suites.provider import Provider

COMPARED_COLUMNS = ("id", "source", "repeat", "tools", "calls", "prompt_tokens")


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """All that differs between two arms."""

    a: ComparisonSide
    b: ComparisonSide
    pairing: str | None  # same_source, b_replays_a, a_replays_b, same_case or same_task
    paired_turns: int  # by case, the first turn of each; by task, none
    paired_cases: int
    paired_tasks: int
    unit: str  # what the rates are means over: episode, case or task
    transitions: dict[tuple[Outcome, Outcome], int]  # from A's outcome to B's; each repeat counts
    agreement: CallAgreement | None
    has_later_turns: bool  # a paired case has more turns than its first, which is all that those two cover
    changes: dict[str, RateChange | None]  # for each of COMPARED_RATES
    warnings: list[ReportWarning]

    @property
    def differences(self) -> dict[str, tuple[str | None, str | None]]:
        """The settings that differ, each with A's value and B's."""
        values = {name: (value, self.b.setting[name]) for name, value in self.a.setting.items()}
        if self.a.sampling and self.b.sampling:
            for name, value in self.a.sampling.items():
                values[name] = value or NOT_SET, self.b.sampling[name] or NOT_SET
        return {name: (a, b) for name, (a, b) in values.items() if a != b}

    def record(self) -> dict[str, Any]:
        return {
            "a": asdict(self.a),
            "b": asdict(self.b),
            "pairing": self.pairing,
            "paired_turns": self.paired_turns,
            "paired_cases": self.paired_cases,
            "paired_tasks": self.paired_tasks,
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


def compare_runs(store: Store, a: Selection, b: Selection, provider: Provider | None = None) -> RunComparison:
    """Compare the selected arms of two runs, or of one. Raise InputError if it is not clear how to pair them.

    With a `provider`, the calls of a suite's cases are also run, for the executable score.
    """
    with store.snapshot():
        runs = {run.name: run for run in store.selected_runs([a, b])}
        if provider and not any(run.kind in SUITE_KINDS for run in runs.values()):
            raise InputError(
                "--provider runs the calls of a suite, and neither side is a run of `bench`. Leave it out."
            )
        a_arms, b_arms = list_arms(store, a), list_arms(store, b)
        # A replay's arms are never pooled, for they would pass for repeats. A recording's can be.
        if len(a_arms) > 1 and runs[a.run].kind == "recording" and runs[b.run].kind != "recording":
            a_arms = [a]
        pairs = pair_arms(a_arms, b_arms)
        compared = {arm for pair in pairs for arm in pair}
        # The repeats of a case or a task are one episode, also where the sides do not pair.
        has_items = any(run.kind in ITEM_KINDS for run in runs.values())
        with store.table(list(compared), COMPARED_COLUMNS, join_replays=has_items) as table:
            items: dict[Selection, ArmItems] = {}
            for run in runs.values():
                arms = (arm for each in compared if each.run == run.name for arm in each.arms or ())
                items |= read_items(store, table, run, arms, provider)
            tables = {arm: _select(table, arm) for arm in compared}
            comparisons = [
                compare_tables(tables[x], tables[y], (str(x), str(y)), (items.get(x), items.get(y)), store)
                for x, y in pairs
            ]
    warnings = [warning for run in runs.values() for warning in run_warnings(run)]
    warnings += missing_play_warnings(list(runs.values()), list(compared), table.plays)
    unmatched = [arm for arm in a_arms + b_arms if arm not in compared]
    warnings += [ReportWarning.from_code("unmatched", detail=str(arm)) for arm in unmatched]
    return RunComparison(comparisons, sort_by_severity(warnings))


def _select(table: TurnTable, side: Selection) -> TurnTable:
    return table.where(lambda turn: side.includes(turn.run, turn.arm))


class _PairedRates(NamedTuple):
    """How two sides pair, and the rates that follow from that."""

    relation: str | None
    rates: dict[str, ComparedRate]
    turns: Pairing | None = None  # those that answer the same requests
    rows: tuple[Column, Column] | tuple[None, None] = (None, None)  # all that are compared; None if unpaired


def compare_tables(
    a: TurnTable,
    b: TurnTable,
    names: tuple[str, str] = ("A", "B"),
    items: tuple[ArmItems | None, ArmItems | None] = (None, None),
    store: Store | None = None,
) -> Comparison:
    """Compare two sides turn by turn, or else by their cases or tasks, or else as independent groups.

    The store supplies the requests. Without one, sampling settings are not compared.
    """
    a_items, b_items = items
    shared = find_shared_items(a_items, b_items)
    if a_items and b_items and shared:
        paired = _pair_by_item(ItemSide.select(a, a_items, shared), ItemSide.select(b, b_items, shared))
    else:
        paired = _pair_by_turn(a, b, a_items, b_items)
    rates, turns = {name: paired.rates[name] for name in COMPARED_RATES}, paired.turns
    a_sampling, b_sampling = _read_sampling(store, a, b, paired) if store else (None, None)
    a_rates, b_rates = {n: rate.a for n, rate in rates.items()}, {n: rate.b for n, rate in rates.items()}
    (a_name, b_name), (a_rows, b_rows) = names, paired.rows
    a_side = summarise_side(a_name, a, a_rows, rates=a_rates, repeated=turns and turns.a, sampling=a_sampling)
    b_side = summarise_side(b_name, b, b_rows, rates=b_rates, repeated=turns and turns.b, sampling=b_sampling)
    changes = {name: rate.change for name, rate in rates.items()}
    unit = a_items.noun if a_items and b_items and a_items.noun == b_items.noun else "episode"
    warnings = [
        *warn_of_items(a_items, b_items, shared),
        *warn_of_sides(a_side, b_side, changes, unit),
    ]
    if paired.relation is None:
        warnings.append(ReportWarning.from_code("unpaired"))
    return Comparison(
        a=a_side,
        b=b_side,
        pairing=paired.relation,
        paired_turns=turns.questions if turns else 0,
        paired_cases=len(shared) if unit == "case" else 0,
        paired_tasks=len(shared) if unit == "task" else 0,
        unit=unit,
        transitions=count_transitions(turns) if turns else {},
        agreement=turns and call_agreement(turns),
        has_later_turns=bool(turns and len(turns.a.rows) + len(turns.b.rows) < a_side.turns + b_side.turns),
        changes=changes,
        warnings=warnings,
    )


def _pair_by_item(a: ItemSide, b: ItemSide) -> _PairedRates:
    # A harness may send anything, so the turns of a study are not known to answer the same requests.
    turns = pair_first_turns(a, b) if a.items.noun == "case" else None
    return _PairedRates(f"same_{a.items.noun}", compare_by_item(a, b), turns, (a.rows, b.rows))


def _pair_by_turn(
    a: TurnTable, b: TurnTable, a_items: ArmItems | None, b_items: ArmItems | None
) -> _PairedRates:
    turns = change.pair_turns(a, b)
    a_side = ItemSide.select(a, a_items, a_items.names) if a_items else a
    b_side = ItemSide.select(b, b_items, b_items.names) if b_items else b
    if turns is None:
        return _PairedRates(None, compare_as_groups(a_side, b_side, COMPARED_RATES))
    rates = compare_as_groups(a_side, b_side, ITEM_RATES) | compare_by_turn(a, b, turns)
    return _PairedRates(turns.relation, rates, turns, (turns.a.rows, turns.b.rows))


def _read_sampling(
    store: Store, a: TurnTable, b: TurnTable, paired: _PairedRates
) -> tuple[SideSampling, SideSampling]:
    a_rows, b_rows = paired.rows
    if a_rows is None or b_rows is None:
        a_rows, b_rows = np.arange(len(a)), np.arange(len(b))
    elif paired.turns and paired.relation != "same_case":
        a_rows, b_rows = paired.turns.aligned_rows(paired.turns.a), paired.turns.aligned_rows(paired.turns.b)
    return read_side_sampling(store, a, a_rows, b, b_rows)
