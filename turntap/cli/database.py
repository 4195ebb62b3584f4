"""Opens the database for a command, showing progress if exchanges must first be classified."""

import signal
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from turntap.cli.output import make_console, print_message, progress_bar
from turntap.errors import UnfinishedError

if TYPE_CHECKING:
    from turntap.index.indexer import IndexedStore


@contextmanager
def open_database(db: Path | None, *, create: bool = False) -> Iterator["IndexedStore"]:
    """Open `db`, with all that was recorded classified. None means a temporary database, which needs `create`."""
    from turntap.index.open_store import open_store

    with ExitStack() as cleanup:
        path = db or Path(cleanup.enter_context(TemporaryDirectory()), "turntap.db")
        with open_store(path, print_message, create=create, progress=classification_progress) as store:
            yield store


@contextmanager
def classification_progress(total: int) -> Iterator[Callable[..., None]]:
    """Show the progress of classifying the exchanges that wait after an upgrade, a merge or an import."""
    if not make_console(stderr=True).is_terminal:
        print_message(f"{total:,} exchanges are waiting to be classified.")
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)  # or the bar would leave no cursor
    try:
        with progress_bar(total, "Classifying") as advance:
            yield advance
    except KeyboardInterrupt:
        raise UnfinishedError("Interrupted. Nothing is lost: the next command goes on from here.") from None
    finally:
        signal.signal(signal.SIGTERM, previous)
