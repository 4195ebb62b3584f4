"""Writes a report's rates as LaTeX: a study's tables of model by channel, and a row for each other group."""

from turntap.analysis.interval_choice import name_intervals
from turntap.analysis.report.build import Report
from turntap.analysis.statistics import format_rate
from turntap.analysis.study_table import StudyTables, arrange_report
from turntap.render import latex, metrics
from turntap.render.study_table import study_latex

_RATES = {
    "task_success": "task success",
    "healthy": "healthy",
    "fidelity": "fidelity",
    "call_validity": "validity",
}


def report_latex(report: Report) -> str:
    blocks = [study_latex(StudyTables(arrange_report(report), report.warnings))]
    others = [group for group in report.groups if report.by or not group.plays]
    if others:
        has_plays = any(group.plays for group in others)
        names = [name for name in _RATES if has_plays or name != "task_success"]
        rows = [
            [
                group.name,
                f"{group.episodes:,}",
                *(format_rate(getattr(group, name)) for name in names),
            ]
            for group in others
        ]
        unit = "episodes, or over a study's tasks" if has_plays else "episodes"
        caption = f"Rates are means over {unit}, with repeats averaged inside each, and {name_intervals()}."
        blocks.append(
            latex.table(caption, ["group", "episodes>", *(f"{_RATES[name]}>" for name in names)], [rows])
        )
    if not report.groups:
        blocks.append(latex.comment(metrics.explain_empty_report(report)))
    return "\n\n".join(blocks)
