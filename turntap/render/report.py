"""Prints a report in the terminal: in full, or as the summary that ends a recording or a replay."""

from collections.abc import Callable, Iterator, Sequence

from rich.console import Console
from rich.text import Text

from turntap.analysis.report.build import Report
from turntap.analysis.report.group import Distribution, ReportGroup
from turntap.analysis.statistics import NOT_MEASURED, IntervalMethod, Rate, percent
from turntap.classify.describe import OUTCOME_COLOURS
from turntap.render import metrics
from turntap.render.report_warnings import print_report_warnings
from turntap.render.terminal import GridRow, print_grid, print_prose, style_counts
from turntap.text import counted, duration, one_line

_BAR_WIDTH = 30
_NOT_IN_SUMMARY = ("few_episodes", "pooled_differs")
_NOT_MEASURED = Text(NOT_MEASURED, "dim")
_LEGEND = """
fidelity  turns whose calls parse and name an offered tool, of those answered
validity  turns whose calls fit their schemas, of those that attempt a call
naive     fidelity, with serving failures counted against the model"""


def print_report(console: Console, report: Report) -> None:
    if not report.groups:
        print_prose(console, metrics.explain_empty_report(report))
    else:
        if len(report.groups) == 1:
            _print_one_group(console, report.groups[0])
        else:
            _print_several_groups(console, report)
        console.print(_LEGEND, style="dim")
    print_report_warnings(console, report.warnings, [group.name for group in report.groups])


def print_report_summary(console: Console, report: Report) -> None:
    """Print a row for each group, and only the warnings that change how the rows should be read."""
    if report.groups:
        rows = _group_rows(report, _short_rate_cells, lambda group: style_counts(group.outcomes))
        print_grid(console, ("", "naive>", "fidelity", "validity"), rows, "outcomes")
    else:
        print_prose(console, metrics.explain_empty_report(report))
    warnings = [warning for warning in report.warnings if warning.code not in _NOT_IN_SUMMARY]
    print_report_warnings(console, warnings, [group.name for group in report.groups])


def _print_several_groups(console: Console, report: Report) -> None:
    def rate_cells(group: ReportGroup) -> list[str | Text]:
        pooled = percent(group.fidelity.pooled) if group.fidelity else "-"
        naive, fidelity, validity = _short_rate_cells(group)
        return [f"{group.episodes:,}", f"{group.turns:,}", naive, fidelity, pooled, validity]

    headings = ("Rates", "episodes>", "turns>", "naive>", "fidelity", "pooled>", "validity")
    print_grid(console, headings, _group_rows(report, rate_cells))
    console.print("Means over episodes, with 95% intervals. Pooled is fidelity over turns.", style="dim")
    console.print()
    print_grid(console, ("Outcomes",), list(_outcome_rows(report)))
    console.print()
    print_grid(console, ("Cost", *metrics.COST_HEADINGS), _group_rows(report, metrics.cost_cells))
    console.print(metrics.COST_NOTE, style="dim")


def _outcome_rows(report: Report) -> Iterator[GridRow]:
    rows = _group_rows(report, items=lambda group: style_counts(group.outcomes))
    for row, group in zip(rows, report.groups, strict=True):
        yield row
        for title, counts in (("causes: ", group.causes), ("findings: ", group.findings)):
            items = style_counts(counts)
            if items:
                items[0] = Text.assemble((title, "dim"), items[0])
                yield GridRow("", items=items, section=row.section)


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
        if group.episode:
            section, label = f"{run}{group.arm}", group.name.removesuffix(f" {group.arm}")
        elif report.by:
            section, label = "", group.name
        else:
            prefix, _, label = str(group.arm).rpartition("/")
            section = " · ".join(filter(None, [run + prefix, *group.stacks]))
        rows.append(GridRow(label, cells(group), items(group), section))
    return rows


def _short_rate_cells(group: ReportGroup) -> list[str | Text]:
    def cell(rate: Rate | None) -> Text:
        if rate is None:
            return _NOT_MEASURED
        mean, interval = percent(rate.episode_mean), metrics.format_interval(rate)
        return Text.assemble((f"{mean:>4}", "bold"), (f" ({interval})", "dim"))

    naive = percent(group.naive.episode_mean) if group.naive else _NOT_MEASURED
    return [naive, cell(group.fidelity), cell(group.call_validity)]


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
    print_grid(console, ("Outcomes", "turns>", "share>", ""), outcomes)
    console.print()
    headings = ["per episode>", "95% interval", "pooled>", "turns>"]
    if group.empty_in_worst_case:
        headings.append("worst case>")
    rates = [
        GridRow(label, _full_rate_cells(getattr(group, name))[: len(headings)])
        for name, label in metrics.RATE_LABELS.items()
    ]
    print_grid(console, ["Rates", *headings], rates)
    console.print()
    facts = {
        "left out": [Text(phrase) for phrase in metrics.describe_omitted_turns([group])],
        "causes": style_counts(group.causes),
        "findings": style_counts(group.findings),
        "attempts": [Text(f"{group.attempts_per_turn:.2f} per turn")],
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
        f"{metrics.format_interval(rate)}%" + (" (Wilson)" if rate.method is IntervalMethod.WILSON else ""),
        percent(rate.pooled),
        f"{rate.successes:,} of {rate.turns:,}",
        percent(rate.worst_case),
    ]


def _time_items(times: Distribution | None) -> list[Text]:
    return [Text(f"median {duration(times.median)}"), Text(f"p95 {duration(times.p95)}")] if times else []


def _token_items(sizes: Distribution | None) -> list[Text]:
    return [Text(f"median {sizes.median:,.0f} tokens"), Text(f"{sizes.total:,.0f} in all")] if sizes else []
