"""Our own format: a line with its version, a line for each record, and one that marks the end."""

from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import orjson

from turntap.errors import InputError
from turntap.export.entries import FORMAT, check_format, read_lookup, read_run, reading
from turntap.store.records import Record, RunRecord
from turntap.text import json_text
from turntap.wire.exchange import Exchange
from turntap.wire.exchange_json import as_record, from_record
from turntap.wire.values import as_object, writable

_READERS: dict[str, Callable[[Any], Record]] = {
    "run": read_run,
    "lookup": read_lookup,
    "exchange": from_record,
}


def write_jsonl(records: Iterable[Record]) -> Iterator[str]:
    yield json_text({"turntap": FORMAT}) + "\n"
    for record in records:
        if isinstance(record, Exchange):
            yield json_text({"exchange": as_record(record)}) + "\n"
        else:
            yield json_text({"run" if isinstance(record, RunRecord) else "lookup": record}) + "\n"
    yield json_text({"end": True}) + "\n"


def read_jsonl(name: str, lines: Iterable[bytes]) -> Iterator[Record]:
    """Exports may follow one another in a file."""
    is_open, number = False, 0
    for number, line in enumerate(lines, 1):
        if line.isspace():
            continue
        with reading(f"{name}, line {number}"):
            entry = _parse(line.removeprefix(BOM_UTF8))
            if "turntap" in entry:
                check_format(name, entry["turntap"])
                if is_open:
                    raise ValueError("an export begins here, and the one before it has no end")
                is_open = True
            elif "end" in entry:
                is_open = False
            elif kind := next((kind for kind in _READERS if as_object(entry.get(kind))), None):
                yield _READERS[kind](entry[kind])
            else:
                raise ValueError("it is not a run, a look-up or an exchange")
    if is_open:
        raise InputError(f"{name} breaks off after line {number}. Nothing was imported. Copy it again.")


def _parse(line: bytes) -> dict[str, Any]:
    try:
        return as_object(writable(orjson.loads(line)))
    except orjson.JSONDecodeError as error:
        raise ValueError(f"it is not JSON ({error.msg})") from None
