"""Comparing runs: which arm is set against which."""

from dataclasses import dataclass
from typing import Any

from turntap.analysis import cautions
from turntap.analysis.cautions import Caution
from turntap.analysis.compare import COLUMNS, Comparison, compare
from turntap.classify.turn_table import TurnTable
from turntap.errors import InputError
from turntap.store.runs import Run, Selection
from turntap.store.store import Store
from turntap.text import one_line


@dataclass(frozen=True)
class Comparisons:
    comparisons: list[Comparison]
    warnings: list[Caution]  # about the runs; each comparison has its own as well

    def record(self) -> dict[str, Any]:
        return {
            "comparisons": [comparison.record() for comparison in self.comparisons],
            "warnings": [warning.record() for warning in self.warnings],
        }


def compare_runs(store: Store, a: Selection, b: Selection) -> Comparisons:
    with store.snapshot():
        return _compare_runs(store, a, b)


def _compare_runs(store: Store, a: Selection, b: Selection) -> Comparisons:
    runs = {run.name: run for run in store.runs_in([a, b])}
    warnings = [caution for run in runs.values() for caution in cautions.about_run(run)]
    left, right = _arms(store, a), _arms(store, b)
    matchups = _matchups(a, left, right, runs[a.run], runs[b.run])
    if not matchups:
        raise InputError(
            f"Both sides are {one_line(str(left[0]))}. Name another run or arm to compare it with."
        )
    compared = {side for matchup in matchups for side in matchup}
    unmatched = [arm for arm in (right if a in compared else left + right) if arm not in compared]
    warnings += [Caution("unmatched", detail=str(arm)) for arm in unmatched]
    with store.table(list(compared), COLUMNS) as table:
        comparisons = [
            compare(_part(table, first), _part(table, second), (str(first), str(second)))
            for first, second in matchups
        ]
    return Comparisons(comparisons, cautions.gravest_first(warnings))


def _part(table: TurnTable, side: Selection) -> TurnTable:
    return table.where(lambda turn: turn.run == side.run and (side.arms is None or turn.arm in side.arms))


def _arms(store: Store, selection: Selection) -> list[Selection]:
    arms = selection.arms or store.arms(selection.run)
    if not arms:
        raise InputError(
            f"Run {one_line(selection.run)} has no turns to compare. `turntap runs` lists the others."
        )
    return [Selection(selection.run, (arm,)) for arm in arms]


def _matchups(
    a: Selection, left: list[Selection], right: list[Selection], run_a: Run, run_b: Run
) -> list[tuple[Selection, Selection]]:
    """A replay's arms are never pooled, for they would pass for repeats. A recording's can be."""
    if len(left) > 1 and run_a.kind == "recording" and run_b.kind != "recording":
        return [(a, second) for second in right]
    if len(left) == 1 or len(right) == 1:
        return [(first, second) for first in left for second in right if first != second]
    alike = [(first, second) for first in left for second in right if first.arms == second.arms]
    if run_a == run_b or not alike:
        raise InputError(
            f"Both sides have several arms. Name one of A's as the baseline, as in {one_line(str(left[0]))}."
        )
    return alike
