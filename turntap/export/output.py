"""Create an export's file or folder atomically, so that it is there whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

from turntap.errors import InputError, UnfinishedError

_SQLITE_MAGIC = b"SQLite format 3\0"


@contextmanager
def create_file(path: Path) -> Iterator[BinaryIO]:
    """Yield a file that replaces `path` on success. Only its owner can read it, as with the database."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give --output the name of a file.")
    with _explain_write_errors(path):
        if path.is_file():
            with path.open("rb") as existing:
                if existing.read(len(_SQLITE_MAGIC)) == _SQLITE_MAGIC:
                    raise InputError(f"{path} is a database, and was left as it is. Name another --output.")
        elif path.exists():  # a pipe, or a device
            with path.open("wb") as file:
                yield file
            return
        with _replace_on_success(path) as draft, draft.open("wb") as file:
            os.fchmod(file.fileno(), 0o600)
            yield file


@contextmanager
def create_folder(path: Path) -> Iterator[Path]:
    """Yield a private folder that becomes `path` on success."""
    with _explain_write_errors(path):
        if path.exists() and (not path.is_dir() or any(path.iterdir())):
            raise InputError(f"{path} is in use. Give --output a new or empty folder.")
        with _replace_on_success(path) as draft:
            draft.mkdir(mode=0o700)
            yield draft


@contextmanager
def _replace_on_success(path: Path) -> Iterator[Path]:
    path = path.resolve()
    if not path.parent.is_dir():
        raise InputError(f"There is no folder {path.parent}. Create it, or name another --output.")
    with TemporaryDirectory(prefix=".turntap-", dir=path.parent) as scratch:
        yield Path(scratch, "draft")
        Path(scratch, "draft").replace(path)


@contextmanager
def _explain_write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        advice = "Check the disk's free space and your permissions."
        raise UnfinishedError(f"Cannot write {path}: {error.strerror or error}. {advice}") from None
