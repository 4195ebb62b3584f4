"""The formats in which commands print data."""

import csv
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_args

import typer

from turntap.cli.output import console, tell
from turntap.text import json_text, spreadsheet_text

if TYPE_CHECKING:
    from rich.console import Console

Record = Mapping[str, Any]
Format = Literal["table", "markdown", "md", "json", "jsonl", "csv"]
MARKDOWN = ("markdown", "md")
ROWS = ("jsonl", "csv")


def format_option(choices: object, remark: str = "") -> Any:
    """`choices` is a Literal."""
    listed = ", ".join(get_args(choices))
    return typer.Option("--format", metavar="F", help=f"One of {listed}. {remark}".rstrip())


FormatOption = Annotated[Format, format_option(Format)]


def print_result(
    form: str,
    *,
    table: "Callable[[Console], None]",
    markdown: Callable[[], str],
    record: Callable[[], Record],
    items: str,
    rows: Iterable[Record] | None = None,
    columns: Sequence[str] = (),
    asides: Iterable[str] = (),
) -> None:
    """JSON is the `record`, and JSON Lines its list of `items`. So is CSV, unless it has flatter `rows`.

    `asides` are what those two have no place for.
    """
    if form in ROWS:
        print_records(rows if form == "csv" and rows is not None else record()[items], form, items, columns)
        for aside in asides:
            tell(aside)
    elif form == "json":
        print_json(record())
    elif form in MARKDOWN:
        print(markdown())
    else:
        table(console())


def print_json(value: object) -> None:
    print(json_text(value, indent=True))


def print_records(records: Iterable[Record], form: str, items: str, columns: Sequence[str] = ()) -> None:
    """One at a time, as csv, jsonl or json. With `columns`, CSV has its header even if there is no record."""
    write = sys.stdout.write
    if form == "csv":
        _print_csv(records, columns)
    elif form == "jsonl":
        for record in records:
            write(json_text(record) + "\n")
    else:
        write(f'{{"{items}": [')
        for at, record in enumerate(records):
            write((",\n" if at else "\n") + json_text(record))
        write("\n]}\n")


def _print_csv(records: Iterable[Record], columns: Sequence[str]) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    if columns:
        writer.writerow(columns)
    for record in records:
        if not columns:
            writer.writerow(columns := list(record))
        writer.writerow([_cell(record[column]) for column in columns])


def _cell(value: object) -> str:
    if value is None:
        return ""
    return spreadsheet_text(value) if isinstance(value, str) else json_text(value)
