"""Figures in words, the same in the terminal and in Markdown."""

from collections.abc import Mapping, Sequence
from typing import Any

from turntap.analysis.group import LEFT_OUT, ReportGroup, Spread
from turntap.analysis.rates import NOT_MEASURED, Rate, percent
from turntap.analysis.report import Report
from turntap.cli.output import NO_TURNS
from turntap.text import counted, duration, one_line

RATE_LABELS = {"fidelity": "fidelity", "call_validity": "validity", "naive": "naive"}
COST_HEADINGS = ("attempts>", "latency>", "p95>", "first token>", "prompt>", "output>")
COST_NOTE = "Attempts per turn, then medians of time and tokens over answered turns."


def interval(rate: Rate, digits: int = 0) -> str:
    step = 10**-digits  # rounding never closes an interval at either end of the scale
    return f"{min(rate.ci_low * 100, 100 - step):.{digits}f}–{max(rate.ci_high * 100, step):.{digits}f}"


def with_interval(rate: Rate | None, digits: int = 0) -> str:
    return f"{percent(rate.episode_mean, digits)} ({interval(rate, digits)})" if rate else NOT_MEASURED


def points(change: float) -> str:
    return f"{change:+.1f}" if abs(change) >= 0.05 else "0.0"


def listed(counts: Mapping[Any, int]) -> str:
    return ", ".join(f"{count:,} {one_line(name)}" for name, count in counts.items())


def costs(group: ReportGroup) -> list[str]:
    """The cells under COST_HEADINGS."""
    latency = group.latency
    return [
        f"{group.attempts_per_turn:.2f}",
        duration(latency.median) if latency else "-",
        duration(latency.p95) if latency else "-",
        duration(group.first_token.median) if group.first_token else "-",
        _tokens(group.prompt_tokens),
        _tokens(group.output_tokens),
    ]


def left_out(groups: Sequence[ReportGroup]) -> list[str]:
    totals = {words: sum(group.left_out[reason] for group in groups) for reason, words in LEFT_OUT.items()}
    return [f"{counted(number, 'turn')} {words}" for words, number in totals.items() if number]


def nothing_to_report(report: Report) -> str:
    if any(run.waiting for run in report.runs):
        return "No turns are classified yet."
    if len(report.runs) != 1:
        return NO_TURNS
    [run] = report.runs
    held = f", only {counted(run.exchanges, 'other exchange')}" if run.exchanges else ""
    return f"Run {one_line(run.name)} has no turns{held}."


def _tokens(spread: Spread | None) -> str:
    return f"{spread.median:,.0f}" if spread else "-"
