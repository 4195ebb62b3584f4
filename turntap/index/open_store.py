"""Opens the store, and brings it up to date with every recorder."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from turntap.errors import InputError
from turntap.index.importer import Taken
from turntap.index.progress import Progress, unseen
from turntap.store import database, spool
from turntap.store.records import Record
from turntap.store.store import Store


@contextmanager
def open_store(
    path: Path, warn: Callable[[str], None], *, create: bool = False, progress: Progress = unseen
) -> Iterator[Store]:
    """The store, up to date with every recorder."""
    db = database.connect(path, create=create)
    try:
        with database.explained(path):
            store = Store(db, path, warn, progress)
            store.catch_up()
            yield store
    finally:
        db.close()


def add_records(
    path: Path, records: Iterable[Record], warn: Callable[[str], None], progress: Progress = unseen
) -> Taken:
    """All or none. Where they are refused, a database that was made for them is removed."""
    is_new = not path.exists()
    try:
        with open_store(path, warn, create=True, progress=progress) as store:
            return store.take_in(records)
    except InputError:
        in_use = spool.folder_of(path).exists() or database.has_log(path)
        if is_new and path.exists() and not in_use:
            path.unlink()
        raise
