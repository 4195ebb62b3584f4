"""Opens and migrates the SQLite file, runs transactions, and turns SQLite's errors into ours."""

import os
import sqlite3
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import NoneType
from typing import TYPE_CHECKING, Any

from turntap import classify
from turntap.errors import InputError, TurntapError, UnfinishedError
from turntap.store.file_identity import FileId, file_id
from turntap.store.schema import APPLICATION_ID, DERIVED_SCHEMA, DERIVED_TABLES, MIGRATIONS, VIEWS

if TYPE_CHECKING:
    from sqlite_utils import Database

Connection = sqlite3.Connection
SqliteError = sqlite3.Error

IN_JSON_ARRAY = "IN (SELECT value FROM json_each(?))"  # an array may be longer than a list of parameters
LOCK_WAIT = 5.0  # seconds to wait for another process's write lock

_PAGE_SIZE = 1024  # most rows are a few hundred bytes, and a small recording should be a small file


class DamagedRowError(InputError):
    """A row that SQLite can read holds bytes that fail their checksum, or that we cannot decode."""


class DeletedRowError(DamagedRowError, UnfinishedError):
    """An exchange was deleted after it was listed. Whatever goes on past a damaged one goes on past this too."""

    exit_status = UnfinishedError.exit_status


class DatabaseMovedError(UnfinishedError):
    """The files that a connection writes to are no longer at their path."""


class WatchedConnection(sqlite3.Connection):
    """A connection that knows which files it opened."""

    files: Mapping[Path, FileId] = {}  # the database first, then its log and the log's index

    def note_files(self, path: Path) -> None:
        paths = [Path(f"{path.resolve()}{suffix}") for suffix in ("", "-wal", "-shm")]
        self.files = {each: identity for each in paths if (identity := file_id(each))}

    def has_moved(self) -> bool:
        return any(file_id(path) != identity for path, identity in self.files.items())

    def check_not_moved(self) -> None:
        if self.has_moved():
            problem = (
                f"{next(iter(self.files))} or its -wal file was deleted, moved or replaced while in use."
            )
            raise DatabaseMovedError(f"{problem} Run the command again.")


def _speed_up_binding() -> None:
    """Tell sqlite3 to bind None, booleans and bytes as they are, which is what it does anyway.

    Untold, it first searches each such value for an adapter, and that is about half of what a wide row costs.
    """
    adapters: dict[type, Callable[[Any], Any]] = {NoneType: lambda _: None, bool: int, bytes: bytes}
    for kind, adapter in adapters.items():
        if (kind, sqlite3.PrepareProtocol) not in sqlite3.adapters:  # a program that uses us may have its own
            sqlite3.register_adapter(kind, adapter)


_speed_up_binding()


def connect(path: Path, *, create: bool) -> WatchedConnection:
    """Open our database at its present format. A file that is not ours is left as it is."""
    if not path.exists():
        if not create:
            advice = "Record with `turntap run` or `turntap serve`, or name your database with --db."
            raise InputError(f"There is no database at {path}. {advice}")
        try:  # for its owner alone: SQLite gives its side files the same mode
            os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
        except OSError as error:
            problem = f"Cannot create {path}: {error.strerror}."
            raise InputError(f"{problem} Name another file with --db.") from None
    elif not path.is_file():
        raise InputError(f"{path} is not a file. Give --db the name of a database file, such as turntap.db.")
    with translate_errors(path):
        db = open_file(path)
        try:
            if _read_format(db, path) < len(MIGRATIONS):
                _migrate(db, path)
            db.execute("PRAGMA synchronous = NORMAL")
            db.execute("PRAGMA secure_delete = OFF")  # some builds overwrite every page of a dropped table
            _set_buffers(db)
            db.note_files(path)
        except BaseException:
            db.close()
            raise
    return db


@contextmanager
def bulk_mode(db: Connection) -> Iterator[None]:
    """Enlarge the cache for one long transaction, whose pages are slow to find again in its long log."""
    _set_buffers(db, cache_mb=128, wal_mb=64)
    try:
        yield
    finally:
        _set_buffers(db)


def _set_buffers(db: Connection, cache_mb: int = 16, wal_mb: int = 4) -> None:
    db.execute(f"PRAGMA cache_size = -{cache_mb * 1000}")
    db.execute(f"PRAGMA wal_autocheckpoint = {(wal_mb << 20) // _PAGE_SIZE}")


def open_file(path: Path, mode: str = "rw") -> WatchedConnection:
    """Open the file. Where no write-ahead log exists or can be made, it is opened as immutable."""
    path = path.resolve()
    is_writable = os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)
    option = f"mode={mode}" if is_writable or has_wal(path) else "immutable=1"
    return sqlite3.connect(
        f"{path.as_uri()}?{option}",
        uri=True,
        timeout=LOCK_WAIT,
        isolation_level=None,
        factory=WatchedConnection,
    )


def has_wal(path: Path) -> bool:
    return Path(f"{path.resolve()}-wal").exists()


def _read_format(db: Connection, path: Path) -> int:
    query = "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    application, version, objects = db.execute(query).fetchone()
    # SQLite reads a file of one byte as an empty database.
    if application != APPLICATION_ID and (application or objects or path.stat().st_size == 1):
        raise _not_ours_error(path)
    if version > len(MIGRATIONS):
        formats = f"format {version}; this one reads up to {len(MIGRATIONS)}"
        advice = "Upgrade turntap, or name another file with --db."
        raise InputError(f"{path} was written by a newer turntap ({formats}). {advice}")
    return int(version)


def _migrate(db: Connection, path: Path) -> None:
    if not path.stat().st_size:
        path.chmod(0o600)
    db.execute(f"PRAGMA page_size = {_PAGE_SIZE}")
    _switch_to_wal(db)
    database = wrap_connection(db)
    with transaction(db):
        # Another process may have done it while we waited for the lock.
        found = _read_format(db, path)
        for migration in MIGRATIONS[found:]:
            migration(database)
        if not found:
            reset_derived_tables(db)
        db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        db.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")


def reset_derived_tables(db: Connection) -> int:
    """Replace the derived tables with this version's, empty. Return how many exchanges now wait in the backlog."""
    database = wrap_connection(db)
    for name in (*VIEWS, *DERIVED_TABLES):
        if database[name].exists():  # `ignore=True` would hide every error, also that the file is read-only
            database[name].drop()
    database.executescript(DERIVED_SCHEMA)
    set_state(db, "classifier", classify.VERSION)
    db.execute("DELETE FROM backlog")
    return db.execute("INSERT INTO backlog SELECT ended, seq FROM exchanges ORDER BY ended, seq").rowcount


def wrap_connection(db: Connection) -> "Database":
    """Return the connection as sqlite-utils sees it. Use it within `transaction`, or it commits by itself."""
    return load_sqlite_utils()(db, execute_plugins=False, recursive_triggers=False)


@cache
def load_sqlite_utils() -> "type[Database]":
    """Import sqlite-utils, which only writers need, without the numpy and pandas that it would load if it could."""
    before = set(sys.modules)
    # None makes an import fail, so this is safe only while no other thread can be importing.
    hidden = {"numpy", "pandas"} - before if threading.active_count() == 1 else set()
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    try:
        from sqlite_utils import Database
    finally:
        for name in set(sys.modules) - before:
            # Forget our copy too: a program that uses turntap and sqlite-utils should get the usual one.
            if name in hidden or (hidden and name.startswith("sqlite_utils")):
                del sys.modules[name]
    return Database


def _switch_to_wal(db: Connection) -> None:
    """Switch on the write-ahead log. SQLite does not wait for a lock here, so we do, and try again."""
    for _ in range(20):
        try:
            db.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if not is_busy(error):
                raise
            with transaction(db):
                pass


@contextmanager
def transaction(db: Connection) -> Iterator[None]:
    """Run a write transaction. Raise DatabaseMovedError if it would go, or went, into files that have moved."""
    _check_not_moved(db)
    db.execute("BEGIN IMMEDIATE")
    try:
        yield
        db.execute("COMMIT")
    finally:
        if db.in_transaction:
            db.execute("ROLLBACK")
    _check_not_moved(db)


def _check_not_moved(db: Connection) -> None:
    if isinstance(db, WatchedConnection):
        db.check_not_moved()


@contextmanager
def snapshot(db: Connection) -> Iterator[None]:
    """Read the database as it is at one moment, while recording goes on. Snapshots can be nested."""
    db.execute("SAVEPOINT snapshot")
    try:
        yield
    finally:
        if db.in_transaction:  # an error can end it
            db.execute("RELEASE snapshot")


def is_busy(error: sqlite3.Error) -> bool:
    return error.sqlite_errorcode & 0xFF == sqlite3.SQLITE_BUSY


@contextmanager
def translate_errors(path: Path) -> Iterator[None]:
    """Raise SQLite's errors about the file as ours, which say what to do."""
    try:
        yield
    except sqlite3.DatabaseError as error:
        if not hasattr(error, "sqlite_errorcode"):
            raise
        raise translate_error(error, path) from None


def translate_error(error: sqlite3.Error, path: Path) -> TurntapError:
    match error.sqlite_errorcode & 0xFF:
        case sqlite3.SQLITE_NOTADB:
            return _not_ours_error(path)
        case sqlite3.SQLITE_CORRUPT:
            return _damaged_error(path)
        case sqlite3.SQLITE_BUSY:
            return UnfinishedError(f"Another program holds a write lock on {path}. Close it, and try again.")
    return UnfinishedError(f"Cannot use {path}: {error}. Check the disk's free space and your permissions.")


def _damaged_error(path: Path) -> InputError:
    return InputError(f"{path} is damaged or half copied. Copy it again, or try `sqlite3 FILE .recover`.")


def _not_ours_error(path: Path) -> InputError:
    advice = "Name another file with --db."
    return InputError(f"{path} is not a turntap database, and was left as it is. {advice}")


def read_value(db: Connection, query: str, parameters: Sequence[object] | Mapping[str, object] = ()) -> Any:
    """Return the first value of the query's first row, or None if it has no rows."""
    row = db.execute(query, parameters).fetchone()
    return row[0] if row else None


def get_state(db: Connection, name: str) -> Any:
    return read_value(db, "SELECT value FROM state WHERE name = ?", (name,))


def set_state(db: Connection, name: str, value: int | str | bytes) -> None:
    db.execute("INSERT OR REPLACE INTO state VALUES (?, ?)", (name, value))  # with every batch, so plain SQL
