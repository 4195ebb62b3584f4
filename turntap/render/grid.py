"""Tables for a narrow terminal: long names stand on lines of their own, and lists break between items."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rich.console import Console
from rich.text import Text

from turntap.classify.describe import COLOURS
from turntap.classify.verdict import Outcome
from turntap.render.notes import print_lines
from turntap.text import one_line

FAULT = "yellow"
"""The colour of a cause, a finding or a failure's tag."""

_GAP = Text("  ")
_LEAST_LIST_WIDTH = 20


@dataclass
class Row:
    label: str | Text
    cells: Sequence[str | Text] = ()
    items: Sequence[Text] = ()  # a list that fills the rest of the line, and more lines if it must
    section: str = ""


def print_grid(
    console: Console, headings: Sequence[str], rows: Sequence[Row], items_heading: str = ""
) -> None:
    """The first heading is the labels'. One that ends in `>` is for numbers, which stand to the right."""
    titles = [Text(heading.rstrip(">"), "bold") for heading in headings]
    cells = [[Text(cell) if isinstance(cell, str) else cell for cell in row.cells] for row in rows]
    widths = [max(cell.cell_len for cell in column) for column in zip(titles[1:], *cells, strict=True)]
    labels = [_label(row) for row in rows]
    cells_width = sum(widths) + 2 * len(widths)
    room = console.width - cells_width - (_LEAST_LIST_WIDTH + 2 if any(row.items for row in rows) else 0)
    longest = max((label.cell_len for label in labels), default=0)
    label_width = max(titles[0].cell_len, longest if longest <= room else 0)
    indent = label_width + cells_width + 2

    def lines(label: Text, cells: Sequence[Text], items: Sequence[Text]) -> Iterator[Text]:
        if label.cell_len > label_width:
            yield label
            label = Text()
        padded = [_pad(*each) for each in zip([label, *cells], [label_width, *widths], headings, strict=True)]
        first, *more = _fill(items, console.width - indent)
        yield _GAP.join([*padded, first])
        yield from (Text(" " * indent) + line for line in more)

    sections: dict[str, list[Text]] = {}
    for row, label, row_cells in zip(rows, labels, cells, strict=True):
        sections.setdefault(row.section, []).extend(lines(label, row_cells, row.items))
    if any(headings):
        print_lines(console, lines(titles[0], titles[1:], [Text(items_heading, "bold")]))
    for section, section_lines in sections.items():
        if section:
            console.print(Text(one_line(section, 400), "blue"))
        print_lines(console, section_lines)


def coloured(name: str, style: str = "") -> Text:
    """An outcome has its own colour."""
    return Text(one_line(name), COLOURS[name] if isinstance(name, Outcome) else style)


def counted_items(counts: Mapping[Any, int]) -> list[Text]:
    """`40 native_call`, the commonest first. What is not an outcome is a fault."""
    return [
        Text(f"{count:,} {one_line(name)}", coloured(name, FAULT).style)
        for name, count in sorted(counts.items(), key=lambda item: -item[1])
        if count
    ]


def _label(row: Row) -> Text:
    label = row.label if isinstance(row.label, Text) else coloured(row.label)
    return Text.assemble("  " * bool(row.section), label)


def _pad(cell: Text, width: int, heading: str) -> Text:
    space = Text(" " * (width - cell.cell_len))
    return Text.assemble(space, cell) if heading.endswith(">") else Text.assemble(cell, space)


def _fill(items: Sequence[Text], width: int) -> list[Text]:
    lines = [Text()]
    for at, item in enumerate(items, 1):
        word = Text.assemble(item, "," if at < len(items) else "")
        if lines[-1] and lines[-1].cell_len + 1 + word.cell_len > width:
            lines.append(Text())
        lines[-1] = Text.assemble(lines[-1], " " if lines[-1] else "", word)
    return lines
