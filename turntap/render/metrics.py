"""Formats rates, counts and costs, in the same way for the terminal and for Markdown."""

from collections.abc import Sequence

from turntap.analysis.report.build import Report
from turntap.analysis.report.group import LEFT_OUT_REASONS, ReportGroup
from turntap.render.listings import NO_TURNS
from turntap.store.runs import STUDY_KIND
from turntap.text import counted, duration, one_line

RATE_LABELS = {"fidelity": "fidelity", "call_validity": "validity", "naive": "naive"}
COST_HEADINGS = ("attempts>", "latency>", "p95>", "first token>", "prompt>", "output>")
COST_NOTE = "Attempts are per turn. Times and tokens are medians over answered turns."


def cost_cells(group: ReportGroup) -> list[str]:
    """Return the cells that go under COST_HEADINGS."""
    return [
        f"{group.attempts_per_turn:.2f}" if group.turns else "-",
        duration(group.latency.median) if group.latency else "-",
        duration(group.latency.p95) if group.latency else "-",
        duration(group.first_token.median) if group.first_token else "-",
        f"{group.prompt_tokens.median:,.0f}" if group.prompt_tokens else "-",
        f"{group.output_tokens.median:,.0f}" if group.output_tokens else "-",
    ]


def describe_omitted_turns(groups: Sequence[ReportGroup]) -> list[str]:
    """Return a phrase for each reason why turns were left out of the rates."""
    totals = {reason: sum(group.left_out[reason] for group in groups) for reason in LEFT_OUT_REASONS}
    return [f"{counted(count, 'turn')} {LEFT_OUT_REASONS[why]}" for why, count in totals.items() if count]


def explain_empty_report(report: Report) -> str:
    if any(run.waiting for run in report.runs):
        return "No turns are classified yet."
    if report.subset:
        return report.subset.describe()
    if len(report.runs) != 1:
        return NO_TURNS
    [run] = report.runs
    if run.kind == STUDY_KIND:
        return f"Study {one_line(run.name)} has no finished play yet. Run its command again to resume it."
    others = f", only {counted(run.exchanges, 'other exchange')}" if run.exchanges else ""
    return f"Run {one_line(run.name)} has no turns{others}."
