"""Opens the database for a command, showing progress if exchanges must first be classified."""

import gc
import signal
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from turntap.cli.output import long_job_bar, make_console, print_message
from turntap.errors import UnfinishedError
from turntap.index.progress import CLASSIFYING

if TYPE_CHECKING:
    from turntap.index.indexer import IndexedStore


@contextmanager
def open_database(db: Path | None, *, create: bool = False) -> Iterator["IndexedStore"]:
    """Open `db`, with all that was recorded classified. None means a temporary database, which needs `create`."""
    from turntap.index.open_store import open_store

    with ExitStack() as cleanup:
        path = db or Path(cleanup.enter_context(TemporaryDirectory()), "turntap.db")
        with open_store(path, print_message, create=create, progress=job_progress) as store:
            yield store


@contextmanager
def job_progress(
    total: int, label: str, *, resume: str = "the next command goes on from here"
) -> Iterator[Callable[..., None]]:
    """Show the progress of a long job on the database. If it is interrupted, say how to `resume`."""
    if label == CLASSIFYING and not make_console(stderr=True).is_terminal:
        print_message(f"{total:,} exchanges are waiting to be classified.")
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)  # or the bar would leave no cursor
    thresholds = gc.get_threshold()
    gc.set_threshold(50_000)  # a batch of rows holds no cycles, and the collector would keep walking it
    try:
        with long_job_bar(total, label) as advance:
            yield advance
    except KeyboardInterrupt:
        raise UnfinishedError(f"Interrupted. Nothing is lost: {resume}.") from None
    finally:
        gc.set_threshold(*thresholds)
        signal.signal(signal.SIGTERM, previous)
