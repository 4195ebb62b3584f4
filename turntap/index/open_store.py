"""Opens the store for a command, either to read it or to add records to it."""

import shlex
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from turntap.errors import InputError
from turntap.index.importer import ImportResult
from turntap.index.indexer import IndexedStore
from turntap.index.progress import Progress, no_progress
from turntap.store import database, spool
from turntap.store.records import Record
from turntap.store.unfinished_merges import read_unfinished_merges
from turntap.text import name_runs

_SELECT_WAITING_RUNS = """SELECT name FROM runs
                          WHERE id IN (SELECT run FROM backlog CROSS JOIN exchanges USING (seq))"""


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
        is_current = store.catch_up()
        _warn_of_unfinished_merges(db, path, warn)
        if is_current:  # or else it has said why not
            _warn_of_waiting_runs(db, warn)
        yield store


def _warn_of_unfinished_merges(db: database.Connection, path: Path, warn: Callable[[str], None]) -> None:
    if unfinished := read_unfinished_merges(db):
        names = name_runs(run for run, _ in unfinished)
        sources = sorted({merge.source for _, merge in unfinished})
        command = shlex.join(["turntap", "merge", *sources, "--db", str(path)])
        warn(f"INCOMPLETE: a merge into {names} has not finished. If it was stopped, run `{command}`.")


def _warn_of_waiting_runs(db: database.Connection, warn: Callable[[str], None]) -> None:
    """Nobody classifies the backlog while a merge or an import holds a run, and a list of turns would not show it."""
    waiting = {name for (name,) in db.execute(_SELECT_WAITING_RUNS)}
    if runs := waiting - {run for run, _ in read_unfinished_merges(db)}:
        problem = f"turns of {name_runs(runs)} are missing, as another process has yet to classify them"
        warn(f"INCOMPLETE: {problem}. Try again when it has finished.")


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
