"""Shows what changed from one run to another, in the terminal and in Markdown, from the same tables."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rich.console import Console
from rich.text import Text

from turntap.analysis.compare.change import RateChange, Significance
from turntap.analysis.compare.comparison import Comparison, RunComparison
from turntap.analysis.compare.words import (
    COMPARED_LABELS,
    as_points,
    describe_sampling_read,
    describe_scope,
    list_differences,
    list_rates,
    note_rates,
)
from turntap.analysis.statistics import NOT_MEASURED, percent
from turntap.classify.verdict import Outcome
from turntap.render import markdown
from turntap.render.terminal import GridRow, print_grid, print_prose, style_name
from turntap.render.warnings import print_report_warnings, warnings_markdown
from turntap.text import counted, one_line

_MAX_OVERVIEW_RATES = 4
_VERDICT_STYLES = {Significance.BETTER: "bold green", Significance.WORSE: "bold red"}


class _ComparisonTable(NamedTuple):
    headings: Sequence[str]
    rows: Sequence[Sequence[str | Text]]
    notes: Sequence[str] = ()


def print_comparisons(console: Console, result: RunComparison) -> None:
    several = len(result.comparisons) > 1
    for comparison in result.comparisons:
        for letter, side in zip("AB", (comparison.a, comparison.b), strict=True):
            console.print(Text.assemble((f"{letter}  ", "bold"), (one_line(side.name, 400), "blue")))
        print_prose(console, describe_scope(comparison))
        for table in _build_tables(comparison):
            console.print()
            print_grid(console, table.headings, [GridRow(label, cells) for label, *cells in table.rows])
            for note in table.notes:
                print_prose(console, note, "dim")
        if comparison.differences:
            console.print()
            _print_differences(console, comparison)
        if note := describe_sampling_read(comparison):
            print_prose(console, note, "dim")
        print_report_warnings(console, comparison.warnings)
        if several:
            console.print()
            console.rule(style="dim")
    if several:
        _print_overview(console, result.comparisons)
    print_report_warnings(console, result.warnings)


def comparisons_markdown(result: RunComparison) -> str:
    blocks = [warnings_markdown(result.warnings)]
    for comparison in result.comparisons:
        blocks.append(markdown.heading(2, f"{comparison.a.name} (A) and {comparison.b.name} (B)"))
        blocks.append(markdown.paragraph(describe_scope(comparison)))
        for table in _build_tables(comparison):
            blocks.append(markdown.table(table.headings, ([str(cell) for cell in row] for row in table.rows)))
            blocks.append(markdown.paragraph(*table.notes))
        if comparison.differences:
            blocks.append(markdown.table(("What differs", "A", "B"), list_differences(comparison)))
        blocks.append(markdown.paragraph(describe_sampling_read(comparison)))
        blocks.append(warnings_markdown(comparison.warnings))
    return markdown.document(blocks)


def _print_overview(console: Console, comparisons: Sequence[Comparison]) -> None:
    """Print a line for each comparison. This comes last, so that it stays on the screen."""
    b_is_shared = len({comparison.b.name for comparison in comparisons}) == 1
    names = list_rates(comparisons)[:_MAX_OVERVIEW_RATES]
    rows = []
    for comparison in comparisons:
        section, _, label = (comparison.a if b_is_shared else comparison.b).name.rpartition("/")
        rows.append(
            GridRow(label, [_overview_cell(comparison.changes[name]) for name in names], section=section)
        )
    print_grid(console, ("Change, A to B", *(COMPARED_LABELS[name] for name in names)), rows)


def _overview_cell(change: RateChange | None) -> Text:
    if change is None:
        return Text(NOT_MEASURED, "dim")
    return Text(f"{as_points(change.change):>6} {change.verdict}", _VERDICT_STYLES.get(change.verdict, ""))


def _print_differences(console: Console, comparison: Comparison) -> None:
    differences = list(list_differences(comparison))
    room = console.width - max(len(each.name) for each in differences) - 6
    rows = []
    for each in differences:
        before, after = Text(one_line(each.a)), Text.assemble(("→ ", "dim"), one_line(each.b))
        if before.cell_len + after.cell_len < room:
            rows.append(GridRow(each.name, items=[Text.assemble(before, " ", after)]))
        else:
            rows += [GridRow(each.name, items=[before]), GridRow("", items=[after])]
    print_grid(console, ("What differs",), rows, "A → B")


def _build_tables(comparison: Comparison) -> Iterator[_ComparisonTable]:
    yield _rates_table(comparison)
    if comparison.transitions:
        yield _transitions_table(comparison)
    if not comparison.transitions or comparison.has_later_turns:
        yield _outcomes_table(comparison)
    if comparison.a.noise or comparison.b.noise:
        yield _noise_table(comparison)


def _rates_table(comparison: Comparison) -> _ComparisonTable:
    headings = ["Rates", "A>", "B>", "change>", "95% interval", "verdict"]
    if comparison.pairing:
        headings += ["fixed>", "broken>"]
    names, rows = list_rates([comparison]), []
    for name in names:
        change = comparison.changes[name]
        if change is None:
            rates = (side.rates[name] for side in (comparison.a, comparison.b))
            cells: list[str | Text] = ["-" if rate is None else percent(rate) for rate in rates]
            cells += ["-", Text(NOT_MEASURED, "dim"), "", "", ""]
        else:
            cells = _change_cells(change)
        rows.append([COMPARED_LABELS[name], *cells][: len(headings)])
    return _ComparisonTable(headings, rows, note_rates(comparison))


def _change_cells(change: RateChange) -> list[str | Text]:
    return [
        percent(change.a),
        percent(change.b),
        Text(as_points(change.change), "bold"),
        f"{as_points(change.ci_low)} to {as_points(change.ci_high)}",
        Text(change.verdict, _VERDICT_STYLES.get(change.verdict, "")),
        f"{change.fixed or 0:,}",
        f"{change.broken or 0:,}",
    ]


def _transitions_table(comparison: Comparison) -> _ComparisonTable:
    rows: list[list[str | Text]] = [
        [style_name(a), Text("the same", "dim") if a is b else style_name(b), f"{count:,}"]
        for (a, b), count in comparison.transitions.items()
    ]
    notes = ["These are the first turn of each case."] if comparison.has_later_turns else []
    agreement = comparison.agreement
    if agreement:
        pairs = agreement.both_called
        tools, calls = percent(agreement.same_tools / pairs), percent(agreement.same_calls / pairs)
        same = f"same tools in {tools}, same arguments too in {calls}"
        notes.append(f"Both called in {counted(pairs, 'pair')}: {same}.")
    return _ComparisonTable(("Outcome in A", "in B", "pairs>"), rows, notes)


def _outcomes_table(comparison: Comparison) -> _ComparisonTable:
    sides = (comparison.a, comparison.b)
    rows: list[list[str | Text]] = [
        [style_name(outcome), *(f"{side.outcomes[outcome]:,}" for side in sides)]
        for outcome in Outcome
        if any(side.outcomes[outcome] for side in sides)
    ]
    return _ComparisonTable(("Outcomes", "A>", "B>"), rows)


def _noise_table(comparison: Comparison) -> _ComparisonTable:
    rows = [
        [letter, f"{noise.repeats:,}", percent(noise.outcome), percent(noise.outcome_or_calls)]
        for letter, noise in zip("AB", (comparison.a.noise, comparison.b.noise), strict=True)
        if noise
    ]
    floors = [
        f"{COMPARED_LABELS[name]} {change.noise_floor * 100:.1f}"
        for name, change in comparison.changes.items()
        if change and change.noise_floor is not None
    ]
    notes = [f"Points moved between repeats: {', '.join(floors)}.", "More repeats can show smaller changes."]
    headings = ("Noise", "repeats>", "outcome differs>", "outcome or calls differ>")
    return _ComparisonTable(headings, rows, notes if floors else ())
