"""Compares each arm of a replay with the turns that it replays, and finds the turns that it fixed or broke."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

from turntap.analysis.compare.change import pair_turns
from turntap.analysis.compare.comparison import COMPARED_COLUMNS, Comparison, compare_tables
from turntap.analysis.compare.rates import TURN_RATES, get_measure
from turntap.analysis.health import is_healthy
from turntap.analysis.statistics import MEASURES, Measure
from turntap.analysis.warnings import ReportWarning, run_warnings, sort_by_severity
from turntap.classify.classified_turn import ClassifiedTurn
from turntap.classify.turn_table import Column, TurnTable
from turntap.store.runs import Selection
from turntap.store.store import Store


class TurnChange(StrEnum):
    """How a replayed turn differs from its source, by one rate. Both must count toward that rate."""

    FIXED = "fixed"
    BROKEN = "broken"


@dataclass(frozen=True)
class SourceComparison:
    arms: dict[str, Comparison]  # A is the source
    seqs: dict[tuple[str, TurnChange], list[int]]  # by rate and change. Each repeat is a turn here.
    warnings: list[ReportWarning]
    joins_episodes: bool  # whether the source's arms and repeats of one task or case count as one


def turn_change(source: ClassifiedTurn, replay: ClassifiedTurn, rate: str) -> TurnChange | None:
    before, after = (
        is_healthy(each) if rate == "healthy" else MEASURES[rate](each.kind()) for each in (source, replay)
    )
    if before is None or after is None or before == after:
        return None
    return TurnChange.FIXED if after else TurnChange.BROKEN


def compare_with_source(store: Store, replay: str, source: str) -> SourceComparison:
    both = [Selection(source), Selection(replay)]
    seqs: defaultdict[tuple[str, TurnChange], list[int]] = defaultdict(list)
    comparisons = {}
    with store.snapshot():
        runs = store.selected_runs(both)
        # Only a recording's arms hold different episodes. In any other run they would pass for more evidence.
        is_recording = any(run.name == source and run.kind == "recording" for run in runs)
        with store.table(both, COMPARED_COLUMNS, join_replays=not is_recording) as table:
            before = _select(table, Selection(source))
            for arm in dict.fromkeys(kind.arm for kind in table.kinds if kind.run == replay):
                after = _select(table, Selection(replay, (arm,)))
                comparisons[arm] = compare_tables(before, after, (source, f"{replay}:{arm}"), store=store)
                for key, rows in _find_changed_rows(before, after):
                    seqs[key] += after["seq"][rows].tolist()
    warnings = sort_by_severity(warning for run in runs for warning in run_warnings(run))
    return SourceComparison(comparisons, dict(seqs), warnings, not is_recording)


def _select(table: TurnTable, side: Selection) -> TurnTable:
    return table.where(lambda kind: side.includes(kind.run, kind.arm))


def _find_changed_rows(
    before: TurnTable, after: TurnTable
) -> Iterator[tuple[tuple[str, TurnChange], Column]]:
    pairing = pair_turns(before, after)
    if pairing is None or pairing.relation != "b_replays_a":
        return
    rows, source_rows = pairing.b.rows, pairing.a.rows[pairing.b.question]
    for rate in TURN_RATES:
        measure = get_measure(rate, before, after)
        step = _as_numbers(after, measure)[rows] - _as_numbers(before, measure)[source_rows]
        yield (rate, TurnChange.FIXED), rows[step > 0]
        yield (rate, TurnChange.BROKEN), rows[step < 0]


def _as_numbers(table: TurnTable, measure: Measure) -> Column:
    """Return 1 or 0 for each row, or NaN for one that does not count."""
    return table.evaluate(measure, float)
