"""Comparing two runs: choosing which arm of A to compare with which arm of B."""

from dataclasses import dataclass
from typing import Any

from turntap.analysis.compare.comparison import COMPARED_COLUMNS, Comparison, compare_tables
from turntap.analysis.warnings import ReportWarning, run_warnings, sort_by_severity
from turntap.classify.turn_table import TurnTable
from turntap.errors import InputError
from turntap.store.runs import Selection
from turntap.store.store import Store
from turntap.text import one_line


@dataclass(frozen=True)
class RunComparison:
    """What `turntap compare` shows: a comparison for each pair of arms."""

    comparisons: list[Comparison]
    warnings: list[ReportWarning]  # about the runs; each comparison has its own as well

    def record(self) -> dict[str, Any]:
        return {
            "comparisons": [comparison.record() for comparison in self.comparisons],
            "warnings": [warning.record() for warning in self.warnings],
        }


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
            comparisons = [_compare_arms(table, a_arm, b_arm) for a_arm, b_arm in pairs]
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


def _compare_arms(table: TurnTable, a: Selection, b: Selection) -> Comparison:
    def select(side: Selection) -> TurnTable:
        return table.where(lambda turn: turn.run == side.run and (side.arms is None or turn.arm in side.arms))

    return compare_tables(select(a), select(b), (str(a), str(b)))
