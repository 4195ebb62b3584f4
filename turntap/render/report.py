"""Shows a report: in the terminal, in full or as a summary, and as Markdown for a paper."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from rich.console import Console
from rich.text import Text

from turntap.analysis import GroupBy
from turntap.analysis.bootstrap import DRAWS, SEED
from turntap.analysis.report.build import Report
from turntap.analysis.report.group import Distribution, ReportGroup, TurnSetting, name_stacks
from turntap.analysis.statistics import (
    NOT_MEASURED,
    IntervalMethod,
    Rate,
    format_interval,
    format_rate,
    percent,
)
from turntap.analysis.study_table import StudyTables, arrange_report
from turntap.classify.describe import OUTCOME_COLOURS
from turntap.classify.verdict import Outcome
from turntap.render import markdown, metrics
from turntap.render.study_table import print_study_tables, study_markdown
from turntap.render.terminal import GridRow, print_grid, print_prose, style_counts
from turntap.render.warnings import print_report_warnings, warnings_markdown
from turntap.text import counted, duration, format_counts, one_line
from turntap.version import __version__

_BAR_WIDTH = 30
_NOT_IN_SUMMARY = ("few_episodes", "pooled_differs")
_NOT_MEASURED = Text(NOT_MEASURED, "dim")
_LEGEND = """
healthy   turns in which nothing went wrong, whoever's fault
fidelity  turns whose calls parse and name an offered tool, of those answered
validity  turns whose calls fit their schemas, of those that attempt a call
naive     fidelity, with serving failures counted against the model"""
_PAPER_RATES = (
    *("healthy (95% interval)>", "naive>", "fidelity (95% interval)>", "pooled>"),
    *("call validity (95% interval)>", "pooled>"),
)
_DEFINITIONS = (
    "Healthy is the share of turns in which no fault of the server, the harness or the model was found, among "
    "all turns whose end was recorded; a side call, such as for a title, counts within its parent episode. "
    "Fidelity is the share of turns whose calls all parse and name an offered tool, among the turns that "
    "offered tools and that the model answered; an answer in prose counts against it. Call validity is the "
    "share of turns whose calls all satisfy their JSON Schema, among those of them that attempted a call. "
    "The naive rate is fidelity over every turn that offered tools, with serving failures as zeros."
)
_ABOUT_STUDIES = (
    "A play is one run of the harness on one task, and task success is the share of plays that exited with "
    "status 0. In a study each play gives one rate, and a task's plays are averaged. Means and intervals are then "
    "over tasks, which take the place of episodes; pooled rates are over turns."
)


def print_report(console: Console, report: Report) -> None:
    if not report.groups:
        print_prose(console, metrics.explain_empty_report(report))
    else:
        if any(group.plays for group in report.groups):
            _print_task_success(console, report)
        if len(report.groups) == 1:
            _print_one_group(console, report.groups[0])
        else:
            _print_several_groups(console, report)
        console.print(_LEGEND, style="dim")
    print_report_warnings(console, report.warnings, [group.name for group in report.groups])


def print_report_summary(console: Console, report: Report) -> None:
    """Print a row for each group, and only the warnings that change how the rows should be read."""

    def rate_cells(group: ReportGroup) -> list[str | Text]:
        others = (group.naive, group.fidelity, group.call_validity)
        return [_interval_cell(group.healthy), *map(_mean_cell, others)]

    if report.groups:
        rows = _group_rows(report, rate_cells, lambda group: style_counts(group.outcomes))
        print_grid(console, ("", "healthy", "naive>", "fidelity>", "validity>"), rows, "outcomes")
    else:
        print_prose(console, metrics.explain_empty_report(report))
    warnings = [warning for warning in report.warnings if warning.code not in _NOT_IN_SUMMARY]
    print_report_warnings(console, warnings, [group.name for group in report.groups])


def _print_task_success(console: Console, report: Report) -> None:
    """Print the studies' tables, or a row for each group where the report is regrouped."""

    def cells(group: ReportGroup) -> list[str | Text]:
        return [_interval_cell(group.task_success), f"{len(group.plays):,}"]

    if report.by:
        played = replace(report, groups=[group for group in report.groups if group.plays])
        rows = _group_rows(played, cells, lambda group: list(map(Text, _describe_endings(group))))
        print_grid(console, ("Tasks", "task success", "plays>"), rows, "ended")
    else:
        print_study_tables(console, StudyTables(arrange_report(report)))
    console.print()


def _describe_endings(group: ReportGroup) -> list[str]:
    return [f"{count:,} {ending}" for ending, count in (group.endings or {}).items() if count]


def _name_units(groups: Sequence[ReportGroup]) -> str:
    """Return what the groups' rates are means over."""
    return " or ".join(sorted({"tasks" if group.plays else "episodes" for group in groups}))


def _print_several_groups(console: Console, report: Report) -> None:
    def rate_cells(group: ReportGroup) -> list[str | Text]:
        pooled = percent(group.fidelity.pooled) if group.fidelity else "-"
        healthy, fidelity, validity = map(
            _interval_cell, (group.healthy, group.fidelity, group.call_validity)
        )
        return [healthy, _mean_cell(group.naive), fidelity, pooled, validity]

    headings = ("Rates", "healthy", "naive>", "fidelity", "pooled>", "validity")
    print_grid(console, headings, _group_rows(report, rate_cells))
    units = _name_units(report.groups)
    console.print(f"Means over {units}, with 95% intervals. Pooled is fidelity over turns.", style="dim")
    console.print()
    print_grid(console, ("Outcomes", "episodes>", "turns>"), list(_outcome_rows(report)))
    console.print()
    print_grid(console, ("Cost", *metrics.COST_HEADINGS), _group_rows(report, metrics.cost_cells))
    console.print(metrics.COST_NOTE, style="dim")


def _outcome_rows(report: Report) -> Iterator[GridRow]:
    def sizes(group: ReportGroup) -> list[str]:
        return [f"{group.episodes:,}", f"{group.turns:,}"]

    rows = _group_rows(report, sizes, lambda group: style_counts(group.outcomes))
    for row, group in zip(rows, report.groups, strict=True):
        yield row
        for title, counts in (("causes: ", group.causes), ("findings: ", group.findings)):
            items = style_counts(counts)
            if items:
                items[0] = Text.assemble((title, "dim"), items[0])
                yield GridRow("", ("", ""), items, row.section)


def _group_rows(
    report: Report,
    cells: Callable[[ReportGroup], Sequence[str | Text]] = lambda _: (),
    items: Callable[[ReportGroup], Sequence[Text]] = lambda _: (),
) -> list[GridRow]:
    """Return a row for each group. Arms that differ only in their last part share a title, to save width."""
    several_runs = len({group.run for group in report.groups}) > 1
    rows = []
    for group in report.groups:
        run = f"{group.run}:" if several_runs else ""
        if GroupBy.EPISODE in report.by:
            section, label = f"{run}{group.arm}", group.name.removesuffix(f" {group.arm}")
        elif report.by:
            section, label = "", group.name
        else:
            prefix, _, label = str(group.arm).rpartition("/")
            section = " · ".join(filter(None, [run + prefix, *group.stacks]))
        rows.append(GridRow(label, cells(group), items(group), section))
    return rows


def _interval_cell(rate: Rate | None) -> Text:
    if rate is None:
        return _NOT_MEASURED
    mean, interval = percent(rate.episode_mean), format_interval(rate)
    return Text.assemble((f"{mean:>4}", "bold"), (f" ({interval})", "dim"))


def _mean_cell(rate: Rate | None) -> str | Text:
    return percent(rate.episode_mean) if rate else _NOT_MEASURED


def _print_one_group(console: Console, group: ReportGroup) -> None:
    console.print(Text(one_line(group.name, 400), "blue"))
    about = [*group.stacks, counted(group.episodes, "episode"), counted(group.turns, "turn")]
    console.print(one_line(" · ".join([f"run {group.run}", *about] if group.run else about), 400))
    console.print()
    outcomes = []
    for outcome, count in group.outcomes.items():
        if count:
            bar = Text("━" * max(1, round(count / group.turns * _BAR_WIDTH)), OUTCOME_COLOURS[outcome])
            outcomes.append(GridRow(outcome, [f"{count:,}", percent(count / group.turns), bar]))
    if outcomes:
        print_grid(console, ("Outcomes", "turns>", "share>", ""), outcomes)
        console.print()
    headings = ["per task>" if group.plays else "per episode>", "95% interval", "pooled>", "turns>"]
    if group.empty_in_worst_case:
        headings.append("worst case>")
    rates = [
        GridRow(label, _full_rate_cells(getattr(group, name))[: len(headings)])
        for name, label in ({"healthy": "healthy"} | metrics.RATE_LABELS).items()
    ]
    print_grid(console, ["Rates", *headings], rates)
    console.print()
    facts = {
        "left out": [Text(phrase) for phrase in metrics.describe_omitted_turns([group])],
        "causes": style_counts(group.causes),
        "findings": style_counts(group.findings),
        "attempts": [Text(f"{group.attempts_per_turn:.2f} per turn")] if group.turns else [],
        "latency": _time_items(group.latency),
        "first token": _time_items(group.first_token),
        "prompt": _token_items(group.prompt_tokens),
        "output": _token_items(group.output_tokens),
    }
    print_grid(console, ("",), [GridRow(label, items=items) for label, items in facts.items() if items])


def _full_rate_cells(rate: Rate | None) -> list[str | Text]:
    if rate is None:
        return [_NOT_MEASURED, "", "", "", ""]
    return [
        Text(percent(rate.episode_mean), "bold"),
        f"{format_interval(rate)}%" + (" (Wilson)" if rate.method is IntervalMethod.WILSON else ""),
        percent(rate.pooled),
        f"{rate.successes:,} of {rate.turns:,}",
        percent(rate.worst_case),
    ]


def _time_items(times: Distribution | None) -> list[Text]:
    return [Text(f"median {duration(times.median)}"), Text(f"p95 {duration(times.p95)}")] if times else []


def _token_items(sizes: Distribution | None) -> list[Text]:
    return [Text(f"median {sizes.median:,.0f} tokens"), Text(f"{sizes.total:,.0f} in all")] if sizes else []


def report_markdown(report: Report) -> str:
    groups = report.groups
    warnings = warnings_markdown(report.warnings, [group.name for group in groups])
    if not groups:
        return markdown.document([markdown.prose(metrics.explain_empty_report(report)), warnings])
    costs = ([group.name, *metrics.cost_cells(group)] for group in groups)
    blocks = [
        *_tasks_markdown(report),
        markdown.heading(2, "Rates"),
        markdown.table(("group", "episodes>", "turns>", *_PAPER_RATES), map(_markdown_rate_row, groups)),
        warnings,
        markdown.heading(2, "Outcomes"),
        _outcomes_markdown(groups),
        markdown.heading(2, "Cost"),
        markdown.table(("group", *metrics.COST_HEADINGS), costs),
        markdown.paragraph(metrics.COST_NOTE),
        markdown.heading(2, "Methods"),
        markdown.paragraph(*_describe_methods(report)),
    ]
    return markdown.document(blocks)


def _tasks_markdown(report: Report) -> Iterator[str]:
    played = [group for group in report.groups if group.plays]
    if played:
        yield markdown.heading(2, "Tasks")
    if played and report.by:
        rows = (
            [
                each.name,
                _markdown_mean(each.task_success),
                f"{len(each.plays):,}",
                ", ".join(_describe_endings(each)),
            ]
            for each in played
        )
        yield markdown.table(("group", "task success (95% interval)>", "plays>", "ended"), rows)
    elif played:
        yield study_markdown(StudyTables(arrange_report(report)))


def _markdown_rate_row(group: ReportGroup) -> list[str]:
    naive = percent(group.naive.episode_mean, 1) if group.naive else NOT_MEASURED
    cells = [group.name, f"{group.episodes:,}", f"{group.turns:,}", _markdown_mean(group.healthy), naive]
    for rate in (group.fidelity, group.call_validity):
        cells += [_markdown_mean(rate), percent(rate.pooled, 1) if rate else "-"]
    return cells


def _markdown_mean(rate: Rate | None) -> str:
    mean = format_rate(rate, 1)
    if rate and rate.method is IntervalMethod.WILSON:
        mean += " †"
    if rate and rate.worst_case != rate.episode_mean:
        mean += f", worst case {percent(rate.worst_case, 1)}"
    return mean


def _outcomes_markdown(groups: Sequence[ReportGroup]) -> str:
    seen = [outcome for outcome in Outcome if any(group.outcomes[outcome] for group in groups)]
    rows = []
    for group in groups:
        counts = [f"{group.outcomes[outcome]:,}" for outcome in seen]
        causes, findings = format_counts(group.causes), format_counts(group.findings)
        rows.append([group.name, *counts, causes, findings])
    return markdown.table(("group", *(f"{outcome}>" for outcome in seen), "causes", "findings"), rows)


def _describe_methods(report: Report) -> Iterator[str]:
    groups = report.groups
    yield f"Tool calls were recorded and classified with turntap {__version__}."
    yield from _describe_servers(groups)
    yield _DEFINITIONS
    omitted = metrics.describe_omitted_turns(groups)
    left_out = f"Left out of fidelity and call validity: {'; '.join(omitted)}."
    yield left_out if omitted else "No turn was left out of fidelity."
    unjudged = sum(group.unjudged for group in groups)
    if unjudged:
        yield f"Also left out of call validity: {counted(unjudged, 'turn')} whose calls could not be checked."
    if any(group.empty_in_worst_case for group in groups):
        yield "The worst case counts empty replies as failures."
    missing = sum(run.lost + run.unclassified + run.waiting for run in report.runs)
    if missing:
        yield f"The results omit {counted(missing, 'exchange')} that could not be recorded or classified."
    if not all(group.plays for group in groups):
        yield "Rates are means over episodes, with repeats averaged inside each; pooled rates are over turns."
    if any(group.plays for group in groups):
        yield _ABOUT_STUDIES
    names = ("task_success", "healthy", "fidelity", "call_validity")
    rates = (getattr(group, name) for group in groups for name in names)
    methods = {rate.method for rate in rates if rate}
    if IntervalMethod.GAFFKE in methods:
        yield (
            "Intervals are Gaffke's 95% bounds over episodes: a Bayesian bootstrap with one added episode at 0% for "
            "the lower bound and at 100% for the upper. Where each episode is 0% or 100%, they are Clopper-Pearson's."
        )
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
