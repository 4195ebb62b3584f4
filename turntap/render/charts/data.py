"""What charts are drawn from, and the images that result."""

from collections.abc import Sequence
from typing import NamedTuple

from turntap.analysis.report.build import Report
from turntap.analysis.scoring import RunScores, score_run
from turntap.analysis.sweep_curves import SweepResult, read_sweep
from turntap.store.runs import Selection
from turntap.store.store import Store
from turntap.suites.case import read_planned_cases


class ChartData(NamedTuple):
    """The report on some runs, with the scores and the sweeps of those that have any."""

    report: Report
    scores: Sequence[RunScores] = ()
    sweeps: Sequence[SweepResult] = ()


class ChartImage(NamedTuple):
    name: str  # usable as a file's name: `rates`, then `rates-2`
    kind: str  # outcomes, rates, scores or sweep
    part: int  # its index in ChartData's scores or sweeps
    content: bytes


class DrawnCharts(NamedTuple):
    images: list[ChartImage]
    notes: list[str]  # on what could not be drawn


def load_chart_data(store: Store, selections: Sequence[Selection], report: Report) -> ChartData:
    runs = {run.name: run for run in report.runs}
    scores, sweeps = [], []
    for selection in dict.fromkeys(selections or map(Selection, runs)):
        run = runs[selection.run]
        if selection.subset or not read_planned_cases(run.plan):  # a score is over all the cases
            continue
        if run.kind == "sweep":
            sweeps.append(read_sweep(store, selection))
        else:
            scores.append(score_run(store, selection))
    return ChartData(report, scores, sweeps)
