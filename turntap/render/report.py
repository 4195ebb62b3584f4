"""A report in the terminal."""

from collections.abc import Callable, Iterator, Sequence

from rich.console import Console
from rich.text import Text

from turntap.analysis.group import ReportGroup, Spread
from turntap.analysis.intervals import Method
from turntap.analysis.rates import NOT_MEASURED, Rate, percent
from turntap.analysis.report import Report
from turntap.classify.describe import COLOURS
from turntap.render import figures
from turntap.render.cautions import print_cautions
from turntap.render.figures import RATE_LABELS
from turntap.render.grid import Row, counted_items, print_grid
from turntap.render.notes import print_note
from turntap.text import counted, duration, one_line

_BAR_WIDTH = 30
_FOR_THE_FULL_REPORT = ("few_episodes", "pooled_differs")
_LEGEND = (
    "fidelity  turns whose calls parse and name an offered tool, of those answered",
    "validity  turns whose calls fit their schemas, of those that attempt a call",
    "naive     fidelity, with serving failures counted against the model",
)
_NOTHING = Text(NOT_MEASURED, "dim")


def print_report(console: Console, report: Report) -> None:
    if not report.groups:
        print_note(console, figures.nothing_to_report(report))
    else:
        if len(report.groups) == 1:
            _print_group(console, report.groups[0])
        else:
            _print_tables(console, report)
        console.print()
        console.print("\n".join(_LEGEND), style="dim")
    print_cautions(console, report.warnings, [group.name for group in report.groups])


def print_summary(console: Console, report: Report) -> None:
    """A row for each group, and only the warnings that change how the rows read."""
    if report.groups:
        rows = _rows(report, _rate_cells, lambda group: counted_items(group.outcomes))
        print_grid(console, ("", "naive>", "fidelity", "validity"), rows, "outcomes")
    else:
        print_note(console, figures.nothing_to_report(report))
    warnings = [warning for warning in report.warnings if warning.code not in _FOR_THE_FULL_REPORT]
    print_cautions(console, warnings, [group.name for group in report.groups])


def _print_tables(console: Console, report: Report) -> None:
    def rates(group: ReportGroup) -> list[str | Text]:
        pooled = percent(group.fidelity.pooled) if group.fidelity else "-"
        naive, fidelity, validity = _rate_cells(group)
        return [f"{group.episodes:,}", f"{group.turns:,}", naive, fidelity, pooled, validity]

    headings = ("Rates", "episodes>", "turns>", "naive>", "fidelity", "pooled>", "validity")
    print_grid(console, headings, _rows(report, rates))
    console.print("Means over episodes, with 95% intervals. Pooled is fidelity over turns.", style="dim")
    console.print()
    print_grid(console, ("Outcomes",), list(_outcome_rows(report)))
    console.print()
    print_grid(console, ("Cost", *figures.COST_HEADINGS), _rows(report, figures.costs))
    console.print(figures.COST_NOTE, style="dim")


def _outcome_rows(report: Report) -> Iterator[Row]:
    rows = _rows(report, items=lambda group: counted_items(group.outcomes))
    for row, group in zip(rows, report.groups, strict=True):
        yield row
        for title, counts in (("causes: ", group.causes), ("findings: ", group.findings)):
            if items := counted_items(counts):
                yield Row(
                    "", items=[Text.assemble((title, "dim"), items[0]), *items[1:]], section=row.section
                )


def _rows(
    report: Report,
    cells: Callable[[ReportGroup], Sequence[str | Text]] = lambda _: (),
    items: Callable[[ReportGroup], Sequence[Text]] = lambda _: (),
) -> list[Row]:
    """Arms that differ only in their last part stand under one heading, which leaves room for the figures."""
    several_runs = len({group.run for group in report.groups}) > 1
    rows = []
    for group in report.groups:
        run = f"{group.run}:" if several_runs else ""
        if group.episode:
            section, label = f"{run}{group.arm}", group.name.removesuffix(f" {group.arm}")
        elif report.by:
            section, label = "", group.name
        else:
            family, _, label = str(group.arm).rpartition("/")
            section = " · ".join(filter(None, [run + family, *group.stacks]))
        rows.append(Row(label, cells(group), items(group), section))
    return rows


def _rate_cells(group: ReportGroup) -> list[str | Text]:
    def cell(rate: Rate | None) -> Text:
        if rate is None:
            return _NOTHING
        return Text.assemble(
            (f"{percent(rate.episode_mean):>4}", "bold"), (f" ({figures.interval(rate)})", "dim")
        )

    naive = percent(group.naive.episode_mean) if group.naive else _NOTHING
    return [naive, cell(group.fidelity), cell(group.call_validity)]


def _print_group(console: Console, group: ReportGroup) -> None:
    console.print(Text(one_line(group.name, 400), "blue"))
    about = [*group.stacks, counted(group.episodes, "episode"), counted(group.turns, "turn")]
    console.print(one_line(" · ".join([f"run {group.run}", *about] if group.run else about), 400))
    console.print()
    outcomes = [
        Row(
            outcome, [f"{count:,}", percent(count / group.turns), _bar(count / group.turns, COLOURS[outcome])]
        )
        for outcome, count in group.outcomes.items()
        if count
    ]
    print_grid(console, ("Outcomes", "turns>", "share>", ""), outcomes)
    console.print()
    headings = ["Rates", "per episode>", "95% interval", "pooled>", "turns>", "worst case>"]
    shown = 5 if group.empty_in_worst_case else 4
    rates = [Row(label, _rate_in_full(getattr(group, name))[:shown]) for name, label in RATE_LABELS.items()]
    print_grid(console, headings[: shown + 1], rates)
    console.print()
    facts = {
        "left out": [Text(words) for words in figures.left_out([group])],
        "causes": counted_items(group.causes),
        "findings": counted_items(group.findings),
        "attempts": [Text(f"{group.attempts_per_turn:.2f} per turn")],
        "latency": _times(group.latency),
        "first token": _times(group.first_token),
        "prompt": _tokens(group.prompt_tokens),
        "output": _tokens(group.output_tokens),
    }
    print_grid(console, ("",), [Row(label, items=items) for label, items in facts.items() if items])


def _rate_in_full(rate: Rate | None) -> list[str | Text]:
    if rate is None:
        return [_NOTHING, "", "", "", ""]
    return [
        Text(percent(rate.episode_mean), "bold"),
        f"{figures.interval(rate)}%" + (" (Wilson)" if rate.method is Method.WILSON else ""),
        percent(rate.pooled),
        f"{rate.successes:,} of {rate.turns:,}",
        percent(rate.worst_case),
    ]


def _bar(share: float, colour: str) -> Text:
    return Text("━" * max(1, round(share * _BAR_WIDTH)), colour)


def _times(spread: Spread | None) -> list[Text]:
    return [Text(f"median {duration(spread.median)}"), Text(f"p95 {duration(spread.p95)}")] if spread else []


def _tokens(spread: Spread | None) -> list[Text]:
    return (
        [Text(f"median {spread.median:,.0f} tokens"), Text(f"{spread.total:,.0f} in all")] if spread else []
    )
