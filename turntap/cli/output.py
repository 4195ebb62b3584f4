"""Prints data to stdout in the chosen format, and messages and progress to stderr."""

import csv
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import TYPE_CHECKING, Any

import orjson

from turntap.text import json_text, printable, spreadsheet_text

if TYPE_CHECKING:
    from rich.console import Console

Record = Mapping[str, Any]
MARKDOWN_FORMATS = ("markdown", "md")
_LONG_JOB = 1.0  # seconds


def print_message(message: str) -> None:
    """Print one safe line to stderr."""
    print(printable(message).replace("\n", " "), file=sys.stderr, flush=True)


def make_console(*, stderr: bool = False) -> "Console":
    """Return a console that interprets no markup, so that untrusted text needs only `printable`."""
    from rich.console import Console

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


@contextmanager
def progress_bar(total: int, label: str = "", *, delay: float = 0) -> Iterator[Callable[..., None]]:
    """Show a bar if stderr is a terminal. Yield a function that advances it, by one or by the number given.

    With a `delay`, the bar appears at the first step after so many seconds.
    """
    console = make_console(stderr=True)
    if not console.is_terminal:
        yield lambda steps=1: None
        return
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    heading = [TextColumn("{task.description}", markup=False)] if label else []
    columns = [*heading, BarColumn(), MofNCompleteColumn(), TextColumn("time left"), TimeRemainingColumn()]
    # Redirecting prints above the bar, and so to stderr: data for a pipe or a file must not go there.
    bar = Progress(*columns, console=console, transient=True, redirect_stdout=sys.stdout.isatty())
    task, due = bar.add_task(label, total=total), time.monotonic() + delay

    def advance(steps: int = 1) -> None:
        bar.advance(task, steps)
        if not bar.live.is_started and time.monotonic() >= due:
            bar.start()

    try:
        advance(0)
        yield advance
    finally:
        if bar.live.is_started:
            bar.stop()


def long_job_bar(total: int, label: str) -> AbstractContextManager[Callable[..., None]]:
    """Return a `progress_bar` that appears only if the job lasts. A step takes microseconds, so advance in batches."""
    return progress_bar(total, label, delay=_LONG_JOB)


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


def print_long_json(record: Callable[[], Record], list_key: str, items: Iterable[Record]) -> None:
    """Print indented JSON, and stream the `items` into the record's empty list.

    The record is made again after the last item, so the fields that follow the list may depend on them.
    """
    write, empty_list = sys.stdout.write, f'\n  "{list_key}": []'
    write(json_text(record(), indent=True).partition(empty_list)[0] + empty_list[:-1])
    separator = ""
    for item in items:
        write(separator + f"\n{json_text(item, indent=True)}".replace("\n", "\n    "))
        separator = ","
    print("\n  ]" if separator else "]", json_text(record(), indent=True).partition(empty_list)[2], sep="")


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
        cells = map(record.__getitem__, columns)
        # Most cells are counts or empty, which the writer gets right by itself.
        writer.writerow([cell if cell is None or type(cell) is int else _csv_cell(cell) for cell in cells])


def _csv_cell(value: object) -> str:
    if type(value) is float:
        return orjson.dumps(value).decode()
    return spreadsheet_text(value) if isinstance(value, str) else json_text(value)
