"""Showing how far a long job has come."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from turntap.cli.output import console


@contextmanager
def progress(total: int, label: str = "") -> Iterator[Callable[..., None]]:
    """A bar on a terminal, and nothing elsewhere. Yields what advances it, by one or by the number given."""
    shown = console(stderr=True)
    if not shown.is_terminal:
        yield lambda steps=1: None
        return
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

    heading = [TextColumn("{task.description}", markup=False)] if label else []
    columns = [*heading, BarColumn(), MofNCompleteColumn(), TextColumn("time left"), TimeRemainingColumn()]
    with Progress(*columns, console=shown, transient=True) as bar:
        task = bar.add_task(label, total=total)
        yield lambda steps=1: bar.advance(task, steps)
