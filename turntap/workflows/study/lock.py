"""Keeps two processes from playing one study at once, which would play its tasks twice."""

import hashlib
from contextlib import AbstractContextManager
from pathlib import Path

from turntap.store.file_lock import try_lock


def try_lock_study(database: Path, name: str) -> AbstractContextManager[bool]:
    """Yield whether this process now holds the study. The lock ends with the block, or with the process."""
    digest = hashlib.sha256(name.encode()).hexdigest()[:12]
    return try_lock(Path(f"{database.resolve()}-study-{digest}.lock"))
