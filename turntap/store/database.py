"""Opening the SQLite file, and writing to it in transactions."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from turntap import classify
from turntap.errors import InputError, TurntapError, UnfinishedError
from turntap.store.schema import APPLICATION_ID, DERIVED, DERIVED_TABLES, MIGRATIONS, VIEWS

Connection = sqlite3.Connection
SqliteError = sqlite3.Error

IN_JSON_ARRAY = "IN (SELECT value FROM json_each(?))"
"""Takes a JSON array, which may be longer than SQLite lets a list of parameters be."""

LOCK_WAIT = 5.0
"""Seconds to wait for another process's write lock."""

_PAGE_SIZE = 1024  # most rows are a few hundred bytes, and a small recording should be a small file

_USUAL_MB, _BULK_MB = (16, 4), (128, 64)  # of the page cache, and of the write-ahead log


class DamagedRowError(Exception):
    """SQLite can read it, and we cannot."""


def connect(path: Path, *, create: bool) -> Connection:
    """Open our database at its present format. A file that is not ours is left as it is."""
    if not path.exists():
        if not create:
            raise InputError(
                f"There is no database at {path}. Record with `turntap run` or `turntap serve`, "
                "or name your database with --db."
            )
        _create_private(path)
    elif not path.is_file():
        raise InputError(f"{path} is not a file. Give --db the name of a database file, such as turntap.db.")
    with translate_errors(path):
        db = open_file(path)
        try:
            if _format_of(db, path) < len(MIGRATIONS):
                _migrate(db, path)
            db.execute("PRAGMA synchronous = NORMAL")
            db.execute("PRAGMA secure_delete = OFF")  # some builds overwrite every page of a dropped table
            _allow(db, *_USUAL_MB)
        except BaseException:
            db.close()
            raise
    return db


@contextmanager
def bulk_mode(db: Connection) -> Iterator[None]:
    """For one long transaction, which keeps coming back to pages that are slow to find in its long log."""
    _allow(db, *_BULK_MB)
    try:
        yield
    finally:
        _allow(db, *_USUAL_MB)


def _allow(db: Connection, cache_mb: int, log_mb: int) -> None:
    db.execute(f"PRAGMA cache_size = -{cache_mb * 1000}")
    db.execute(f"PRAGMA wal_autocheckpoint = {(log_mb << 20) // _PAGE_SIZE}")


def open_file(path: Path, mode: str = "rw") -> Connection:
    """Where SQLite could not make its log, and no writer has made one, the file is read as it lies."""
    path = path.resolve()
    is_fixed = not (os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)) and not has_wal(path)
    uri = f"{path.as_uri()}?{'immutable=1' if is_fixed else f'mode={mode}'}"
    return sqlite3.connect(uri, uri=True, timeout=LOCK_WAIT, isolation_level=None)


def has_wal(path: Path) -> bool:
    return Path(f"{path.resolve()}-wal").exists()


def _create_private(path: Path) -> None:
    """SQLite gives its side files the mode of this one."""
    try:
        os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
    except OSError as error:
        raise InputError(f"Cannot create {path}: {error.strerror}. Name another file with --db.") from None


def _format_of(db: Connection, path: Path) -> int:
    application, version, objects = db.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    # SQLite reads a file of one byte as an empty database.
    if application != APPLICATION_ID and (application or objects or path.stat().st_size == 1):
        raise _not_ours(path)
    if version > len(MIGRATIONS):
        raise InputError(
            f"{path} was written by a newer turntap (format {version}; this one reads up to {len(MIGRATIONS)}). "
            "Upgrade turntap, or name another file with --db."
        )
    return int(version)


def _migrate(db: Connection, path: Path) -> None:
    if not path.stat().st_size:
        path.chmod(0o600)
    db.execute(f"PRAGMA page_size = {_PAGE_SIZE}")
    _switch_to_wal(db)
    with transaction(db):
        # Another process may have done it while we waited for the lock.
        found = _format_of(db, path)
        for migration in MIGRATIONS[found:]:
            _run_script(db, migration)
        if not found:
            reset_derived_tables(db)
        db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        db.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")


def reset_derived_tables(db: Connection) -> int:
    """Replace all that is derived with this version's empty tables. Returns how many exchanges now wait."""
    for kind, names in (("VIEW", VIEWS), ("TABLE", DERIVED_TABLES)):
        for name in names:
            db.execute(f"DROP {kind} IF EXISTS {name}")
    _run_script(db, DERIVED)
    set_state(db, "classifier", classify.VERSION)
    db.execute("DELETE FROM backlog")
    return db.execute("INSERT INTO backlog SELECT ended, seq FROM exchanges ORDER BY ended, seq").rowcount


def _run_script(db: Connection, script: str) -> None:
    """`executescript` would commit the transaction."""
    for statement in script.split(";\n"):
        db.execute(statement)


def _switch_to_wal(db: Connection) -> None:
    """SQLite does not wait for a lock here, so two first users of a file would trip each other."""
    for _ in range(20):
        try:
            db.execute("PRAGMA journal_mode = WAL")
        except sqlite3.OperationalError as error:
            if not is_busy(error):
                raise
            with transaction(db):
                pass
        else:
            return


@contextmanager
def transaction(db: Connection) -> Iterator[None]:
    db.execute("BEGIN IMMEDIATE")
    try:
        yield
        db.execute("COMMIT")
    finally:
        if db.in_transaction:
            db.execute("ROLLBACK")


@contextmanager
def snapshot(db: Connection) -> Iterator[None]:
    """Whatever is read within shows one moment, while recording goes on. These can be nested."""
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
    """Turn SQLite's complaints about the file into ours."""
    try:
        yield
    except sqlite3.DatabaseError as error:
        if not hasattr(error, "sqlite_errorcode"):
            raise
        raise translate_error(error, path) from None
    except DamagedRowError:
        raise _damaged(path) from None


def translate_error(error: sqlite3.Error, path: Path) -> TurntapError:
    match error.sqlite_errorcode & 0xFF:
        case sqlite3.SQLITE_NOTADB:
            return _not_ours(path)
        case sqlite3.SQLITE_CORRUPT:
            return _damaged(path)
        case sqlite3.SQLITE_BUSY:
            return UnfinishedError(f"Another program holds a write lock on {path}. Close it, and try again.")
        case _:
            return UnfinishedError(
                f"Cannot use {path}: {error}. Check the disk's free space and your permissions."
            )


def _damaged(path: Path) -> InputError:
    return InputError(f"{path} is damaged or half copied. Copy it again, or try `sqlite3 FILE .recover`.")


def _not_ours(path: Path) -> InputError:
    return InputError(
        f"{path} is not a turntap database, and was left as it is. Name another file with --db."
    )


def get_state(db: Connection, name: str) -> Any:
    row = db.execute("SELECT value FROM state WHERE name = ?", (name,)).fetchone()
    return row[0] if row else None


def set_state(db: Connection, name: str, value: object) -> None:
    db.execute("INSERT OR REPLACE INTO state VALUES (?, ?)", (name, value))
