"""Notices that a database's files were deleted, moved or replaced under a recorder, and lets go of them safely.

SQLite goes on writing to a file that has lost its name, and never moves the write-ahead log along with it.
"""

import os
from contextlib import closing, suppress
from pathlib import Path

from turntap.store import database
from turntap.store.database import Connection, SqliteError
from turntap.store.file_identity import file_id, find_moved_file, is_at
from turntap.store.store import prepare_database


def prepare_for_recording(path: Path) -> None:
    """Create or check the database, and empty its log: the file may be moved before an indexer is there to notice."""
    prepare_database(path)
    if database.has_wal(path):
        with closing(database.connect(path, create=False)) as db:
            _empty_log(db)


def _empty_log(db: Connection) -> None:
    db.execute("PRAGMA busy_timeout = 0")
    with suppress(SqliteError):
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    db.execute(f"PRAGMA busy_timeout = {int(database.LOCK_WAIT * 1000)}")


class DatabaseFiles:
    """An open database, watched. Call `close` before the path is opened again in this process."""

    def __init__(self, path: Path) -> None:
        if not path.exists():  # a process that holds the old file may still use them
            for suffix in ("-wal", "-shm"):
                Path(f"{path}{suffix}").unlink(missing_ok=True)
        self.db = database.connect(path, create=True)
        self._path = path
        self._log = Path(f"{path}-wal")
        # Closed only after the connection, since closing any descriptor of a file drops SQLite's locks on it.
        self._file = os.open(path, os.O_RDONLY)
        self._stamp_at_rest: tuple[int, int] | None = None

    def close(self) -> None:
        self.db.close()
        os.close(self._file)

    def rest(self) -> None:
        """Empty the log into the file, if nobody is in the way. The file alone can then be copied or moved."""
        if _size(self._log):
            self._stamp_at_rest = None
            _empty_log(self.db)
        if not (self._stamp_at_rest or _size(self._log)):
            self._stamp_at_rest = self._stamp()

    def was_written_over(self) -> bool:
        """Whether the file changed while its log was empty: by `cp`, or by another process's checkpoint."""
        if _size(self._log):
            self._stamp_at_rest = None
        return self._stamp_at_rest not in (None, self._stamp())

    def release(self) -> str:
        """Write the log into the file, wherever that is, and clear the path. Say what became of the earlier turns."""
        is_whole = self._save_log()
        for path, identity in self.db.files.items():
            if path != self._path and file_id(path) == identity:  # they would be read as the next file's
                path.unlink(missing_ok=True)
        caveat = "" if is_whole else ", though the latest may be missing"
        if is_at(self._file, self._path):
            return f"The -wal or -shm file of {self._path} was removed while recording. Earlier turns are kept{caveat}."
        place = find_moved_file(self._file)
        if place:
            return f"{self._path} was moved to {place} while recording. Earlier turns are there{caveat}."
        what = "replaced" if self._path.exists() else "deleted, or moved to another disk,"
        return f"{self._path} was {what} while recording. Earlier turns went with the old file."

    def _save_log(self) -> bool:
        has_other_log = _size(self._log) and file_id(self._log) != self.db.files.get(self._log)
        # Another process has gone on, and ours is out of date.
        if has_other_log and is_at(self._file, self._path):
            return False
        try:
            # The first value is "busy".
            return not database.read_value(self.db, "PRAGMA wal_checkpoint(TRUNCATE)")
        except SqliteError:
            return False

    def _stamp(self) -> tuple[int, int]:
        status = os.fstat(self._file)
        return status.st_ctime_ns, status.st_size


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except OSError:
        return 0
