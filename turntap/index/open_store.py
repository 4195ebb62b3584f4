"""Opens the store for a command, either to read it or to add records to it."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from turntap.errors import InputError
from turntap.index.importer import ImportResult
from turntap.index.indexer import IndexedStore, Progress, no_progress
from turntap.store import database, spool
from turntap.store.records import Record


@contextmanager
def open_store(
    path: Path, warn: Callable[[str], None], *, create: bool = False, progress: Progress = no_progress
) -> Iterator[IndexedStore]:
    """Open the store, up to date with every recorder."""
    with (
        closing(database.connect(path, create=create)) as db,
        database.translate_errors(path),
        closing(IndexedStore(db, path, warn, progress)) as store,
    ):
        store.catch_up()
        yield store


def add_records(
    path: Path, records: Iterable[Record], warn: Callable[[str], None], progress: Progress = no_progress
) -> ImportResult:
    """Add all of the records or none. If they are refused, a database that was made for them is removed."""
    is_new = not path.exists()
    try:
        with open_store(path, warn, create=True, progress=progress) as store:
            return store.import_records(records)
    except InputError:
        in_use = spool.spool_folder(path).exists() or database.has_wal(path)
        if is_new and path.exists() and not in_use:
            path.unlink()
        raise
