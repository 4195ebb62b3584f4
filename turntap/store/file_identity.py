"""Tells whether a path still names a file that we hold open, and what became of the file if it does not."""

import os
from contextlib import suppress
from pathlib import Path

FileId = tuple[int, int]  # device and inode


def file_id(file: Path | int) -> FileId | None:
    """Identify the file at a path or behind a descriptor. Return None if there is none."""
    try:
        status = os.stat(file)  # noqa: PTH116  # it takes a descriptor too
    except OSError:
        return None
    return status.st_dev, status.st_ino


def is_at(descriptor: int, path: Path) -> bool:
    return file_id(descriptor) == file_id(path)


def find_moved_file(descriptor: int) -> str | None:
    """Return the present path of an open file, or words for it where the system does not tell. None if deleted."""
    if not os.fstat(descriptor).st_nlink:
        return None
    with suppress(OSError):
        path = Path(f"/proc/self/fd/{descriptor}").readlink()
        if is_at(descriptor, path):
            return str(path)
    return "another place"
