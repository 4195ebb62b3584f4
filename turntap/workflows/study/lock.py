"""Keeps two processes from playing one study at once, which would play its tasks twice."""

import fcntl
import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from turntap.errors import UnfinishedError


@contextmanager
def try_lock_study(database: Path, name: str) -> Iterator[bool]:
    """Yield whether this process now holds the study. The lock ends with the block, or with the process."""
    path = Path(f"{database.resolve()}-study-{hashlib.sha256(name.encode()).hexdigest()[:12]}.lock")
    try:
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    except OSError as error:
        raise UnfinishedError(
            f"Cannot write {path}: {error.strerror}. Use --db to record elsewhere."
        ) from None
    is_held = False
    try:
        with suppress(BlockingIOError, FileNotFoundError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            is_held = os.path.samestat(
                os.fstat(descriptor), path.stat()
            )  # its last holder may have removed it
        yield is_held
    finally:
        if is_held:
            path.unlink(missing_ok=True)
        os.close(descriptor)
