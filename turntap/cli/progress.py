"""Showing how far a long job has come."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from turntap.cli.output import console, tell
from turntap.errors import UnfinishedError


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


@contextmanager
def classifying(total: int) -> Iterator[Callable[..., None]]:
    """For the exchanges that wait after an upgrade, a merge or an import."""
    if not console(stderr=True).is_terminal:
        tell(f"{total:,} exchanges are waiting to be classified.")
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)  # or the bar would leave no cursor
    try:
        with progress(total, "Classifying") as advance:
            yield advance
    except KeyboardInterrupt:
        raise UnfinishedError("Interrupted. Nothing is lost: the next command goes on from here.") from None
    finally:
        signal.signal(signal.SIGTERM, before)
