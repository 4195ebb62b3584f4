"""Writes a report as Markdown for a paper: its tables, and a paragraph on its methods."""

from collections.abc import Iterator, Sequence

from turntap.analysis.report.build import Report
from turntap.analysis.report.group import ReportGroup, TurnSetting, name_stacks
from turntap.analysis.statistics import DRAWS, NOT_MEASURED, SEED, IntervalMethod, percent
from turntap.classify.verdict import Outcome
from turntap.render import markdown, metrics
from turntap.render.report_warnings import warnings_markdown
from turntap.text import counted
from turntap.version import __version__

_RATE_HEADINGS = ("naive>", "fidelity (95% interval)>", "pooled>", "call validity (95% interval)>", "pooled>")
_DEFINITIONS = (
    "Fidelity is the share of turns whose calls all parse and name an offered tool, among the turns that "
    "offered tools and that the model answered; an answer in prose counts against it. Call validity is the "
    "share of turns whose calls all satisfy their JSON Schema, among those of them that attempted a call. "
    "The naive rate is fidelity over every turn that offered tools, with serving failures as zeros."
)


def report_markdown(report: Report) -> str:
    groups = report.groups
    warnings = warnings_markdown(report.warnings, [group.name for group in groups])
    if not groups:
        return markdown.document([markdown.prose(metrics.explain_empty_report(report)), warnings])
    costs = ([group.name, *metrics.cost_cells(group)] for group in groups)
    blocks = [
        markdown.heading(2, "Rates"),
        markdown.table(("group", "episodes>", "turns>", *_RATE_HEADINGS), map(_rate_row, groups)),
        warnings,
        markdown.heading(2, "Outcomes"),
        _outcomes_table(groups),
        markdown.heading(2, "Cost"),
        markdown.table(("group", *metrics.COST_HEADINGS), costs),
        markdown.paragraph(metrics.COST_NOTE),
        markdown.heading(2, "Methods"),
        markdown.paragraph(*_describe_methods(report)),
    ]
    return markdown.document(blocks)


def _rate_row(group: ReportGroup) -> list[str]:
    naive = percent(group.naive.episode_mean, 1) if group.naive else NOT_MEASURED
    cells = [group.name, f"{group.episodes:,}", f"{group.turns:,}", naive]
    for rate in (group.fidelity, group.call_validity):
        mean = metrics.format_rate(rate, 1)
        if rate and rate.method is IntervalMethod.WILSON:
            mean += " †"
        if rate and rate.worst_case != rate.episode_mean:
            mean += f", worst case {percent(rate.worst_case, 1)}"
        cells += [mean, percent(rate.pooled, 1) if rate else "-"]
    return cells


def _outcomes_table(groups: Sequence[ReportGroup]) -> str:
    seen = [outcome for outcome in Outcome if any(group.outcomes[outcome] for group in groups)]
    rows = []
    for group in groups:
        counts = [f"{group.outcomes[outcome]:,}" for outcome in seen]
        causes, findings = metrics.format_counts(group.causes), metrics.format_counts(group.findings)
        rows.append([group.name, *counts, causes, findings])
    return markdown.table(("group", *(f"{outcome}>" for outcome in seen), "causes", "findings"), rows)


def _describe_methods(report: Report) -> Iterator[str]:
    groups = report.groups
    yield f"Tool calls were recorded and classified with turntap {__version__}."
    yield from _describe_servers(groups)
    yield _DEFINITIONS
    omitted = metrics.describe_omitted_turns(groups)
    yield f"Left out of both rates: {'; '.join(omitted)}." if omitted else "No turn was left out of fidelity."
    unjudged = sum(group.unjudged for group in groups)
    if unjudged:
        yield f"Also left out of call validity: {counted(unjudged, 'turn')} whose tools were unknown."
    if any(group.empty_in_worst_case for group in groups):
        yield "The worst case counts empty replies as failures."
    missing = sum(run.lost + run.unclassified + run.waiting for run in report.runs)
    if missing:
        yield f"The results omit {counted(missing, 'exchange')} that could not be recorded or classified."
    yield "Rates are means over episodes, with repeats averaged inside each; pooled rates are over turns."
    methods = {rate.method for group in groups for rate in (group.fidelity, group.call_validity) if rate}
    if IntervalMethod.BOOTSTRAP in methods:
        yield f"Intervals are 95% percentile bootstraps over episodes ({DRAWS:,} draws, seed {SEED})."
    if IntervalMethod.WILSON in methods:
        yield "Where every episode had the same rate (†), the interval is Wilson's at 95%, over episodes."


def _describe_servers(groups: Sequence[ReportGroup]) -> Iterator[str]:
    """Yield a sentence for each model and stack. An unknown version is skipped if the arm has a known one."""
    channels_by_server: dict[str, dict[str, None]] = {}
    for group in groups:
        versioned = {(s.run, s.arm, s.model, s.channel) for s in group.settings if s.stack.version}
        for each in group.settings:
            if each.stack.version or (each.run, each.arm, each.model, each.channel) not in versioned:
                channels_by_server.setdefault(_describe_server(each), {})[each.channel] = None
    for server, channels in channels_by_server.items():
        yield f"{server}, through the {'channels' if len(channels) > 1 else 'channel'} {', '.join(channels)}."


def _describe_server(setting: TurnSetting) -> str:
    stack = setting.stack
    facts = [
        None if stack.version else "version not reported",
        f"tool parser {stack.tool_parser or 'not reported'}",
        stack.quantisation and f"quantisation {stack.quantisation}",
        stack.template_hash and f"chat template {stack.template_hash}",
        f"context size {stack.context_size}" if stack.context_size else None,
    ]
    [stack_name] = name_stacks([stack])
    return f"The model {setting.model or '(unnamed)'} ran on {stack_name} ({', '.join(filter(None, facts))})"
