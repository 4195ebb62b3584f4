"""Data goes to stdout, and messages to stderr."""

import csv
import sys
from collections.abc import Iterable, Mapping
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

import typer

from turntap.text import json_text, printable, spreadsheet_text

if TYPE_CHECKING:
    from rich.console import Console, RenderableType
    from rich.table import Table


class Format(StrEnum):
    TABLE = "table"
    JSON = "json"
    JSONL = "jsonl"
    CSV = "csv"


FormatOption = Annotated[Format, typer.Option("--format", help="How to print.")]


def tell(message: str) -> None:
    print(printable(message).replace("\n", " "), file=sys.stderr, flush=True)


def console(*, stderr: bool = False) -> "Console":
    """It reads no markup, so other people's text needs only `printable`."""
    from rich.console import Console

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def table(*headings: str) -> "Table":
    """A heading that ends in `>` is for numbers, which stand to the right."""
    from rich.table import Table

    made = Table(box=None, pad_edge=False, header_style="bold")
    for heading in headings:
        made.add_column(
            heading.rstrip(">"), justify="right" if heading.endswith(">") else "left", overflow="fold"
        )
    return made


def print_trimmed(shown: "Console", content: "RenderableType") -> None:
    """Without the spaces that rich leaves at the ends of a table's or a paragraph's lines."""
    from rich.text import Text

    for segments in shown.render_lines(content, pad=False):
        line = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
        line.rstrip()
        shown.print(line, soft_wrap=True)


def print_json(value: object) -> None:
    print(json_text(value, indent=True))


def print_records(
    records: Iterable[Mapping[str, Any]], form: Format, name: str, fields: Iterable[str] = ()
) -> None:
    """One at a time, in any format but the table. As JSON, they are a list under `name`.

    With `fields`, CSV has its header even if there is no record.
    """
    write = sys.stdout.write
    if form is Format.CSV:
        _print_csv(records, list(fields))
    elif form is Format.JSONL:
        for record in records:
            write(json_text(record) + "\n")
    else:
        write(f'{{"{name}": [')
        for at, record in enumerate(records):
            write((",\n" if at else "\n") + json_text(record))
        write("\n]}\n")


def _print_csv(records: Iterable[Mapping[str, Any]], fields: list[str]) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    if fields:
        writer.writerow(fields)
    for at, record in enumerate(records):
        if not at and not fields:
            writer.writerow(record)
        writer.writerow(map(_cell, record.values()))


def _cell(value: object) -> str:
    if value is None:
        return ""
    return spreadsheet_text(value) if isinstance(value, str) else json_text(value)
