"""Detect the format of a file to import, and read its records."""

import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from io import BufferedReader
from pathlib import Path

from turntap.errors import InputError
from turntap.export.captures import CaptureConverter
from turntap.export.har import read_har
from turntap.export.jsonl import read_jsonl
from turntap.export.mitmproxy_import import read_flows
from turntap.export.validation import FORMAT_VERSION
from turntap.store.echoes import EchoFilter
from turntap.store.records import Record
from turntap.text import counted
from turntap.wire.exchange import Exchange
from turntap.wire.json_values import UnreadableError, as_object, fix_surrogates, parse_json

_FIRST_OF_SEVERAL_LINES = re.compile(rb"(?:\xef\xbb\xbf)?\s*+(\{[^\r\n]*+)\s++\{")


def read_file(path: Path, run: str | None, warn: Callable[[str], None]) -> Iterator[Record]:
    """Yield the file's records, less credentials. A capture's go into `run`, or one named after the file."""
    converter, redacted = CaptureConverter(fix_surrogates(run or path.stem)), 0
    try:
        with path.open("rb") as file:
            for record in _read_any_format(str(path), file, converter):
                if isinstance(record, Exchange):
                    EchoFilter().redact_exchange(record)
                    redacted += "redacted" in record.notes
                yield record
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    converter.warn_of_gaps(str(path), warn)
    if redacted:
        exchanges = counted(redacted, "exchange")
        warn(f"{path} was redacted: the verdicts on its {exchanges} come from what is left.")


def _read_any_format(name: str, file: BufferedReader, converter: CaptureConverter) -> Iterator[Record]:
    start = file.peek().removeprefix(BOM_UTF8).lstrip()
    if re.match(rb'\{\s*"turntap"\s*:', start):
        return read_jsonl(name, file)
    if start.startswith(b"{"):
        data = file.read()
        _refuse_other_json_lines(name, data)
        return read_har(name, data, converter)
    if re.match(rb"\d+:", start):
        return read_flows(name, file, converter)
    if start.startswith(b"SQLite format"):
        raise InputError(f"{name} is a database. Add its runs with `turntap merge`.")
    advice = "Give a turntap export, a HAR file or a mitmproxy flow file, uncompressed and in UTF-8."
    raise InputError(f"{name} {'is not in a format that turntap reads' if start else 'is empty'}. {advice}")


def _refuse_other_json_lines(name: str, data: bytes) -> None:
    """Raise InputError if the data is JSON Lines, which without our first line cannot be an export."""
    first_line = _FIRST_OF_SEVERAL_LINES.match(data)
    try:
        fields = parse_json(first_line[1]) if first_line else None
    except UnreadableError:
        return
    if not isinstance(fields, dict):
        return
    if "log" in fields and "entries" in as_object(fields["log"]):
        raise InputError(f"{name} holds several HAR files, one after another. Import each by itself.")
    problem = (
        f'{name} is JSON Lines, but lacks the first line of a turntap export, {{"turntap": {FORMAT_VERSION}}}'
    )
    if len(fields) == 1 and fields.keys() <= {"run", "lookup", "exchange"}:
        raise InputError(f"{problem}. If it is part of an export, import the whole file.")
    raise InputError(f"{problem}. Give what `turntap export` wrote, a HAR file or a mitmproxy flow file.")
