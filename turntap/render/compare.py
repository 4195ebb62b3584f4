"""Comparisons in the terminal and in Markdown, from the same tables."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rich.console import Console
from rich.text import Text

from turntap.analysis.change import Change, Reading
from turntap.analysis.compare import Comparison
from turntap.analysis.matchups import Comparisons
from turntap.analysis.rates import NOT_MEASURED, percent
from turntap.classify.verdict import Outcome
from turntap.render import markdown
from turntap.render.cautions import print_cautions
from turntap.render.figures import RATE_LABELS, points
from turntap.render.grid import Row, coloured, print_grid
from turntap.render.notes import print_note
from turntap.text import counted, one_line

_RELATIONS = {
    "b_replays_a": "B replays A",
    "a_replays_b": "A replays B",
    "same_source": "Both replay one source",
}
_STYLES = {Reading.BETTER: "bold green", Reading.WORSE: "bold red"}


class Table(NamedTuple):
    headings: Sequence[str]
    rows: Sequence[Sequence[str | Text]]
    notes: Sequence[str] = ()


def print_comparisons(console: Console, made: Comparisons) -> None:
    several = len(made.comparisons) > 1
    for comparison in made.comparisons:
        for letter, side in zip("AB", (comparison.a, comparison.b), strict=True):
            console.print(Text.assemble((f"{letter}  ", "bold"), (one_line(side.name, 400), "blue")))
        print_note(console, _scope(comparison))
        for headings, rows, notes in _tables(comparison):
            console.print()
            print_grid(console, headings, [Row(label, cells) for label, *cells in rows])
            for note in notes:
                print_note(console, note, "dim")
        if comparison.differences:
            console.print()
            _print_differences(console, comparison)
        print_cautions(console, comparison.warnings)
        if several:
            console.print()
            console.rule(style="dim")
    if several:
        _print_overview(console, made.comparisons)
    print_cautions(console, made.warnings)


def comparisons_markdown(made: Comparisons) -> str:
    blocks = [markdown.warnings(made.warnings)]
    for comparison in made.comparisons:
        blocks.append(markdown.heading(2, f"{comparison.a.name} (A) and {comparison.b.name} (B)"))
        blocks.append(markdown.paragraph(_scope(comparison)))
        for headings, rows, notes in _tables(comparison):
            blocks.append(markdown.table(headings, ([str(cell) for cell in row] for row in rows)))
            blocks.append(markdown.paragraph(*notes))
        if comparison.differences:
            blocks.append(markdown.table(("What differs", "A", "B"), _differences(comparison)))
        blocks.append(markdown.warnings(comparison.warnings))
    return markdown.document(blocks)


def _print_overview(console: Console, comparisons: Sequence[Comparison]) -> None:
    """Last, so that it is what stays on the screen."""
    vary_a = len({comparison.b.name for comparison in comparisons}) == 1
    rows = []
    for comparison in comparisons:
        section, _, label = (comparison.a if vary_a else comparison.b).name.rpartition("/")
        rows.append(Row(label, list(map(_in_brief, comparison.changes.values())), section=section))
    print_grid(console, ("Change, A to B", *RATE_LABELS.values()), rows)


def _in_brief(change: Change | None) -> Text:
    if change is None:
        return Text(NOT_MEASURED, "dim")
    return Text(f"{_points(change.change):>6} {change.verdict}", _STYLES.get(change.verdict, ""))


def _print_differences(console: Console, comparison: Comparison) -> None:
    differences = list(_differences(comparison))
    room = console.width - max(len(name) for name, _, _ in differences) - 6
    rows = []
    for name, a, b in differences:
        before, after = Text(one_line(a)), Text.assemble(("→ ", "dim"), one_line(b))
        if before.cell_len + after.cell_len < room:
            rows.append(Row(name, items=[Text.assemble(before, " ", after)]))
        else:
            rows += [Row(name, items=[before]), Row("", items=[after])]
    print_grid(console, ("What differs",), rows, "A → B")


def _differences(comparison: Comparison) -> Iterator[tuple[str, str, str]]:
    for name, (a, b) in comparison.differences.items():
        yield name.replace("_", " ").removeprefix("median "), a or "not reported", b or "not reported"


def _scope(comparison: Comparison) -> str:
    a, b = comparison.a, comparison.b
    if comparison.pairing is None:
        sizes = [f"{counted(side.turns, 'turn')} in {counted(side.episodes, 'episode')}" for side in (a, b)]
        return f"Compared as groups: A has {sizes[0]}, and B {sizes[1]}."
    alone = [
        f"{side.unpaired:,} in {letter}" for letter, side in zip("AB", (a, b), strict=True) if side.unpaired
    ]
    return (
        f"{_RELATIONS[comparison.pairing]}: {counted(comparison.paired_turns, 'turn')} paired, "
        f"in {counted(a.episodes, 'episode')}." + (f" Unpaired: {' and '.join(alone)}." if alone else "")
    )


def _tables(comparison: Comparison) -> Iterator[Table]:
    yield _rates(comparison)
    yield _transitions(comparison) if comparison.pairing else _outcomes(comparison)
    if comparison.a.noise or comparison.b.noise:
        yield _noise(comparison)


def _rates(comparison: Comparison) -> Table:
    headings = ["Rates", "A>", "B>", "change>", "95% interval", "verdict", "fixed>", "broken>"]
    shown = len(headings) if comparison.pairing else 6
    rows, notes = [], ["Means over episodes; changes are in points."]
    for name, label in RATE_LABELS.items():
        change = comparison.changes[name]
        if change is None:
            rates = (side.rates[name] for side in (comparison.a, comparison.b))
            cells: list[str | Text] = ["-" if rate is None else percent(rate) for rate in rates]
            cells += ["-", Text(NOT_MEASURED, "dim"), "", "", ""]
        else:
            cells = _change_cells(change)
        rows.append([label, *cells][:shown])
        left_out = change.left_out if change else comparison.paired_turns
        if left_out:
            number = f"{left_out:,} of {counted(comparison.paired_turns, 'turn')}"
            notes.append(f"{label.capitalize()} leaves out {number}, as not counted on both sides.")
    return Table(headings[:shown], rows, notes)


def _change_cells(change: Change) -> list[str | Text]:
    return [
        percent(change.a),
        percent(change.b),
        Text(_points(change.change), "bold"),
        f"{_points(change.ci_low)} to {_points(change.ci_high)}",
        Text(change.verdict, _STYLES.get(change.verdict, "")),
        f"{change.fixed or 0:,}",
        f"{change.broken or 0:,}",
    ]


def _transitions(comparison: Comparison) -> Table:
    rows: list[list[str | Text]] = [
        [coloured(a), Text("the same", "dim") if a is b else coloured(b), f"{count:,}"]
        for (a, b), count in comparison.transitions.items()
    ]
    notes = []
    if agreement := comparison.agreement:
        tools, calls = (
            percent(n / agreement.both_called) for n in (agreement.same_tools, agreement.same_calls)
        )
        notes.append(
            f"Both called in {counted(agreement.both_called, 'pair')}: "
            f"same tools in {tools}, same arguments too in {calls}."
        )
    return Table(("Outcome in A", "in B", "pairs>"), rows, notes)


def _outcomes(comparison: Comparison) -> Table:
    sides = (comparison.a, comparison.b)
    rows: list[list[str | Text]] = [
        [coloured(outcome), *(f"{side.outcomes[outcome]:,}" for side in sides)]
        for outcome in Outcome
        if any(side.outcomes[outcome] for side in sides)
    ]
    return Table(("Outcomes", "A>", "B>"), rows)


def _noise(comparison: Comparison) -> Table:
    rows = [
        [letter, f"{noise.repeats:,}", percent(noise.outcome), percent(noise.outcome_or_calls)]
        for letter, noise in zip("AB", (comparison.a.noise, comparison.b.noise), strict=True)
        if noise
    ]
    floors = [
        f"{RATE_LABELS[name]} {change.noise_floor * 100:.1f}"
        for name, change in comparison.changes.items()
        if change and change.noise_floor is not None
    ]
    notes = [f"Points moved between repeats: {', '.join(floors)}.", "A change no larger than that is noise."]
    return Table(
        ("Noise", "repeats>", "outcome differs>", "outcome or calls differ>"), rows, notes if floors else ()
    )


def _points(change: float) -> str:
    return points(change * 100)
