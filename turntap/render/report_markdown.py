"""A report as Markdown for a paper."""

from collections.abc import Iterator

from turntap.analysis.group import ReportGroup, name_stacks
from turntap.analysis.intervals import DRAWS, SEED, Method
from turntap.analysis.rates import NOT_MEASURED, percent
from turntap.analysis.report import Report
from turntap.analysis.tally import Setting
from turntap.classify.verdict import Outcome
from turntap.render import figures, markdown
from turntap.text import counted
from turntap.version import __version__

_STACK_FACTS = {
    "quantisation": "quantisation",
    "template_hash": "chat template",
    "context_size": "context size",
}
_DEFINITIONS = (
    "Fidelity is the share of turns whose calls all parse and name an offered tool, among the turns that "
    "offered tools and that the model answered; an answer in prose counts against it. Call validity is the "
    "share of turns whose calls all satisfy their JSON Schema, among those of them that attempted a call. "
    "The naive rate is fidelity over every turn that offered tools, with serving failures as zeros."
)


def report_markdown(report: Report) -> str:
    groups = report.groups
    warnings = markdown.warnings(report.warnings, [group.name for group in groups])
    if not groups:
        return markdown.document([markdown.prose(figures.nothing_to_report(report)), warnings])
    seen = [outcome for outcome in Outcome if any(group.outcomes[outcome] for group in groups)]
    outcomes = (
        [
            group.name,
            *(f"{group.outcomes[outcome]:,}" for outcome in seen),
            figures.listed(group.causes),
            figures.listed(group.findings),
        ]
        for group in groups
    )
    rate_headings = ("fidelity (95% interval)>", "pooled>", "call validity (95% interval)>", "pooled>")
    return markdown.document(
        [
            markdown.heading(2, "Rates"),
            markdown.table(("group", "episodes>", "turns>", "naive>", *rate_headings), map(_rates, groups)),
            warnings,
            markdown.heading(2, "Outcomes"),
            markdown.table(("group", *(f"{outcome}>" for outcome in seen), "causes", "findings"), outcomes),
            markdown.heading(2, "Cost"),
            markdown.table(("group", *figures.COST_HEADINGS), ([g.name, *figures.costs(g)] for g in groups)),
            markdown.paragraph(figures.COST_NOTE),
            markdown.heading(2, "Methods"),
            markdown.paragraph(*_methods(report)),
        ]
    )


def _rates(group: ReportGroup) -> list[str]:
    naive = percent(group.naive.episode_mean, 1) if group.naive else NOT_MEASURED
    cells = [group.name, f"{group.episodes:,}", f"{group.turns:,}", naive]
    for rate in (group.fidelity, group.call_validity):
        mean = figures.with_interval(rate, 1)
        if rate and rate.method is Method.WILSON:
            mean += " †"
        if rate and rate.worst_case != rate.episode_mean:
            mean += f", worst case {percent(rate.worst_case, 1)}"
        cells += [mean, percent(rate.pooled, 1) if rate else "-"]
    return cells


def _methods(report: Report) -> Iterator[str]:
    groups = report.groups
    yield f"Tool calls were recorded and classified with turntap {__version__}."
    served: dict[str, dict[str, None]] = {}
    for group in groups:
        known = [setting for setting in group.settings if setting.stack.version]
        for setting in group.settings:
            if setting in known or not any(each[:4] == setting[:4] for each in known):
                served.setdefault(_serving(setting), {})[setting.channel] = None
    for serving, channels in served.items():
        yield f"{serving}, through the channel{'s' * (len(channels) > 1)} {', '.join(channels)}."
    yield _DEFINITIONS
    omitted = figures.left_out(groups)
    yield f"Left out of both rates: {'; '.join(omitted)}." if omitted else "No turn was left out of fidelity."
    if unjudged := sum(group.unjudged for group in groups):
        yield f"Also left out of call validity: {counted(unjudged, 'turn')} whose tools were unknown."
    if any(group.empty_in_worst_case for group in groups):
        yield "The worst case counts empty replies as failures."
    if missing := sum(run.lost + run.unclassified + run.waiting for run in report.runs):
        yield f"The figures lack {counted(missing, 'exchange')} that could not be recorded or classified."
    yield "Rates are means over episodes, with repeats averaged inside each; pooled rates are over turns."
    methods = {rate.method for group in groups for rate in (group.fidelity, group.call_validity) if rate}
    if Method.BOOTSTRAP in methods:
        yield f"Intervals are 95% percentile bootstraps over episodes ({DRAWS:,} draws, seed {SEED})."
    if Method.WILSON in methods:
        yield "Where every episode had the same rate (†), the interval is Wilson's at 95%, over episodes."


def _serving(setting: Setting) -> str:
    stack = setting.stack
    facts = [] if stack.version else ["version not reported"]
    facts.append(f"tool parser {stack.tool_parser or 'not reported'}")
    facts += [f"{words} {value}" for name, words in _STACK_FACTS.items() if (value := getattr(stack, name))]
    return f"The model {setting.model or '(unnamed)'} ran on {name_stacks([stack])[0]} ({', '.join(facts)})"
