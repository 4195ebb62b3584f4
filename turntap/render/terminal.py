"""Prints prose, warnings and tables so that they fit a narrow terminal.

In every table, a heading that ends in `>` marks a column of numbers, which is aligned to the right.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from textwrap import wrap
from typing import Any

from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from turntap.classify.describe import OUTCOME_COLOURS
from turntap.classify.verdict import Outcome
from turntap.text import one_line

FAULT_STYLE = "yellow"  # for a cause, a finding or a failure's tag
_MIN_PROSE_WIDTH, _MAX_PROSE_WIDTH = 40, 100
_MIN_COLUMN_WIDTH = 20  # of a list or of prose that stands beside something else
_COLUMN_GAP = Text("  ")


def prose_width(console: Console) -> int:
    return max(_MIN_PROSE_WIDTH, min(console.width, _MAX_PROSE_WIDTH))


def wrap_prose(prose: str, width: int, style: str = "") -> list[Text]:
    lines = wrap(one_line(prose, 2000), max(width, _MIN_COLUMN_WIDTH), break_on_hyphens=False)
    return [Text(line, style) for line in lines]


def add_label(label: Text, lines: Iterable[Text]) -> Iterator[Text]:
    """Put the label before the first line, and indent the other lines to match."""
    for index, line in enumerate(lines):
        yield Text.assemble(" " * label.cell_len if index else label, line)


def print_lines(console: Console, lines: Iterable[Text]) -> None:
    for line in lines:
        line.rstrip()
        console.print(line, soft_wrap=True)


def print_prose(console: Console, prose: str, style: str = "", *, label: Text | str = "") -> None:
    label = Text.assemble(label)
    print_lines(console, add_label(label, wrap_prose(prose, prose_width(console) - label.cell_len, style)))


def print_warning(console: Console, headline: str, lines: Iterable[str] = (), *, loud: bool = False) -> None:
    style = "bold red" if loud else "yellow"
    print_prose(console, headline, style, label=Text("! ", style))
    for line in lines:
        print_prose(console, line, label="  ")


def print_warnings(console: Console, warnings: Sequence[str]) -> None:
    if warnings:
        console.print()
    for warning in warnings:
        print_warning(console, warning)


def style_name(name: str, style: str = "") -> Text:
    """Return a name in `style`, or an outcome in its own colour."""
    return Text(one_line(name), OUTCOME_COLOURS[name] if isinstance(name, Outcome) else style)


def style_counts(counts: Mapping[Any, int]) -> list[Text]:
    """Return items such as `40 native_call`, the commonest first. Names other than outcomes show as faults."""
    return [
        Text(f"{counts[name]:,} {one_line(name)}", style_name(name, FAULT_STYLE).style)
        for name in sorted(counts, key=counts.__getitem__, reverse=True)
        if counts[name]
    ]


def make_table(*headings: str) -> Table:
    """Return a borderless rich table, whose long cells wrap within their columns."""
    table = Table(box=None, pad_edge=False, header_style="bold")
    for heading in headings:
        is_numeric = heading.endswith(">")
        table.add_column(heading.rstrip(">"), justify="right" if is_numeric else "left", overflow="fold")
    return table


def print_trimmed(console: Console, content: RenderableType) -> None:
    """Print a table or a paragraph without the spaces that rich leaves at the ends of its lines."""
    rendered = console.render_lines(content, pad=False)
    print_lines(console, (Text.assemble(*((s.text, s.style or "") for s in line)) for line in rendered))


@dataclass
class GridRow:
    """A row for `print_grid`."""

    label: str | Text
    cells: Sequence[str | Text] = ()
    items: Sequence[Text] = ()  # a list that fills the rest of the line, and more lines if it must
    section: str = ""  # rows of one section are printed together, under this title


def print_grid(console: Console, headings: Sequence[str], rows: list[GridRow], items_title: str = "") -> None:
    """Print a table whose cells never wrap. The first heading is that of the labels.

    A label that is too long gets a line of its own, and a list breaks only between its items.
    """
    label_title, *cell_titles = (Text(heading.rstrip(">"), "bold") for heading in headings)
    all_cells = [[Text(cell) if isinstance(cell, str) else cell for cell in row.cells] for row in rows]
    widths = [max(cell.cell_len for cell in column) for column in zip(cell_titles, *all_cells, strict=True)]
    labels = [_row_label(row) for row in rows]
    cells_width = sum(widths) + 2 * len(widths)
    items_width = _MIN_COLUMN_WIDTH + 2 if any(row.items for row in rows) else 0
    longest_label = max((label.cell_len for label in labels), default=0)
    labels_fit = longest_label + cells_width + items_width <= console.width
    label_width = max(label_title.cell_len, longest_label if labels_fit else 0)
    indent = label_width + cells_width + 2

    def row_lines(label: Text, cells: Sequence[Text], items: Sequence[Text]) -> Iterator[Text]:
        if label.cell_len > label_width:
            yield label
            label = Text()
        padded = map(_pad_cell, [label, *cells], [label_width, *widths], headings)
        first, *more = _wrap_items(items, console.width - indent)
        yield _COLUMN_GAP.join([*padded, first])
        yield from (Text(" " * indent) + line for line in more)

    sections: dict[str, list[Text]] = {}
    for row, label, cells in zip(rows, labels, all_cells, strict=True):
        sections.setdefault(row.section, []).extend(row_lines(label, cells, row.items))
    if any(headings):
        print_lines(console, row_lines(label_title, cell_titles, [Text(items_title, "bold")]))
    for section, lines in sections.items():
        if section:
            console.print(Text(one_line(section, 400), "blue"))
        print_lines(console, lines)


def _row_label(row: GridRow) -> Text:
    label = row.label if isinstance(row.label, Text) else style_name(row.label)
    return Text.assemble("  " if row.section else "", label)


def _pad_cell(cell: Text, width: int, heading: str) -> Text:
    space = Text(" " * (width - cell.cell_len))
    return Text.assemble(space, cell) if heading.endswith(">") else Text.assemble(cell, space)


def _wrap_items(items: Sequence[Text], width: int) -> list[Text]:
    lines = [Text()]
    for number, item in enumerate(items, 1):
        word = Text.assemble(item, "," if number < len(items) else "")
        if lines[-1] and lines[-1].cell_len + 1 + word.cell_len > width:
            lines.append(Text())
        lines[-1] = Text.assemble(lines[-1], " " if lines[-1] else "", word)
    return lines
