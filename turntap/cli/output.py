"""Prints data to stdout in the chosen format, and messages and progress to stderr."""

import csv
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from turntap.text import json_text, printable, spreadsheet_text

if TYPE_CHECKING:
    from rich.console import Console

Record = Mapping[str, Any]
MARKDOWN_FORMATS = ("markdown", "md")


def print_message(message: str) -> None:
    """Print one safe line to stderr."""
    print(printable(message).replace("\n", " "), file=sys.stderr, flush=True)


def make_console(*, stderr: bool = False) -> "Console":
    """Return a console that interprets no markup, so that untrusted text needs only `printable`."""
    from rich.console import Console

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


@contextmanager
def progress_bar(total: int, label: str = "") -> Iterator[Callable[..., None]]:
    """Show a bar if stderr is a terminal. Yield a function that advances it, by one or by the number given."""
    console = make_console(stderr=True)
    if not console.is_terminal:
        yield lambda steps=1: None
        return
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    heading = [TextColumn("{task.description}", markup=False)] if label else []
    columns = [*heading, BarColumn(), MofNCompleteColumn(), TextColumn("time left"), TimeRemainingColumn()]
    with Progress(*columns, console=console, transient=True) as bar:
        task = bar.add_task(label, total=total)
        yield lambda steps=1: bar.advance(task, steps)


def print_data(
    format_: str,
    record: Callable[[], Record],
    list_key: str,
    messages: Iterable[str] = (),
    csv_rows: Iterable[Record] | None = None,
    columns: Sequence[str] = (),
) -> None:
    """Print a result as json, jsonl or csv.

    JSON is the `record`. JSON Lines is the list under its `list_key`, and so is CSV unless `csv_rows` is given.
    Those two formats have no place for warnings, so they also print `messages` to stderr.
    """
    if format_ == "json":
        print(json_text(record(), indent=True))
        return
    rows = csv_rows if format_ == "csv" and csv_rows is not None else record()[list_key]
    print_records(rows, format_, list_key, columns)
    for message in messages:
        print_message(message)


def print_records(records: Iterable[Record], format_: str, list_key: str, columns: Sequence[str]) -> None:
    """Stream records as csv, jsonl or json. With `columns`, CSV has a header even if there is no record."""
    write = sys.stdout.write
    if format_ == "csv":
        _print_csv(records, columns)
    elif format_ == "jsonl":
        for record in records:
            write(json_text(record) + "\n")
    else:
        write(f'{{"{list_key}": [')
        for index, record in enumerate(records):
            write((",\n" if index else "\n") + json_text(record))
        write("\n]}\n")


def _print_csv(records: Iterable[Record], columns: Sequence[str]) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    if columns:
        writer.writerow(columns)
    for record in records:
        if not columns:
            columns = list(record)
            writer.writerow(columns)
        writer.writerow([_csv_cell(record[column]) for column in columns])


def _csv_cell(value: object) -> str:
    if value is None:
        return ""
    return spreadsheet_text(value) if isinstance(value, str) else json_text(value)
