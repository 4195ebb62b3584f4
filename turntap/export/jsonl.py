"""Export and import turntap's JSON Lines: a line with the version, one for each record, and an end marker."""

from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator

import orjson

from turntap.errors import InputError
from turntap.export import validation
from turntap.store.records import Record, RunRecord
from turntap.text import json_text
from turntap.wire.exchange import Exchange
from turntap.wire.exchange_json import exchange_from_json, exchange_to_json
from turntap.wire.json_values import as_object, make_writable


def write_jsonl(records: Iterable[Record]) -> Iterator[str]:
    """Yield the lines of an export."""
    yield json_text({"turntap": validation.FORMAT_VERSION}) + "\n"
    for record in records:
        if isinstance(record, Exchange):
            yield json_text({"exchange": exchange_to_json(record)}) + "\n"
        else:
            yield json_text({"run" if isinstance(record, RunRecord) else "lookup": record}) + "\n"
    yield json_text({"end": True}) + "\n"


def read_jsonl(name: str, lines: Iterable[bytes]) -> Iterator[Record]:
    """Yield the records of an export, or of several that follow one another."""
    awaiting_end, number = False, 0
    for number, line in enumerate(lines, 1):
        if line.isspace():
            continue
        with validation.locate_errors(f"{name}, line {number}"):
            try:
                entry = as_object(make_writable(orjson.loads(line.removeprefix(BOM_UTF8))))
            except orjson.JSONDecodeError as error:
                raise ValueError(f"it is not JSON ({error.msg})") from None
            if "turntap" in entry:
                validation.check_format_version(name, entry["turntap"])
                if awaiting_end:
                    raise ValueError("an export begins here, and the one before it has no end")
                awaiting_end = True
            elif "end" in entry:
                awaiting_end = False
            elif as_object(entry.get("run")):
                yield validation.validate_run(entry["run"])
            elif as_object(entry.get("lookup")):
                yield validation.validate_lookup(entry["lookup"])
            elif as_object(entry.get("exchange")):
                yield exchange_from_json(entry["exchange"])
            else:
                raise ValueError("it is not a run, a look-up or an exchange")
    if awaiting_end:
        raise InputError(f"{name} breaks off after line {number}. Nothing was imported. Copy it again.")
