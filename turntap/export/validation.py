"""Validate the entries of an imported file, in any format, and say which one is wrong."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pydantic import TypeAdapter, ValidationError

from turntap.errors import InputError
from turntap.store.lookups import LookupRecord
from turntap.store.records import RunRecord
from turntap.text import one_line
from turntap.wire.json_values import as_count

FORMAT_VERSION = 1  # raise it with any change that an older turntap would misread, or would lose something of

_RUN_ADAPTER = TypeAdapter(RunRecord)
validate_lookup = TypeAdapter(LookupRecord).validate_python


def validate_run(fields: Any) -> RunRecord:
    run = _RUN_ADAPTER.validate_python(fields)
    if not run.name or not 0 <= run.created < 2**37 or None in map(as_count, run.lost.values()):
        raise ValueError("a run should have a name, a time in Unix seconds, and counts of what was lost")
    return run


def check_format_version(name: str, version: Any) -> None:
    if as_count(version) is None:
        raise ValueError("the format should be a whole number")
    if version > FORMAT_VERSION:
        versions = f"format {version}; this one reads up to {FORMAT_VERSION}"
        raise InputError(f"{name} was written by a newer turntap ({versions}). Upgrade turntap.")


@contextmanager
def locate_errors(location: str) -> Iterator[None]:
    """Turn a ValueError into an InputError that begins with `location`, such as "out.jsonl, line 3"."""
    try:
        yield
    except ValueError as error:
        reason = str(error)
        if isinstance(error, ValidationError):  # its own message quotes the input, which may hold a key
            first = error.errors()[0]
            reason = f"{'.'.join(map(str, first['loc']))}: {first['msg']}".removeprefix(": ")
        advice = "Nothing was imported. Correct that, or export the file again."
        raise InputError(f"{location}: {one_line(reason)}. {advice}") from None
