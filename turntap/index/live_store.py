"""Keeps a recorder's database up to date, and goes on at the same path if it is deleted, moved or replaced."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from turntap import classify
from turntap.errors import TurntapError
from turntap.index.importer import import_records
from turntap.index.indexer import IndexedStore
from turntap.index.progress import no_progress
from turntap.store import database, spool
from turntap.store.database_files import DatabaseFiles
from turntap.store.keep_limit import KeepSettings
from turntap.store.resume_state import ResumeState

if TYPE_CHECKING:  # only a recorder with --keep needs it
    from turntap.index.keeper import Keeper

_SETTLING_TIME = 0.2  # for `rm -r`, `cp` or a pair of `mv`s to finish


class LiveStore:
    """The store at one path, for as long as a recorder writes to its spool."""

    def __init__(self, path: Path, recorder: str, since: float, warn: Callable[[str], None]) -> None:
        self.printed_seq = 0  # how far its turns have been shown
        self.indexed_at: float | None = None  # when the last catch-up began, if it classified everything
        self.keep_settings: KeepSettings | None = None
        self._keeper: Keeper | None = None
        self._path, self._recorder, self._since, self._warn = path, recorder, since, warn
        self._files: DatabaseFiles | None = None
        self._store: IndexedStore | None = None
        self._resume_state = ResumeState()
        self._changes: object = None
        self._news = ""  # what happened to the files, until we can add where new turns go
        self._is_reopening = self._is_waiting = self._was_ours = False
        if not path.exists():
            self._news = f"{path} was deleted or moved while recording. Earlier turns went with it."
            self._is_reopening = True

    @property
    def db(self) -> database.Connection:
        """The connection of the store that `catch_up` has just returned."""
        assert self._files
        return self._files.db

    def close(self) -> None:
        if self._store:
            self._store.close()
        if self._files:
            self._files.close()
        self._files = self._store = self._keeper = None

    def catch_up(self, *, recording: bool) -> IndexedStore | None:
        """Index what is new, and return the store. Return None while the path or the spool cannot be used."""
        while True:
            self._release_if_changed()
            # The recorder is putting its spool back. Until then it would be taken for dead.
            if recording and not spool.is_alive(spool.spool_folder(self._path), self._recorder):
                return None
            try:
                with database.translate_errors(self._path):
                    return self._index()
            except (TurntapError, OSError) as error:
                if self._is_reopening:
                    self._wait_for_path(error)
                    return None
                if not (self._files and self._files.db.has_moved()):
                    raise

    def keep(self, seconds: float, may_delete: Callable[[list[int]], bool]) -> None:
        """After a catch-up, spend about so long on deleting what is over the limit of `keep_settings`."""
        if self.keep_settings and self._files and self.indexed_at is not None:
            from turntap.index.keeper import Keeper

            if self._keeper is None:
                self._keeper = Keeper(
                    self._files.db, self._path, self._recorder, self.keep_settings, self._warn
                )
            self._keeper.work(self.indexed_at, seconds, may_delete)

    def _index(self) -> IndexedStore:
        if not (self._files and self._store):
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._files = DatabaseFiles(self._path)
            self._store = IndexedStore(self._files.db, self._path, self._warn, no_progress, is_live=True)
            if self._is_reopening:
                self._take_over(self._files.db, self._store)
        db = self._files.db
        began = time.time()
        has_caught_up = self._store.catch_up()
        is_ours = database.get_state(db, "classifier") == classify.VERSION
        self.indexed_at = began if has_caught_up and is_ours else None
        if self._was_ours and not is_ours:
            self._warn_of_other_version()
        self._was_ours = is_ours
        changes = db.total_changes, database.read_value(db, "PRAGMA data_version")
        if changes == self._changes:
            self._files.rest()
        else:
            resume_state = self._resume_state.read_again(db, self._recorder, self._since)
            db.check_not_moved()  # or it may count as stored what went into a deleted file
            self._resume_state, self._changes = resume_state, changes
        return self._store

    def _warn_of_other_version(self) -> None:
        stopped = (
            "gives no verdicts, and --keep deletes nothing" if self.keep_settings else "gives no verdicts"
        )
        effect = f"This recorder still stores every turn, but {stopped}"
        self._warn(f"Another version of turntap has classified {self._path}. {effect}. Restart it.")

    def _release_if_changed(self) -> None:
        if self._files and self._files.db.has_moved():
            self._news = self._files.release()
        elif not (self._files and self._files.was_written_over()):
            return
        self.close()
        self._is_reopening, self._changes = True, None
        time.sleep(_SETTLING_TIME)

    def _take_over(self, db: database.Connection, store: IndexedStore) -> None:
        is_another = self._resume_state.is_ahead_of(db, self._recorder)
        if is_another and not self._news:
            self._news = (
                f"{self._path} was overwritten while recording. Earlier turns went with the old content."
            )
        if self._news:
            self._resume_state.save_checkpoints(db)
            import_records(db, self._resume_state.records)
            self._warn(f"{self._news} New turns go to {self._path}.")
        if is_another:
            self.printed_seq = store.latest_seq()
        self._news, self._is_reopening, self._is_waiting = "", False, False

    def _wait_for_path(self, error: Exception) -> None:
        self.close()
        self._news = self._news or f"{self._path} was changed by another program while recording."
        if not self._is_waiting:
            waiting = f"New turns wait in {spool.spool_folder(self._path)} until that path can be used"
            self._warn(f"{self._news} {waiting}: {error}")
        self._is_waiting = True
