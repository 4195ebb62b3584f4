"""Writing an export so that it is there whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

from turntap.errors import InputError, UnfinishedError

_DATABASE_START = b"SQLite format 3\0"


@contextmanager
def new_file(path: Path) -> Iterator[BinaryIO]:
    """Only its owner can read it, as with the database."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give --output the name of a file.")
    with _explained(path):
        if path.exists() and not path.is_file():  # a pipe, or a device
            with path.open("wb") as file:
                yield file
            return
        if path.exists():
            with path.open("rb") as old:
                if old.read(len(_DATABASE_START)) == _DATABASE_START:
                    raise InputError(f"{path} is a database, and was left as it is. Name another --output.")
        with _draft_of(path) as draft, draft.open("wb") as file:
            os.fchmod(file.fileno(), 0o600)
            yield file


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    with _explained(path):
        if path.exists() and (not path.is_dir() or any(path.iterdir())):
            raise InputError(f"{path} is in use. Give --output a new or empty folder.")
        with _draft_of(path) as draft:
            draft.mkdir(mode=0o700)
            yield draft


@contextmanager
def _draft_of(path: Path) -> Iterator[Path]:
    path = path.resolve()
    if not path.parent.is_dir():
        raise InputError(f"There is no folder {path.parent}. Create it, or name another --output.")
    with TemporaryDirectory(prefix=".turntap-", dir=path.parent) as scratch:
        yield Path(scratch, "draft")
        Path(scratch, "draft").replace(path)


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise UnfinishedError(
            f"Cannot write {path}: {error.strerror or error}. Check the disk's free space and your permissions."
        ) from None
