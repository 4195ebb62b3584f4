"""What the readers of all formats share: checking an entry, and saying which one is wrong."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pydantic import TypeAdapter, ValidationError

from turntap.errors import InputError
from turntap.store.records import LookupRecord, RunRecord
from turntap.text import one_line
from turntap.wire.values import as_count

FORMAT = 1
"""Raise it with any change that an older turntap would misread, or would lose something of."""

_RUN = TypeAdapter(RunRecord)
read_lookup = TypeAdapter(LookupRecord).validate_python


def read_run(fields: Any) -> RunRecord:
    run = _RUN.validate_python(fields)
    if not run.name or not 0 <= run.created < 2**37 or None in map(as_count, run.lost.values()):
        raise ValueError("a run should have a name, a time in Unix seconds, and counts of what was lost")
    return run


def check_format(name: str, version: Any) -> None:
    if as_count(version) is None:
        raise ValueError("the format should be a whole number")
    if version > FORMAT:
        raise InputError(
            f"{name} was written by a newer turntap (format {version}; this one reads up to {FORMAT}). "
            "Upgrade turntap."
        )


@contextmanager
def reading(place: str) -> Iterator[None]:
    """Turns a ValueError into our refusal."""
    try:
        yield
    except ValueError as error:
        reason = str(error)
        if isinstance(error, ValidationError):  # its own message quotes the input, which may hold a key
            first = error.errors()[0]
            reason = f"{'.'.join(map(str, first['loc']))}: {first['msg']}".removeprefix(": ")
        raise InputError(
            f"{place}: {one_line(reason)}. Nothing was imported. Correct that, or export the file again."
        ) from None
