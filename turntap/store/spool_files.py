"""One recorder's files in the spool: appends to them, and puts them back if they are deleted, moved or replaced.

An open file can still be read once its name has gone. So a thread copies it back under the same name, every frame at
the same offset, and the indexer goes on where it was.
"""

import fcntl
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from turntap.store import spool
from turntap.store.file_identity import is_at

_WATCH_INTERVAL = 0.1
_MAX_OPEN_SEGMENTS = 64  # they pile up only while nothing indexes them
_COPY_SIZE = 1 << 20


class SpoolFiles:
    """A recorder's lock file, and those of its segments that are not indexed yet."""

    def __init__(self, database: Path, name: str, segment_size: int, warn: Callable[[str], None]) -> None:
        self.folder = spool.spool_folder(database)
        self._database = database.resolve()
        self._name = name
        self._segment_size = segment_size
        self._warn = warn
        self._losses = spool.RecorderLosses({}, final=False).pack()
        self._swapping = threading.Lock()  # the watching thread holds it only to swap a file for its copy
        self._number = self._size = 0
        self._is_torn = self._cannot_restore = False
        self._lock = self._create_lock()
        self._segments = {0: self._open_segment(0)}

    def close(self) -> None:
        self._restore_if_missing()
        for file in (*self._segments.values(), self._lock):
            os.close(file)

    def append(self, parts: list[bytes]) -> bool:
        """Write with one system call. Return whether all was written."""
        with self._swapping, suppress(OSError):
            if self._is_torn or self._size >= self._segment_size:
                self._start_segment()
            written = os.writev(self._segments[self._number], parts)
            self._size += written
            if written == sum(map(len, parts)):
                return True
        if self._size:  # a reader stops at a torn frame, and goes on in the next segment
            self._is_torn = True
        return False

    def save_losses(self, losses: spool.RecorderLosses) -> None:
        with self._swapping, suppress(OSError):
            self._losses = losses.pack()
            os.pwrite(self._lock, self._losses, 0)

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Keep the files in their place for the length of the block."""
        stopping = threading.Event()

        def watch() -> None:
            while not stopping.wait(_WATCH_INTERVAL):
                if not self._is_in_place():
                    stopping.wait(_WATCH_INTERVAL)  # let `rm -r` or a pair of `mv`s finish
                self._restore_if_missing()

        thread = threading.Thread(target=watch, name="turntap spool", daemon=True)
        thread.start()
        try:
            yield
        finally:
            stopping.set()
            thread.join()

    def _path(self, suffix: int | str) -> Path:
        return self.folder / f"{self._name}.{suffix}"

    def _open_segment(self, number: int) -> int:
        return os.open(self._path(number), os.O_CREAT | os.O_RDWR | os.O_APPEND, 0o600)

    def _start_segment(self) -> None:
        if self._is_torn or self._is_in_place():  # otherwise this one grows until it is put back
            self._segments[self._number + 1] = self._open_segment(self._number + 1)
            self._number, self._size, self._is_torn = self._number + 1, 0, False

    def _open_draft(self, flags: int) -> int:
        """Create a file under a name that readers ignore."""
        while True:
            self.folder.mkdir(mode=0o700, exist_ok=True)
            with suppress(FileNotFoundError):  # a reader removed the folder, finding it empty
                return os.open(self._path("new"), os.O_CREAT | os.O_TRUNC | os.O_RDWR | flags, 0o600)

    def _create_lock(self) -> int:
        """Create the lock file. It is locked before it gets its name, or a reader could think us dead."""
        lock = self._open_draft(0)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX)
            os.write(lock, self._losses)
            self._path("new").rename(self._path("lock"))
        except OSError:
            os.close(lock)
            raise
        return lock

    def _is_in_place(self) -> bool:
        number = self._number
        return is_at(self._lock, self._path("lock")) and is_at(self._segments[number], self._path(number))

    def _restore_if_missing(self) -> None:
        gone = [
            number for number, file in self._segments.copy().items() if not is_at(file, self._path(number))
        ]
        if self._is_in_place():  # then it was the indexer that deleted them
            for number in {*gone, *sorted(self._segments)[:-_MAX_OPEN_SEGMENTS]} - {self._number}:
                os.close(self._segments.pop(number))
            return
        has_database = self._database.exists()  # if it went too, the indexer says so for both
        problem = f"The spool {self.folder} was deleted, moved or replaced while recording"
        try:
            self._restore()
        except OSError as error:
            if not self._cannot_restore:
                risk = "New turns are NOT RECORDED unless that is fixed before turntap stops."
                self._warn(f"{problem}, and cannot be made again: {error.strerror}. {risk}")
            self._cannot_restore = True
            return
        if has_database or self._cannot_restore:
            self._warn(
                f"{problem}, and was made again. Earlier and new turns are all kept in {self._database}."
            )
        self._cannot_restore = False

    def _restore(self) -> None:
        self.folder.parent.mkdir(parents=True, exist_ok=True)
        has_lock = is_at(self._lock, self._path("lock"))
        if not has_lock:  # a copy of it is not locked, and would make us look dead
            self._path("lock").unlink(missing_ok=True)
        for number, file in self._segments.copy().items():
            if not is_at(file, self._path(number)):
                self._copy_back(number, file)
        if not has_lock:  # last, since readers look for it
            lock = self._create_lock()
            with self._swapping:
                os.dup2(lock, self._lock, inheritable=False)
                os.close(lock)
                os.pwrite(self._lock, self._losses, 0)  # they may have grown meanwhile

    def _copy_back(self, number: int, file: int) -> None:
        with os.fdopen(self._open_draft(os.O_APPEND), "ab") as copy:

            def copy_rest() -> None:
                while piece := os.pread(file, _COPY_SIZE, copy.tell()):
                    copy.write(piece)
                    copy.flush()

            copy_rest()
            with self._swapping:
                copy_rest()
                self._path("new").rename(self._path(number))
                os.dup2(copy.fileno(), file, inheritable=False)
