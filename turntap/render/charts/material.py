"""What there is to draw."""

from collections.abc import Sequence
from dataclasses import dataclass

from turntap.analysis.by import By
from turntap.analysis.report import Report, report_on
from turntap.analysis.scores import Scores, score_run
from turntap.analysis.sweep import Curves, sweep_on
from turntap.store.runs import Selection
from turntap.store.store import Store
from turntap.suites.roster import entries


@dataclass(frozen=True)
class Material:
    report: Report
    scores: Sequence[Scores] = ()
    sweeps: Sequence[Curves] = ()


def material_of(store: Store, selections: Sequence[Selection], by: Sequence[By]) -> Material:
    report = report_on(store, selections, by)
    runs = {run.name: run for run in report.runs}
    scores, sweeps = [], []
    for selection in dict.fromkeys(selections or map(Selection, runs)):
        run = runs[selection.run]
        if not entries(run.plan):
            continue
        if run.kind == "sweep":
            sweeps.append(sweep_on(store, selection))
        else:
            scores.append(score_run(store, selection))
    return Material(report, scores, sweeps)
