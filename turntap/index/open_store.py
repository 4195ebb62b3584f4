"""Opens the store, and brings it up to date with every recorder."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from turntap.errors import InputError
from turntap.index.importer import ImportResult, import_records
from turntap.index.indexer import Indexer
from turntap.index.progress import Progress, no_progress
from turntap.store import database, spool
from turntap.store.records import Record
from turntap.store.runs import Run, list_runs
from turntap.store.store import Store


class IndexedStore(Store):
    """A store that can also index what has been recorded since it was opened."""

    def __init__(
        self, db: database.Connection, path: Path, warn: Callable[[str], None], progress: Progress
    ) -> None:
        super().__init__(db, path, warn)
        self._indexer = Indexer(db, path, warn, progress)
        self._is_behind = False

    def catch_up(self) -> bool:
        """Index the spools. Return False, with one warning, if the database cannot be written."""
        try:
            self._indexer.catch_up()
        except database.SqliteError as error:
            if not self._indexer.has_our_tables:
                raise
            if not self._is_behind:
                self.warn(
                    f"{database.translate_error(error, self.path)} "
                    "Nothing is lost, but the latest turns and findings will appear only once it is writable."
                )
            self._is_behind = True
        else:
            self._is_behind = False
        return not self._is_behind

    def import_records(self, records: Iterable[Record]) -> ImportResult:
        """Add the records that are new, and index them."""
        result = import_records(self._db, records)
        self.catch_up()
        return result

    def runs(self) -> list[Run]:
        return list_runs(self._db, self._indexer.unstored_losses() if self._is_behind else {})


@contextmanager
def open_store(
    path: Path, warn: Callable[[str], None], *, create: bool = False, progress: Progress = no_progress
) -> Iterator[IndexedStore]:
    """Open the store, up to date with every recorder."""
    with closing(database.connect(path, create=create)) as db, database.translate_errors(path):
        store = IndexedStore(db, path, warn, progress)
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
