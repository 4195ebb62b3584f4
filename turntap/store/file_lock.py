"""A lock that one process at a time can hold, in a file that exists only meanwhile."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from turntap.errors import UnfinishedError
from turntap.store.file_identity import is_at


@contextmanager
def try_lock(path: Path) -> Iterator[bool]:
    """Yield whether this process now holds the lock. It ends with the block, or with the process."""
    try:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    except OSError as error:
        raise UnfinishedError(
            f"Cannot write {path}: {error.strerror}. Use --db to record elsewhere."
        ) from None
    is_held = False
    try:
        with suppress(BlockingIOError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            is_held = is_at(descriptor, path)  # its last holder may have removed it
        yield is_held
    finally:
        if is_held:
            path.unlink(missing_ok=True)
        os.close(descriptor)
